"""`import`: keep an author's own transcripts as a baseline."""

import argparse
import shlex
from collections.abc import Iterator

from harness.adopt.importing import Import, StatedOptions, import_transcripts
from harness.errors import ExitStatus
from harness.model.verdicts import Stage, Verdict
from harness.project.load import load_project
from harness.project.selection import Selection
from harness.reports.json_output import add_json_option, cell_axes, emit
from harness.text import count, visible

EXAMPLES = (
    "cuda-evidence import matmul a.txt --target t4 --toolkit 13.0 --force",
    "cuda-evidence import matmul a.txt b.txt --target t4 --driver 595.84 --date 2026-03-04 --force",
)
_OUTCOMES = {True: "holds", False: "BROKEN", None: "not checked"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("case", metavar="CASE", help="the case whose output this is")
    parser.add_argument(
        "files", nargs="+", metavar="FILE", help="saved output; FILE:LINE selects one of several in a file"
    )
    parser.add_argument("--target", metavar="T", help="the target that it ran on, if the case has several")
    parser.add_argument("--toolkit", metavar="V", help="the toolkit that built it, if the case has several")
    stated = parser.add_argument_group('details of the run (default: what a "Verified" comment says)')
    stated.add_argument("--gpu", metavar="NAME", help="the GPU's name, such as 'Tesla T4'")
    stated.add_argument("--driver", metavar="VERSION", help="the driver's version")
    stated.add_argument("--date", metavar="YYYY-MM-DD", help="the day of the run")
    parser.add_argument("--force", action="store_true", help="replace a run that `record` stored")
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    selection = Selection([args.case], [args.toolkit] if args.toolkit else [], [args.target] if args.target else [])
    given = StatedOptions(args.gpu, args.driver, args.date)
    done = import_transcripts(load_project(), selection, args.files, given, force=args.force)
    emit(args.json, _document(done), "\n  ".join(visible(line).replace("\n", "\n    ") for line in _lines(done)))
    is_broken = _problems(done) or any(claim.holds is False for claim in done.result.claims)
    return ExitStatus.PROBLEM if is_broken else ExitStatus.OK


def _problems(done: Import) -> list[str]:
    findings = done.result.findings
    return [each.message for each in findings if each.stage is Stage.RUN and each.verdict is Verdict.FAILED]


def _document(done: Import) -> dict[str, object]:
    made = done.run.provenance
    return cell_axes(done.result.cell) | {
        "imported": done.stored,
        "runs": len(done.run.samples),
        "gpu": made.gpu.product if made.gpu else None,
        "driver": made.driver,
        "date": made.date or None,
        "stated_in": done.stated.place if done.stated else None,
        "claims": [
            {"claim": each.sentence, "holds": each.holds, "numbers": each.numbers} for each in done.result.claims
        ],
        "problems": _problems(done),
    }


def _lines(done: Import) -> Iterator[str]:
    cell, made = done.result.cell, done.run.provenance
    if not done.stored:
        yield f"FAILED  {cell.title}: the transcript shows a failure, so it was not imported"
        yield from _problems(done)
        return
    yield f"IMPORTED  {cell.title}"
    for file in done.files:
        lines = count(sum(len(sample.stdout) for sample in file.samples), "line")
        rest = f"; {count(file.left_out, 'other line')} left out" if file.left_out else ""
        yield f"{file.name}: {count(len(file.samples), 'run')} in {lines}{rest}"
    facts = {"GPU": made.gpu and made.gpu.product, "driver": made.driver, "date": made.date}
    stated = ", ".join(f"{name} {value or 'not stated'}" for name, value in facts.items())
    yield stated + (f" (see {done.stated.place})" if done.stated else "")
    if cell.toolkit and cell.toolkit.version and made.cuda != cell.toolkit.version:
        yield f"note: the author states CUDA {made.cuda}, and this cell is built with {cell.toolkit.version}"
    for claim in done.result.claims:
        yield f'claim "{claim.sentence}": {_OUTCOMES[claim.holds]}' + (
            f", with {claim.numbers}" if claim.numbers else ""
        )
    yield from (problem for problem in _problems(done) if not problem.startswith("broken claim"))
    axes = ["--target", cell.target.name] if cell.target else []
    axes += ["--toolkit", cell.toolkit.name] if cell.toolkit else []
    yield f"check it: {shlex.join(['cuda-evidence', 'verify', cell.case.name, *axes])}"
