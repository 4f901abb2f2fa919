"""Choosing the packages of a CUDA version. `python -m harness.machine.packages.locking` locks make, cmake and gtest."""

from collections.abc import Iterator

from msgspec import Struct

from harness.errors import UsageError
from harness.machine.packages import conda, wheels
from harness.model.versions import parse_version
from harness.progress import Progress
from harness.project.libraries import BUILD_TOOLS
from harness.project.locks import CORE, Lock, Package, build_tools_lock_path, write_lock
from harness.text import lazy_regex

_Packages = tuple[Package, ...]

# The gcc to pin from each CUDA version on: the newest that both nvcc and its conda package accept.
_GCC_SINCE = {"12.0": 12, "12.5": 13, "12.8": 14, "13.0": 15}
# Programs then ask for no newer glibc than RHEL 8 has, and CUDA's headers do not clash with those of 2.41 and later.
_SYSROOT = "sysroot_linux-64=2.28"
_COMPILER_FROM_CONDA = ("cuda-nvcc-impl", "cuda-cudart-dev", "cuda-cudart-static")
_COMPILER_FROM_WHEELS = "nvcc,cccl,culibos,nvtx,profiler"
# NVIDIA's wheel that names the parts of each release, as its extras.
_RELEASE_WHEEL = "cuda-toolkit"
_NVIDIAS_PACKAGE = lazy_regex(r"cuda-(?!version)|libcu(?!ps|rl)|libnv|nsight-")
_WHEELS_OF_THE_CORE = (_RELEASE_WHEEL, "nvidia-cuda-runtime")
_FARTHEST_NEIGHBOUR = 9


class _Part(Struct, frozen=True):
    conda_names: tuple[str, ...]
    wheel_extra: str | None = None


_DRIVER_STUB = _Part(("cuda-driver-dev",))
_CUBIN_READERS = (_Part(("cuda-cuobjdump",), "cuobjdump"), _Part(("cuda-nvdisasm",), "nvdisasm"))
# Small, and included by many programs. They hardly change, so a neighbour's will do, which keeps pip out of the core.
_SMALL_HEADERS = (_Part(("cuda-nvtx-dev",)), _Part(("cuda-profiler-api",)))
_ON_DEMAND = {
    "cublas": _Part(("libcublas-dev",), "cublas"),
    "cufft": _Part(("libcufft-dev",), "cufft"),
    "curand": _Part(("libcurand-dev",), "curand"),
    "cusparse": _Part(("libcusparse-dev",), "cusparse"),
    "cusolver": _Part(("libcusolver-dev", "libcublas-dev", "libcusparse-dev"), "cusolver,cublas,cusparse"),
    "nvrtc": _Part(("cuda-nvrtc-dev",), "nvrtc"),
    "ncu": _Part(("nsight-compute",)),
    # The wheels of these two lack parts: the stub to link against, and the sanitizer's launcher.
    "nvml": _Part(("cuda-nvml-dev",)),
    "compute-sanitizer": _Part(("cuda-sanitizer-api",)),
}


def lock_toolkit(version: str, progress: Progress) -> Lock:
    with progress.task(f"locking CUDA {version}", 1 + len(_ON_DEMAND)) as advance:
        core, release = _lock_core(version)
        lock = {CORE: core}
        advance(1)
        for group, part in _ON_DEMAND.items():
            if packages := _without(core, _find(part, version, release)):
                lock[group] = packages
            else:
                progress.note(f"no {group} was found for CUDA {version}")
            advance(1)
    return lock


def _lock_core(version: str) -> tuple[_Packages, str]:
    """The packages, and the release that any further wheel must belong to."""
    accepted = [gcc for since, gcc in _GCC_SINCE.items() if parse_version(since) <= parse_version(version)]
    if not accepted:
        raise UsageError(f"CUDA {version} is too old to lock", "declare a toolkit with an image that holds it")
    host = [f"gcc={accepted[-1]}", f"gxx={accepted[-1]}", "binutils", _SYSROOT]
    release = f"{version}.*"
    parts = [_DRIVER_STUB, *_CUBIN_READERS]
    core = conda.solve_if_possible([f"cuda-version={version}", *_COMPILER_FROM_CONDA, *host])
    # NVIDIA's updates fix wrong code, and conda-forge lacks some of them.
    if core and _nvcc_version(core) >= _nvcc_version(_compiler_wheels(version)):
        core += _without(core, _from_conda(_Part(("cuda-cuxxfilt",)), version))
        parts += _SMALL_HEADERS
    else:
        core, release = _compiler_from_wheels(version)
        core += conda.solve(host)
    for part in parts:
        core += _without(core, _find(part, version, release))
    return core, release


def _compiler_wheels(version: str) -> _Packages:
    return wheels.solve(f"{_RELEASE_WHEEL}[{_COMPILER_FROM_WHEELS}]=={version}.*")


def _nvcc_version(packages: _Packages) -> tuple[int, ...]:
    names = ("cuda-nvcc-impl", "nvidia-cuda-nvcc")
    return next((parse_version(package.version) for package in packages if package.name in names), ())


def _compiler_from_wheels(version: str) -> tuple[_Packages, str]:
    found = _compiler_wheels(version)
    versions = {package.name: package.version for package in found}
    # The wheels for CUDA 12, whose names end in -cu12, hold ptxas but no nvcc.
    if "nvidia-cuda-nvcc" not in versions:
        raise UsageError(
            f"neither conda-forge nor NVIDIA's wheels have an nvcc for CUDA {version}",
            "check the version, or declare a toolkit with an image that holds it",
        )
    return tuple(package for package in found if package.name != _RELEASE_WHEEL), versions[_RELEASE_WHEEL]


def _find(part: _Part, version: str, release: str) -> _Packages:
    return next(filter(None, _candidates(part, version, release)), ())


def _candidates(part: _Part, version: str, release: str) -> Iterator[_Packages]:
    """From where the compiler is, from the other source, then the nearest version's, which works within a major one."""
    is_from_wheels = not release.endswith("*")
    yield () if is_from_wheels else _from_conda(part, version)
    if part.wheel_extra:
        found = wheels.solve(f"{_RELEASE_WHEEL}[{part.wheel_extra}]=={release}")
        yield tuple(package for package in found if not package.name.startswith(_WHEELS_OF_THE_CORE))
    yield _from_conda(part, version) if is_from_wheels else ()
    major, minor = parse_version(version)
    for distance in range(1, _FARTHEST_NEIGHBOUR + 1):
        for other in (minor - distance, minor + distance):
            if other >= 0:
                yield _from_conda(part, f"{major}.{other}")


def _from_conda(part: _Part, version: str) -> _Packages:
    """NVIDIA's own packages only: the rest that they ask for is in the core, or serves a graphical front end."""
    found = conda.solve_if_possible([f"cuda-version={version}", *part.conda_names])
    return tuple(package for package in found if _NVIDIAS_PACKAGE.match(package.name))


def _without(present: _Packages, packages: _Packages) -> _Packages:
    names = {package.name for package in present}
    return tuple(package for package in packages if package.name not in names)


if __name__ == "__main__":
    _SPECS = {tool: [tool] for tool in BUILD_TOOLS} | {"gtest": ["gtest", "gmock"]}
    write_lock(
        build_tools_lock_path(),
        {name: conda.solve(specs) for name, specs in _SPECS.items()},
        f"python -m {__spec__.name}",
    )
