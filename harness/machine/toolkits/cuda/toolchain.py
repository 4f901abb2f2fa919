"""nvcc."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from harness.machine.toolkits.cuda.device_code import inspect_program
from harness.machine.toolkits.cuda.steering import steer
from harness.machine.toolkits.toolchain import RunTool, Steering, Toolchain
from harness.machine.toolkits.toolkit import Toolkit
from harness.model.records import Diagnostic, Inspect
from harness.model.settings import Case
from harness.readers.diagnostics import read_diagnostics
from harness.readers.managed_memory import SYMBOLS
from harness.text import lazy_regex

_ARCHITECTURE_OPTION = lazy_regex(r"(?:-arch|--gpu-architecture|-gencode|--generate-code|-code|--gpu-code)(?:=|$)")
# With no GPU in sight, `native` quietly means the toolkit's default.
_NATIVE = lazy_regex(r"(?:-arch|--gpu-architecture)=native")

# These would leave intermediate files among the sources.
_KEEPING = ("-keep", "--keep", "-save-temps", "--save-temps")


class Cuda(Toolchain):
    def compile_command(self, case: Case, code: Sequence[str], toolkit: Toolkit, program: Path) -> list[str]:
        flags = _without_native(case.flags)
        argv = [toolkit.compiler]
        if toolkit.host_compiler and not _has_option(flags, "-ccbin", "--compiler-bindir"):
            argv += ["-ccbin", toolkit.host_compiler]
        argv += [*flags, *toolkit.compile_flags]
        if case.code or not self.flags_choose_code(flags):
            # nvcc refuses -gencode for machine code beside link-time optimisation.
            optimises_links = len(code) == 1 and _has_option(flags, "-dlto", "--dlink-time-opt")
            argv += [f"-arch={code[0]}"] if optimises_links else _gencode_flags(code)
        argv += ["-Xptxas", "-v"]
        if case.sanitize and not _has_option(flags, "-lineinfo", "--generate-line-info", "-G", "--device-debug"):
            argv.append("-lineinfo")
        if _has_option(flags, *_KEEPING) and not _has_option(flags, "-keep-dir", "--keep-dir"):
            argv += ["--keep-dir", str(program.parent)]
        argv += [f"-I{folder}" for folder in (*case.include_dirs, *toolkit.include_dirs)]
        argv += [f"./{source}" if source.startswith("-") else source for source in case.sources]
        argv += [f"-L{folder}" for folder in toolkit.library_dirs]
        return [*argv, *toolkit.link_flags, "-o", str(program)]

    def flags_choose_code(self, flags: Sequence[str]) -> bool:
        return any(_ARCHITECTURE_OPTION.match(flag) for flag in _without_native(flags))

    def with_linker_options(self, env: Mapping[str, str], options: Sequence[str]) -> dict[str, str]:
        flags = f"{env.get('NVCC_APPEND_FLAGS', '')} -Xlinker {','.join(options)}"
        return {**env, "NVCC_APPEND_FLAGS": flags.lstrip()}

    def traced_symbols(self) -> tuple[str, ...]:
        return SYMBOLS

    def diagnostics(self, log: str) -> tuple[list[Diagnostic], list[Diagnostic]]:
        return read_diagnostics(log)

    def inspect(self, program: Path, log: str, scratch: Path, run: RunTool) -> Inspect:
        return inspect_program(program, log, scratch, run)

    def steer(self, case: Case, code: Sequence[str], toolkit: Toolkit, shims: Path) -> Steering:
        extra = ["-Xptxas", "-v", *(["-lineinfo"] if case.sanitize else [])]
        return steer(toolkit, code, _gencode_flags(code), extra, shims)


def _gencode_flags(code: Sequence[str]) -> list[str]:
    """Embeds `sm_90` as SASS alone and `compute_90` as PTX alone, where -arch would embed both."""
    return [flag for name in code for flag in ("-gencode", f"arch=compute_{name.partition('_')[2]},code={name}")]


def _has_option(flags: Sequence[str], *names: str) -> bool:
    return any(flag.partition("=")[0] in names for flag in flags)


def _without_native(flags: Sequence[str]) -> list[str]:
    kept: list[str] = []
    for flag in flags:
        if kept and _NATIVE.fullmatch(f"{kept[-1]}={flag}"):
            kept.pop()
        elif not _NATIVE.fullmatch(flag):
            kept.append(flag)
    return kept
