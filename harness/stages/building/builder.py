"""A compilation, and the interface of a builder, which is all that knows how one kind of case gets its program."""

import hashlib
import os
import posixpath
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from msgspec import Struct, field

import harness
from harness.errors import NotApplicable
from harness.machine.runners.base import Command, Completed, Runner, Sandbox
from harness.machine.secrets import Secrets
from harness.machine.toolkits.provide import toolchain_named
from harness.machine.toolkits.toolkit import Toolchain, Toolkit
from harness.model.records import Build
from harness.model.settings import Case, ExternalBuild
from harness.stages.building.cache import Watch
from harness.text import decode_output, lazy_regex

# What a cache entry says depends on this code as much as on the compiler.
_READERS = (
    *("diagnostics", "source", "device_symbols", "kernel_names", "listings", "notebook", "shell", "cmake_api"),
    *("cubin", "cuobjdump", "elf", "ptx", "sass", "work"),
    *("amd_assembly", "code_object"),
)
_OBSERVING_CODE = (
    *(
        "model/records.py",
        "stages/building/*.*",
        "machine/launch.py",
        "machine/secrets.py",
        "text.py",
        "project/packages.py",
    ),
    *("machine/toolkits/toolkit.py", "machine/toolkits/cuda/*.*", "machine/toolkits/hip/*.*"),
    *(f"readers/{name}.py" for name in _READERS),
)

# The names of files from which a program may load device code as it runs.
LOADABLE = lazy_regex(r"\.(?:so[.\d]*|fatbin|cubin|ptx)$")
_OUTPUT_LIMIT = 1 << 30


@dataclass(frozen=True, kw_only=True)
class Compilation:
    root: Path
    case: Case
    code: tuple[str, ...]
    toolkit: Toolkit
    runner: Runner
    # The digest of the image in which the runner builds, if it uses one.
    image_id: str | None
    # Whether the project, rather than the harness, has the last word on what is embedded.
    chooses_own_code: bool = False

    @cached_property
    def folder(self) -> Path:
        return self.root / self.case.folder

    @property
    def toolchain(self) -> Toolchain:
        return toolchain_named(self.case.toolchain)

    @property
    def sealed(self) -> bool:
        """Whether the toolkit's identity covers its system headers and libraries too."""
        return self.toolkit.spec.kind != "system"

    @cached_property
    def key(self) -> str:
        """Equal for equal compilations. Headers are not known yet: a cache entry watches those itself."""
        case = self.case
        described = (
            _observing_code(),
            (self.toolkit.identity, self.runner.name, self.image_id),
            (case.toolchain, case.folder, case.sources, case.build, case.flags, case.include_dirs, case.libraries),
            (case.compiler, case.build_env, case.build_timeout, bool(case.sanitize), case.runs, self.code),
            (case.notebook and case.notebook.file, case.cell_files),
            bool(case.code) and self.chooses_own_code,
        )
        return hashlib.sha256(msgspec.msgpack.encode(described, order="deterministic")).hexdigest()[:40]

    def run(
        self,
        argv: Sequence[str],
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        *,
        sandbox: Sandbox,
        scratch: Path,
    ) -> Completed:
        """Run one of the toolkit's programs. `scratch` is an empty folder that is writable in the sandbox."""
        command = Command(
            argv=tuple(argv),
            cwd=cwd or scratch,
            env={"TMPDIR": str(scratch), **self.toolkit.env, **(env or {})},
            timeout=self.case.build_timeout,
            output_limit=_OUTPUT_LIMIT,
        )
        return self.secrets.mask_output(self.runner.run(command, sandbox))

    @cached_property
    def secrets(self) -> Secrets:
        return Secrets.of(self.case, self.root, in_build=True)

    @cached_property
    def _toolkit_folders(self) -> tuple[str, ...]:
        return tuple(f"{mount.path}/" for mount in self.toolkit.mounts)

    def in_toolkit(self, path: str) -> bool:
        return path.startswith(self._toolkit_folders)

    def may_change(self, path: str) -> bool:
        """Whether a file from outside the project could change while the toolkit and the image stay the same."""
        return self.image_id is None and not (self.sealed and self.in_toolkit(path))

    def name(self, path: str) -> str:
        """An absolute path as the project's root would name it."""
        inside = path.removeprefix(f"{self.root}/")
        return inside if inside != path else os.path.relpath(path, self.root)


