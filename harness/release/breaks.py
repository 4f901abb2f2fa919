"""The known breaks between toolkits, as breaks.toml lists them."""

import tomllib
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct, field

from harness.model.versions import parse_version


class Blame(StrEnum):
    CUDA = "cuda"
    HOST_COMPILER = "host compiler"
    GLIBC = "glibc"
    SOURCE = "source"


class Rename(Struct, kw_only=True, forbid_unknown_fields=True):
    """What to write for a name, or for a header in angle brackets. docs/architecture.md describes the keys."""

    both: str = ""
    header: str = ""
    new: str = ""
    new_header: str = ""
    definition: str = ""
    advice: str = ""

    def format(self, name: str, guard: str) -> str:
        def source(header: str) -> str:
            return f" from <{header}>" if header else ""

        guarded = self.advice or f"{self.new}{source(self.new_header)}"
        if not self.both:
            return f"under {guard}, replace {name} with {guarded}; keep {name} under #else"
        portable = f"replace {name} with {self.both}{source(self.header)}"
        return f"{portable}, or under {guard} with {guarded}" if self.new not in ("", self.both) else portable


class Rule(Struct, kw_only=True, forbid_unknown_fields=True):
    """`message`, `undefined`, `architecture` and `calls` are patterns, and any one of them may fit."""

    id: str
    title: str
    replacement: str = ""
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
    # Names that the compiler does not know, each with what replaces it.
    names: dict[str, Rename] = field(default_factory=dict)
    # Fits an undefined reference to a kernel that the project defines.
    kernel: Literal["plain", "template"] | None = None
    # Which of the edits of `fix` applies, if one does.
    edit: str | None = None
    # The errors that follow are likely to be consequences of this one.
    cascades: bool = False

    def holds_for(self, toolkit_version: str) -> bool:
        version = parse_version(toolkit_version)
        return (not self.since or version >= parse_version(self.since)) and (
            not self.until or version < parse_version(self.until)
        )

    @property
    def guard(self) -> str:
        return version_guard(self.since or self.until or "0.0")

    def advice(self, name: str) -> str:
        if name in self.names and not self.replacement:
            return self.names[name].format(name, self.guard)
        return self.replacement.replace("$detail", self.details.get(name, "")).replace("$name", name)


def version_guard(version: str, macro: str = "CUDART_VERSION") -> str:
    major, minor, *_ = *parse_version(version), 0, 0
    return f"#if {macro} >= {major * 1000 + minor * 10}"


class Headers(Struct, forbid_unknown_fields=True):
    """The names that each standard header declares, separated by white space."""

    cpp: dict[str, str]
    c: dict[str, str]


class Breaks(Struct, forbid_unknown_fields=True):
    rules: list[Rule] = field(name="rule")
    headers: Headers


@cache
def known_breaks() -> Breaks:
    text = Path(__file__).with_name("breaks.toml").read_text(encoding="utf-8")
    return msgspec.convert(tomllib.loads(text), Breaks)
