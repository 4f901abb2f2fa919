"""Which stored stages need recording again, found without building or running anything."""

import posixpath
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from harness.errors import Unavailable, UsageError
from harness.evidence.store import EvidenceStore
from harness.files import cache_folder
from harness.judge.causes import same_variant
from harness.machine.gpu.device import Gpu
from harness.model.cell import Cell
from harness.model.compatibility import driver_api_of
from harness.model.moves import after_moves, moved_files
from harness.model.provenance import input_differences
from harness.model.records import Evidence, Inputs, Provenance, StageRecord
from harness.model.verdicts import Stage
from harness.model.versions import parse_version
from harness.pipeline.orphans import orphan_notes, rename_advice, renamed_cases
from harness.project.load import Project
from harness.project.selection import unplanned_cases
from harness.stages.building.builders import builder_for
from harness.stages.building.mirror import project_files
from harness.stages.inputs import MISSING, build_inputs, data_files, fingerprint, spelled_paths
from harness.stages.registry import stage_inputs
from harness.text import in_words

AnyEvidence = TypeVar("AnyEvidence", bound=Evidence)
Probe = Callable[[], Sequence[Gpu] | Unavailable]


def current_inputs(project: Project, cell: Cell, evidence: Evidence) -> dict[Stage, Inputs]:
    """Today's inputs of a cell, supposing that it still includes the headers that it did."""
    inputs = _inputs_like(project, cell, evidence.build.inputs if evidence.build else Inputs())
    # An import builds nothing, and so has its own list of sources.
    if Stage.RUN in inputs and evidence.run and evidence.run.provenance.imported:
        inputs[Stage.RUN] = _inputs_like(project, cell, evidence.run.inputs)[Stage.RUN]
    return inputs


def _inputs_like(project: Project, cell: Cell, recorded: Inputs) -> dict[Stage, Inputs]:
    built = build_inputs(project.root, cell, _todays_names(project, cell, recorded)) if cell.toolkit else None
    return stage_inputs(project.root, cell, built, data_files(project.root, cell.case))


def _todays_names(project: Project, cell: Cell, recorded: Inputs) -> Iterable[str]:
    """The recorded files, each where it is now. The project is searched only if the case may have moved."""
    builder, names = builder_for(cell.case), recorded.files
    if not (builder.compiles and names):
        return names
    places = set(builder.source_files() or builder.source_folders()) - {"."}
    is_in_place = all(any(f"{name}/".startswith(f"{place}/") for name in names) for place in places)
    if is_in_place and all((project.root / name.partition(":")[0]).exists() for name in names):
        return names
    wanted = set(map(posixpath.basename, [*names, *places]))
    files = (name for name in project_files(project.root, cache_folder()) if posixpath.basename(name) in wanted)
    found = [*builder.may_compile(project.root, files), *data_files(project.root, cell.case)]
    moves = moved_files(recorded, build_inputs(project.root, cell, found))
    return [*(moves.get(name, name) for name in names), *builder.source_files()]


def follow_moves(project: Project, cell: Cell, evidence: AnyEvidence, today: Mapping[Stage, Inputs]) -> AnyEvidence:
    """The evidence with today's names for the files that were only moved. What is stored does not change."""
    records = {}
    for stage, record in evidence.records().items():
        inputs = after_moves(record.inputs, today.get(stage, record.inputs))
        if inputs is not record.inputs and record.fingerprint == fingerprint(record.inputs):
            inputs.files.update(dict.fromkeys(_out_of_reach(project.root, cell, record.inputs, today[stage]), MISSING))
            records[stage.value] = replace(record, inputs=inputs, fingerprint=fingerprint(inputs))
    return replace(evidence, **records)


