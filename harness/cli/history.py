"""`history`: one value, metric or resource through the git history of the evidence."""

import argparse
import sys
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from harness.errors import Unavailable, UsageError, perhaps
from harness.files import write_atomically
from harness.model.history import History
from harness.model.versions import plain_version
from harness.pipeline.history import history_of
from harness.project.axes import plain_name
from harness.project.load import load_project
from harness.readers.kernel_names import select_kernels
from harness.reports.csv_output import write_csv
from harness.reports.history import history_rows, history_text
from harness.reports.history_plot import plot
from harness.reports.json_output import add_json_option, emit

EXAMPLES = (
    "cuda-evidence history transpose padded --plot padded.svg",
    "cuda-evidence history transpose registers --kernel tiled --target t4 --csv registers.csv",
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("case", metavar="CASE", help="the name of the case")
    parser.add_argument("value", metavar="VALUE", help="a named value, metric, resource, or a measurement's label")
    parser.add_argument("--toolkit", metavar="V", help="only this toolkit")
    parser.add_argument("--target", metavar="T", help="only this target")
    parser.add_argument("--kernel", metavar="NAME", help="only the kernels of this name or glob")
    parser.add_argument("--csv", metavar="FILE", help="write CSV to FILE; with -, print it and nothing else")
    parser.add_argument("--plot", type=Path, metavar="FILE.svg", help="draw it, with a panel for each series")
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    if args.csv == args.json == "-":
        raise UsageError("--csv and --json cannot both be printed", "name a file for one of them")
    if args.plot and args.plot.suffix.lower() not in (".svg", ""):
        raise UsageError(f"the plot is SVG, not {args.plot.suffix}", f"name it {args.plot.stem}.svg")
    history = history_of(load_project(), args.case, args.value)
    _narrow(history, "target", args.target, _normalized_like(plain_name))
    _narrow(history, "toolkit", args.toolkit, _normalized_like(lambda name: plain_version(name) or name))
    _narrow(history, "kernel", args.kernel, select_kernels)
    rows, text = history_rows(history), history_text(history)
    table = list(rows[0]), (list(row.values()) for row in rows)
    # Files come first, since printing fails where the reader has gone, as after `| head`.
    if args.plot:
        write_atomically(args.plot, plot(history))
    if args.csv and args.csv != "-":
        write_csv(args.csv, *table)
    emit(args.json, {"steps": rows, "notes": history.notes}, "" if args.csv == "-" else text)
    if args.csv == "-":
        print(text, file=sys.stderr)
        write_csv(args.csv, *table)
    return 0


Select = Callable[[str, Iterable[str]], Collection[str]]


def _normalized_like(spell: Callable[[str], str]) -> Select:
    return lambda wanted, names: [name for name in names if spell(name) == spell(wanted)]


def _narrow(history: History, axis: str, wanted: str | None, select: Select) -> None:
    if wanted is None:
        return
    known = {name for subject in history.series if (name := getattr(subject, axis))}
    if not (chosen := select(wanted, known)):
        raise Unavailable(f"nothing is selected by --{axis} {wanted}", perhaps(wanted, known))
    history.series = {subject: steps for subject, steps in history.series.items() if getattr(subject, axis) in chosen}
