"""All that the page shows of one cell."""

from dataclasses import dataclass, field

from harness.evidence.records import Evidence
from harness.judge.cell import GPU_STAGES
from harness.judge.results import CellResult
from harness.reports.views import device
from harness.reports.views.provenance import Entry, provenance
from harness.reports.views.transcript import Row, Transcript, transcripts
from harness.verdicts import Stage, Verdict


@dataclass
class CellView:
    result: CellResult
    # The stages that are shown beside a baseline. The others are shown as a baseline of their own would be.
    compared: set[Stage]
    provenance: list[Entry]
    transcripts: list[Transcript] = field(default_factory=list)
    launches: list[device.Launch] = field(default_factory=list)
    kernels: list[device.Resources] = field(default_factory=list)
    code_diff: list[Row] = field(default_factory=list)


def cell_view(result: CellResult) -> CellView:
    now, before = result.observed, _applicable(result)
    view = CellView(result, set(before.records()), provenance(before, now, now.records()))
    if now.run and now.run.samples:
        outcome = result.stages.get(Stage.RUN)
        same_facts = bool(outcome and not outcome.facts_differ and outcome.verdict is not Verdict.FAILED)
        view.transcripts = transcripts(before.run, now.run, result.cell.case.compare, same_facts=same_facts)
    if now.profile:
        view.launches = device.launches(before.profile, now.profile)
    if now.inspect:
        view.kernels = device.resources(before.inspect, now.inspect)
        view.code_diff = device.code_diff(before.inspect, now.inspect) if before.inspect else []
    return view


def _applicable(result: CellResult) -> Evidence:
    """The baselines that the observed stages were held to."""
    stages = [stage for stage in result.observed.records() if not (result.claims_only and stage in GPU_STAGES)]
    return result.baseline.only(stages)
