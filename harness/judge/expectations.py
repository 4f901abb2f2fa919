"""Failures that a case says must happen."""

from collections.abc import Sequence

from msgspec import Struct

from harness.judge.judgement import Judgement
from harness.model.settings import Expectation
from harness.model.verdicts import Verdict
from harness.text import shorten


class Ending(Struct, frozen=True, kw_only=True):
    """How a compiler, program or sanitizer ended. `problem` says what went wrong, if anything did."""

    problem: str | None
    lines: Sequence[str]
    exit: int | None = None
    signal: str | None = None


def describe(expectation: Expectation) -> str:
    parts = [
        f'"{expectation.error}"' if expectation.error else "",
        f"exit status {expectation.exit}" if expectation.exit is not None else "",
        expectation.signal or "",
    ]
    return ", ".join(filter(None, parts)) or "any failure"


def unchecked_expectation(expectation: Expectation) -> str:
    return f"expected failure with {describe(expectation)}: the {expectation.stage} stage did not run"


def check_expectations(judgement: Judgement, expectations: Sequence[Expectation], endings: Sequence[Ending]) -> None:
    """Every ending must meet every expectation."""
    for expectation in expectations:
        if missed := next((ending for ending in endings if not _meets(ending, expectation)), None):
            instead = shorten(missed.problem) if missed.problem else "it succeeded"
            judgement.add(Verdict.FAILED, f"expected a failure with {describe(expectation)}, but instead: {instead}")
            return
    judgement.expected = "; ".join(map(describe, expectations))


def _meets(ending: Ending, expectation: Expectation) -> bool:
    error, status, signal = expectation.error, expectation.exit, expectation.signal
    if error is None and status is None and signal is None:
        return ending.problem is not None
    return (
        (error is None or any(error in line for line in ending.lines))
        and (status is None or status == ending.exit)
        and (signal is None or signal == ending.signal)
    )
