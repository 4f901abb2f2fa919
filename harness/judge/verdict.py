"""The one place where a stage gets its verdict."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from harness.errors import HarnessError, NotApplicable, Unavailable
from harness.judge.judgement import Judgement
from harness.model.results import CellResult, StageResult
from harness.model.verdicts import RANK, Stage, Verdict

RECORDED = "recorded"
# A stage with one of these differs from its baseline, or has none.
UNLIKE_BASELINE = (Verdict.NEW, Verdict.CHANGED, Verdict.DRIFT)


def decide(result: CellResult, judgements: Iterable[Judgement]) -> CellResult:
    """The result with these findings too. A stage has the verdict of its worst finding, so it can only get graver."""
    stages, findings, unchecked = dict(result.stages), list(result.findings), list(result.unchecked)
    for judgement in judgements:
        findings += judgement.findings
        unchecked += judgement.unchecked
        if (earlier := stages.get(judgement.stage)) is None:
            stages[judgement.stage] = _outcome(judgement)
        elif any(each.verdict for each in judgement.findings) and RANK[judgement.verdict] < RANK[earlier.verdict]:
            stages[judgement.stage] = replace(earlier, verdict=judgement.verdict, reason=_reason(judgement))
    return replace(result, stages=stages, findings=findings, unchecked=unchecked)


def approve(judgement: Judgement) -> None:
    """What is worse stays listed, and decides nothing. A failure, or what was not checked, cannot be approved."""
    judgement.findings = [
        replace(each, verdict=None, message=f"approved: {each.message}") if each.verdict is Verdict.CHANGED else each
        for each in judgement.findings
    ]


def _outcome(judgement: Judgement) -> StageResult:
    return StageResult(
        verdict=judgement.verdict,
        reason=_reason(judgement),
        stale=judgement.stale,
        facts_differ=judgement.facts_differ,
        unsteady=judgement.unsteady,
        in_doubt=judgement.in_doubt,
    )


def _reason(judgement: Judgement) -> str:
    if deciding := [finding for finding in judgement.findings if finding.verdict]:
        return min(deciding, key=lambda finding: finding.rank).message
    return judgement.left_out or (f"failed as expected: {judgement.expected}" if judgement.expected else "")


def missed_by(error: HarnessError) -> StageResult:
    """The result of a stage that an error kept from giving a record."""
    if isinstance(error, NotApplicable):
        return StageResult(verdict=Verdict.SKIPPED, reason=str(error))
    return StageResult(
        verdict=Verdict.INCOMPLETE if isinstance(error, Unavailable) else Verdict.FAILED, reason=str(error)
    )


def as_recorded(result: CellResult, stored: Sequence[Stage]) -> CellResult:
    """A stage that is the baseline now is `new`; what differed from the old one stays as remarks."""
    stages = dict(result.stages)
    for stage in stored:
        stages[stage] = replace(stages[stage], stale=False)
        if stages[stage].verdict in UNLIKE_BASELINE:
            stages[stage] = replace(stages[stage], verdict=Verdict.NEW, reason=RECORDED)
    findings = [
        replace(finding, verdict=None) if finding.stage in stored else finding
        for finding in result.findings
        if not (finding.stage in stored and finding.verdict is Verdict.NEW)
    ]
    return replace(result, stages=stages, findings=findings, stored=list(stored))
