"""JUnit XML with a test for each cell. It has a failure or an error exactly where the exit status is not 0.

It keeps to junit-10.xsd, the schema of Jenkins' xUnit plugin, which refuses any attribute that it does not list.
"""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from harness.errors import ExitStatus
from harness.model.results import CellResult, CommandPolicy, Results, cell_status, lacks_cases
from harness.model.verdicts import Stage, Verdict
from harness.reports import digest
from harness.reports.labels import BUILT_ONLY, caveats, label_of, stage_label
from harness.reports.next_steps import next_steps
from harness.text import in_words, shorten, visible


def render(results: Results, *, strict: bool) -> str:
    tests = [_test(result, results, strict) for result in results.cells]
    if lacks_cases(results, strict=strict):
        tests.append(Element("testcase", classname="project", name="every source has a case"))
        message = visible(f"no case compiles {in_words(results.uncompiled)}")
        SubElement(tests[-1], "error", type="uncompiled", message=shorten(message, 500)).text = message

    def having(tag: str) -> str:
        return str(sum(test.find(tag) is not None for test in tests))

    totals = {"tests": str(len(tests)), "failures": having("failure"), "errors": having("error")}
    root = Element("testsuites", totals, name="cuda-evidence")
    name = visible(f"cuda-evidence {digest.subject(results)}")
    suite = SubElement(root, "testsuite", totals, skipped=having("skipped"), name=name)
    suite.extend(tests)
    SubElement(suite, "system-out").text = visible("\n".join([*digest.remarks(results), digest.summary(results)]))
    indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + tostring(root, encoding="unicode") + "\n"


def _test(result: CellResult, results: Results, strict: bool) -> Element:
    test = Element("testcase", classname=visible(result.cell.case.name), name=visible(result.cell.title))
    said = [*digest.messages(result, results.policy, verbose=True), *next_steps([result], results)]
    if outcome := _outcome(result, results.policy, strict):
        tag, kind, reason = outcome
        attributes = {"message": visible(shorten(reason.partition("\n")[0], 500))}
        if tag != "skipped":
            attributes["type"] = kind
        SubElement(test, tag, attributes).text = visible("\n".join(said))
        said = []
    SubElement(test, "system-out").text = visible("\n".join([*_stages(result, results.policy), *said]))
    return test


def _outcome(result: CellResult, policy: CommandPolicy, strict: bool) -> tuple[str, str, str] | None:
    """The element's tag, the kind of problem and its reason; None for a pass."""
    status, verdict = cell_status(result, policy, strict=strict), result.verdict
    if status is ExitStatus.OK:
        reason = _why_skipped(result)
        return ("skipped", verdict, reason) if reason else None
    if status is ExitStatus.PROBLEM:
        verdict = verdict if verdict in (Verdict.FAILED, Verdict.CHANGED) else Verdict.DRIFT
        return "failure", verdict, _reason(result, verdict)
    if cell_status(result, policy, strict=False) is ExitStatus.OK:
        return "error", "stale", digest.STALE
    return "error", verdict, _reason(result, verdict)


def _why_skipped(result: CellResult) -> str | None:
    """A CI service shows little but its counts, so a program that could have run and did not is no pass."""
    if result.verdict is Verdict.SKIPPED:
        return _reason(result, Verdict.SKIPPED)
    build, run = result.observed.build, result.stages.get(Stage.RUN)
    if run is None or result.ran or (build and build.expected):
        return None
    if run.verdict is Verdict.SKIPPED:
        return f"{BUILT_ONLY.word}: {run.reason}"
    return "imported: the harness did not run it"


def _reason(result: CellResult, verdict: Verdict) -> str:
    stage, reason = result.headline(verdict)
    return f"{stage}: {reason}" if stage else verdict


def _stages(result: CellResult, policy: CommandPolicy) -> list[str]:
    """The cell's label and every stage, so that a pass also tells what it left out."""
    lines = [", ".join([label_of(result, policy).word, *caveats(result, policy)])]
    for stage, each in result.stages.items():
        label = stage_label(result, stage, policy)
        reason = f": {each.reason}" if each.reason and label.tone == each.verdict else ""
        lines.append(f"{stage}: {label.word}{' (stale)' if each.stale else ''}{reason}")
    return lines + [f"unchecked: {text}" for text in result.unchecked]
