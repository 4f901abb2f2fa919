"""All that the page shows of one cell."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from harness.model.explanation import DiffRow, Explanation
from harness.model.records import Evidence, GpuIdentity, StageRecord
from harness.model.results import CellResult
from harness.model.verdicts import NUMBER_KINDS, Stage
from harness.readers.trace_names import format_call
from harness.reports.views import device
from harness.reports.views.gpu_work import Breakdown, breakdowns
from harness.reports.views.numbers import Reading
from harness.reports.views.ratios import Ratios, ratios


class ProvenanceRow(NamedTuple):
    name: str
    recorded: str
    now: str

    @property
    def differs(self) -> bool:
        return not self.name.startswith("date") and bool(self.recorded and self.now) and self.recorded != self.now


def provenance(before: Evidence, now: Evidence, stages: Collection[Stage]) -> list[ProvenanceRow]:
    """Stages may have run on different machines or days. Each then has its own row, which names it."""
    found: dict[str, dict[tuple[str, str], list[Stage]]] = {}
    for stage in stages:
        old, new = (_described(stage, record) if (record := each.get(stage)) else {} for each in (before, now))
        for name in new | old:
            if any(values := (old.get(name) or "", new.get(name) or "")):
                found.setdefault(name, {}).setdefault(values, []).append(stage)
    return [
        ProvenanceRow(name if len(groups) == 1 else f"{name} ({', '.join(sharing)})", *values)
        for name, groups in found.items()
        for values, sharing in groups.items()
    ]


def _described(stage: Stage, record: StageRecord) -> dict[str, str | None]:
    made, gpu = record.provenance, record.provenance.gpu
    return {
        "source": "imported from the author's transcript, with the details that the author states" * made.imported,
        "date": made.date,
        "compiler": made.compiler,
        "host compiler": made.host_compiler,
        "runner": ", in ".join(filter(None, [made.runner, made.image])),
        "GPU": _format_gpu(gpu) if gpu else None,
        "card": gpu.uuid_hash if gpu else None,
        "driver": made.driver,
        "tools": made.tool,
        **made.frameworks,
        f"{stage} command": "\n".join(made.commands),
        **{f"hash of {name}": digest for name, digest in record.inputs.files.items()},
    }


def _format_gpu(gpu: GpuIdentity) -> str:
    """An imported record does not know the number of multiprocessors."""
    size = f", {gpu.multiprocessors} SMs" if gpu.multiprocessors else ""
    return f"{gpu.product} ({gpu.arch}{size})"


@dataclass
class CellView:
    result: CellResult
    explanation: Explanation
    # The stages that are shown beside a baseline. The others are shown as a baseline of their own would be.
    compared: set[Stage]
    provenance: list[ProvenanceRow]
    measurements: list[Reading]
    # For each stage whose numbers have no layout of their own.
    tables: dict[Stage, list[Reading]]
    gpu_work: list[Breakdown]
    ratios: Ratios | None
    failed_calls: list[str]
    launches: list[device.LaunchCounters]
    kernels: list[device.Resources]
    code_diff: list[DiffRow]

    @property
    def baseline_name(self) -> str:
        return "before" if self.result.baseline.revision else "baseline" if self.result.imported else "recorded"


def cell_view(result: CellResult, explanation: Explanation) -> CellView:
    now, before = result.observed, explanation.baseline
    return CellView(
        result=result,
        explanation=explanation,
        compared=set(before.records()),
        provenance=provenance(before, now, now.records()),
        measurements=[Reading(pair) for each in explanation.transcripts for pair in each.measurements],
        # Against a revision no band applies: times are judged by their ratios, and other differences are only remarks.
        tables={} if before.revision else _tables(explanation),
        gpu_work=breakdowns(before.trace, now.trace) if now.trace else [],
        ratios=ratios([result]),
        failed_calls=[format_call(call) for call in (now.trace.failed_calls if now.trace else ()) if not call.library],
        launches=device.launches(now.profile, explanation.numbers["metric"]) if now.profile else [],
        kernels=device.resources(before.inspect, now.inspect) if now.inspect else [],
        code_diff=device.code_diff(explanation.listing),
    )


def _tables(explanation: Explanation) -> dict[Stage, list[Reading]]:
    """Kernels come first. The total of threads follows from the launches, so it is shown only where it differs."""
    return {
        NUMBER_KINDS[kind]: [
            Reading(pair)
            for pair in sorted(pairs, key=lambda pair: (pair.recorded.kernel is None, pair.recorded.kernel or ""))
            if pair.recorded.name != "threads" or pair.outside
        ]
        for kind, pairs in explanation.numbers.items()
        if pairs and kind not in ("value", "metric", "resource")
    }
