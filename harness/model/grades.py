"""What `grade` found of one submission."""

from msgspec import Struct, field

from harness.model.results import ClaimResult, Finding


class Grade(Struct, kw_only=True):
    """None stands for what could not be told. `gpu_time` is its kernels' total, as a ratio to the solution's."""

    name: str
    builds: bool | None = None
    correct: bool | None = None
    sanitizer_clean: bool | None = None
    gpu_time: float | None = None
    # How long its runs took in all.
    seconds: float = 0
    claims: list[ClaimResult] = field(default_factory=list)
    # One that has a `difference` quotes the solution's output, so only the teacher sees it.
    findings: list[Finding] = field(default_factory=list)
