"""Finds targets and toolkits by name, and matches GPUs to targets."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from harness.errors import UsageError, perhaps
from harness.model.cell import NO_AXIS, Target, ToolkitSpec
from harness.model.compatibility import capability, normalize_arch
from harness.model.settings import TargetSettings, ToolkitSettings
from harness.model.versions import plain_version
from harness.project.locks import locked_versions

# By architecture, the words in each product's name. A built-in target is named after them.
_PRODUCTS = {
    "sm_60": ["P100"],
    "sm_70": ["V100"],
    "sm_75": ["T4", "RTX 2080"],
    "sm_80": ["A100", "A30"],
    "sm_86": ["A10", "A10G", "A40", "RTX 3060", "RTX 3080", "RTX 3090"],
    "sm_89": ["L4", "L40", "L40S", "RTX 4060", "RTX 4070", "RTX 4080", "RTX 4090"],
    "sm_90": ["H100", "H200", "GH200"],
    "sm_100": ["B200"],
    "sm_120": ["RTX 5070", "RTX 5080", "RTX 5090"],
    "gfx90a": ["MI210"],
    "gfx942": ["MI300X"],
    "gfx1100": ["RX 7900"],
}
BUILT_IN = {gpu.lower().replace(" ", ""): (arch, gpu) for arch, gpus in _PRODUCTS.items() for gpu in gpus}
_SYSTEM = {
    "system": ToolkitSpec(name="system", kind="system"),
    "cuda-system": ToolkitSpec(name="system", kind="system"),
    "hip-system": ToolkitSpec(name="hip-system", kind="system", toolchain="hip"),
}


def find_target(text: str, declared: Mapping[str, TargetSettings]) -> Target:
    """A declared target, a built-in card, or an architecture, which matches any card that has it."""
    for name, settings in declared.items():
        if plain_name(name) == plain_name(text):
            return _declared_target(name, settings)
    if plain_name(text) in BUILT_IN:
        return _declared_target(text, TargetSettings())
    if (arch := normalize_arch(text)) and not arch.startswith("compute"):
        return Target(name=arch, arch=arch, gpu="")
    raise UsageError(
        f"there is no target {text!r}",
        f"{perhaps(text, [*declared, *BUILT_IN])}, or declare [target.NAME] with arch and gpu",
    )


def plain_name(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.lower())


def _declared_target(name: str, settings: TargetSettings) -> Target:
    if built_in := BUILT_IN.get(plain_name(name)):
        name = plain_name(name)
    known_arch, known_gpu = built_in or ("", "")
    arch = normalize_arch(settings.arch or known_arch)
    if arch is None or arch.startswith("compute"):
        raise UsageError(f"[target.{name}] has no valid arch", 'give one, like arch = "sm_89"')
    return Target(name=name, arch=arch, gpu=settings.gpu or known_gpu, slurm=settings.slurm)


def targets_of(product: str, arch: str, targets: Iterable[Target]) -> list[Target]:
    """The targets that match a GPU. Of those that name a product, only the most specific ones match."""
    suited = [
        target
        for target in targets
        if (capability(target.arch) or target.arch) == (capability(arch) or arch)
        and (not target.gpu or re.search(rf"(?<![a-z0-9]){re.escape(target.gpu)}(?![a-z0-9])", product, re.IGNORECASE))
    ]
    longest = max((len(target.gpu) for target in suited), default=0)
    return [target for target in suited if len(target.gpu) in (longest, 0)]


def undeclared_target(product: str, arch: str) -> Target:
    """A target for a GPU that is present but matches none of the project's targets."""
    known = targets_of(product, arch, (find_target(name, {}) for name in BUILT_IN))
    name = known[0].name if known else re.sub(r"[^a-z0-9]+", "-", product.lower()).strip("-")
    return Target(name=name, arch=arch, gpu=product, declared=False)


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
        raise UsageError(f"[toolkit.{name}] needs exactly one of image and compiler", 'for example image = "NAME:TAG"')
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
