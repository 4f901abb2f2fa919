"""How often `compare` is right on real output, beside an exact diff and flat tolerances.

FOLDER holds one folder a program, with its runs on one machine as a0.txt, a1.txt, ... and on another as b0.txt, ...
"""

import argparse
import random
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import median

from tabulate import tabulate

from benchmarks.plants import NUMBER, SLOWDOWN, Planter, Transcript
from harness.errors import HarnessError, UsageError
from harness.files import read_text
from harness.judge.baseline import baseline_policy, judge_saved
from harness.judge.judgement import Judgement
from harness.judge.observation import Observation
from harness.judge.output.transcript import compare_saved_output
from harness.judge.stages import RULES
from harness.model.baseline import Baseline
from harness.model.cell import Cell
from harness.model.records import Evidence, Provenance, Run, Sample
from harness.model.settings import Case, CompareSettings
from harness.model.verdicts import Stage, Verdict
from harness.text import split_lines

RUNS = 5
Runs = list[Transcript]
Method = Callable[[Runs, Runs], Verdict]

FACT_PLANTS = {
    "a digit": Planter.digit,
    "a word": Planter.word,
    "a dropped line": Planter.dropped_line,
    "a repeated line": Planter.repeated_line,
    "nan, inf or 0": Planter.lost_value,
}


def judged(baseline: Runs, candidate: Runs) -> Verdict:
    return judge_saved(Stage.RUN, compare_saved_output(baseline, candidate, CompareSettings())).verdict


def exact(baseline: Runs, candidate: Runs) -> Verdict:
    return Verdict.SAME if all(run in baseline for run in candidate) else Verdict.CHANGED


def flat(tolerance: float, baseline: Runs, candidate: Runs) -> Verdict:
    """The same words, and each number's median within one tolerance of the baseline's."""
    texts = ["\n".join(run) for run in (*baseline, *candidate)]
    if len({tuple(NUMBER.sub(" # ", text).split()) for text in texts}) > 1:
        return Verdict.CHANGED
    for column in zip(*(map(float, NUMBER.findall(text)) for text in texts), strict=True):
        old, new = median(column[: len(baseline)]), median(column[len(baseline) :])
        if abs(new - old) > abs(old) * tolerance:
            return Verdict.CHANGED
    return Verdict.SAME


METHODS: dict[str, Method] = {
    "compare": judged,
    "exact diff": exact,
    "flat 10%": partial(flat, 0.1),
    "flat 50%": partial(flat, 0.5),
}


def read_runs(folder: Path, pattern: str) -> list[Transcript]:
    return [split_lines(read_text(path)) for path in sorted(folder.glob(pattern))]


def read_programs(folder: Path) -> dict[str, tuple[Runs, Runs]]:
    programs = {path.name: (read_runs(path, "a*"), read_runs(path, "b*")) for path in sorted(folder.glob("*/"))}
    if not programs:
        raise UsageError(f"{folder} holds no program", "give it one folder a program, with a0.txt... and b0.txt...")
    for name, machines in programs.items():
        if min(map(len, machines)) < RUNS:
            raise UsageError(f"{name} has too few runs", f"save at least {RUNS} as a*.txt, and {RUNS} as b*.txt")
    return programs


def trials(machines: tuple[Runs, Runs], draws: int, chance: random.Random) -> Iterator[tuple[str, Runs, Runs]]:
    """What was planted, a baseline and a candidate: each draw takes other runs, in both directions."""
    planter = Planter([*machines[0], *machines[1]], chance)
    for _ in range(draws):
        for recorded, observed in (machines, machines[::-1]):
            baseline, candidate = chance.sample(recorded, RUNS), chance.sample(observed, RUNS)
            yield "unchanged", baseline, candidate
            for name, plant in {**FACT_PLANTS, "slowdown": Planter.slowdown}.items():
                if edit := plant(planter):
                    yield name, baseline, [edit(run) for run in candidate]


