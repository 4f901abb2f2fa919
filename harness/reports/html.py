"""One page that holds everything, and asks the network for nothing."""

import base64
import hashlib
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from importlib.resources import files
from itertools import groupby
from typing import NamedTuple
from urllib.parse import quote

import jinja2
from markupsafe import Markup, escape

from harness.model.explanation import Explain
from harness.model.gpu_results import name_of, steadiness
from harness.model.records import Activity, Kernel, KernelProfile
from harness.model.results import CellResult, CommandPolicy, Results, SectionItem
from harness.model.verdicts import Verdict
from harness.readers.kernel_names import short_name
from harness.reports import digest, labels
from harness.reports.matrix import Matrix, matrix_of
from harness.reports.next_steps import next_steps
from harness.reports.views.cell import CellView, cell_view
from harness.reports.views.charts import Chart, charts
from harness.reports.views.numbers import PLOT_WIDTH
from harness.reports.views.ratios import ratios
from harness.text import count, shorten, visible

# Beyond this, details are compressed: a browser takes seconds to read tens of megabytes.
_MOST_PLAIN_CELLS = 200


class _Case(NamedTuple):
    name: str
    cells: list[CellView]
    charts: Mapping[str, list[Chart]]


def render(results: Results, *, strict: bool, explain: Explain) -> str:
    matrix = matrix_of(results.cells)
    script = _asset("report.js")
    return (
        _environment(results)
        .get_template("report.html")
        .render(
            results=results,
            subject=digest.subject(results),
            headline=digest.headline(results, strict=strict),
            summary=digest.summary(results),
            tally=digest.tally(results),
            mark_tally=_mark_tally(results),
            remarks=list(digest.remarks(results)),
            problems=digest.problems(results),
            ratios=ratios(results.cells),
            matrix=matrix,
            targets=[(name, len(list(group))) for name, group in groupby(column.target for column in matrix.columns)],
            cases=_cases(matrix, explain),
            compress=len(results.cells) > _MOST_PLAIN_CELLS,
            style=_asset("report.css"),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
    )


def _cases(matrix: Matrix, explain: Explain) -> Iterator[_Case]:
    """One at a time, so that only one case's views are in memory."""
    for name, row in matrix.rows.items():
        views = [cell_view(row[column], explain(row[column])) for column in matrix.columns if column in row]
        yield _Case(name, views, charts(views))


def _marks(result: CellResult, policy: CommandPolicy) -> list[str]:
    """What the filters can select a cell by, besides its label."""
    return list(dict.fromkeys(labels.caveats(result, policy) + [labels.NOT_RUN] * (not result.ran)))


def _mark_tally(results: Results) -> dict[str, int]:
    """There is no button for what did not run where that is every cell, or those of one label."""
    numbers = Counter(mark for result in results.cells for mark in _marks(result, results.policy))
    tones = {labels.label_of(result, results.policy).tone for result in results.cells if not result.ran}
    if numbers[labels.NOT_RUN] == len(results.cells) or tones in ({labels.BUILT_ONLY.tone}, {Verdict.SKIPPED}):
        del numbers[labels.NOT_RUN]
    return numbers


def _fixes(results: Results, result: CellResult) -> list[SectionItem]:
    """For a build that failed as expected. Any other failure has its fix among its findings."""
    if not (result.observed.build and result.observed.build.expected):
        return []
    return [entry for section in results.sections for entry in section.entries if result.cell.key in entry.cells]


def _kernel_names(cells: Iterable[CellResult]) -> str:
    kernels: list[Kernel | KernelProfile | Activity] = []
    for each in (side for result in cells for side in (result.observed, result.baseline)):
        kernels += [*(each.inspect.kernels if each.inspect else ()), *(each.profile.kernels if each.profile else ())]
        kernels += each.trace.kernels() if each.trace else ()
    return " ".join(sorted({short_name(kernel.name) for kernel in kernels}))


def _gpu_names(result: CellResult) -> str:
    products = {gpu.product for record in result.observed.records().values() if (gpu := record.provenance.gpu)}
    return " ".join([result.cell.target.gpu if result.cell.target else "", *sorted(products)])


def _with_code(text: str) -> Markup:
    """The harness's own sentences put commands between backticks."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(visible(text)))))


def _compressed(text: str) -> Markup:
    return Markup(base64.b64encode(zlib.compress(text.encode("utf-8", "backslashreplace"))).decode())


def _asset(name: str) -> Markup:
    return Markup(files("harness.reports").joinpath("templates", name).read_text(encoding="utf-8"))


def _spelled_out(value: object) -> object:
    return visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _environment(results: Results) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("harness.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_spelled_out,
    )
    environment.filters["with_code"] = _with_code
    environment.globals |= {
        "kernel_names": _kernel_names,
        "gpu_names": _gpu_names,
        "glyphs": labels.GLYPHS,
        "label_of": partial(labels.label_of, policy=results.policy),
        "stage_label": partial(labels.stage_label, policy=results.policy),
        "caveats": partial(labels.caveats, policy=results.policy),
        "marks": partial(_marks, policy=results.policy),
        "grouped_findings": partial(digest.grouped_findings, policy=results.policy),
        "closing_lines": digest.closing_lines,
        "next_steps": lambda result: next_steps([result], results),
        "first_finding": lambda result: shorten(result.reason.partition("\n")[0], 240),
        "fixes": partial(_fixes, results),
        "result_name": name_of,
        "steadiness": steadiness,
        "count": count,
        "compressed": _compressed,
        "link": lambda key: "#" + quote(key, safe="/@=,"),
        "plot_width": PLOT_WIDTH,
    }
    return environment
