"""The build and inspect stages. Cells are compiled in one batch, so each stage only takes its part of the outcome."""

from dataclasses import dataclass
from pathlib import Path

from harness.errors import HarnessError
from harness.machine.launch import Launch
from harness.machine.toolkits.toolkit import Toolkit
from harness.model.records import Build, Evidence, Inputs, Inspect, StageRecord
from harness.model.settings import Case
from harness.stages.definition import StageDefinition
from harness.stages.loaded_code import inspect_loaded_code


@dataclass(frozen=True, kw_only=True)
class Built:
    """What came of a compilation."""

    build: Build
    # None where the build failed, or inspection was not asked for.
    inspect: Inspect | HarnessError | None
    # The project's files that went in, named from its root.
    files: list[str]
    # None where the build failed. It is the command's own copy, and cells of one compilation share it.
    program: Path | None
    # The libraries and files that the build made to lie beside the program.
    companions: list[str]
    toolkit: Toolkit
    cached: bool


class BuildStage(StageDefinition[Built]):
    def applies(self, case: Case) -> bool:
        return case.compiled

    def inputs(self, case: Case, of_build: Inputs, of_run: Inputs) -> Inputs:
        return of_build

    def observe(self, subject: Built, so_far: Evidence) -> StageRecord | None:
        return subject.build


class InspectStage(StageDefinition[Built | Launch]):
    """A command has no build, so its code is taken from a run."""

    explains_failures = True

    def applies(self, case: Case) -> bool:
        return case.compiled or case.inspects_loaded_code

    def inputs(self, case: Case, of_build: Inputs, of_run: Inputs) -> Inputs:
        return of_build if case.compiled else of_run

    def observe(self, subject: Built | Launch, so_far: Evidence) -> StageRecord | None:
        if isinstance(subject, Launch):
            return inspect_loaded_code(subject, so_far)
        if isinstance(subject.inspect, HarnessError):
            raise subject.inspect.with_traceback(None)
        return subject.inspect
