"""A built cell, ready to run here or, in a bundle, elsewhere."""

from msgspec import Struct, field

from harness.errors import HarnessError, NotApplicable, Unavailable
from harness.model.cell import Cell
from harness.model.records import Evidence, Inputs
from harness.model.results import StageResult
from harness.model.verdicts import Stage, Verdict


class Job(Struct, kw_only=True, omit_defaults=True):
    cell: Cell
    baseline: Evidence = field(default_factory=Evidence)
    # The build and inspect stages, or in `missed` why they gave no record.
    built: Evidence = field(default_factory=Evidence)
    missed: dict[Stage, StageResult] = field(default_factory=dict)
    inputs: dict[Stage, Inputs] = field(default_factory=dict)
    # The project's files that a run reads, named from its root.
    data: list[str] = field(default_factory=list)
    # Its target was asked for by name, so the GPU's absence is a fault and no mere skip.
    required: bool = False
    runner: str | None = None
    program: str | None = None
    # Files that a Make or CMake build left beside the program, which it may open as it runs.
    companions: list[str] = field(default_factory=list)
    image: str | None = None
    mounts: list[str] = field(default_factory=list)
    library_path: list[str] = field(default_factory=list)


def missed_by(error: HarnessError) -> StageResult:
    """The result of a stage that an error kept from giving a record."""
    if isinstance(error, NotApplicable):
        return StageResult(verdict=Verdict.SKIPPED, reason=str(error))
    return StageResult(
        verdict=Verdict.INCOMPLETE if isinstance(error, Unavailable) else Verdict.FAILED, reason=str(error)
    )
