"""hipcc."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from harness.machine.toolkits.hip.hipcc import ANY_ARCHITECTURE, PROGRAM
from harness.machine.toolkits.toolkit import RunTool, Toolchain, Toolkit, reading_device_code, tool_output
from harness.model.records import Diagnostic, Inspect
from harness.model.settings import Case
from harness.readers.amd_assembly import read_assembly
from harness.readers.code_object import bundled_images, read_code_object
from harness.readers.device_symbols import SymbolKind
from harness.readers.listings import ListedModule, list_kernel, program_kernels
from harness.readers.shell import leaves_no_program
from harness.text import decode_output, lazy_regex

_ARCHITECTURE_OPTION = lazy_regex(r"--(?:offload-arch|amdgpu-target|cuda-gpu-arch)=")
# It would make the build depend on the machine's GPU.
_NATIVE = "--offload-arch=native"
# It would leave intermediate files among the sources.
_KEEPING = lazy_regex(r"--?save-temps(?:=cwd)?")
_LIBRARY = lazy_regex(r"-l.+")
# clang's temporary files, like /tmp/main-40396c.o or /tmp/main-gfx90a-40396c.out, have new names on every build.
_TEMPORARY = lazy_regex(r"-[0-9a-f]{6}(?=\.(?:o|out|bc|s|hipfb)\b|/[^\s/]+-gfx)")
_REMEDY = "check that the llvm-objdump beside hipcc's clang works"


class Hip(Toolchain):
    managed_memory_symbols = ("hipMallocManaged", "__hipRegisterManagedVar")

    def compile_command(self, case: Case, code: Sequence[str], toolkit: Toolkit, program: Path) -> list[str]:
        flags = ["-save-temps=obj" if _KEEPING.fullmatch(flag) else flag for flag in case.flags if flag != _NATIVE]
        argv = [toolkit.compiler, *(flag for flag in flags if not _LIBRARY.fullmatch(flag)), *toolkit.compile_flags]
        if case.code or not self.flags_choose_code(flags):
            argv += [f"--offload-arch={name}" for name in code]
        argv += [f"-I{folder}" for folder in (*case.include_dirs, *toolkit.include_dirs)]
        argv += [f"./{source}" if source.startswith("-") else source for source in case.sources]
        argv += [f"-L{folder}" for folder in toolkit.library_dirs]
        if not case.runs and not leaves_no_program(flags):
            argv += ["-shared", "-fPIC"]
        # Unlike nvcc, clang leaves libraries where they stand, and the linker wants them after their users.
        return [*argv, *filter(_LIBRARY.fullmatch, flags), *toolkit.link_flags, "-o", str(program)]

    def flags_choose_code(self, flags: Sequence[str]) -> bool:
        return any(_ARCHITECTURE_OPTION.match(flag) for flag in flags if flag != _NATIVE)

    def with_linker_options(self, env: Mapping[str, str], options: Sequence[str]) -> dict[str, str]:
        flags = f"{env.get('HIPCC_LINK_FLAGS_APPEND', '')} {shlex.quote(','.join(['-Wl', *options]))}"
        return {**env, "HIPCC_LINK_FLAGS_APPEND": flags.lstrip()}

    def diagnostics(self, log: str) -> tuple[list[Diagnostic], list[Diagnostic]]:
        errors, warnings = super().diagnostics(_TEMPORARY.sub("", log))
        return list(map(_from_clang, errors)), list(map(_from_clang, warnings))

    def inspect(
        self, program: Path, log: str, scratch: Path, run: RunTool, loaded: Sequence[Path], known: Sequence[Inspect]
    ) -> Inspect:
        with reading_device_code(program, _REMEDY):
            images = bundled_images(program.read_bytes())
            disassembler = _disassembler(run) if images else ""
            modules = [_listed(target, image, disassembler, scratch / "inspected", run) for target, image in images]
        return Inspect(
            embedded=sorted({module.arch for module in modules}),
            kernels=sorted(program_kernels(modules), key=lambda kernel: (kernel.name, kernel.arch)),
        )


def _from_clang(found: Diagnostic) -> Diagnostic:
    """One compiler reads both host and device code, whichever of nvcc's tools its message resembles."""
    return found if found.tool == "linker" else replace(found, tool="clang")


def _disassembler(run: RunTool) -> str:
    """The one of clang's own release. The first on PATH may be too old for the chip."""
    neighbour = run([PROGRAM, ANY_ARCHITECTURE, "-print-prog-name=clang-offload-bundler"])
    return str(Path(decode_output(neighbour.stdout).strip()).parent / "llvm-objdump")


def _listed(target: str, image: bytes, disassembler: str, file: Path, run: RunTool) -> ListedModule:
    """The disassembler reads the code object from `file`."""
    code = read_code_object(target, image)
    file.write_bytes(image)
    definitions = read_assembly(code, tool_output("llvm-objdump", run([disassembler, "-d", "-z", str(file)]), _REMEDY))
    kernels = [
        (definition, list_kernel(definition, code.arch, code.kernels[definition.symbol].resources))
        for definition in definitions
        if definition.kind is SymbolKind.KERNEL
    ]
    return ListedModule(code.arch, definitions, kernels)
