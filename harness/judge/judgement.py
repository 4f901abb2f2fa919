"""What a comparison with a baseline finds, and what is found of a stage in all."""

from collections.abc import Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from harness.model.numbers import Difference, Severity
from harness.model.results import Finding
from harness.model.settings import Expectation
from harness.model.verdicts import Stage, Verdict, worst
from harness.text import shorten


class Comparison(Struct, kw_only=True):
    """`changes` are facts that differ, `moves` are measurements that left their bands."""

    changes: list[Difference] = []
    moves: list[Difference] = []
    # What could not be compared.
    unchecked: list[str] = []
    # Remarks that decide nothing.
    notes: list[str] = []
    # Differences that pass, such as rounding.
    remarks: list[Difference] = []
    # Some fact was steady in the baseline and varies among the candidates: only a case setting may allow that.
    unsteady: bool = False
    # Results that vary among the candidates, where the baseline has too few runs to show whether they always did.
    undecided: list[str] = []
    # Something can be told only from a full set of samples.
    needs_samples: bool = False

    def add(self, *sentences: str, severity: Severity = Severity.RESULT) -> None:
        """Changes that are not of one number."""
        self.changes += [Difference(what=sentence, severity=severity) for sentence in sentences]

    def include(self, other: "Comparison", prefix: str = "") -> None:
        self.changes += [change.prefixed(prefix) for change in other.changes]
        self.moves += [move.prefixed(prefix) for move in other.moves]
        self.unchecked += [prefix + text for text in other.unchecked]
        self.notes += [prefix + text for text in other.notes]
        self.remarks += [remark.prefixed(prefix) for remark in other.remarks]
        self.undecided += [prefix + text for text in other.undecided]
        self.unsteady |= other.unsteady


class Judgement(Struct):
    """All that was found of one stage. `judge.verdict.decide` gives it its verdict."""

    stage: Stage
    findings: list[Finding] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    # These four are as in `StageResult`.
    facts_differ: bool = False
    unsteady: bool = False
    in_doubt: bool = False
    stale: bool = False
    # The expectation that was met, in words.
    expected: str | None = None
    # Why the stage was left out.
    left_out: str | None = None

    def add(self, verdict: Verdict | None, message: str, file: str | None = None, line: int | None = None) -> None:
        self.findings.append(Finding(stage=self.stage, verdict=verdict, message=message, file=file, line=line))

    def add_difference(self, verdict: Verdict | None, difference: Difference) -> None:
        file, line = (difference.place.file, difference.place.line) if difference.place else (None, None)
        self.add(verdict, str(difference), file, line)
        self.findings[-1] = replace(self.findings[-1], difference=difference)

    def leave_out(self) -> None:
        """What made the stage incomplete becomes the reason why it is skipped."""
        self.left_out = next(finding.message for finding in self.findings if finding.verdict)
        self.findings = [finding for finding in self.findings if not finding.verdict]

    @property
    def verdict(self) -> Verdict:
        verdicts = (finding.verdict for finding in self.findings if finding.verdict)
        return worst(verdicts, Verdict.SAME if self.left_out is None else Verdict.SKIPPED)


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
    return (", ".join(filter(None, parts)) or "any failure") + " in some runs" * expectation.sometimes


def unchecked_expectation(expectation: Expectation) -> str:
    return f"expected failure with {describe(expectation)}: the {expectation.stage} stage did not run"


def check_expectations(
    judgement: Judgement,
    expectations: Sequence[Expectation],
    endings: Sequence[ExitReport],
    *,
    may_yet_show: bool = False,
) -> None:
    """Every ending must meet every expectation. One is enough for `sometimes`, and more runs may be still to come."""
    for expectation in expectations:
        if expectation.sometimes and (may_yet_show or any(meets(ending, expectation) for ending in endings)):
            continue
        if missed := next((ending for ending in endings if not meets(ending, expectation)), None):
            instead = shorten(missed.problem) if missed.problem else "it succeeded"
            instead += " in every run; if the failure is rare, raise samples" * expectation.sometimes
            judgement.add(Verdict.FAILED, f"expected a failure with {describe(expectation)}, but instead: {instead}")
            return
    judgement.expected = "; ".join(map(describe, expectations))


def meets(ending: ExitReport, expectation: Expectation) -> bool:
    error, status, signal = expectation.error, expectation.exit, expectation.signal
    if error is None and status is None and signal is None:
        return ending.problem is not None
    return (
        (error is None or any(error in line for line in ending.lines))
        and (status is None or status == ending.exit)
        and (signal is None or signal == ending.signal)
    )
