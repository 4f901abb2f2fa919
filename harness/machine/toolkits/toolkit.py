"""A toolkit that is ready to use, and all that the build stage must know about its family of compilers."""

import shlex
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import Struct

from harness.errors import NotApplicable, Unavailable
from harness.machine.runners.base import Completed, Mount
from harness.machine.toolkits.compiler import CompilerDescription, CompilerShell
from harness.model.cell import ToolkitSpec
from harness.model.records import Diagnostic, Inspect
from harness.model.settings import Case
from harness.readers.diagnostics import read_diagnostics
from harness.text import decode_output, last_line, shorten

RunTool = Callable[[Sequence[str]], Completed]


@dataclass(frozen=True, kw_only=True)
class Toolkit(CompilerDescription):
    spec: ToolkitSpec
    # Differs whenever anything that could change a build differs: packages, libraries, image, compiler.
    identity: str
    compiler: str
    # The pinned C++ compiler; None where the compiler finds its own.
    host_compiler: str | None = None
    # Puts the toolkit's programs (cuobjdump, nvdisasm, ...) on PATH.
    env: Mapping[str, str] = field(default_factory=dict)
    mounts: tuple[Mount, ...] = ()
    image: str | None = None
    # Where the libraries that were asked for lie, and the flags that link them.
    include_dirs: tuple[Path, ...] = ()
    library_dirs: tuple[Path, ...] = ()
    link_flags: tuple[str, ...] = ()
    # What they need when compiling too, like -fopenmp.
    compile_flags: tuple[str, ...] = ()
    # Where a built program finds its shared libraries: never a folder of stubs.
    runtime_dirs: tuple[Path, ...] = ()
    # The versions of the Python packages whose headers it has.
    frameworks: Mapping[str, str] = field(default_factory=dict)

    def as_the_machines(self, path: str) -> dict[str, str]:
        """The environment in which a user's own build takes this for the machine's CUDA. `path` finds the rest."""
        ours = tuple(str(mount.path) for mount in self.mounts)
        folders = self.env["PATH"].split(":")
        if not self.image:
            own = [folder for folder in folders if folder.startswith(ours) or folder == str(Path(self.compiler).parent)]
            folders = [*own, *path.split(":")]
        env = {**self.env, "PATH": ":".join(dict.fromkeys(folders))}
        if self.spec.toolchain == "cuda":
            env |= dict.fromkeys(("CUDACXX", "NVCC"), self.compiler)
        if home := env.get("CUDA_HOME"):
            env["CUDAToolkit_ROOT"] = home
        if host := self.host_compiler:
            env |= {"CC": str(Path(host).with_name("gcc")), "CXX": host, "CUDAHOSTCXX": host}
        return env


def tool_output(tool: str, completed: Completed, remedy: str) -> str:
    """Raises Unavailable where the tool failed."""
    if completed.exit == 0 and not completed.overflowed:
        return decode_output(completed.stdout)
    if completed.timed_out or completed.overflowed:
        reason = "it took too long" if completed.timed_out else "it printed too much"
    else:
        reason = shorten(last_line(decode_output(completed.stderr))) or completed.ending
    raise Unavailable(f"{tool} failed: {reason}", remedy)


@contextmanager
def reading_device_code(file: Path, remedy: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise Unavailable(f"the device code of {file.name} could not be read: {reason}", remedy) from error


def shim_script(body: Path, settings: Mapping[str, str]) -> str:
    """The shell script in `body`, after a line that assigns each of its settings."""
    header = "".join(f"{name}={shlex.quote(value)}\n" for name, value in settings.items())
    return header + body.read_text(encoding="utf-8")


class BuildOverrides(Struct, frozen=True, kw_only=True):
    """What leads a Make or CMake project to a toolkit's compiler and a cell's architecture."""

    # Shell scripts to put on PATH, by their paths.
    scripts: dict[Path, str]
    env: dict[str, str]
    # Those of `env` that name the cell's architecture.
    architecture_variables: tuple[str, ...]
    make_variables: dict[str, str]
    # Rewrites the hard-coded paths in a copy of a build script.
    redirect: Callable[[bytes], bytes]
    # Exists once the compiler has been called. If it has not, a program with this section was built by another.
    mark: Path
    device_section: bytes


class Toolchain(ABC):
    program: str
    # The programs that it calls for host code, as it finds them on PATH.
    host_programs: tuple[str, ...] = ()
    # Patterns, from its home, for the files that decide its answers where the program is only a wrapper.
    parts: tuple[str, ...] = ()
    home_variables: tuple[str, ...]
    usual_home: str
    # What it needs to be given with any question.
    asking: tuple[str, ...] = ()
    # The inspecting program that is slow, and whose answer depends only on the file that it is given last.
    disassembler: str | None = None
    # A program that refers to one of these uses managed memory.
    managed_memory_symbols: tuple[str, ...]

    @abstractmethod
    def environment(self, home: Path) -> dict[str, str]:
        """What the compiler and the builds that call it need, beside PATH."""

    @abstractmethod
    def describe(self, compiler: str, shell: CompilerShell) -> CompilerDescription: ...

    @abstractmethod
    def compile_command(self, case: Case, code: Sequence[str], toolkit: Toolkit, program: Path) -> list[str]:
        """One command, run from the case's folder, that builds its sources with `code` embedded."""

    @abstractmethod
    def flags_choose_code(self, flags: Sequence[str]) -> bool:
        """Whether the flags name architectures of their own, so that the program may not suit its target."""

    @abstractmethod
    def with_linker_options(self, env: Mapping[str, str], options: Sequence[str]) -> dict[str, str]:
        """An environment in which the compiler hands these options to the linker."""

    def diagnostics(self, log: str) -> tuple[list[Diagnostic], list[Diagnostic]]:
        """Errors and warnings."""
        return read_diagnostics(log)

    @abstractmethod
    def inspect(
        self, program: Path, log: str, scratch: Path, run: RunTool, loaded: Sequence[Path], known: Sequence[Inspect]
    ) -> Inspect:
        """The device code in a program and in the files that it loads. `run` starts a toolkit's tool in `scratch`.

        It may take the kernels from one of the `known` records, if that was read from the same code.
        """

    def dry_run_command(self, toolkit: Toolkit, options: Sequence[str]) -> list[str]:
        """One that fails if the compiler refuses the options, and compiles nothing; empty if there is none."""
        return []

    def chosen_host_compiler(self, case: Case, toolkit: Toolkit, run: RunTool) -> str | None:
        """Its name and version, where the case chooses another than the toolkit's."""
        return None

    def build_overrides(self, case: Case, code: Sequence[str], toolkit: Toolkit, shims: Path) -> BuildOverrides:
        """`shims` is first on the build's PATH, and has the host compilers `gcc` and `g++`."""
        raise NotApplicable(f"Make and CMake builds are not supported with {case.toolchain}")
