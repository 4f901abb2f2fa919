"""What a baseline and an observation were each made with."""

from collections.abc import Collection
from typing import NamedTuple

from harness.model.records import Evidence, StageRecord
from harness.model.verdicts import Stage


class Entry(NamedTuple):
    name: str
    recorded: str
    now: str

    @property
    def differs(self) -> bool:
        return self.name != "date" and bool(self.recorded and self.now) and self.recorded != self.now


def provenance(before: Evidence, now: Evidence, stages: Collection[Stage]) -> list[Entry]:
    old, new = _described(before.only(stages)), _described(now.only(stages))
    return [Entry(name, old.get(name, ""), new.get(name, "")) for name in new | old]


def _described(evidence: Evidence) -> dict[str, str]:
    """Stages may have been recorded at different times, so a name may have several values."""
    records = evidence.records()
    parts = [_circumstances(record) for record in records.values()]
    parts += [{f"{stage} command": "\n".join(record.provenance.commands)} for stage, record in records.items()]
    parts += [{f"hash of {name}": digest for name, digest in each.inputs.files.items()} for each in records.values()]
    values: dict[str, dict[str, None]] = {}
    for part in parts:
        for name, value in part.items():
            if value:
                values.setdefault(name, {})[value] = None
    return {name: ", ".join(seen) for name, seen in values.items()}


def _circumstances(record: StageRecord) -> dict[str, str | None]:
    made, gpu = record.provenance, record.provenance.gpu
    return {
        "date": made.date,
        "compiler": made.compiler,
        "host compiler": made.host_compiler,
        "image": made.image,
        "runner": made.runner,
        "GPU": f"{gpu.product} ({gpu.arch}, {gpu.multiprocessors} SMs)" if gpu else None,
        "card": gpu.uuid_hash if gpu else None,
        "driver": made.driver,
        "tools": made.tool,
    }
