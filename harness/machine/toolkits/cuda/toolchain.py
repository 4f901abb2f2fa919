"""nvcc: what it is, its command line, and leading a Make or CMake project to it and to one architecture."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from harness.errors import Unavailable
from harness.machine.toolkits.compiler import CompilerDescription, CompilerShell
from harness.machine.toolkits.cuda.device_code import inspect_program
from harness.machine.toolkits.toolkit import BuildOverrides, RunTool, Toolchain, Toolkit, shim_script
from harness.model.cell import architecture_number
from harness.model.settings import Case
from harness.readers.shell import compiler_options, leaves_no_program
from harness.text import decode_output, lazy_regex

_ARCHITECTURE_OPTION = lazy_regex(r"(?:-arch|--gpu-architecture|-gencode|--generate-code|-code|--gpu-code)(?:=|$)")
# With no GPU in sight, `native` quietly means the toolkit's default.
_NATIVE = lazy_regex(r"(?:-arch|--gpu-architecture)=native")

# These would leave intermediate files among the sources.
_KEEPING = ("-keep", "--keep", "-save-temps", "--save-temps")
_CHOOSES_HOST = lazy_regex(r"(?:^| )(?:--?(?:ccbin|compiler-bindir|optf|options-file)|NVCC_CCBIN|PATH)\b")
_HOME_VARIABLES = ("CUDAPATH", "CUDA_DIR", "CUDA_HOME", "CUDA_INSTALL_PATH", "CUDA_PATH", "CUDA_ROOT")
_NVCC_BY_PATH = lazy_regex(rb"(?:\$(?:ENV)?[({]\w+[)}]|[\w./+])(?:\$[({]\w+[)}]|[\w./+-])*/nvcc(?![\w./-])")
_USUAL_HOME = lazy_regex(rb"/(?:usr/local|opt)/cuda(?:-[\d.]+)?(?![\w.-])")
_LISTING_MACROS = ("-E", "-x", "c++", "-Xcompiler=-dM", "/dev/null")
_FIRST_WITH_SUFFIX = 90


class Cuda(Toolchain):
    program = "nvcc"
    host_programs = ("gcc", "g++")
    home_variables = ("CUDA_HOME", "CUDA_PATH")
    usual_home = "/usr/local/cuda"
    disassembler = "nvdisasm"
    managed_memory_symbols = ("cudaMallocManaged", "cuMemAllocManaged", "__cudaRegisterManagedVar")
    inspect = staticmethod(inspect_program)

    def environment(self, home: Path) -> dict[str, str]:
        return dict.fromkeys(self.home_variables, str(home))

    def describe(self, compiler: str, shell: CompilerShell) -> CompilerDescription:
        release = re.search(r"release (\d+\.\d+), (V[\d.]+)", shell.output(compiler, "--version"))
        if not release:
            raise Unavailable(
                f"{compiler} is not nvcc: its --version shows no CUDA release", "give the path of NVIDIA's nvcc"
            )
        return CompilerDescription(
            version=release[1],
            compiler_version=f"nvcc {release[2]}",
            # Asked through nvcc, since a wrapper or nvcc.profile may choose another than the first on PATH.
            host_compiler_version=_host_compiler_in(shell.output(compiler, *_LISTING_MACROS)),
            architectures=_architectures(compiler, shell),
        )

    def compile_command(self, case: Case, code: Sequence[str], toolkit: Toolkit, program: Path) -> list[str]:
        flags = _without_native(case.flags)
        argv = [toolkit.compiler, *_host_option(flags, toolkit), *flags, *toolkit.compile_flags]
        if not case.runs and not leaves_no_program(flags):
            argv.append("-c" if len(case.sources) == 1 else "-lib")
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

    def dry_run_command(self, toolkit: Toolkit, options: Sequence[str]) -> list[str]:
        return [toolkit.compiler, "--dryrun", *options, "-c", "-x", "cu", "/dev/null"]

    def chosen_host_compiler(self, case: Case, toolkit: Toolkit, run: RunTool) -> str | None:
        if not _CHOOSES_HOST.search(" ".join([*case.flags, *case.build_env, *case.build_env.values()])):
            return None
        options = (pair for pair in compiler_options(case.flags) if _CHOOSES_HOST.search(pair[0]))
        words = [*_host_option(case.flags, toolkit), *(word for pair in options for word in pair if word)]
        done = run([toolkit.compiler, *words, *_LISTING_MACROS])
        return _host_compiler_in(decode_output(done.stdout))

    def build_overrides(self, case: Case, code: Sequence[str], toolkit: Toolkit, shims: Path) -> BuildOverrides:
        extra = ["-Xptxas", "-v", *(["-lineinfo"] if case.sanitize else [])]
        return nvcc_overrides(toolkit, code, _gencode_flags(code), extra, shims)


def _host_compiler_in(listing: str) -> str:
    macros = dict(re.findall(r"^#define (\w+) (\d+)$", listing, re.MULTILINE))
    if "__clang_major__" in macros:
        return "clang {__clang_major__}.{__clang_minor__}.{__clang_patchlevel__}".format_map(macros)
    if "__GNUC__" in macros:
        return "gcc {__GNUC__}.{__GNUC_MINOR__}.{__GNUC_PATCHLEVEL__}".format_map(macros)
    return "unknown"


def _architectures(compiler: str, shell: CompilerShell) -> frozenset[str]:
    """nvcc's own list leaves out forms like sm_90a and sm_100f, so each of those is tried."""
    numbers = re.findall(r"\bsm_(\d+)\b", shell.output(compiler, "--list-gpu-code"))
    if not numbers:
        raise Unavailable(f"{compiler} lists no architecture", "check the toolkit")
    suffixed = [f"sm_{number}{suffix}" for number in numbers if int(number) >= _FIRST_WITH_SUFFIX for suffix in "af"]
    accepted = [
        arch
        for arch in suffixed
        if not shell.refuses("architecture", compiler, "--dryrun", "-cubin", f"-arch={arch}", "-x", "cu", "/dev/null")
    ]
    return frozenset([*(f"sm_{number}" for number in numbers), *accepted])