def _out_of_reach(root: Path, cell: Cell, before: Inputs, now: Inputs) -> Iterator[str]:
    """The moved data files that the program still looks for in their old place."""
    data = data_files(root, cell.case)
    moves = {old: new for old, new in moved_files(before, now).items() if new in data}
    for name in now.files if moves else ():
        # A script may also look beside itself.
        folders = [cell.case.start_folder, *([posixpath.dirname(name)] if name in data else [])]
        for path in spelled_paths(root / name):
            places = [posixpath.normpath(posixpath.join(folder, path)) for folder in folders]
            for old, new in moves.items():
                is_found = any(place == "." or f"{new}/".startswith(f"{place}/") for place in places)
                if f"/{path.lstrip('./').rstrip('/')}/" in f"/{old}/" and new != name and not is_found:
                    yield new


def stale_stages(project: Project, cell: Cell, evidence: Evidence) -> dict[Stage, list[str]]:
    """Each stage whose fingerprint no longer fits, with what differs."""
    today = current_inputs(project, cell, evidence) if evidence.records() else {}
    return {
        stage: input_differences(record.inputs, today[stage]) or ["its fingerprint does not match its inputs"]
        for stage, record in follow_moves(project, cell, evidence, today).records().items()
        if stage in today and record.fingerprint != fingerprint(today[stage])
    }


def refuse_to_overwrite(project: Project, cells: Sequence[Cell]) -> None:
    """After lessons were renumbered, the evidence under a name is another lesson's."""
    stored = ((cell, EvidenceStore(project.root).read(cell.key, unmerged_ok=True)) for cell in cells)
    stale = {cell.case.name for cell, evidence in stored if stale_stages(project, cell, evidence)}
    if stale and (taken := sorted(stale.intersection(renamed := renamed_cases(project)))):
        cause = f"recording {in_words(taken)} would overwrite what looks like another case's evidence"
        raise UsageError(cause, "\n".join([*rename_advice(renamed), "or overwrite it with --force"]))


def outdated_stages(
    project: Project, cells: Sequence[Cell], probe: Probe, driver: str | None = None
) -> dict[str, dict[Stage, list[str]]]:
    """By cell: the stale stages, and those recorded under another driver than `driver`, or than this machine's."""
    store = EvidenceStore(project.root)
    outdated = {}
    for cell in cells:
        evidence = store.read(cell.key)
        reasons = stale_stages(project, cell, evidence)
        for stage, record in evidence.records().items():
            if change := (_change_to(driver, record.provenance) if driver else driver_change(record, probe)):
                reasons.setdefault(stage, []).append(change)
        if reasons:
            outdated[cell.key] = reasons
    return outdated


def driver_change(record: StageRecord, probe: Probe) -> str | None:
    recorded = record.provenance
    if recorded.gpu is None:
        return None
    # With a broken driver nobody can say that all is up to date.
    if isinstance(gpus := probe(), Unavailable):
        raise Unavailable(gpus.cause, gpus.remedy)
    drivers = [gpu.driver for gpu in gpus if same_variant(gpu.identity, recorded.gpu)]
    is_another = drivers and recorded.driver not in drivers
    return f"driver {recorded.driver or 'unknown'} → {drivers[0]}" if is_another else None


def _change_to(driver: str, recorded: Provenance) -> str | None:
    """`580` stands for every driver of that branch, and `13.0` for every driver that supports just that CUDA."""
    if recorded.gpu is None or not recorded.gpu.arch.startswith("sm_"):
        return None
    api, wanted = driver_api_of(driver), parse_version(driver.strip().lower().removeprefix("r"))
    if parse_version(api)[0] == wanted[0]:
        supported = recorded.driver_api or (driver_api_of(recorded.driver) if recorded.driver else None)
        return None if supported == api else f"driver {recorded.driver or 'unknown'} → one for CUDA {api}"
    fits = parse_version(recorded.driver or "")[: len(wanted)] == wanted
    return None if fits else f"driver {recorded.driver or 'unknown'} → {driver}"


def project_notes(project: Project, *, any_stale: bool) -> list[str]:
    notes = orphan_notes(project, any_stale=any_stale)
    if unplanned := unplanned_cases(project):
        notes.append(f"nothing checks {in_words(unplanned)}, because no declared toolkit and target apply")
    return notes
