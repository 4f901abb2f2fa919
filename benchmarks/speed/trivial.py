"""The cost of a case that does next to nothing, beside lit's."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

from benchmarks.speed.timing import CORES, Call, Row, installed, medians
from harness.project.load import load_project
from harness.project.selection import Selection, plan

# Not echo, which lit does itself without starting a program.
_COMMAND = ("seq", "3")
_LIT_CONFIG = """\
import lit.formats
config.name = "trivial"
config.suffixes = [".test"]
config.test_format = lit.formats.ShTest()
"""


def case_rows(scratch: Path) -> Iterator[Row]:
    lit = _lit(scratch / "lit", 1000, "--succinct", f"--workers={CORES}", prints="Passed: 1000")
    ours, theirs = medians([_verify(scratch / "cases", 1000), lit], rounds=9)
    yield Row("1,000 trivial cases", ours.seconds, "s", "lit", theirs.seconds)


def scale_rows(scratch: Path) -> Iterator[Row]:
    many, few = medians([_verify(scratch / "many", 10_000), _verify(scratch / "few", 1000)], rounds=3)
    yield Row("10,000 cells", many.seconds, "s", "1,000 cells", few.seconds, limit=11)
    yield Row("10,000 cells, peak memory", many.megabytes, "MB", "the bound", 300)


def list_rows(scratch: Path) -> Iterator[Row]:
    project = load_project()
    cells = len(plan(project, Selection()))
    listing = Call([installed("cuda-evidence"), "list"], project.root, prints=f"{cells} cells")
    lit = _lit(scratch / "listed", cells, "--show-tests", prints=f"case-{cells - 1}.test")
    ours, theirs = medians([listing, lit], rounds=21)
    yield Row(f"list, {cells} cells", ours.seconds, "s", "lit --show-tests", theirs.seconds, limit=1.5)


def _verify(root: Path, cases: int) -> Call:
    """The cases are alike, so one is recorded and the rest get copies of its baseline."""
    root.mkdir()
    tables = (f"[case.case-{n}]\ncommand = {json.dumps(_COMMAND)}\ngpu = false\n" for n in range(cases))
    (root / "harness.toml").write_text("".join(tables))
    program = installed("cuda-evidence")
    Call([program, "record", "case-0", "--runner=host"], root).measure()
    for n in range(1, cases):
        shutil.copytree(root / "evidence" / "case-0", root / "evidence" / f"case-{n}")
    return Call([program, "verify", "--runner=host"], root, prints=f"{cases:,} same")


def _lit(root: Path, tests: int, *options: str, prints: str) -> Call:
    root.mkdir()
    (root / "lit.cfg").write_text(_LIT_CONFIG)
    for n in range(tests):
        (root / f"case-{n}.test").write_text(f"RUN: {' '.join(_COMMAND)}\n")
    return Call([installed("lit"), *options, "."], root, prints=prints)
