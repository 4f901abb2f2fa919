"""What a case may name in `libraries`: where each comes from, how it is linked, and the includes that imply it."""

import re
from collections.abc import Container, Iterable, Mapping
from functools import lru_cache

from msgspec import Struct

from harness.errors import UsageError, perhaps
from harness.model.versions import parse_version

# Many programs include cuda.h or nvtx3 and call nothing in libcuda or libnvToolsExt: they must still start without.
_ONLY_IF_USED = "-Xlinker=--as-needed"
_TORCH_TURNS_OFF = ("HALF_OPERATORS", "HALF_CONVERSIONS", "BFLOAT16_CONVERSIONS", "HALF2_OPERATORS")


class Library(Struct, frozen=True, kw_only=True):
    # Including any of these implies the library. Every version has the first one.
    headers: tuple[str, ...]
    link_flags: tuple[str, ...] = ()
    compile_flags: tuple[str, ...] = ()
    # The group of a lock that holds it; None for what comes with the core.
    group: str | None = None
    # It is locked once for every toolkit, beside the build tools.
    standalone: bool = False
    # Its headers lie in these folders of the user's Python packages.
    package_folders: tuple[str, ...] = ()
    # A CUDA version, and the extra flags that older versions need.
    link_flags_before: tuple[str, tuple[str, ...]] = ("0.0", ())

    def links(self, version: str) -> tuple[str, ...]:
        until, older_flags = self.link_flags_before
        return (*older_flags, *self.link_flags) if parse_version(version) < parse_version(until) else self.link_flags


LIBRARIES: Mapping[str, Library] = {
    "cublas": Library(
        headers=("cublas_v2.h", "cublas.h", "cublas_api.h", "cublasXt.h"), link_flags=("-lcublas",), group="cublas"
    ),
    "cublaslt": Library(headers=("cublasLt.h",), link_flags=("-lcublasLt",), group="cublas"),
    "cufft": Library(headers=("cufft.h", "cufftXt.h"), link_flags=("-lcufft",), group="cufft"),
    "curand": Library(
        headers=("curand.h", "curand_kernel.h", "curand_mtgp32_host.h"), link_flags=("-lcurand",), group="curand"
    ),
    "cusparse": Library(headers=("cusparse.h", "cusparse_v2.h"), link_flags=("-lcusparse",), group="cusparse"),
    "cusolver": Library(
        headers=("cusolverDn.h", "cusolverSp.h", "cusolverRf.h", "cusolver_common.h"),
        link_flags=("-lcusolver", "-lcublas", "-lcublasLt", "-lcusparse"),
        group="cusolver",
    ),
    "nvrtc": Library(headers=("nvrtc.h",), link_flags=("-lnvrtc",), group="nvrtc"),
    "nvtx": Library(
        headers=("nvtx3/nvToolsExt.h", "nvtx3/nvToolsExtCuda.h", "nvtx3/nvtx3.hpp", "nvToolsExt.h"),
        link_flags=("-ldl",),
        link_flags_before=("12.9", (_ONLY_IF_USED, "-lnvToolsExt")),
    ),
    "profiler-api": Library(headers=("cuda_profiler_api.h", "cudaProfiler.h")),
    "nvml": Library(headers=("nvml.h",), link_flags=("-lnvidia-ml",), group="nvml"),
    "driver": Library(headers=("cuda.h",), link_flags=(_ONLY_IF_USED, "-lcuda")),
    "openmp": Library(headers=("omp.h",), compile_flags=("-Xcompiler=-fopenmp",), link_flags=("-lgomp",)),
    "gtest": Library(
        headers=("gtest/gtest.h", "gmock/gmock.h"), link_flags=("-lgtest_main", "-lgmock", "-lgtest"), standalone=True
    ),
    "torch": Library(
        headers=("torch/library.h",),
        # Those of torch.utils.cpp_extension. The last lets a wheel for the CPU serve.
        compile_flags=(
            *(f"-D__CUDA_NO_{name}__" for name in _TORCH_TURNS_OFF),
            *("--expt-relaxed-constexpr", "-DTORCH_EXTENSION_NAME=_C", "-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE"),
        ),
        package_folders=("torch/include", "torch/include/torch/csrc/api/include"),
    ),
    "cupy": Library(headers=("cupy/complex.cuh",), package_folders=("cupy/_core/include",)),
}

# Libraries with more headers than are worth listing.
_FAMILIES = {
    "nvtx": r"nvtx3/.+|nvToolsExt\w*\.h",
    "curand": r"curand_\w+\.h",
    "cusolver": r"cusolver[A-Z]\w+\.h|ATen/cuda/(CUDAContext|CUDABlas|Exceptions)\w*\.h",
    "gtest": r"(gtest|gmock)/.+",
    "torch": r"(torch|ATen|c10|THC)/.+",
    "cupy": r"cupy/.+",
}

# These are installed like libraries, but a builder asks for them and a case does not.
BUILD_TOOLS = ("make", "cmake")


@lru_cache(maxsize=4096)
def library_of(header: str) -> str | None:
    """The library that a header belongs to."""
    listed = (name for name, library in LIBRARIES.items() if header in library.headers)
    related = (name for name, family in _FAMILIES.items() if re.fullmatch(family, header))
    return next(listed, None) or next(related, None)


def libraries_linked(words: Container[str]) -> list[str]:
    """Those that a command links, and that have to be installed for it."""
    installed = ((name, each.link_flags[:1]) for name, each in LIBRARIES.items() if each.group or each.standalone)
    return [name for name, flags in installed for flag in flags if flag in words]


def libraries_named(names: Iterable[str]) -> dict[str, Library]:
    """The named libraries, without the build tools, in an order that does not depend on the case's."""
    wanted = set(names) - set(BUILD_TOOLS)
    if unknown := sorted(wanted - set(LIBRARIES)):
        raise UsageError(f"there is no library {unknown[0]!r}", perhaps(unknown[0], LIBRARIES))
    return {name: library for name, library in LIBRARIES.items() if name in wanted}
