"""Every stage's definition."""

import shlex
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from msgspec import Struct

from harness.machine.launch import Launch
from harness.model.cell import Cell
from harness.model.records import Evidence, Inputs, StageRecord
from harness.model.settings import Case, ProfileSettings
from harness.model.verdicts import RUN_STAGES, PerStage, Stage
from harness.stages.buffers import buffers_samples, observe_buffers
from harness.stages.building.builders import compiles
from harness.stages.inputs import extend, run_inputs
from harness.stages.loaded_code import inspect_loaded_code
from harness.stages.profile.stage import observe_profile, profile_settings
from harness.stages.run import observe_run
from harness.stages.sanitize import sanitize
from harness.stages.trace.stage import observe_trace

_MOST_TRACES = 3


class StageDefinition(Struct, frozen=True):
    applies: Callable[[Case], bool]
    # Gives its record in the evidence so far, with one more sample. None for a stage that only a build can observe.
    # It raises NotApplicable, Unavailable or another HarnessError to make the stage skipped, incomplete or failed.
    observe: Callable[[Launch, Evidence], StageRecord] | None = None
    # How many samples a baseline has.
    samples: Callable[[Case], int] = lambda case: 1
    # What its record depends on, beside the inputs of a run. A change in these makes the record stale.
    settings: Callable[[Case], Mapping[str, str]] = lambda case: {}
    # Further samples can confirm a move. Otherwise it is observed once.
    repeatable: bool = False
    # It is observed after a failed run too, since it may show the cause.
    explains_failures: bool = False


STAGES: PerStage[StageDefinition] = PerStage(
    build=StageDefinition(compiles),
    # A command has no build, so its code is taken from a run.
    inspect=StageDefinition(
        lambda case: compiles(case) or case.inspects_loaded_code, inspect_loaded_code, explains_failures=True
    ),
    run=StageDefinition(lambda case: True, observe_run, samples=lambda case: case.samples, repeatable=True),
    trace=StageDefinition(
        lambda case: case.traced,
        observe_trace,
        samples=lambda case: min(case.samples, _MOST_TRACES),
        settings=lambda case: {"trace": "timeline" if case.trace and case.trace.timeline else ""},
        repeatable=True,
    ),
    buffers=StageDefinition(
        lambda case: case.buffers is not None and case.runs_on_nvidia,
        observe_buffers,
        samples=buffers_samples,
        repeatable=True,
        explains_failures=True,
    ),
    profile=StageDefinition(
        lambda case: case.profile is not None,
        observe_profile,
        samples=lambda case: (case.profile or ProfileSettings()).samples,
        settings=profile_settings,
        repeatable=True,
    ),
    sanitize=StageDefinition(
        lambda case: bool(case.sanitize),
        lambda launch, so_far: sanitize(launch),
        settings=lambda case: {"sanitizers": shlex.join(sorted(case.sanitize))},
        explains_failures=True,
    ),
)
_IN_ORDER = [(stage, STAGES[stage]) for stage in Stage]


def stages_of(case: Case) -> list[Stage]:
    return [stage for stage, each in _IN_ORDER if each.applies(case) and (case.runs or stage not in RUN_STAGES)]


def stage_inputs(root: Path, cell: Cell, built: Inputs | None, data: Iterable[str]) -> dict[Stage, Inputs]:
    """The inputs of every stage of a cell, given those of its build and its `data_files`."""
    case, of_run = cell.case, run_inputs(root, cell.case, built, data)
    inputs = {stage: extend(of_run, STAGES[stage].settings(case), {}) for stage in stages_of(case)}
    return inputs | dict.fromkeys((Stage.BUILD, Stage.INSPECT) if compiles(case) else (), built or Inputs())
