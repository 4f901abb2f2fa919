"""Judging a build."""

from collections import Counter
from collections.abc import Sequence

from harness.judge.judgement import Comparison, ExitReport, Judgement, check_expectations
from harness.model.records import Build, Diagnostic
from harness.model.settings import Expectation
from harness.model.verdicts import Stage, Verdict
from harness.readers.notebook import split_cell_name
from harness.text import count

_ERRORS_SHOWN = 5


def judge_build(
    build: Build, baseline: Build | None, expectations: Sequence[Expectation], *, only_worse: bool = False
) -> Judgement:
    """With `only_worse`, a warning that is gone, or a build that works again, is only a remark."""
    judgement = Judgement(Stage.BUILD)
    if expectations and build.exit is not None:
        errors = [error.message for error in build.errors] if build.exit else []
        check_expectations(
            judgement, expectations, [ExitReport(problem=errors[0] if errors else None, lines=errors, exit=build.exit)]
        )
    if judgement.expected is None and build.exit != 0:
        _add_errors(judgement, build.errors)
    if baseline is None or judgement.verdict is Verdict.FAILED:
        return judgement
    others = []
    if (build.exit == 0) != (baseline.exit == 0):
        others = ["it builds now, and did not before" if build.exit == 0 else "it no longer builds"]
    elif build.exit == 0:
        others = _compare_warnings(judgement, baseline.warnings, build.warnings)
    judgement.add_comparison(Comparison(notes=others) if only_worse and build.exit == 0 else Comparison(changes=others))
    return judgement


def format_diagnostic(diagnostic: Diagnostic) -> str:
    place = ":".join(str(part) for part in (diagnostic.file, diagnostic.line) if part)
    return f"{place}: {diagnostic.message}" if place else diagnostic.message


def _add_errors(judgement: Judgement, errors: Sequence[Diagnostic]) -> None:
    for error in errors[:_ERRORS_SHOWN] or [Diagnostic(message="the compiler failed without printing an error")]:
        judgement.add(Verdict.FAILED, format_diagnostic(error), error.file, error.line)
    if len(errors) > _ERRORS_SHOWN:
        judgement.add(None, f"and {count(len(errors) - _ERRORS_SHOWN, 'more error')}")


def _compare_warnings(judgement: Judgement, before: Sequence[Diagnostic], now: Sequence[Diagnostic]) -> list[str]:
    """Adds a finding for each new warning, and returns a message for each one that is gone."""
    for warning in _not_among(now, before):
        judgement.facts_differ = True
        judgement.add(Verdict.CHANGED, f"new warning: {format_diagnostic(warning)}", warning.file, warning.line)
    return [f"warning gone: {format_diagnostic(warning)}" for warning in _not_among(before, now)]


def _not_among(warnings: Sequence[Diagnostic], others: Sequence[Diagnostic]) -> list[Diagnostic]:
    def identity(warning: Diagnostic) -> tuple[str | None, str]:
        # A new comment moves lines and cells, and the notes under a message name lines too.
        file, _ = split_cell_name(warning.file or "")
        return file, "".join(c for c in warning.message.partition("\n")[0] if not c.isdigit())

    spare = Counter(map(identity, others))
    extra = []
    for warning in warnings:
        spare[identity(warning)] -= 1
        if spare[identity(warning)] < 0:
            extra.append(warning)
    return extra
