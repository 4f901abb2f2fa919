"""Mutates the kernels of a project's cases, makes harmless edits to them, and times the stage."""

import argparse
import os
import random
import shutil
import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from statistics import median

import msgspec
from msgspec.structs import replace

from benchmarks.buffers.edits import Edit, harmless_edits, mutations
from benchmarks.buffers.trials import Trial, dump, observe, try_variant, wrong_results
from harness.errors import HarnessError
from harness.judge.buffers.results import checked_results
from harness.judge.cell import has_failed
from harness.model.records import Buffers
from harness.model.verdicts import Stage
from harness.pipeline.cell_check import CellCheck
from harness.pipeline.job import Job, Workspace
from harness.pipeline.machine import Machine, Options, open_machine
from harness.pipeline.prepare import prepare
from harness.pipeline.remote.bundle import open_bundle
from harness.progress import Progress
from harness.project.load import Project, load_project
from harness.project.selection import Selection, plan
from harness.readers.kernel_names import function_name, unqualified

# Dumps of more than this take longer than all else.
_MOST_BYTES = 300 << 20


def checks_of(jobs: Sequence[Job], root: Path, project: Project, machine: Machine) -> list[CellCheck]:
    workspace = Workspace(root=root, limits=project.settings.limits, reports=machine.work)
    return [CellCheck(job, workspace, machine, project.targets) for job in jobs]


def record(check: CellCheck) -> bool:
    """As much of a baseline as the trials need. One that is stored saves the runs."""
    stored = check.seen.baseline
    try:
        if check.launch and stored.run and stored.buffers:
            check.seen.observed.run, check.seen.observed.buffers = stored.run, stored.buffers
        elif check.launch:
            observe(check, Stage.RUN, 3)
            if not has_failed(check.seen, Stage.RUN):
                observe(check, Stage.BUFFERS, 3)
    except HarnessError as error:
        print(f"{check.seen.cell.title}: {error}", file=sys.stderr)
    return check.seen.observed.buffers is not None and check.seen.observed.buffers.runs == 3


def edits_of(check: CellCheck, root: Path, most: int, seed: int) -> list[Edit]:
    """At most one mutation of each kind, until there are no other kinds left."""
    build, buffers = check.seen.observed.build, check.seen.observed.buffers
    assert build and buffers
    texts = {name: (root / name).read_bytes() for name in build.inputs.files}
    launched = {_function(each.kernel) for each in (*buffers.launches, *buffers.results)} - {""}
    found, turns = list(mutations(texts, launched)), defaultdict(lambda: iter(range(1 << 30)))
    random.Random(f"{seed} {check.seen.cell.case.name}").shuffle(found)
    return [*sorted(found, key=lambda edit: next(turns[edit.kind]))[:most], *harmless_edits(texts, launched)]


def _function(label: str) -> str:
    return unqualified(function_name(label.partition(" #")[0])).partition("<")[0]


def variants_of(
    checks: Sequence[CellCheck], args: argparse.Namespace, project: Project, machine: Machine
) -> dict[str, list[tuple[Edit, CellCheck]]]:
    root, planned = machine.work / "variants", []
    for check in checks:
        cell = check.seen.cell
        for edit in edits_of(check, project.root, args.mutants, args.seed):
            folder = f"variant-{len(planned)}"
            for name in check.seen.observed.build.inputs.files:
                (root / folder / name).parent.mkdir(parents=True, exist_ok=True)
                (root / folder / name).write_bytes(edit.texts.get(name) or (project.root / name).read_bytes())
            case = replace(
                cell.case, name=folder, folder=f"{folder}/{cell.case.folder}", flags=cell.case.flags + edit.flags
            )
            planned.append((cell.case.name, edit, replace(cell, case=case)))
    jobs = prepare(replace(project, root=root), [cell for *_, cell in planned], machine, required=True)
    found = defaultdict(list)
    for (name, edit, _), check in zip(planned, checks_of(jobs, root, project, machine), strict=True):
        found[name] += [(edit, check)] if check.launch else []
    if args.other_toolkit:
        manifest = open_bundle(args.other_toolkit, machine.work / "bundle")
        for check in checks_of(manifest.jobs, Path(manifest.root), project, machine):
            found[check.seen.cell.case.name] += [(Edit("other toolkit"), check)] if check.launch else []
    return found


