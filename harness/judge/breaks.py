"""The known breaks between toolkits, as breaks.toml lists them."""

import tomllib
from enum import StrEnum
from functools import cache
from importlib import resources

import msgspec
from msgspec import Struct, field

from harness.model.versions import parse_version


class Blame(StrEnum):
    CUDA = "cuda"
    HOST_COMPILER = "host compiler"
    GLIBC = "glibc"
    SOURCE = "source"


class Rule(Struct, kw_only=True, forbid_unknown_fields=True):
    """`message`, `undefined`, `architecture` and `calls` are patterns, and any one of them may fit."""

    id: str
    title: str
    replacement: str
    blame: Blame = Blame.CUDA
    # The first toolkit with the break, and the first without it again.
    since: str | None = None
    until: str | None = None
    message: str | None = None
    undefined: str | None = None
    architecture: str | None = None
    calls: str | None = None
    # The text of `$detail` for each `$name`. A rule that has details fits no other name.
    details: dict[str, str] = field(default_factory=dict)
    # The errors that follow are likely to be consequences of this one.
    cascades: bool = False

    def holds_for(self, toolkit_version: str) -> bool:
        version = parse_version(toolkit_version)
        return (not self.since or version >= parse_version(self.since)) and (
            not self.until or version < parse_version(self.until)
        )


class Headers(Struct, forbid_unknown_fields=True):
    """The names that each standard header declares, separated by white space."""

    cpp: dict[str, str]
    c: dict[str, str]


class Breaks(Struct, forbid_unknown_fields=True):
    rules: list[Rule] = field(name="rule")
    headers: Headers


@cache
def known_breaks() -> Breaks:
    text = resources.files("harness.judge").joinpath("breaks.toml").read_text(encoding="utf-8")
    return msgspec.convert(tomllib.loads(text), Breaks)
