"""`release`: check every case across toolkits, with no baseline."""

import argparse
import functools
from pathlib import Path

from harness.cli.checking import add_check_options, check
from harness.cli.reporting import finish
from harness.judge.diagnosis import SourceLine
from harness.judge.release import failures_by_cause, note_diagnoses
from harness.judge.toolkit_changes import changes_between_toolkits, note_changes
from harness.reports.release import Release, release_document, release_text
from harness.text import decode_file, split_lines

EXAMPLES = (
    "cuda-evidence release",
    "cuda-evidence release --build-only --toolkit all",
    "cuda-evidence release 'matmul*' --toolkit 12.9 --toolkit 13.0 --json release.json",
    "cuda-evidence release --strict      also fail where a program's facts differ between toolkits",
)


def configure(parser: argparse.ArgumentParser) -> None:
    add_check_options(parser)


def run(args: argparse.Namespace) -> int:
    project, results = check(args, "release")
    source_line = _source_reader(project.root)
    release = Release(results, failures_by_cause(results.cells, source_line), changes_between_toolkits(results.cells))
    note_diagnoses(results.cells, source_line)
    note_changes(release.changes, strict=args.strict)
    return finish(args, results, text=release_text(release, verbose=args.verbose), extra=release_document(release))


def _source_reader(root: Path) -> SourceLine:
    @functools.cache
    def lines_of(name: str) -> list[str]:
        try:
            return split_lines(decode_file((root / name).read_bytes()))
        except OSError:  # a header of the toolkit, or a file that the build made
            return []

    def source_line(name: str, number: int) -> str | None:
        lines = lines_of(name)
        return lines[number - 1] if 0 < number <= len(lines) else None

    return source_line
