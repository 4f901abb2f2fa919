"""Every stage's definition."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from harness.model.cell import Cell
from harness.model.records import Inputs
from harness.model.settings import Case
from harness.model.verdicts import RUN_STAGES, PerStage, Stage
from harness.stages.buffers import BuffersStage
from harness.stages.building.stage import BuildStage, InspectStage
from harness.stages.definition import StageDefinition
from harness.stages.inputs import run_inputs
from harness.stages.profile.stage import ProfileStage
from harness.stages.run import RunStage
from harness.stages.sanitize import SanitizeStage
from harness.stages.trace.stage import TraceStage

STAGES: PerStage[StageDefinition[Any]] = PerStage(
    build=BuildStage(),
    inspect=InspectStage(),
    run=RunStage(),
    trace=TraceStage(),
    buffers=BuffersStage(),
    profile=ProfileStage(),
    sanitize=SanitizeStage(),
)
_IN_ORDER = [(stage, STAGES[stage]) for stage in Stage]


def stages_of(case: Case) -> list[Stage]:
    stages = (stage for stage, definition in _IN_ORDER if definition.applies(case))
    return [stage for stage in stages if case.runs or stage not in RUN_STAGES]


def stage_inputs(root: Path, cell: Cell, built: Inputs | None, data: Iterable[str]) -> dict[Stage, Inputs]:
    """The inputs of every stage of a cell, given those of its build and its `data_files`."""
    case, of_run = cell.case, run_inputs(root, cell.case, built, data)
    return {stage: STAGES[stage].inputs(case, built or Inputs(), of_run) for stage in stages_of(case)}
