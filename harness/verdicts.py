"""The verdicts and stages, each in its fixed order."""

from collections.abc import Iterable
from enum import StrEnum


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
    PROFILE = "profile"
    SANITIZE = "sanitize"


RANK = {verdict: rank for rank, verdict in enumerate(Verdict)}


def worst(verdicts: Iterable[Verdict], default: Verdict = Verdict.SKIPPED) -> Verdict:
    return min(verdicts, key=RANK.__getitem__, default=default)
