"""GPU architectures, and whether a program will run on one, given its embedded code and the driver's version."""

import re
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct

from harness.errors import UsageError
from harness.model.machine_errors import error_pattern
from harness.model.versions import major_minor
from harness.text import lazy_regex

_NVIDIA_ARCH = lazy_regex(r"(sm|compute)[_-]?(\d{2,3}[af]?)")
_AMD_ARCH = lazy_regex(r"gfx[0-9a-f]{3,4}")
_CODE = lazy_regex(r"(sm|compute)_(\d+)(\d)([af]?)")
# The Linux driver branch that came with each CUDA version.
_BRANCHES = {
    450: "11.0", 455: "11.1", 460: "11.2", 465: "11.3", 470: "11.4", 495: "11.5", 510: "11.6", 515: "11.7",
    520: "11.8", 525: "12.0", 530: "12.1", 535: "12.2", 545: "12.3", 550: "12.4", 555: "12.5", 560: "12.6",
    565: "12.7", 570: "12.8", 575: "12.9", 580: "13.0", 590: "13.1", 595: "13.2", 610: "13.3",
}  # fmt: skip


class Outcome(StrEnum):
    NATIVE = "native"
    JIT = "jit"
    NO_KERNEL_IMAGE = "no kernel image"
    PTX_TOO_NEW = "PTX too new"
    DRIVER_TOO_OLD = "driver too old"


_ERRORS = {Outcome.NO_KERNEL_IMAGE: 209, Outcome.PTX_TOO_NEW: 222, Outcome.DRIVER_TOO_OLD: 35}
_NO_KERNEL_IMAGE = lazy_regex(
    error_pattern(209, "no kernel image is available", "NoKernelImageForDevice|NO_BINARY_FOR_GPU"), re.I
)


class Prediction(Struct, frozen=True):
    outcome: Outcome
    explanation: str

    @property
    def error(self) -> int | None:
        """The CUDA error code; None where the program runs."""
        return _ERRORS.get(self.outcome)


class _Code(NamedTuple):
    """Ordered by how closely it fits the newest GPU that it runs on."""

    major: int
    minor: int
    suffix: str
    name: str

    @property
    def is_ptx(self) -> bool:
        return self.name.startswith("compute_")

    def runs_on(self, gpu: "_Code") -> bool:
        if self.suffix == "a":
            return (self.major, self.minor) == (gpu.major, gpu.minor)
        if self.is_ptx and not self.suffix:
            return (self.major, self.minor) <= (gpu.major, gpu.minor)
        return self.major == gpu.major and self.minor <= gpu.minor


def _parse(name: str) -> _Code | None:
    code = _CODE.fullmatch(name)
    return _Code(int(code[2]), int(code[3]), code[4], name) if code else None


def architecture_order(name: str) -> tuple[bool, int, int, str]:
    """A sort key: machine code before PTX, and `sm_90` before `sm_100`."""
    code = _parse(name)
    return (code.is_ptx, code.major, code.minor, name) if code else (False, 0, 0, name)


def predict(embedded: Sequence[str], arch: str, toolkit_version: str | None, driver_api: str | None) -> Prediction:
    """What launching a kernel does on a GPU of `arch`. An unknown driver or toolkit is taken to be suitable."""
    toolkit, driver = major_minor(toolkit_version), major_minor(driver_api)
    if toolkit and driver and driver[0] < toolkit[0]:
        return Prediction(
            Outcome.DRIVER_TOO_OLD,
            f"a program built with CUDA {toolkit_version} needs {_driver_for((toolkit[0], 0))}, "
            f"and this one supports CUDA {driver_api}",
        )
    if not embedded:
        return Prediction(Outcome.NATIVE, "the program embeds no device code, so any GPU suits it")
    gpu = _parse(arch)
    usable = sorted(code for name in embedded if (code := _parse(name)) and gpu and code.runs_on(gpu))
    if machine := native_code(embedded, arch):
        return Prediction(Outcome.NATIVE, f"its {machine} machine code runs on {arch}")
    if not usable:
        return Prediction(Outcome.NO_KERNEL_IMAGE, _why_none_fits(embedded, arch))
    if toolkit and driver and driver < toolkit:
        return Prediction(
            Outcome.PTX_TOO_NEW,
            f"only its {usable[-1].name} PTX suits {arch}, and PTX from CUDA {toolkit_version} needs "
            f"{_driver_for(toolkit)} while this one supports CUDA {driver_api}",
        )
    return Prediction(Outcome.JIT, f"no machine code suits {arch}, so the driver compiles its {usable[-1].name} PTX")


def native_code(embedded: Sequence[str], arch: str) -> str | None:
    """The machine code that a GPU of `arch` would run, if there is any."""
    gpu = _parse(arch)
    usable = (code for name in embedded if (code := _parse(name)) and gpu and code.runs_on(gpu) and not code.is_ptx)
    return best.name if (best := max(usable, default=None)) else arch if arch in embedded else None


def _why_none_fits(embedded: Sequence[str], arch: str) -> str:
    def reach(name: str) -> str:
        code = _parse(name)
        if code is None:
            return name
        capability = f"{code.major}.{code.minor}"
        if code.suffix == "a":
            return f"{name} (for {capability} only)"
        if code.is_ptx and not code.suffix:
            return f"{name} (for {capability} and newer)"
        return f"{name} (for {capability} and later {code.major}.x)"

    return f"the program embeds {', '.join(map(reach, embedded))}, and none of it runs on {arch}"


def _driver_for(release: tuple[int, int]) -> str:
    branch = next((branch for branch, api in _BRANCHES.items() if major_minor(api) == release), None)
    return f"driver {branch} or newer" if branch else f"a driver for CUDA {release[0]}.{release[1]} or newer"


def driver_api_of(text: str) -> str:
    """The CUDA version that a driver supports, given that version ("13.0") or the driver's own ("580.65.06")."""
    release = major_minor(text.strip().lower().removeprefix("r"))
    if release and 9 <= release[0] < 100:
        return f"{release[0]}.{release[1]}"
    if release and min(_BRANCHES) <= release[0] < 1000:
        return _BRANCHES[max(branch for branch in _BRANCHES if branch <= release[0])]
    raise UsageError(
        f"{text!r} is not a known driver version",
        f"give a Linux driver from {min(_BRANCHES)} on, like 580.65.06, or the CUDA version it supports, like 13.0",
    )


def explain_no_kernel_image(output_lines: Iterable[str], embedded: Sequence[str], arch: str) -> str | None:
    """Why a run printed error 209, and what to do; None where it did not."""
    if not _NO_KERNEL_IMAGE.search("\n".join(output_lines)):
        return None
    prediction = predict(embedded, arch, None, None)
    if prediction.outcome is Outcome.NO_KERNEL_IMAGE:
        return f"error 209: {prediction.explanation}; add {arch} to the case's `code`"
    return f"error 209: one of the program's files or libraries has no code for {arch}"


def normalize_arch(text: str) -> str | None:
    """`SM75` as `sm_75`; None for what is no architecture."""
    word = text.strip().lower()
    if match := _NVIDIA_ARCH.fullmatch(word):
        return f"{match[1]}_{match[2]}"
    return word if _AMD_ARCH.fullmatch(word) else None


def capability(arch: str) -> tuple[int, int] | None:
    """`sm_75` as (7, 5); None for AMD's."""
    match = _NVIDIA_ARCH.fullmatch(arch)
    return divmod(int(match[2].rstrip("af")), 10) if match else None
