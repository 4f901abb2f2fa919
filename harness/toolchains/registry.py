"""The toolchains, by the name that a case gives."""

from harness.errors import NotApplicable
from harness.toolchains.base import Toolchain
from harness.toolchains.cuda import Cuda

_TOOLCHAINS: dict[str, Toolchain] = {
    "cuda": Cuda(),
}


def toolchain_named(name: str) -> Toolchain:
    if name not in _TOOLCHAINS:
        raise NotApplicable(f"there is no {name} toolchain")
    return _TOOLCHAINS[name]
