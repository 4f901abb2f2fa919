"""Times the harness beside its peers, and says whether each target holds. Give it an otherwise idle machine."""

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import distributions
from pathlib import Path

from tabulate import tabulate

from benchmarks.speed.gpu import gpu_rows
from benchmarks.speed.lessons import Lessons
from benchmarks.speed.timing import CORES, Row
from benchmarks.speed.trivial import case_rows, list_rows, scale_rows
from harness.errors import ExitStatus, HarnessError

GROUPS = ("cold", "docker", "cached", "header", "cases", "list", "scale", "gpu")


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="nox -s bench --", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=GROUPS[:-1], help="the rows to measure")
    parser.add_argument("--bundle", type=Path, help="for the gpu row: what `pack` built for this machine's GPU")
    parser.add_argument("--lessons", nargs="+", default=(), metavar="CASE", help="build these, not the whole matrix")
    parser.add_argument("--rounds", type=int, choices=range(1, 10), default=3, metavar="N", help="of each cold build")
    return parser.parse_args()


def _groups(scratch: Path, args: argparse.Namespace) -> dict[str, Callable[[], Iterator[Row]]]:
    lessons = Lessons(scratch, args.lessons, args.rounds)
    builds = (lessons.cold_rows, lessons.docker_rows, lessons.cached_rows, lessons.header_rows)
    trivial = (partial(rows, scratch) for rows in (case_rows, list_rows, scale_rows))
    return dict(zip(GROUPS, (*builds, *trivial, partial(gpu_rows, scratch, args.bundle)), strict=True))


def _columns(row: Row) -> list[str]:
    ratio = f"{row.ours / row.theirs:.3f}" if row.theirs else ""
    figures = [f"{row.ours:.4g} {row.unit}", f"{row.peer}: {row.theirs:.4g}"]
    return [row.work, *figures, ratio, f"{row.limit:g}", "holds" if row.holds else "MISSED"]


def main() -> int:
    args = _parse()
    rows: list[Row] = []
    unmeasured = False
    with tempfile.TemporaryDirectory(prefix="speed-") as scratch:
        groups = _groups(Path(scratch).resolve(), args)
        for name in dict.fromkeys(args.only):
            try:
                for row in groups[name]():
                    print(f"{name}: {', '.join(filter(None, _columns(row)))}", file=sys.stderr)
                    rows.append(row)
            except HarnessError as error:
                print(f"{name}: not measured: {error.cause}\n{error.remedy}", file=sys.stderr)
                unmeasured = True
    peers = [f"{each.name} {each.version}" for name in ("lit", "reframe-hpc") for each in distributions(name=name)]
    print("\n" + ", ".join([f"{CORES} cores", f"Python {sys.version.split()[0]}", *peers]))
    headers = ("Work", "cuda-evidence", "Beside", "Ratio", "At most", "")
    print(tabulate(map(_columns, rows), headers, disable_numparse=True))
    if not all(row.holds for row in rows):
        return ExitStatus.PROBLEM
    return ExitStatus.INCOMPLETE if unmeasured else ExitStatus.OK


if __name__ == "__main__":
    sys.exit(main())
