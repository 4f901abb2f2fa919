"""The interface of a builder, which is all that knows how one kind of case gets its program."""

import posixpath
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from msgspec import Struct, field

from harness.errors import NotApplicable
from harness.machine.runners.base import Completed, Sandbox
from harness.machine.toolkits.toolchain import Toolchain
from harness.model.records import Build
from harness.model.settings import Case
from harness.stages.building.compilation import Compilation
from harness.stages.building.watch import Watch
from harness.text import decode_output


class Attempt(Struct, kw_only=True):
    """What a builder saw, still in this machine's terms."""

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
    # The program as the case names it, where it does.
    wanted: str | None = None
    # Why the program will not do, though every command succeeded.
    objection: str | None = None


class Builder(ABC):
    # Build tools that must be on PATH beside the compiler.
    tools: tuple[str, ...] = ()
    # What to do about a program that was built for other architectures than its cell's.
    architecture_remedy = "take the architecture out of flags"

    def __init__(self, case: Case) -> None:
        self.case = case

    @classmethod
    @abstractmethod
    def handles(cls, case: Case) -> bool: ...

    @abstractmethod
    def build(self, compilation: Compilation, sandbox: Sandbox, scratch: Path) -> Attempt:
        """Build in `scratch`, and write nothing in the project."""

    def argv(self, program: str | None) -> tuple[str, ...]:
        """How to start what was built, less the case's arguments."""
        assert program
        return (program,)

    def program_name(self) -> str:
        """As evidence shows it."""
        return self.case.name

    def required_files(self) -> Sequence[str]:
        """Those that must exist before anything is built, as the case names them."""
        return ()

    def source_files(self) -> list[str]:
        """Those that the case's own settings point to, named from the project's root."""
        return [posixpath.normpath(posixpath.join(self.case.folder, name)) for name in self.required_files()]

    def source_folders(self) -> set[str]:
        return {posixpath.normpath(posixpath.dirname(name)) for name in self.source_files()}

    def folders_to_mount(self, compilation: Compilation) -> Iterable[Path]:
        """What a container must show of this machine, beside the project and the toolkit."""
        return ()

    def chooses_own_code(self, toolchain: Toolchain) -> bool:
        """Whether the project, rather than the harness, has the last word on what is embedded."""
        return toolchain.flags_choose_code(self.case.flags)

    def objection_to_no_device_code(self, build: Build) -> str | None:
        """Why a program that embeds no device code will not do, if it will not."""
        return None


class CommandBuilder(Builder):
    """A case that names a command, and so has no build stage."""

    @classmethod
    def handles(cls, case: Case) -> bool:
        return bool(case.command)

    def build(self, compilation: Compilation, sandbox: Sandbox, scratch: Path) -> Attempt:
        raise NotApplicable("a command has nothing to build")

    def argv(self, program: str | None) -> tuple[str, ...]:
        return self.case.command

    def source_files(self) -> list[str]:
        return [posixpath.normpath(posixpath.join(self.case.start_folder, word)) for word in self.case.command]


def log_of(completed: Completed) -> str:
    return decode_output(completed.stdout + b"\n" + completed.stderr)
