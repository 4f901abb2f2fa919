"""hipcc: what it is, its command line, and the device code that it builds."""

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from harness.errors import Unavailable
from harness.machine.toolkits.compiler import CompilerDescription, CompilerShell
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
_ARCHITECTURE = lazy_regex(r"\bgfx[0-9a-f]{3,4}\b")
_ERROR = lazy_regex(r"\berror: (.*)")
_INSTALL = "install ROCm's clang and device libraries (Debian: rocm-device-libs)"


class Hip(Toolchain):
    # Its clang compiles host code too, and takes only the C++ library from gcc.
    program = "hipcc"
    parts = ("bin/hipcc.pl", "bin/.hipVersion", "bin/clang++*", "llvm/bin/clang", "share/hip/version")
    home_variables = ("ROCM_PATH", "HIP_PATH")
    usual_home = "/opt/rocm"
    # Given no architecture, hipcc looks for a GPU, whatever it is asked.
    asking = ("--offload-arch=gfx90a",)
    managed_memory_symbols = ("hipMallocManaged", "__hipRegisterManagedVar")

    def environment(self, home: Path) -> dict[str, str]:
        # Otherwise hipcc hands over to any nvcc that it finds.
        return {"HIP_PLATFORM": "amd"}

    def describe(self, compiler: str, shell: CompilerShell) -> CompilerDescription:
        said = shell.output(compiler, *self.asking, "--version")
        hip, clang = re.search(r"HIP version: ((\d+\.\d+)[\d.]*)", said), re.search(r"clang version ([\d.]+)", said)
        if not hip or not clang:
            raise Unavailable(
                f"{compiler} is not hipcc: its --version shows no HIP version", "give the path of AMD's hipcc"
            )
        return CompilerDescription(
            version=hip[2],
            compiler_version=f"hipcc {hip[1]}",
            host_compiler_version=f"clang {clang[1]}",
            architectures=_architectures(compiler, shell),
        )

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


def _architectures(compiler: str, shell: CompilerShell) -> frozenset[str]:
    """Those of clang's that a dry run accepts: it may know a chip for which there is no device library."""
    listing = ("--target=amdgcn-amd-amdhsa", "-nogpulib", "--print-supported-cpus")
    names = set(_ARCHITECTURE.findall(shell.all_output(compiler, *Hip.asking, *listing)))
    while names:
        options = [f"--offload-arch={name}" for name in sorted(names)]
        errors = _ERROR.findall(shell.all_output(compiler, *options, "-###", "-c", "-x", "hip", "/dev/null"))
        if not errors:
            return frozenset(names)
        if not (refused := names.intersection(_ARCHITECTURE.findall("\n".join(errors)))):
            raise Unavailable(f"{compiler} cannot compile HIP: {errors[0]}", _INSTALL)
        names -= refused
    raise Unavailable(f"{compiler} cannot build for any architecture", _INSTALL)


def _from_clang(found: Diagnostic) -> Diagnostic:
    """One compiler reads both host and device code, whichever of nvcc's tools its message resembles."""
    return found if found.tool == "linker" else replace(found, tool="clang")


def _disassembler(run: RunTool) -> str:
    """The one of clang's own release. The first on PATH may be too old for the chip."""
    neighbour = run([Hip.program, *Hip.asking, "-print-prog-name=clang-offload-bundler"])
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
