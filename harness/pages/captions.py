"""What is said around the evidence: where it is from, that it is stale, or that there is none."""

from collections.abc import Collection, Sequence

from harness.evidence.records import StageRecord
from harness.pages.markup import paragraphs, plain
from harness.pages.request import Recorded
from harness.verdicts import Stage

_NOUNS = {Stage.INSPECT: "device code", Stage.SANITIZE: "sanitizer run"}


def framed(recorded: Recorded, stages: Collection[Stage], *blocks: Sequence[str]) -> list[str]:
    """The blocks, below a warning if any of the stages that they show is stale."""
    reasons = recorded.staleness(stages)
    return paragraphs([f"> **Stale:** since this was recorded, {plain(reasons)}."] if reasons else [], *blocks)


def absent(recorded: Recorded, stage: Stage) -> list[str]:
    return [f"*No {_NOUNS.get(stage, stage)} is recorded for {plain(recorded.cell.title)}.*"]


def caption(what: str, record: StageRecord) -> list[str]:
    """`what` is Markdown."""
    made = record.provenance
    origin = [f"on {made.gpu.product}" if made.gpu else "", f"with CUDA {made.cuda}" if made.cuda else ""]
    return [f"*{' '.join([what, *map(plain, filter(None, origin))]).removesuffix(',')}.*"]
