"""`cuda-evidence compare`: judge saved output with no project."""

import argparse
import re
from collections.abc import Callable
from functools import reduce
from itertools import chain, repeat
from pathlib import Path
from typing import TypeVar

from harness.errors import ExitStatus, UsageError
from harness.files import read_text
from harness.judge.baseline import judge_saved
from harness.judge.judgement import Judgement
from harness.judge.output.transcript import compare_saved_output
from harness.judge.profile import compare_profiles
from harness.judge.trace import compare_traces
from harness.model.settings import PATTERN_KEYS, CompareSettings
from harness.model.tracing import merge_traces
from harness.model.verdicts import Stage, Verdict
from harness.reports.json_output import add_json_option, emit
from harness.reports.live import terminal_progress
from harness.stages.trace.nsys import load_trace
from harness.text import visible

T = TypeVar("T")

EXAMPLES = (
    "cuda-evidence compare --baseline old/*.txt --candidate new/*.txt",
    "cuda-evidence compare --baseline a.txt --candidate b.txt --ignore '^Host:' --band 0.1",
    "cuda-evidence compare --baseline before.csv --candidate after.csv --json -",
)

_PATTERN_HELP = {
    "facts": "lines, or groups in them, that must match exactly",
    "measurements": "lines, or groups in them, whose numbers may vary like timings",
    "ignore": "lines, or groups in them, to leave out",
    "unordered": "lines that may come in any order",
    "failures": "lines that report a failure",
    "not_failures": "lines that only look like a failure",
}


def configure(parser: argparse.ArgumentParser) -> None:
    for side, runs in (("baseline", "the runs to compare with"), ("candidate", "the runs to judge")):
        parser.add_argument(
            f"--{side}",
            metavar="FILE",
            type=Path,
            nargs="+",
            action="extend",
            required=True,
            help=f"{runs}, one in each file",
        )
    parser.add_argument("--strict", action="store_true", help="exit 1 on drift")
    add_json_option(parser)
    overrides = parser.add_argument_group(
        "overrides for saved output, as in a case's compare table (repeatable; --band also applies to traces)"
    )
    for key in PATTERN_KEYS:
        flag = "--" + key.replace("_", "-")
        overrides.add_argument(flag, metavar="REGEX", action="append", default=[], help=_PATTERN_HELP[key])
    overrides.add_argument("--band", metavar="FRACTION", type=float, help="how far a measurement may move; 0.1 is 10%%")
    overrides.add_argument(
        "--tolerance", metavar="FRACTION", type=float, help="relative tolerance for floating-point results"
    )


def run(args: argparse.Namespace) -> int:
    patterns = {key: tuple(getattr(args, key)) for key in PATTERN_KEYS}
    settings = CompareSettings(**patterns, band=args.band, tolerance=args.tolerance)
    settings.validate()
    judgement = _judge(args.baseline, args.candidate, settings)
    findings = [each.message for each in sorted(judgement.findings, key=lambda each: each.rank) if each.verdict]
    notes = [each.message for each in judgement.findings if not each.verdict]
    document = {
        "verdict": judgement.verdict,
        "findings": [{"message": message} for message in findings],
        "unchecked": judgement.unchecked,
        "notes": notes,
    }
    lines = [*findings, *(f"unchecked: {entry}" for entry in judgement.unchecked), *(f"note: {note}" for note in notes)]
    emit(args.json, document, "\n  ".join([judgement.verdict.upper(), *map(visible, lines)]))
    passes = judgement.verdict is Verdict.SAME or (judgement.verdict is Verdict.DRIFT and not args.strict)
    return ExitStatus.OK if passes else ExitStatus.PROBLEM


def _judge(baseline: list[Path], candidate: list[Path], settings: CompareSettings) -> Judgement:
    from harness.stages.profile.stage import load_profile, merge_profiles

    paths = [*baseline, *candidate]
    if traces := _all_or_none(paths, "trace", lambda path: load_trace(path, terminal_progress())):
        for path, trace in traces.items():
            if gap := trace.gap or (not trace.processes and "it holds no CUDA call"):
                raise UsageError(f"{path} is not a complete trace: {gap}", "trace it again")
        before, now = (reduce(merge_traces, (traces[path] for path in side)) for side in (baseline, candidate))
        return judge_saved(Stage.TRACE, compare_traces(before, now, settings.band))
    # A pipe can be read only once, so it is taken for a transcript.
    if profiles := _all_or_none(paths, "profile", lambda path: load_profile(path) if path.is_file() else None):
        old, new = (merge_profiles([profiles[path] for path in side]) for side in (baseline, candidate))
        return judge_saved(Stage.PROFILE, compare_profiles(old, new))
    return judge_saved(Stage.RUN, compare_saved_output(*_read_transcripts(baseline, candidate), settings))


def _all_or_none(paths: list[Path], kind: str, load: Callable[[Path], T | None]) -> dict[Path, T]:
    """What every file holds; empty where no file is of this kind."""
    found = {path: each for path in dict.fromkeys(paths) if (each := load(path)) is not None}
    if found and (other := next((path for path in paths if path not in found), None)):
        read_text(other)
        raise UsageError(f"{next(iter(found))} is a {kind}, but {other} is not", "compare files of one kind")
    return found


def _read_transcripts(baseline: list[Path], candidate: list[Path]) -> tuple[list[list[str]], list[list[str]]]:
    """An empty candidate is a program that fell silent; an empty baseline would hold it to nothing."""
    read: dict[Path, list[str]] = {}
    for path in dict.fromkeys([*baseline, *candidate]):
        read[path] = _read_transcript(path, next(iter(read.values()), []))
    if empty := next((path for path in baseline if not read[path]), None):
        raise UsageError(f"the baseline {empty} is empty", "save the program's output in it")
    return [read[path] for path in baseline], [read[path] for path in candidate]


def _read_transcript(path: Path, first: list[str]) -> list[str]:
    """Lines that the first transcript has at the same place are held in memory once."""
    text = read_text(path)
    if text.count("\0") * 20 > len(text):
        raise UsageError(f"{path} is not text", "save the output as UTF-8, or as UTF-16 with a byte order mark")
    # Editors add and remove blank lines at a file's end, and old ones end lines with a carriage return.
    text = (text if "\n" in text else text.replace("\r", "\n")).rstrip()
    lines = (match[0] for match in re.finditer("(?m)^.*", text)) if text else ()
    read = [old if old == line else line for line, old in zip(lines, chain(first, repeat(None)), strict=False)]
    return first if read == first else read