def try_all(original: CellCheck, variants: Sequence[tuple[Edit, CellCheck]], folder: Path) -> list[Trial]:
    sizes = {each.bytes // each.parts for each in original.seen.observed.buffers.results}
    first, second = (dump(original, sizes, folder / name) for name in ("first", "second"))
    if not (first and second) or (varying := wrong_results(first, second)) is None:
        return []
    trials = [
        try_variant(original, first, varying, check, edit, folder / str(at))
        for at, (edit, check) in enumerate(variants)
    ]
    shutil.rmtree(folder)
    return trials


def cost(check: CellCheck) -> float:
    """One digested run over one plain run, each with all that the harness does for it."""
    taken = []
    for stage in (Stage.RUN, Stage.BUFFERS):
        check.seen.observed.buffers, start = None, time.perf_counter()
        observe(check, stage, 1)
        taken.append(time.perf_counter() - start)
    return taken[1] / taken[0]


def summary(trials: Sequence[Trial]) -> list[str]:
    def share(some: Sequence[Trial], whole: Sequence[Trial]) -> str:
        return f"{len(some)} of {len(whole)} ({len(some) / max(len(whole), 1):.1%})"

    mutants = [each for each in trials if each.kernel]
    wrong = [each for each in mutants if each.is_wrong]
    caught = [each for each in wrong if each.stored]
    located = [each for each in caught if _function(each.blamed or "") == each.kernel]
    # Another block size breaks some programs, and then it is no harmless edit.
    harmless = [
        each
        for each in trials
        if not each.kernel and not each.broke
        if each.kind != "block size" or not (each.is_wrong or each.printed)
    ]
    lines = [
        f"{len(mutants)} mutants of {len({each.case for each in mutants})} programs",
        f"{sum(each.broke for each in mutants)} were not judged ({sum(each.stopped for each in mutants)} timed out)",
        f"{len(wrong)} have wrong results",
        f"caught by printed output: {share([each for each in wrong if each.printed], wrong)}",
        f"caught against stored evidence: {share(caught, wrong)}",
        f"caught against a revision: {share([each for each in wrong if each.against], wrong)}",
        f"put down to the right kernel: {share(located, caught)}",
    ]
    for kind in (None, *sorted({each.kind for each in harmless})):
        some = [each for each in harmless if kind in (None, each.kind)]
        failing = (share([each for each in some if getattr(each, way)], some) for way in ("stored", "against"))
        lines.append(
            "harmless edits that fail, {}: {} against stored evidence, {} against a revision".format(
                kind or "all", *failing
            )
        )
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "project", type=Path, help="a project whose cases have sources, and this GPU as their one target"
    )
    parser.add_argument("cases", nargs="*", help="names or globs (default: all)")
    parser.add_argument("--mutants", type=int, default=4, help="for each case")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--other-toolkit", type=Path, metavar="BUNDLE", help="the same cases, packed with another toolkit"
    )
    parser.add_argument("--time", type=int, default=0, metavar="N", help="time the stage on this many cases")
    parser.add_argument("--save", type=Path, metavar="FILE", help="write every baseline and trial as JSON")
    args = parser.parse_args()
    project, cores = load_project(args.project.resolve()), os.cpu_count() or 1
    deny = frozenset(filter(None, os.environ.get("CUDA_EVIDENCE_DENY", "").split(",")))
    options = Options(command="record", runner="host", jobs=cores, deny=deny)
    with open_machine(options, Progress()) as machine, ThreadPoolExecutor(cores) as pool:
        machine.runs.mkdir()
        jobs = prepare(project, plan(project, Selection(args.cases)), machine, required=True)
        checks = checks_of(jobs, project.root, project, machine)
        checks = [check for check, worked in zip(checks, pool.map(record, checks), strict=True) if worked]
        baselines: dict[str, Buffers] = {check.seen.cell.case.name: check.seen.observed.buffers for check in checks}
        checked = sum(bool(checked_results(each, None)) for each in baselines.values())
        print(f"{len(checks)} of {len(jobs)} cases ran; {checked} have a result that is checked", flush=True)
        small = [
            check for check in checks if sum(each.bytes for each in check.seen.observed.buffers.results) <= _MOST_BYTES
        ]
        variants = variants_of(small, args, project, machine)
        named = {check.seen.cell.case.name: check for check in small}
        tried = [
            pool.submit(try_all, each, variants[name], machine.runs / f"dumps-{name}") for name, each in named.items()
        ]
        trials: list[Trial] = []
        # Saved after each program, so that a run that is stopped keeps what it measured.
        for done in as_completed(tried):
            trials += done.result()
            if args.save:
                args.save.write_bytes(msgspec.json.encode({"baselines": baselines, "trials": trials}))
        print("\n".join(summary(trials)), flush=True)
        if ratios := sorted(map(cost, random.Random(args.seed).sample(checks, min(args.time, len(checks))))):
            print(f"cost of {len(ratios)} cases in plain runs: median {median(ratios):.2f}, most {ratios[-1]:.2f}")


if __name__ == "__main__":
    main()
