"""What a case may name in `libraries`: where each comes from, how it is linked, and the includes that imply it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from harness.errors import UsageError, perhaps


@dataclass(frozen=True, kw_only=True)
class Library:
    # Any of these includes implies it, and every version has the first.
    headers: tuple[str, ...]
    link_flags: tuple[str, ...] = ()
    compile_flags: tuple[str, ...] = ()
    # The groups of a lock that hold it. None is needed for what comes with the core.
    groups: tuple[str, ...] = ()


LIBRARIES: Mapping[str, Library] = {
    "cublas": Library(
        headers=("cublas_v2.h", "cublas.h", "cublas_api.h", "cublasXt.h"), link_flags=("-lcublas",), groups=("cublas",)
    ),
    "cublaslt": Library(headers=("cublasLt.h",), link_flags=("-lcublasLt",), groups=("cublas",)),
    "cufft": Library(headers=("cufft.h", "cufftXt.h"), link_flags=("-lcufft",), groups=("cufft",)),
    "curand": Library(
        headers=("curand.h", "curand_kernel.h", "curand_mtgp32_host.h"), link_flags=("-lcurand",), groups=("curand",)
    ),
    "cusparse": Library(headers=("cusparse.h", "cusparse_v2.h"), link_flags=("-lcusparse",), groups=("cusparse",)),
    "cusolver": Library(
        headers=("cusolverDn.h", "cusolverSp.h", "cusolverRf.h", "cusolver_common.h"),
        link_flags=("-lcusolver", "-lcublas", "-lcublasLt", "-lcusparse"),
        groups=("cusolver", "cublas", "cusparse"),
    ),
    "nvrtc": Library(headers=("nvrtc.h",), link_flags=("-lnvrtc",), groups=("nvrtc",)),
    "nvtx": Library(
        headers=("nvtx3/nvToolsExt.h", "nvtx3/nvToolsExtCuda.h", "nvtx3/nvtx3.hpp", "nvToolsExt.h"),
        link_flags=("-ldl",),
    ),
    "profiler-api": Library(headers=("cuda_profiler_api.h", "cudaProfiler.h")),
    "nvml": Library(headers=("nvml.h",), link_flags=("-lnvidia-ml",), groups=("nvml",)),
    "driver": Library(headers=("cuda.h",), link_flags=("-lcuda",)),
    "openmp": Library(headers=("omp.h",), compile_flags=("-Xcompiler=-fopenmp",), link_flags=("-lgomp",)),
}

# Asked for in the same way, by builds rather than by cases.
BUILD_TOOLS = ("make", "cmake")


def libraries_named(names: Iterable[str]) -> dict[str, Library]:
    """Without the build tools, and in an order that does not depend on the case's."""
    wanted = set(names) - set(BUILD_TOOLS)
    if unknown := sorted(wanted - set(LIBRARIES)):
        raise UsageError(f"there is no library {unknown[0]!r}", perhaps(unknown[0], LIBRARIES))
    return {name: library for name, library in LIBRARIES.items() if name in wanted}
