"""Which cells a case, claim or expectation applies to, and what a GPU must have for it."""

import re

from harness.errors import UsageError, perhaps
from harness.model.cell import Cell, ToolkitSpec
from harness.model.compatibility import capability
from harness.model.settings import Claim, Scoped
from harness.model.versions import is_range, parse_version, within

FEATURES = (
    "cluster-launch",
    "concurrent-managed-access",
    "cooperative-launch",
    "managed-memory",
    "mapped-memory",
    "memory-pools",
    "pageable-memory-access",
)


def applies(scoped: Scoped, cell: Cell, version: str | None = None) -> bool:
    """`version` is the toolkit's version, for a toolkit whose version is known only after a build."""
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
    return version is None or within(parse_version(version), text)


def normalize_need(text: str) -> str:
    word = re.sub(r"\s+", "", text.lower())
    if word.startswith("cc"):
        if re.fullmatch(r"cc([<>=!]=|[<>=])\d{1,2}(\.\d)?", word) and parse_version(word)[0] < 30:
            return word
        raise UsageError(f"{text!r} in needs is not a valid compute capability", 'write it like "cc>=7.5"')
    return normalize_feature(text)


def normalize_feature(text: str) -> str:
    word = re.sub(r"[\s_]+", "-", text.strip().lower())
    if word not in FEATURES:
        raise UsageError(f"there is no feature {text!r}", perhaps(word, FEATURES))
    return word


def unmet_capability(needs: tuple[str, ...], arch: str) -> str | None:
    """The first `cc` need that an architecture fails."""
    has = capability(arch)
    return next((need for need in needs if need.startswith("cc") and not (has and within(has, need[2:]))), None)


def features_in(needs: tuple[str, ...]) -> set[str]:
    return {need for need in needs if not need.startswith("cc")}


def claims_for(cell: Cell, version: str | None) -> dict[str, Claim]:
    """The claims that apply to a cell. `version` is as for `applies`."""
    return {
        sentence: claim
        for sentence, claim in cell.case.claims.items()
        if applies(claim, cell, version) and not (cell.target and unmet_capability(claim.needs, cell.target.arch))
    }
