"""Asking nvcc what it is and what it can build for."""

import re
from pathlib import Path

from harness.errors import Unavailable
from harness.machine.toolkits.compiler import CompilerDescription, CompilerShell

PROGRAM = "nvcc"
HOST_PROGRAMS: tuple[str, ...] = ("gcc", "g++")
PARTS: tuple[str, ...] = ()
HOME_VARIABLES: tuple[str, ...] = ("CUDA_HOME", "CUDA_PATH")
USUAL_HOME = "/usr/local/cuda"

LISTING_MACROS = ("-E", "-x", "c++", "-Xcompiler=-dM", "/dev/null")
_FIRST_WITH_SUFFIX = 90


def environment(home: Path) -> dict[str, str]:
    return dict.fromkeys(HOME_VARIABLES, str(home))


def describe(compiler: str, shell: CompilerShell) -> CompilerDescription:
    release = re.search(r"release (\d+\.\d+), (V[\d.]+)", shell.output(compiler, "--version"))
    if not release:
        raise Unavailable(
            f"{compiler} is not nvcc: its --version shows no CUDA release", "give the path of NVIDIA's nvcc"
        )
    return CompilerDescription(
        version=release[1],
        compiler_version=f"nvcc {release[2]}",
        host_compiler_version=_host_compiler(compiler, shell),
        architectures=_architectures(compiler, shell),
    )


def lacks_header(compiler: str, header: str, shell: CompilerShell) -> bool:
    return shell.refuses(header, compiler, "-M", "-x", "c++", "-include", header, "/dev/null")


def _host_compiler(compiler: str, shell: CompilerShell) -> str:
    """Asked through nvcc, since a wrapper or nvcc.profile may choose another than the first on PATH."""
    return host_compiler_in(shell.output(compiler, *LISTING_MACROS))


def host_compiler_in(listing: str) -> str:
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
