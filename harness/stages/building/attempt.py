"""One try at a recipe: where it takes place, and what came of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.runners.base import Command, Completed, Sandbox
from harness.stages.building.recipe import Recipe
from harness.stages.building.watch import Watch
from harness.text import decode_output

_OUTPUT_LIMIT = 1 << 30


@dataclass(frozen=True)
class Bench:
    """A recipe with an empty folder of its own, which is writable in the sandbox."""

    recipe: Recipe
    sandbox: Sandbox
    scratch: Path

    def run(self, argv: Sequence[str], cwd: Path | None = None, env: Mapping[str, str] | None = None) -> Completed:
        command = Command(
            argv=tuple(argv),
            cwd=cwd or self.scratch,
            env={"TMPDIR": str(self.scratch), **self.recipe.toolkit.env, **(env or {})},
            timeout=self.recipe.case.build_timeout,
            output_limit=_OUTPUT_LIMIT,
        )
        return self.recipe.runner.run(command, self.sandbox)


@dataclass(kw_only=True)
class Attempt:
    commands: list[list[str]]
    # How the last command ended, and what they all said.
    completed: Completed
    log: str
    program: Path
    # The project's files that went in, named from its root.
    files: set[str]
    watch: Watch | None
    # Whether the project changed under the build, so that the program may not be that of `files`.
    disturbed: bool
    # The project's name for a file as a compiler spelled it; None for anyone else's file.
    name_of: Callable[[str], str | None]
    # This machine's paths that may show in commands and messages, each with what to write instead.
    placeholders: dict[Path, str] = field(default_factory=dict)
    # The project's own shared libraries by name, and other files that belong beside the program.
    own_libraries: dict[str, Path] = field(default_factory=dict)
    side_files: list[Path] = field(default_factory=list)
    # Why the program will not do, though every command succeeded.
    objection: str | None = None


def log_of(completed: Completed) -> str:
    return decode_output(completed.stdout + b"\n" + completed.stderr)
