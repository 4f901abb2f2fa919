"""The toolchains, by the name that a case gives."""

from harness.toolchains.base import Toolchain
from harness.toolchains.cuda import Cuda
from harness.toolchains.hip import Hip

_TOOLCHAINS: dict[str, Toolchain] = {
    "cuda": Cuda(),
    "hip": Hip(),
}


def toolchain_named(name: str) -> Toolchain:
    return _TOOLCHAINS[name]
