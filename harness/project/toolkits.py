"""From a toolkit's name, however it is spelled, to its specification."""

import re
from collections.abc import Mapping
from pathlib import Path

from harness.errors import UsageError, perhaps
from harness.model.cell import NO_AXIS, ToolkitSpec
from harness.model.settings import ToolkitSettings
from harness.model.versions import plain_version
from harness.project.locks import locked_versions

_SYSTEM = {
    "system": ToolkitSpec(name="system", kind="system"),
    "cuda-system": ToolkitSpec(name="system", kind="system"),
    "hip-system": ToolkitSpec(name="hip-system", kind="system", toolchain="hip"),
}


def find_toolkit(text: str, declared: Mapping[str, ToolkitSettings], root: Path) -> ToolkitSpec:
    name = text.strip()
    if name in declared:
        return _declared_toolkit(name, declared[name])
    if name.lower() in _SYSTEM:
        return _SYSTEM[name.lower()]
    if re.search("[:/]", name):
        short = re.sub(r"[^\w.]+", "-", "/".join(name.split("@")[0].split("/")[-2:])).strip("-.")
        toolchain = ToolkitSettings(image=name, toolchain="hip" if "rocm" in name.lower() else "cuda")
        return _declared_toolkit(short, toolchain)
    version, locked = plain_version(name), locked_versions(root)
    if version in locked:
        return ToolkitSpec(name=version, kind="locked", version=version)
    if version:
        raise UsageError(
            f"there is no lock for CUDA {version}",
            f"choose from {', '.join(locked)}, or lock another with `cuda-evidence toolkit lock MAJOR.MINOR`",
        )
    raise UsageError(f"there is no toolkit {text!r}", perhaps(name, [*declared, *locked, "system", "hip-system"]))


def _declared_toolkit(name: str, settings: ToolkitSettings) -> ToolkitSpec:
    if bool(settings.image) == bool(settings.compiler):
        raise UsageError(f"[toolkit.{name}] needs one of image and compiler", 'for example image = "NAME:TAG"')
    if name == NO_AXIS or re.fullmatch(r"(cuda-)?\d+\.\d+", name):
        raise UsageError(f"[toolkit.{name}] would share its evidence folder with another toolkit", "rename it")
    tagged = re.search(r"cuda:(\d+\.\d+)", settings.image or "")
    return ToolkitSpec(
        name=name,
        kind="image" if settings.image else "system",
        toolchain=settings.toolchain,
        version=settings.version or (tagged[1] if tagged else None),
        image=settings.image,
        compiler=settings.compiler,
    )
