"""Sanitizer reports need no baseline: anything but a clean one fails."""

from collections.abc import Sequence

from harness.judge.judgement import Ending, Judgement, check_expectations
from harness.model.records import Sanitize, SanitizerError
from harness.model.results import Finding
from harness.model.settings import Expectation
from harness.model.verdicts import Stage, Verdict
from harness.readers.kernel_names import short_name


def judge_sanitize(record: Sanitize, baseline: Sanitize | None, expectations: Sequence[Expectation]) -> Judgement:
    judgement, findings = Judgement(Stage.SANITIZE), sanitizer_findings(record)
    messages = [finding.message for finding in findings]
    if expectations:
        check_expectations(judgement, expectations, [Ending(problem=next(iter(messages), None), lines=messages)])
    if not judgement.expected:
        judgement.findings += findings
    if baseline and bool(baseline.expected) != bool(judgement.expected):
        judgement.add_changes(["the sanitizer finds an error now" if findings else "the sanitizer's error is gone"])
    return judgement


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
