"""How a command wants its cells checked."""

from dataclasses import dataclass

from harness.verdicts import Stage


@dataclass(frozen=True, kw_only=True)
class Options:
    command: str
    runner: str = "auto"
    jobs: int = 1
    use_cache: bool = True
    # The last stage to observe.
    until: Stage = Stage.SANITIZE
    deny: frozenset[str] = frozenset()

    @property
    def recording(self) -> bool:
        return self.command in ("record", "regenerate")

    def reaches(self, stage: Stage) -> bool:
        stages = list(Stage)
        return stages.index(stage) <= stages.index(self.until)

    @property
    def why_stopped(self) -> str:
        return "left out by " + ("--build-only" if self.until is Stage.INSPECT else f"--until {self.until}")
