"""Judges sanitizer reports. Any error fails, with or without a baseline, unless the case expects it."""

from collections.abc import Sequence

from harness.judge.judgement import Comparison, ExitReport, Judgement, check_expectations
from harness.judge.observation import Observation
from harness.model.records import Sanitize, SanitizerError
from harness.model.results import Finding
from harness.model.settings import Expectation
from harness.model.verdicts import Stage, Verdict
from harness.readers.kernel_names import short_name


def check(seen: Observation) -> Judgement:
    record, expectations = seen.observed.sanitize, seen.expectations(Stage.SANITIZE)
    assert record
    judgement, findings = Judgement(Stage.SANITIZE), sanitizer_findings(record)
    messages = [finding.message for finding in findings]
    # A hang or a crash under the sanitizer is not the error that a lesson expects, unless the lesson says so.
    ended_badly = bool(findings) and not any(report.errors for report in record.reports.values())
    if expectations and not (ended_badly and not all(expectation.error for expectation in expectations)):
        check_expectations(judgement, expectations, [ExitReport(problem=next(iter(messages), None), lines=messages)])
    if not judgement.expected:
        judgement.findings += findings
    elif unexpected := _unexpected(record, expectations):
        judgement.findings, judgement.expected = unexpected, None
    return judgement


def compare(seen: Observation) -> Comparison:
    comparison, before, now = Comparison(), seen.baseline.sanitize, seen.observed.sanitize
    assert before and now
    if bool(before.expected) != (finds := bool(sanitizer_findings(now))):
        comparison.add("the sanitizer finds an error now" if finds else "the sanitizer's error is gone")
        return comparison
    for tool, kernel in sorted(_faulty_kernels(now) - _faulty_kernels(before)):
        if tool in before.reports:
            comparison.add(f"{tool} now finds errors in {kernel}, which had none in the baseline")
    return comparison


def _unexpected(record: Sanitize, expectations: Sequence[Expectation]) -> list[Finding]:
    """The errors in kernels that are on another line than the expected ones, and of another tool or kernel.

    One fault often shows in several tools, and makes the program's later CUDA calls fail. Those errors pass with it.
    """
    errors = [(tool, error) for tool, report in record.reports.items() for error in report.errors]
    named = [each.error for each in expectations if each.error]
    expected = [pair for pair in errors if any(text in _finding(*pair).message for text in named)]
    if len(named) < len(expectations):
        # An entry that names no error stands for the first other one.
        expected += [(tool, error) for tool, error in errors if error.kernel and (tool, error) not in expected][:1]
    kernels = {(tool, error.kernel) for tool, error in expected}
    lines = {(error.file, error.line) for _, error in expected}
    return [
        _finding(tool, error)
        for tool, error in errors
        if error.kernel and (tool, error.kernel) not in kernels and (error.file, error.line) not in lines
    ]


def _faulty_kernels(record: Sanitize) -> set[tuple[str, str]]:
    reports = record.reports.items()
    return {(tool, short_name(error.kernel)) for tool, report in reports for error in report.errors if error.kernel}


def sanitizer_findings(record: Sanitize) -> list[Finding]:
    """Empty only where every tool said that it found nothing."""
    if not record.reports:
        return [Finding(stage=Stage.SANITIZE, message="no sanitizer tool ran", verdict=Verdict.INCOMPLETE)]
    findings = []
    for tool, report in record.reports.items():
        unexplained = [] if report.clean else [SanitizerError(message=report.summary or "it gave no summary")]
        findings += [_finding(tool, error) for error in report.errors or unexplained]
    return findings


def _finding(tool: str, error: SanitizerError) -> Finding:
    message = f"{tool}: {error.message}"
    if error.kernel:
        message += f", in {short_name(error.kernel)}"
    if error.file:
        message += f" at {error.file}:{error.line}"
    return Finding(stage=Stage.SANITIZE, message=message, verdict=Verdict.FAILED, file=error.file, line=error.line)