def _host_option(flags: Sequence[str], toolkit: Toolkit) -> list[str]:
    chosen = _has_option(flags, "-ccbin", "--compiler-bindir")
    return ["-ccbin", toolkit.host_compiler] if toolkit.host_compiler and not chosen else []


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


def nvcc_overrides(
    toolkit: Toolkit, code: Sequence[str], options: Sequence[str], extra: Sequence[str], shims: Path
) -> BuildOverrides:
    """`options` embed `code`, for a build that names no architecture; `extra` goes into every call."""
    shim, mark = shims / "nvcc", shims / "nvcc.used"
    known = sorted({architecture_number(name) for name in toolkit.architectures})
    wanted = list(dict.fromkeys(map(architecture_number, code)))
    settings = {
        "PATH": toolkit.env.get("PATH", ""),
        "real": toolkit.compiler,
        "host": str(shims / "g++"),
        "mark": str(mark),
        "code": " ".join(options),
        "extra": " ".join(extra),
        "wanted": f" {' '.join(map(str, wanted))} ",
        "known": f" {' '.join(map(str, known))} ",
        "newest": str(known[-1]),
    }
    home = toolkit.env.get("CUDA_HOME")

    def redirect(script: bytes) -> bytes:
        script = _NVCC_BY_PATH.sub(lambda _: bytes(shim), script)
        return _USUAL_HOME.sub(lambda _: bytes(Path(home)), script) if home else script

    env = dict.fromkeys(("NVCC", "CUDACXX", "CUDA_NVCC_EXECUTABLE"), str(shim)) | {
        "CUDAHOSTCXX": settings["host"],
        "CUDAARCHS": ";".join(_cmake_architecture(name) for name in code),
        "SMS": " ".join(map(str, wanted)),
    }
    return BuildOverrides(
        scripts={shim: shim_script(Path(__file__).with_name("nvcc_shim.sh"), settings)},
        env=env | ({"CUDAToolkit_ROOT": home} if home else {}),
        architecture_variables=("CUDAARCHS", "SMS"),
        make_variables=dict.fromkeys(_HOME_VARIABLES, home) if home else {},
        redirect=redirect,
        mark=mark,
        device_section=b".nv_fatbin",
    )


def _cmake_architecture(name: str) -> str:
    kind, _, capability = name.partition("_")
    return f"{capability}-real" if kind == "sm" else f"{capability}-virtual"
