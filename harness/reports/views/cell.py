"""All that the page shows of one cell."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from harness.judge.trace import format_call
from harness.model.records import Evidence, GpuIdentity, StageRecord
from harness.model.results import CellResult
from harness.model.verdicts import RUN_STAGES, PerStage, Stage, Verdict
from harness.reports.views import device
from harness.reports.views.gpu_work import Breakdown, breakdowns
from harness.reports.views.numbers import Reading
from harness.reports.views.ratios import Ratios, ratios
from harness.reports.views.transcript import DiffRow, Transcript, transcripts


class ProvenanceRow(NamedTuple):
    name: str
    recorded: str
    now: str

    @property
    def differs(self) -> bool:
        return self.name != "date" and bool(self.recorded and self.now) and self.recorded != self.now


def provenance(before: Evidence, now: Evidence, stages: Collection[Stage]) -> list[ProvenanceRow]:
    old, new = _described(before.only(stages)), _described(now.only(stages))
    return [ProvenanceRow(name, old.get(name, ""), new.get(name, "")) for name in new | old]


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
        "source": "imported from the author's transcript, with the details that the author states" * made.imported,
        "date": made.date,
        "compiler": made.compiler,
        "host compiler": made.host_compiler,
        "image": made.image,
        "runner": made.runner,
        "GPU": _format_gpu(gpu) if gpu else None,
        "card": gpu.uuid_hash if gpu else None,
        "driver": made.driver,
        "tools": made.tool,
    }


def _format_gpu(gpu: GpuIdentity) -> str:
    """An imported record does not know the number of multiprocessors."""
    return (
        f"{gpu.product} ({gpu.arch}, {gpu.multiprocessors} SMs)"
        if gpu.multiprocessors
        else f"{gpu.product} ({gpu.arch})"
    )


@dataclass
class CellView:
    result: CellResult
    # The stages that are shown beside a baseline. The others are shown as a baseline of their own would be.
    compared: set[Stage]
    provenance: list[ProvenanceRow]
    transcripts: list[Transcript] = field(default_factory=list)
    gpu_work: list[Breakdown] = field(default_factory=list)
    ratios: Ratios | None = None
    traced: list[Reading] = field(default_factory=list)
    failed_calls: list[str] = field(default_factory=list)
    launches: list[device.LaunchCounters] = field(default_factory=list)
    kernels: list[device.Resources] = field(default_factory=list)
    code_diff: list[DiffRow] = field(default_factory=list)

    @property
    def baseline_name(self) -> str:
        return "before" if self.result.against else "baseline" if self.result.imported else "recorded"


def cell_view(result: CellResult) -> CellView:
    now, before = result.observed, _applicable(result)
    view = CellView(result, set(before.records()), provenance(before, now, now.records()))
    for stage in now.records():
        if fill := _FILLERS[stage]:
            fill(view, before, now)
    return view


def _inspect(view: CellView, before: Evidence, now: Evidence) -> None:
    assert now.inspect
    view.kernels = device.resources(before.inspect, now.inspect)
    view.code_diff = device.code_diff(before.inspect, now.inspect) if before.inspect else []


def _run(view: CellView, before: Evidence, now: Evidence) -> None:
    if now.run and now.run.samples:
        outcome = view.result.stages.get(Stage.RUN)
        same_facts = bool(outcome and not outcome.facts_differ and outcome.verdict is not Verdict.FAILED)
        view.transcripts = transcripts(before.run, now.run, view.result.cell.case.compare, same_facts=same_facts)


def _trace(view: CellView, before: Evidence, now: Evidence) -> None:
    assert now.trace
    settings = view.result.cell.case.trace
    view.gpu_work, view.ratios = breakdowns(before.trace, now.trace), ratios([view.result])
    # Against a revision no band applies: times are judged by their ratios, and other differences are only remarks.
    if not view.result.against:
        view.traced = device.traced(before.trace, now.trace, settings.band if settings else None)
    view.failed_calls = [format_call(call) for call in now.trace.failed_calls if not call.library]


def _profile(view: CellView, before: Evidence, now: Evidence) -> None:
    assert now.profile
    view.launches = device.launches(before.profile, now.profile)


# None where the template shows the record as it is.
_FILLERS: PerStage[Callable[[CellView, Evidence, Evidence], None] | None] = PerStage(
    build=None, inspect=_inspect, run=_run, trace=_trace, profile=_profile, sanitize=None
)


def _applicable(result: CellResult) -> Evidence:
    """The baselines that the observed stages were compared with."""
    stages = [stage for stage in result.observed.records() if not (result.claims_only and stage in RUN_STAGES)]
    return result.baseline.only(stages)
