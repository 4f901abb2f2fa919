"""The regions that quote a tool: a kernel's `sass`, and the report of the `sanitizer`."""

from harness.errors import UsageError
from harness.judge.sanitize import sanitizer_findings
from harness.model.records import Sanitize
from harness.model.verdicts import Stage
from harness.pages.markup import fenced, plain
from harness.pages.numbers import chosen_names, kernel_titles
from harness.pages.output import excerpt
from harness.pages.reference import Reference, caption, framed


def sass(reference: Reference) -> list[str]:
    recorded = reference.one_cell(Stage.INSPECT)
    if (inspect := recorded.evidence.inspect) is None:
        return reference.absent(Stage.INSPECT)
    kernels = [kernel for kernel in inspect.kernels if kernel.resources and kernel.listing]
    titles = kernel_titles(reference, recorded, [kernel.name for kernel in kernels])
    archs = chosen_names(reference.listed("arch"), {kernel.arch for kernel in kernels}, "machine code for")
    kernels = [kernel for kernel in kernels if kernel.name in titles and kernel.arch in archs]
    if len(kernels) != 1:
        found = ", ".join(f"{titles[kernel.name]} for {kernel.arch}" for kernel in kernels[:10])
        raise UsageError(
            f"this marker needs one kernel's machine code, and finds {found or 'none'}", "choose with kernels= or arch="
        )
    [kernel] = kernels
    lines = excerpt(kernel.listing, reference.options)
    words = f"As built: {'part of ' * (lines != kernel.listing)}{titles[kernel.name]} for {plain(kernel.arch)},"
    return framed(recorded, [Stage.INSPECT], fenced(lines), caption(words, inspect))


def sanitizer(reference: Reference) -> list[str]:
    recorded = reference.one_cell(Stage.SANITIZE)
    if not recorded.cell.case.sanitize:
        raise UsageError(f"case {recorded.cell.case.name} is not sanitized", 'give it `sanitize = ["memcheck"]`')
    if (record := recorded.evidence.sanitize) is None:
        return reference.absent(Stage.SANITIZE)
    lines = []
    for tool in chosen_names(reference.listed("names"), record.reports, "report of"):
        report = record.reports[tool]
        if report.errors:
            reference.check_error_lines(record)
            lines += [finding.message for finding in sanitizer_findings(Sanitize(reports={tool: report}))]
        lines.append(f"{tool}: {report.summary}")
    words = f"As reported by {plain(record.provenance.tool or 'the sanitizer')}"
    return framed(recorded, [Stage.SANITIZE], fenced(map(recorded.at_todays_paths, lines)), caption(words, record))
