"""One page that holds everything, and asks the network for nothing."""

import base64
import hashlib
import zlib
from collections.abc import Iterator, Mapping
from functools import partial
from importlib.resources import files
from itertools import groupby
from typing import NamedTuple
from urllib.parse import quote

import jinja2
from markupsafe import Markup

from harness.errors import ExitStatus
from harness.model.results import CellResult, Purpose, Results, cell_status, exit_status
from harness.model.verdicts import RANK, Verdict
from harness.reports import digest
from harness.reports.digest import GLYPHS, Matrix, caveats, column_of, matrix_of
from harness.reports.json_output import tally
from harness.reports.views.cell import CellView, cell_view
from harness.reports.views.charts import Chart, charts
from harness.reports.views.numbers import PLOT_WIDTH
from harness.text import count, shorten, visible

# Beyond this, details are compressed: a browser takes seconds to read tens of megabytes.
_MOST_PLAIN_CELLS = 200


class _Case(NamedTuple):
    name: str
    cells: list[CellView]
    charts: Mapping[str, list[Chart]]


def render(results: Results, *, strict: bool) -> str:
    matrix = matrix_of(results.cells)
    script = _asset("report.js")
    problems = (result for result in results.cells if _is_problem(result, results.purpose))
    return (
        _environment(results.purpose)
        .get_template("report.html")
        .render(
            results=results,
            stored=results.purpose.from_evidence,
            status=exit_status(results, strict=strict),
            summary=digest.summary(results),
            tally=tally(results),
            remarks=list(digest.remarks(results)),
            problems=sorted(problems, key=lambda result: RANK[result.verdict]),
            matrix=matrix,
            targets=[(name, len(list(group))) for name, group in groupby(column.target for column in matrix.columns)],
            cases=_cases(matrix),
            compress=len(results.cells) > _MOST_PLAIN_CELLS,
            style=_asset("report.css"),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
    )


def _is_problem(result: CellResult, purpose: Purpose) -> bool:
    if result.verdict is Verdict.NEW:
        return cell_status(result, purpose, strict=False) is not ExitStatus.OK
    return result.verdict not in digest.QUIET


def _cases(matrix: Matrix) -> Iterator[_Case]:
    """One at a time, so that only one case's views are in memory."""
    for name, row in matrix.rows.items():
        views = [cell_view(row[column]) for column in matrix.columns if column in row]
        yield _Case(name, views, charts(views))


def _headline(result: CellResult) -> str:
    said = (finding.message for finding in result.findings if finding.verdict is result.verdict)
    reasons = (each.reason for each in result.stages.values() if each.verdict is result.verdict)
    return shorten(next(said, next(reasons, "")).partition("\n")[0], 240)


def _compressed(text: str) -> Markup:
    return Markup(base64.b64encode(zlib.compress(text.encode("utf-8", "backslashreplace"))).decode())


def _asset(name: str) -> Markup:
    return Markup(files("harness.reports").joinpath("templates", name).read_text(encoding="utf-8"))


def _spelled_out(value: object) -> object:
    return visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _environment(purpose: Purpose) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("harness.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_spelled_out,
    )
    environment.globals |= {
        "glyphs": GLYPHS,
        "word": partial(digest.word_for, purpose=purpose),
        "next_steps": lambda result: digest.next_steps([result], purpose),
        "grouped_findings": digest.grouped_findings,
        "caveats": caveats,
        "headline": _headline,
        "column_of": column_of,
        "count": count,
        "compressed": _compressed,
        "link": lambda key: "#" + quote(key, safe="/@=,"),
        "plot_width": PLOT_WIDTH,
    }
    return environment
