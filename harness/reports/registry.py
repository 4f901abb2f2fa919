"""The reports that are written to a file. Each has a flag and a module of its name, imported only when asked for."""

import importlib
from pathlib import Path

from harness.files import write_atomically
from harness.judge.results import Results

# Each module has render(results, *, strict) -> str.
REPORTS = {
    "html": "write one page that works offline",
    "junit": "write JUnit XML, with a test for each cell",
    "markdown": "write a summary for a pull request",
}


def write_report(name: str, path: Path, results: Results, *, strict: bool) -> None:
    text: str = importlib.import_module(f"harness.reports.{name}").render(results, strict=strict)
    write_atomically(path, text.encode("utf-8", "backslashreplace"))
