"""What `grade` found of one submission."""

from msgspec import Struct, field

from harness.model.results import ClaimResult, Finding
from harness.model.verdicts import Stage, Verdict


class Grade(Struct, kw_only=True):
    """None stands for what could not be told. `gpu_time` is its kernels' total, as a ratio to the solution's."""

    name: str
    builds: bool | None = None
    correct: bool | None = True
    sanitizer_clean: bool | None = None
    gpu_time: float | None = None
    # How long its runs took in all.
    seconds: float = 0
    claims: list[ClaimResult] = field(default_factory=list)
    # One that has a `difference` quotes the solution's output, so only the teacher sees it.
    findings: list[Finding] = field(default_factory=list)

    def add(self, stage: Stage, verdict: Verdict | None, message: str) -> None:
        """A finding that is `failed` makes it wrong, and one that is `incomplete` leaves that open."""
        self.findings.append(Finding(stage=stage, verdict=verdict, message=message))
        self.findings.sort(key=lambda each: each.rank[0])
        if verdict and self.correct is not False:
            self.correct = False if verdict is Verdict.FAILED else None
