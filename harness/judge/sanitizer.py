"""Sanitizer reports need no baseline: anything but a clean one fails."""

from harness.evidence.records import Sanitize, SanitizerError
from harness.judge.results import Finding
from harness.readers.kernel_names import short_name
from harness.verdicts import Stage, Verdict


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
