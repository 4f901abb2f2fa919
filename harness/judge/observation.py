"""All that the stages have found out about a cell so far, which is all that the judge is given."""

from collections.abc import Mapping, Sequence

from msgspec import Struct, field

from harness.judge.buffers.elements import WrongElements
from harness.judge.paired import Round
from harness.model.baseline import Baseline
from harness.model.cell import Cell
from harness.model.records import Build, Evidence, Sample
from harness.model.results import POLICIES, VERIFY, CommandPolicy, Finding, StageResult
from harness.model.scope import applies
from harness.model.settings import Expectation
from harness.model.verdicts import Stage


class Observation(Struct, kw_only=True):
    cell: Cell
    baseline: Baseline = field(default_factory=Baseline)
    observed: Evidence = field(default_factory=Evidence)
    policy: CommandPolicy = POLICIES[VERIFY]
    # Today's fingerprint of each stage, observed or not.
    fingerprints: Mapping[Stage, str] = field(default_factory=dict)
    # Stages that gave no record to judge, and why.
    missed: dict[Stage, StageResult] = field(default_factory=dict)
    # What else kept the harness from looking. One with no verdict is listed as unchecked.
    obstacles: list[Finding] = field(default_factory=list)
    secret_names: list[str] = field(default_factory=list)
    # Of the GPU that ran it.
    arch: str | None = None
    features: frozenset[str] = frozenset()
    runner: str | None = None
    # The traces of another build and of this one, which took turns on the GPU.
    rounds: Sequence[Round] = ()
    # Their runs without the tracer in those rounds, where they print times.
    printed: Sequence[tuple[Sample, Sample]] = ()
    # The change left the test or program as it was, so it did not ask for further launches.
    asks_the_same: bool = False
    # What is worse than in that build was reviewed, and passes.
    approved: bool = False
    # Where its results and that build's were compared element by element, by their places in its record.
    elements: Mapping[int, WrongElements] = field(default_factory=dict)
    # The build with the errors that the repository's own commands meet. The harness's own may have run all the same.
    own_build: Build | None = None
    # For stored evidence that is reported as it is: what differs from the inputs of each stale stage.
    stale: Mapping[Stage, Sequence[str]] = field(default_factory=dict)

    @property
    def toolkit_version(self) -> str | None:
        return self.observed.build.provenance.cuda if self.observed.build else None

    def expectations(self, stage: Stage) -> list[Expectation]:
        expect = self.cell.case.expect
        return [each for each in expect if each.stage == stage and applies(each, self.cell, self.toolkit_version)]
