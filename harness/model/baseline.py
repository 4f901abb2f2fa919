"""What a cell is compared with."""

from msgspec import Struct

from harness.model.records import Buffers, Evidence
from harness.model.verdicts import ALL_STAGES, RUN_STAGES, Stage


class OtherTarget(Struct, frozen=True):
    """What the same case computed on another GPU. It is only ever shown."""

    title: str
    buffers: Buffers


class Baseline(Evidence, kw_only=True):
    """Its records, and where they are from. With no more said, they are those under evidence/."""

    # The git revision that was built and run.
    revision: str | None = None
    # The revision has no case that builds or runs this program, so each of its kernels is an added one.
    lacks_program: bool = False
    # Why this GPU's runs have nothing to be compared with, if so.
    unfit: str | None = None
    # Where it has no results of its own.
    other_target: OtherTarget | None = None

    @classmethod
    def of(cls, evidence: Evidence, revision: str | None = None) -> "Baseline":
        return cls(**{stage: getattr(evidence, stage) for stage in ALL_STAGES}, revision=revision)

    @property
    def imported(self) -> bool:
        return self.run is not None and self.run.provenance.imported

    def is_fit_for(self, stage: Stage) -> bool:
        """If not, only failures and claims count. A build does not depend on the GPU."""
        needs_gpu = stage in RUN_STAGES or (stage is Stage.INSPECT and self.build is None)
        return not self.unfit or (not needs_gpu and bool(self.revision or self.records()))

    def applicable(self) -> "Baseline":
        return self.only(list(filter(self.is_fit_for, self.records())))
