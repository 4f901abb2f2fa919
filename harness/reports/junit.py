"""JUnit XML with a test for each cell. It has a failure or an error exactly where the exit status is not 0."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from harness.errors import ExitStatus
from harness.model.results import CellResult, Purpose, Results, cell_status
from harness.model.verdicts import Verdict
from harness.reports import digest
from harness.text import shorten, visible

_COUNTED = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def render(results: Results, *, strict: bool) -> str:
    tests = [_test(result, results.purpose, strict) for result in results.cells]
    totals = {"tests": str(len(tests))}
    totals |= {name: str(sum(test.find(tag) is not None for test in tests)) for name, tag in _COUNTED.items()}
    root = Element("testsuites", totals, name="cuda-evidence")
    name = "recorded baselines" if results.purpose.from_evidence else results.command
    suite = SubElement(root, "testsuite", totals, name=visible(f"cuda-evidence {name}"))
    suite.extend(tests)
    if results.notes:
        SubElement(suite, "system-out").text = visible("\n".join(results.notes))
    indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + tostring(root, encoding="unicode") + "\n"


def _test(result: CellResult, purpose: Purpose, strict: bool) -> Element:
    cell = result.cell
    names = {"classname": cell.case.name, "name": cell.title, "file": cell.case.file}
    test = Element("testcase", {key: visible(text) for key, text in names.items()})
    said = [*digest.messages(result, verbose=True), *digest.next_steps([result], purpose)]
    if outcome := _outcome(result, purpose, strict):
        tag, kind, reason = outcome
        attributes = {"message": visible(shorten(reason.partition("\n")[0], 500))}
        if tag != "skipped":
            attributes["type"] = kind
        SubElement(test, tag, attributes).text = visible("\n".join(said))
        said = []
    SubElement(test, "system-out").text = visible("\n".join([*_account(result, purpose), *said]))
    return test


def _outcome(result: CellResult, purpose: Purpose, strict: bool) -> tuple[str, str, str] | None:
    """The element's tag, the kind of trouble and its reason; None for a pass."""
    status, verdict = cell_status(result, purpose, strict=strict), result.verdict
    if status is ExitStatus.OK:
        return ("skipped", verdict, _reason(result, verdict)) if verdict is Verdict.SKIPPED else None
    if status is ExitStatus.PROBLEM:
        verdict = verdict if verdict in (Verdict.FAILED, Verdict.CHANGED) else Verdict.DRIFT
        return "failure", verdict, _reason(result, verdict)
    if cell_status(result, purpose, strict=False) is ExitStatus.OK:
        return "error", "stale", "the baseline was recorded from other inputs"
    return "error", verdict, _reason(result, verdict)


def _reason(result: CellResult, verdict: Verdict) -> str:
    reasons = (f"{stage}: {each.reason}" for stage, each in result.stages.items() if each.verdict is verdict)
    return next(reasons, verdict)


def _account(result: CellResult, purpose: Purpose) -> list[str]:
    """Every stage, so that a pass also tells what it left out."""
    stages = [
        f"{stage}: {digest.word_for(each.verdict, purpose) if each.verdict is Verdict.SAME else each.verdict}"
        + (" (stale)" if each.stale else "")
        + (f": {each.reason}" if each.reason else "")
        for stage, each in result.stages.items()
    ]
    return stages + [f"unchecked: {text}" for text in result.unchecked]
