"""The verdicts and stages, each in its fixed order."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Generic, TypeVar

T_co = TypeVar("T_co", covariant=True)


class Verdict(StrEnum):
    FAILED = "failed"
    CHANGED = "changed"
    INCOMPLETE = "incomplete"
    NEW = "new"
    DRIFT = "drift"
    SAME = "same"
    SKIPPED = "skipped"


class Stage(StrEnum):
    BUILD = "build"
    INSPECT = "inspect"
    RUN = "run"
    TRACE = "trace"
    BUFFERS = "buffers"
    PROFILE = "profile"
    SANITIZE = "sanitize"


@dataclass(frozen=True, kw_only=True)
class PerStage(Generic[T_co]):
    """A table with an entry for every stage. After a stage is added, mypy names each table that lacks it."""

    build: T_co
    inspect: T_co
    run: T_co
    trace: T_co
    buffers: T_co
    profile: T_co
    sanitize: T_co

    def __getitem__(self, stage: Stage) -> T_co:
        entry: T_co = getattr(self, stage)
        return entry


ALL_STAGES = tuple(Stage)
LAST_STAGE = ALL_STAGES[-1]
# The stages that start the program, and whose evidence therefore belongs to one kind of GPU.
RUN_STAGES = ALL_STAGES[ALL_STAGES.index(Stage.RUN) :]
# When one of these fails, as expected or not, the later stages cannot run.
ENDING_STAGES = (Stage.BUILD, Stage.RUN)
# These are observed only if the case asks. For any other, see `judge.baseline.predated`.
OPTIONAL_STAGES = (Stage.PROFILE, Stage.SANITIZE)
# The kinds of number, and the stage that yields each. `history` looks for a name in this order.
NUMBER_KINDS = {
    "value": Stage.RUN,
    "metric": Stage.PROFILE,
    "resource": Stage.INSPECT,
    "measurement": Stage.RUN,
    "trace": Stage.TRACE,
}
RANK = {verdict: rank for rank, verdict in enumerate(Verdict)}


def worst(verdicts: Iterable[Verdict], default: Verdict = Verdict.SKIPPED) -> Verdict:
    return min(verdicts, key=RANK.__getitem__, default=default)
