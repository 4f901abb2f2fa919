"""How far a cell got, which describes it better than a verdict where there need be no baseline."""

from enum import StrEnum

from harness.model.results import CellResult
from harness.model.verdicts import Stage, Verdict


class Milestone(StrEnum):
    """How far a cell got. Of a case's targets, the one that comes first here speaks for it."""

    BUILD_FAILED = "build failed"
    FAILED = "failed"
    CHANGED = "changed"
    INCOMPLETE = "incomplete"
    EXPECTED = "failed as expected"
    RAN = "ran"
    BUILT = "built"
    SKIPPED = "skipped"


def milestone_of(result: CellResult) -> Milestone:
    build = result.observed.build
    if result.verdict is Verdict.FAILED:
        return Milestone.BUILD_FAILED if build and build.exit != 0 else Milestone.FAILED
    if result.verdict in (Verdict.CHANGED, Verdict.INCOMPLETE):
        return Milestone(result.verdict.value)
    if any(record.expected for record in result.observed.records().values()):
        return Milestone.EXPECTED
    if passed(result, Stage.RUN):
        return Milestone.RAN
    return Milestone.BUILT if build else Milestone.SKIPPED


def passed(result: CellResult, stage: Stage) -> bool:
    """Whether the stage was seen to work; a failure that was expected is not that."""
    record, outcome = result.observed.get(stage), result.stages.get(stage)
    if record is None or outcome is None or record.expected:
        return False
    return outcome.verdict not in (Verdict.FAILED, Verdict.INCOMPLETE, Verdict.SKIPPED)