def figures(programs: dict[str, tuple[Runs, Runs]], draws: int, seed: int) -> str:
    verdicts: defaultdict[str, list[list[Verdict]]] = defaultdict(list)
    for name, machines in programs.items():
        for planted, baseline, candidate in trials(machines, draws, random.Random(f"{seed} {name}")):
            verdicts[planted].append([method(baseline, candidate) for method in METHODS.values()])
    changed, drift = [Verdict.CHANGED], [Verdict.DRIFT]
    rows = [
        _row("unchanged: changed", verdicts["unchanged"], changed),
        _row("unchanged: drift", verdicts["unchanged"], drift),
        _row("planted fact: changed", [trial for name in FACT_PLANTS for trial in verdicts[name]], changed),
        *(_row(f"… {name}", verdicts[name], changed) for name in FACT_PLANTS),
        _row(f"planted {SLOWDOWN}× slowdown: flagged", verdicts["slowdown"], changed + drift),
    ]
    return tabulate(rows, ["", "trials", *METHODS], tablefmt="github")


def against_import(transcript: Transcript, runs: Runs) -> Verdict:
    imported = Run(samples=[Sample(stdout=transcript)], provenance=Provenance(imported=True))
    observed = Evidence(run=Run(samples=[Sample(stdout=run) for run in runs]))
    seen = Observation(cell=Cell(Case(name="program"), None, None), baseline=Baseline(run=imported), observed=observed)
    judgement = Judgement(Stage.RUN)
    baseline_policy(seen, Stage.RUN).weigh(judgement, RULES.run.compare(seen))
    return judgement.verdict


def import_figures(programs: dict[str, tuple[Runs, Runs]], draws: int, seed: int) -> str:
    """The baseline is one run, as an author's transcript is."""
    verdicts: defaultdict[str, Counter[Verdict]] = defaultdict(Counter)
    for name, machines in programs.items():
        for planted, baseline, candidate in trials(machines, draws, random.Random(f"{seed} {name}")):
            verdicts["planted fact" if planted in FACT_PLANTS else planted][against_import(baseline[0], candidate)] += 1
    shown = (Verdict.SAME, Verdict.DRIFT, Verdict.NEW, Verdict.CHANGED)
    rows = [[title, each.total(), *(each[verdict] for verdict in shown)] for title, each in verdicts.items()]
    return tabulate(rows, ["one imported run", "trials", *shown], tablefmt="github")


def _row(title: str, outcomes: list[list[Verdict]], counted: list[Verdict]) -> list[object]:
    shares = [sum(verdict in counted for verdict in column) / len(column) for column in zip(*outcomes, strict=True)]
    return [title, len(outcomes), *(f"{share:.1%}" for share in shares)]


def real_changes(folder: Path, baseline: Runs) -> str:
    rows = [
        [path.name, *(method(baseline[:RUNS], read_runs(path, "*.txt")) for method in METHODS.values())]
        for path in sorted(folder.glob("*/"))
    ]
    return tabulate(rows, ["real change", *METHODS], tablefmt="github")


def main(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.verdicts", description=__doc__)
    parser.add_argument("folder", metavar="FOLDER", type=Path)
    parser.add_argument("--draws", type=int, default=10, help="draws of 5 + 5 runs a program (default: 10)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--regressions",
        nargs=2,
        metavar=("CHANGES", "PROGRAM"),
        help="also judge each folder of runs in CHANGES against PROGRAM's first machine",
    )
    parser.add_argument("--imported", action="store_true", help="judge against one imported run instead")
    args = parser.parse_args(argv)
    try:
        programs = read_programs(args.folder)
        print((import_figures if args.imported else figures)(programs, args.draws, args.seed))
        if args.regressions:
            changes, program = args.regressions
            if program not in programs:
                raise UsageError(f"{args.folder} has no program {program!r}")
            print("\n" + real_changes(Path(changes), programs[program][0]))
    except HarnessError as error:
        print(f"error: {error}", file=sys.stderr)
        return error.status
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
