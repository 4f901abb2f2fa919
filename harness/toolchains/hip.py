"""hipcc."""

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from harness.evidence.records import Diagnostic, Inspect
from harness.project.schema import Case
from harness.toolchains.base import RunTool, Toolchain
from harness.toolkits.toolkit import Toolkit

_ARCHITECTURE_OPTION = re.compile(r"--(?:offload-arch|amdgpu-target|cuda-gpu-arch)=")
# It would make the build depend on the machine's GPU.
_NATIVE = "--offload-arch=native"
# It would leave intermediate files among the sources.
_KEEPING = re.compile(r"--?save-temps(?:=cwd)?")
_LIBRARY = re.compile(r"-l.+")
# clang's temporary files, like /tmp/main-40396c.o or /tmp/main-gfx90a-40396c.out, have new names on every build.
_TEMPORARY = re.compile(r"-[0-9a-f]{6}(?=\.(?:o|out|bc|s|hipfb)\b|/[^\s/]+-gfx)")


class Hip(Toolchain):
    def compile_command(self, case: Case, code: Sequence[str], toolkit: Toolkit, program: Path) -> list[str]:
        flags = ["-save-temps=obj" if _KEEPING.fullmatch(flag) else flag for flag in case.flags if flag != _NATIVE]
        argv = [toolkit.compiler, *(flag for flag in flags if not _LIBRARY.fullmatch(flag)), *toolkit.compile_flags]
        if case.code or not self.flags_choose_code(flags):
            argv += [f"--offload-arch={name}" for name in code]
        argv += [f"-I{folder}" for folder in (*case.include_dirs, *toolkit.include_dirs)]
        argv += [f"./{source}" if source.startswith("-") else source for source in case.sources]
        argv += [f"-L{folder}" for folder in toolkit.library_dirs]
        # Unlike nvcc, clang leaves libraries where they stand, and the linker wants them after their users.
        return [*argv, *filter(_LIBRARY.fullmatch, flags), *toolkit.link_flags, "-o", str(program)]

    def flags_choose_code(self, flags: Sequence[str]) -> bool:
        return any(_ARCHITECTURE_OPTION.match(flag) for flag in flags if flag != _NATIVE)

    def with_linker_options(self, env: Mapping[str, str], options: Sequence[str]) -> dict[str, str]:
        flags = f"{env.get('HIPCC_LINK_FLAGS_APPEND', '')} {shlex.quote(','.join(['-Wl', *options]))}"
        return {**env, "HIPCC_LINK_FLAGS_APPEND": flags.lstrip()}

    def traced_symbols(self) -> tuple[str, ...]:
        return ("hipMallocManaged", "__hipRegisterManagedVar")

    def diagnostics(self, log: str) -> tuple[list[Diagnostic], list[Diagnostic]]:
        from harness.readers.diagnostics import read_diagnostics

        errors, warnings = read_diagnostics(_TEMPORARY.sub("", log))
        return list(map(_from_clang, errors)), list(map(_from_clang, warnings))

    def inspect(self, program: Path, log: str, scratch: Path, run: RunTool) -> Inspect:
        from harness.toolchains.hip_code import inspect_program

        return inspect_program(program, scratch, run)


def _from_clang(found: Diagnostic) -> Diagnostic:
    """One compiler reads both host and device code, whichever of nvcc's tools its message resembles."""
    return found if found.tool == "linker" else replace(found, tool="clang")
