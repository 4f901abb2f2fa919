"""Asking hipcc what it is and what it can build for."""

import re
from pathlib import Path

from harness.errors import Unavailable
from harness.machine.toolkits.compiler import CompilerDescription, CompilerShell
from harness.text import lazy_regex

PROGRAM = "hipcc"
# Its clang compiles host code too, and takes only the C++ library from gcc.
HOST_PROGRAMS: tuple[str, ...] = ()
PARTS: tuple[str, ...] = ("bin/hipcc.pl", "bin/.hipVersion", "bin/clang++*", "llvm/bin/clang", "share/hip/version")
HOME_VARIABLES: tuple[str, ...] = ("ROCM_PATH", "HIP_PATH")
USUAL_HOME = "/opt/rocm"

# Given no architecture, hipcc looks for a GPU, whatever it is asked.
ANY_ARCHITECTURE = "--offload-arch=gfx90a"
_ARCHITECTURE = lazy_regex(r"\bgfx[0-9a-f]{3,4}\b")
_ERROR = lazy_regex(r"\berror: (.*)")
_REMEDY = "install ROCm's clang and device libraries (Debian: rocm-device-libs)"


def environment(home: Path) -> dict[str, str]:
    # Otherwise hipcc hands over to any nvcc that it finds.
    return {"HIP_PLATFORM": "amd"}


def describe(compiler: str, shell: CompilerShell) -> CompilerDescription:
    said = shell.output(compiler, ANY_ARCHITECTURE, "--version")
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


def lacks_header(compiler: str, header: str, shell: CompilerShell) -> bool:
    return shell.refuses(header, compiler, ANY_ARCHITECTURE, "-M", "-x", "c++", "-include", header, "/dev/null")


def _architectures(compiler: str, shell: CompilerShell) -> frozenset[str]:
    """Those of clang's that a dry run accepts: it may know a chip for which there is no device library."""
    listing = ("--target=amdgcn-amd-amdhsa", "-nogpulib", "--print-supported-cpus")
    names = set(_ARCHITECTURE.findall(shell.all_output(compiler, ANY_ARCHITECTURE, *listing)))
    while names:
        options = [f"--offload-arch={name}" for name in sorted(names)]
        errors = _ERROR.findall(shell.all_output(compiler, *options, "-###", "-c", "-x", "hip", "/dev/null"))
        if not errors:
            return frozenset(names)
        if not (refused := names.intersection(_ARCHITECTURE.findall("\n".join(errors)))):
            raise Unavailable(f"{compiler} cannot compile HIP: {errors[0]}", _REMEDY)
        names -= refused
    raise Unavailable(f"{compiler} cannot build for any architecture", _REMEDY)
