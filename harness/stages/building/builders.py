"""Every builder."""

from harness.model.settings import Case
from harness.stages.building.builder import Builder, CommandBuilder
from harness.stages.building.notebook import NotebookBuilder
from harness.stages.building.nvrtc import NvrtcBuilder
from harness.stages.building.project_build import ProjectBuilder
from harness.stages.building.sources import SourcesBuilder


def builder_for(case: Case) -> Builder:
    if case.command:
        return CommandBuilder(case)
    if case.build:
        return ProjectBuilder(case)
    if case.compiler == "nvrtc":
        return NvrtcBuilder(case)
    return NotebookBuilder(case) if case.notebook else SourcesBuilder(case)


def compiles(case: Case) -> bool:
    return case.compiled
