"""Edits, and a text with some of them made. Every position is one in the original text."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct, field

from harness.release.fix.syntax import Source
from harness.release.missing import includes

RUNTIME_VERSION = "CUDART_VERSION"


class Splice(NamedTuple):
    start: int
    end: int
    text: str


class Helper(NamedTuple):
    """Lines that go once into a file, above the splices that use them. They need the header that defines `needs`."""

    text: str
    needs: str = RUNTIME_VERSION


class Rewrite(NamedTuple):
    splices: Sequence[Splice]
    helpers: Sequence[Helper] = ()


# The ways to fix one place, from the simplest to the one that changes least for older toolkits.
EditSite = Sequence[Rewrite]


class Edit(Struct, eq=False, kw_only=True):
    """One break's sites in one unit, which is a file or a notebook's cell. They pass or fail their proof together."""

    rule: str
    name: str
    title: str
    unit: str
    sites: list[EditSite] = field(default_factory=list)
    # Where errors led to it, as unit and line.
    errors: set[tuple[str, int]] = field(default_factory=set)
    choice: int = 0
    # It changes which architectures are built, and so is meant to change the device code.
    retargets: bool = False
    # No error points at its one site, so it stays only if a build fails without it.
    is_guess: bool = False

    @property
    def rewrites(self) -> list[Rewrite]:
        return [site[min(self.choice, len(site) - 1)] for site in self.sites]

    @property
    def has_another_rewrite(self) -> bool:
        return any(len(site) > self.choice + 1 for site in self.sites)


def start_of(site: EditSite) -> int:
    return site[0].splices[0].start


def include(header: str, needs: str = RUNTIME_VERSION) -> Helper:
    return Helper(f"#include <{header}>", needs)


def once(macro: str, *lines: str) -> Helper:
    """A helper inside an include guard, because several headers of one program may each get it."""
    return Helper("\n".join([f"#ifndef {macro}", f"#define {macro}", *lines, "#endif"]))


def by_version(guard: str, new: Sequence[str], old: Sequence[str]) -> str:
    return "\n".join([guard, *filter(None, new), "#else", *old, "#endif"])


class Patched:
    """A unit's text with edits made, and where each of its lines came from."""

    def __init__(self, original: str, edits: Sequence[Edit], parsed: Callable[[], Source], *, is_cuda: bool) -> None:
        newline = "\r\n" if original.partition("\n")[0].endswith("\r") else "\n"
        splices = [(splice, [edit]) for edit in edits for each in edit.rewrites for splice in each.splices]
        self.text = ""
        self._origins = [1]
        self._owners: dict[int, list[Edit]] = defaultdict(list)
        # Blank lines that would move the original's lines as the edits do.
        self.shifts: list[Splice] = []
        position = 0
        ordered = sorted([*_helpers(original, edits, parsed, is_cuda), *splices], key=lambda pair: pair[0][:2])
        for splice, owners in ordered:
            # Of two that overlap, the second is not made. Its error then stays, and it fails its proof.
            if splice.start < position:
                continue
            self._copy(original[position : splice.start])
            first = len(self._origins)
            self.text += splice.text.replace("\n", newline)
            self._origins += self._origins[-1:] * splice.text.count("\n")
            self._origins[-1] += original.count("\n", splice.start, splice.end)
            for line in range(first, len(self._origins) + (not splice.text.endswith("\n"))):
                self._owners[line] += owners
            if added := splice.text.count("\n"):
                self.shifts.append(Splice(splice.start, splice.start, "\n" * added))
            position = splice.end
        self._copy(original[position:])

    def _copy(self, text: str) -> None:
        self.text += text
        self._origins += range(self._origins[-1] + 1, self._origins[-1] + 1 + text.count("\n"))

    def original_line(self, line: int) -> int:
        return self._origins[min(line, len(self._origins)) - 1]

    def edits_on(self, line: int) -> list[Edit]:
        return self._owners.get(line, [])


def _helpers(
    original: str, edits: Sequence[Edit], parsed: Callable[[], Source], is_cuda: bool
) -> Iterator[tuple[Splice, list[Edit]]]:
    users: dict[Helper, dict[int, Edit]] = defaultdict(dict)
    for edit in edits:
        for rewrite in edit.rewrites:
            for helper in rewrite.helpers:
                users[helper][rewrite.splices[0].start] = edit
    # Includes come first, so that they join the file's own.
    for helper in sorted(users, key=lambda helper: "\n" in helper.text):
        text, is_include = helper.text, "\n" not in helper.text
        if is_include and includes(original[: min(users[helper])], text.removeprefix("#include <")[:-1]):
            continue
        offset, conditional = parsed().place_for_helper(list(users[helper]), needs_includes=bool(helper.needs))
        if conditional and helper.needs:
            # The file may also be built without CUDA, as for HIP.
            text = f"#ifdef {helper.needs}\n{text}\n#endif"
        elif helper.needs == RUNTIME_VERSION and not (is_include or is_cuda or "cuda_runtime" in original[:offset]):
            text = f"#include <cuda_runtime_api.h>\n{text}"
        before = "" if is_include or not original[:offset].endswith("\n") else "\n"
        after = "" if is_include or before or original[offset:].startswith(("\r", "\n")) else "\n"
        yield Splice(offset, offset, f"{before}{text}\n{after}"), list(users[helper].values())