def observing_files() -> list[Path]:
    package = Path(harness.__file__).parent
    return sorted(path for pattern in _OBSERVING_CODE for path in package.glob(pattern))


@cache
def _observing_code() -> str:
    digest = hashlib.sha256()
    for path in observing_files():
        digest.update(path.read_bytes())
    return digest.hexdigest()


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
    # The file and line to report instead of a compiler's, for a source that the builder wrote.
    place_of: Callable[[str, int], tuple[str, int] | None] | None = None
    # This machine's paths that may show in commands and messages, each with what to write instead.
    placeholders: dict[Path, str] = field(default_factory=dict)
    # The project's own shared libraries by name, and other files that belong beside the program.
    own_libraries: dict[str, Path] = field(default_factory=dict)
    side_files: list[Path] = field(default_factory=list)
    # The program as the case names it, where it does.
    wanted: str | None = None
    # Why the program will not do, though every command succeeded.
    objection: str | None = None
    # Its name and version, where it was not the toolkit's.
    host_compiler: str | None = None


class Builder(ABC):
    # Build tools that must be on PATH beside the compiler.
    tools: tuple[str, ...] = ()
    compiles = True
    # What to do about a program that was built for other architectures than its cell's.
    architecture_remedy = "take the architecture out of flags"

    def __init__(self, case: Case) -> None:
        self.case = case

    @abstractmethod
    def build(self, compilation: Compilation, sandbox: Sandbox, scratch: Path) -> Attempt:
        """Build in `scratch`, and write nothing in the project."""

    def shared_build(self, compilation: Compilation) -> str:
        """Equal for compilations that `build_together` may take at once."""
        return compilation.key

    def build_together(
        self, compilations: Sequence[Compilation], sandbox: Sandbox, scratch: Path, jobs: int
    ) -> dict[str, Attempt]:
        """By the compilations' keys. Any that is left out has to be built alone."""
        return {}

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
        return {posixpath.dirname(name) or "." for name in self.source_files()}

    def written_files(self) -> dict[str, str]:
        """The texts of sources that are no files of the project, by the names that evidence gives them."""
        return {}

    def may_compile(self, root: Path, names: Iterable[str]) -> Iterable[str]:
        """Those of the project's files that may go into it, as far as can be told without a build."""
        folders = tuple("" if name == "." else f"{name}/" for name in self.source_folders())
        return [name for name in names if name.startswith(folders)]

    def all_inputs(self, root: Path) -> set[Path] | None:
        """Every file of the project that a build could read; None where only a build can tell."""
        return None

    def notebook_program(self) -> tuple[str, str, int] | None:
        """The notebook, from the project's root, with the program's name and number there."""
        return None

    def own_commands(self, root: Path) -> list[tuple[str, int, int, list[str]]]:
        """The options of the commands in a notebook that it stands for, each after its file, cell and line."""
        return []

    def build_settings(self) -> ExternalBuild | None:
        return None

    def folders_to_mount(self, compilation: Compilation) -> Iterable[Path]:
        """What a container must show of this machine, beside the project and the toolkit."""
        return ()

    def chooses_own_code(self, toolchain: Toolchain) -> bool:
        """Whether the project, rather than the harness, has the last word on what is embedded."""
        return toolchain.flags_choose_code(self.case.flags)

    def objection_to_no_device_code(self, build: Build, program: Path, root: Path) -> str | None:
        """Why a program that embeds no device code will not do, if it will not."""
        return None


class CommandBuilder(Builder):
    """A case that names a command, and so has no build stage."""

    compiles = False

    def build(self, compilation: Compilation, sandbox: Sandbox, scratch: Path) -> Attempt:
        raise NotApplicable("a command has nothing to build")

    def argv(self, program: str | None) -> tuple[str, ...]:
        return self.case.command

    def source_files(self) -> list[str]:
        return [posixpath.normpath(posixpath.join(self.case.start_folder, word)) for word in self.case.command]


@contextmanager
def scratch_folder(work: Path) -> Iterator[Path]:
    with TemporaryDirectory(prefix="build-", dir=work, ignore_cleanup_errors=True) as folder:
        yield Path(folder)


def log_of(completed: Completed) -> str:
    return decode_output(completed.stdout + b"\n" + completed.stderr)
