"""Which cells a case, claim or expectation applies to, and what a GPU must have for it."""

import operator
import re
from collections.abc import Callable

from harness.errors import UsageError, perhaps
from harness.gpu.features import FEATURES
from harness.plan.cell import Cell, ToolkitSpec
from harness.plan.targets import capability
from harness.project.schema import Scoped

Version = tuple[int, ...]

_RELATIONS: dict[str, Callable[[Version, Version], bool]] = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
    "=": operator.eq,
    "": operator.eq,
}
_BOUND = re.compile(r"\s*([<>=!]=|[<>=]|)\s*(\d+(?:\.\d+)?)(?:\.[x*])?\s*")


def is_range(text: str) -> bool:
    """Whether this is like "12.6", "12.x", ">=13" or ">=12.8,<13"."""
    return all(_BOUND.fullmatch(part) for part in text.split(","))


def _within(version: Version, bounds: str) -> bool:
    for relation, number in _BOUND.findall(bounds):
        bound = _numbers(number)
        # "<=12" takes in 12.6, so only as many parts count as the bound has.
        if not _RELATIONS[relation](version[: len(bound)], bound):
            return False
    return True


def _numbers(version: str) -> Version:
    return tuple(int(part) for part in re.findall(r"\d+", version))


def applies(scoped: Scoped, cell: Cell, version: str | None = None) -> bool:
    """`version` is the toolkit's, where only a build could tell it."""
    target = cell.target
    if scoped.targets and not (target and (target.name in scoped.targets or target.arch in scoped.targets)):
        return False
    return not scoped.toolkits or any(_names(text, cell.toolkit, version) for text in scoped.toolkits)


def _names(text: str, toolkit: ToolkitSpec | None, version: str | None) -> bool:
    if toolkit is None:
        return False
    if not is_range(text):
        return text == toolkit.name
    version = version or toolkit.version
    return version is None or _within(_numbers(version), text)


def spell_need(text: str) -> str:
    word = re.sub(r"\s+", "", text.lower())
    if word.startswith("cc"):
        if re.fullmatch(r"cc([<>=!]=|[<>=])\d{1,2}(\.\d)?", word) and _numbers(word)[0] < 30:
            return word
        raise UsageError(f"cannot read the need {text!r}", 'write a compute capability like "cc>=7.5"')
    return spell_feature(text)


def spell_feature(text: str) -> str:
    word = re.sub(r"[\s_]+", "-", text.strip().lower())
    if word not in FEATURES:
        raise UsageError(f"there is no feature {text!r}", perhaps(word, FEATURES))
    return word


def unmet_capability(needs: tuple[str, ...], arch: str) -> str | None:
    """The first `cc` need that an architecture fails."""
    has = capability(arch)
    return next((need for need in needs if need.startswith("cc") and not (has and _within(has, need[2:]))), None)


def features_in(needs: tuple[str, ...]) -> set[str]:
    return {need for need in needs if not need.startswith("cc")}
