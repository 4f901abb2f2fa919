"""Judging a build."""

from collections import Counter
from collections.abc import Sequence

from harness.judge.judgement import Comparison, ExitReport, Judgement, check_expectations
from harness.judge.observation import Observation
from harness.model.numbers import Difference, Severity
from harness.model.records import Diagnostic, Place
from harness.model.verdicts import Stage, Verdict
from harness.readers.notebook import split_cell_name
from harness.text import count

_ERRORS_SHOWN = 5


def check(seen: Observation) -> Judgement:
    judgement, build, expectations = Judgement(Stage.BUILD), seen.observed.build, seen.expectations(Stage.BUILD)
    assert build
    if expectations and build.exit is not None:
        errors = [error.message for error in build.errors] if build.exit else []
        ending = ExitReport(problem=errors[0] if errors else None, lines=errors, exit=build.exit)
        check_expectations(judgement, expectations, [ending])
    if judgement.expected is None and build.exit != 0:
        _add_errors(judgement, build.errors)
    elif judgement.expected and all(each.error for each in expectations):
        # One mistake may give several errors on its line, and a last word from the linker or Make, which has no line.
        named = [error for error in build.errors if any(str(each.error) in error.message for each in expectations)]
        places = {(error.file, error.line) for error in named}
        if others := [error for error in build.errors if error.line and (error.file, error.line) not in places]:
            judgement.expected = None
            _add_errors(judgement, others)
            judgement.add(None, "that is beside the expected failure; if it is meant, add it to expect")
    return judgement


def compare(seen: Observation) -> Comparison:
    comparison, before, now = Comparison(), seen.baseline.build, seen.observed.build
    assert before and now
    if now.exit != 0:
        comparison.add(*["it no longer builds"] * (before.exit == 0))
        # Where the case names no error, the recorded ones are what it expects.
        if before.exit != 0 and not all(each.error for each in seen.expectations(Stage.BUILD)):
            comparison.add(*(f"new error: {error}" for error in _not_among(now.errors, before.errors)))
    elif before.exit != 0:
        comparison.add("it builds now, and did not before", severity=Severity.CODE)
    else:
        comparison.changes += [
            Difference(what=f"new warning: {warning}", severity=Severity.REGRESSION, place=place_of(warning))
            for warning in _not_among(now.warnings, before.warnings)
        ]
        gone = _not_among(before.warnings, now.warnings)
        comparison.add(*(f"warning gone: {warning}" for warning in gone), severity=Severity.CODE)
    return comparison


def place_of(diagnostic: Diagnostic) -> Place | None:
    return Place(diagnostic.file, diagnostic.line) if diagnostic.file else None


def _add_errors(judgement: Judgement, errors: Sequence[Diagnostic]) -> None:
    for error in errors[:_ERRORS_SHOWN] or [Diagnostic(message="the compiler failed without printing an error")]:
        judgement.add(Verdict.FAILED, str(error), error.file, error.line)
    if len(errors) > _ERRORS_SHOWN:
        judgement.add(None, f"and {count(len(errors) - _ERRORS_SHOWN, 'more error')}")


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
