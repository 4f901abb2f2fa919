"""What a comparison with a baseline finds, and the stage's verdict that follows from it."""

from collections.abc import Iterable, Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from harness.model.results import Amounts, Finding, StageResult
from harness.model.settings import Expectation
from harness.model.verdicts import Stage, Verdict, worst
from harness.text import shorten


class Move(Struct, frozen=True, kw_only=True):
    """A measurement that left its band. `factor` is 1 or more, whichever way it went."""

    message: str
    factor: float
    # Enough runs agree for this to be more than one unlucky sample.
    confirmed: bool
    # A time, a rate or a ratio of them, which a slower host would move too. Any other number may be a wrong result.
    timed: bool = False
    amounts: Amounts | None = None


class Comparison(Struct, kw_only=True):
    """`changes` are facts that differ; `unchecked` is what could not be compared."""

    changes: list[str] = []
    moves: list[Move] = []
    unchecked: list[str] = []
    # Remarks that decide nothing.
    notes: list[str] = []
    # The numbers in some of the changes, by their messages.
    amounts: dict[str, Amounts] = {}
    # Some fact was steady in the baseline and varies among the candidates: only a case setting may allow that.
    unsteady: bool = False
    # Results that vary among the candidates, where the baseline has too few runs to show whether they always did.
    undecided: list[str] = []


# A measurement that moves further than this is a change, whatever else is equal.
CHANGE_FACTOR = 2.0


class Judgement(Struct):
    stage: Stage
    findings: list[Finding] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    moves: list[Move] = field(default_factory=list)
    facts_differ: bool = False
    unsteady: bool = False
    # The expectation that was met, in words.
    expected: str | None = None

    def add(
        self,
        verdict: Verdict | None,
        message: str,
        file: str | None = None,
        line: int | None = None,
        *,
        amounts: Amounts | None = None,
    ) -> None:
        self.findings.append(
            Finding(stage=self.stage, verdict=verdict, message=message, file=file, line=line, amounts=amounts)
        )

    def add_changes(self, messages: Iterable[str]) -> None:
        for message in messages:
            self.facts_differ = True
            self.add(Verdict.CHANGED, message)

    def add_comparison(self, comparison: Comparison, prefix: str = "") -> None:
        for message in comparison.changes:
            self.facts_differ = True
            self.add(Verdict.CHANGED, prefix + message, amounts=comparison.amounts.get(message))
        self.unchecked += [prefix + text for text in comparison.unchecked]
        self.unsteady |= comparison.unsteady
        self.moves += [replace(move, message=prefix + move.message) for move in comparison.moves]
        for note in comparison.notes:
            self.add(None, prefix + note)

    def weigh_moves(self, *, explained: bool) -> None:
        """`explained`: the inputs differ, or the driver does on the same card, so a move is more than a drift."""
        for move in self.moves:
            if move.confirmed:
                self.facts_differ |= not move.timed
                verdict = Verdict.CHANGED if explained or move.factor > CHANGE_FACTOR else Verdict.DRIFT
                self.add(verdict, move.message, amounts=move.amounts)

    @property
    def verdict(self) -> Verdict:
        return worst((finding.verdict for finding in self.findings if finding.verdict), Verdict.SAME)

    def result(self) -> StageResult:
        verdict = self.verdict
        reasons = (finding.message for finding in self.findings if finding.verdict is verdict)
        return StageResult(
            verdict=verdict,
            reason=next(reasons, f"failed as expected: {self.expected}" if self.expected else ""),
            facts_differ=self.facts_differ,
            unsteady=self.unsteady,
            in_doubt=bool(self.moves),
        )


class ExitReport(Struct, frozen=True, kw_only=True):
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


def check_expectations(
    judgement: Judgement, expectations: Sequence[Expectation], endings: Sequence[ExitReport]
) -> None:
    """Every ending must meet every expectation."""
    for expectation in expectations:
        if missed := next((ending for ending in endings if not _meets(ending, expectation)), None):
            instead = shorten(missed.problem) if missed.problem else "it succeeded"
            judgement.add(Verdict.FAILED, f"expected a failure with {describe(expectation)}, but instead: {instead}")
            return
    judgement.expected = "; ".join(map(describe, expectations))


def _meets(ending: ExitReport, expectation: Expectation) -> bool:
    error, status, signal = expectation.error, expectation.exit, expectation.signal
    if error is None and status is None and signal is None:
        return ending.problem is not None
    return (
        (error is None or any(error in line for line in ending.lines))
        and (status is None or status == ending.exit)
        and (signal is None or signal == ending.signal)
    )
