"""Every builder."""

from harness.model.settings import Case
from harness.stages.building.builder import Builder, CommandBuilder
from harness.stages.building.notebook import NotebookBuilder
from harness.stages.building.project_build import CMakeBuilder, MakeBuilder
from harness.stages.building.sources import SourcesBuilder

BUILDERS: tuple[type[Builder], ...] = (
    CommandBuilder,
    NotebookBuilder,
    SourcesBuilder,
    MakeBuilder,
    CMakeBuilder,
)


def builder_for(case: Case) -> Builder:
    return next(builder for builder in BUILDERS if builder.handles(case))(case)
