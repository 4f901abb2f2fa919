"""Files that were moved since a record was made, and the settings that only followed them."""

import posixpath
import re
from collections.abc import Collection

from harness.model.records import Inputs
from harness.text import lazy_regex

# In a shell's quotes, in JSON's, or bare.
_WORD = lazy_regex(r"""(?<=')[^']+(?=')|(?<=")[^"]+(?=")|[^\s'"=]+""")
_Step = tuple[tuple[str, ...], tuple[str, ...]]


def moved_files(before: Inputs, now: Inputs) -> dict[str, str]:
    """Today's name for each file that is gone, and whose contents are now in a new place."""
    moves, come = {}, sorted(now.files.keys() - before.files.keys())
    named = " ".join(now.settings.values())
    for old in sorted(before.files.keys() - now.files.keys()):
        twins = (new for new in come if now.files[new] == before.files[old] and _stands_for(new, old, named))
        if new := min(twins, key=lambda new: len(_step(old, new)[1]), default=None):
            moves[old] = new
            come.remove(new)
    return moves


def _stands_for(new: str, old: str, settings: str) -> bool:
    """A program opens a file by its name, so only one that the settings point to can change that."""
    was, name = (re.split(r"/|\.ipynb:", each)[-1] for each in (old, new))
    return name == was or (name in settings and posixpath.splitext(name)[1] == posixpath.splitext(was)[1])


def after_moves(before: Inputs, now: Inputs) -> Inputs:
    """`before`, as it would read had its files been where they are now."""
    if not (moves := moved_files(before, now)):
        return before
    steps, settings = {_step(old, new) for old, new in moves.items()}, dict(before.settings)
    for key in before.settings.keys() | now.settings.keys():
        if _only_follows(before.settings.get(key, ""), now.settings.get(key, ""), steps):
            settings[key] = now.settings.get(key, "")
    files = {moves.get(name, name): digest for name, digest in before.files.items()}
    return Inputs(files=files, settings={key: value for key, value in settings.items() if value})


def _only_follows(old: str, new: str, steps: Collection[_Step]) -> bool:
    """Whether the texts differ only in paths, each of which changed as a moved file's did."""
    was, words = (_WORD.findall(re.sub(r"(?<![^\s'])-[IL]", "", text)) for text in (old, new))
    if _step(old, new) in steps:
        return True
    return len(was) == len(words) and all(a == b or _step(a, b) in steps for a, b in zip(was, words, strict=True))


def _step(old: str, new: str) -> _Step:
    """The parts in which two paths differ. They are the same from whichever folder the paths are named."""
    was, parts = (tuple(part for part in path.split("/") if part not in ("", ".")) for path in (old, new))
    for _ in range(2):
        shared = len(posixpath.commonprefix([was, parts]))
        was, parts = was[shared:][::-1], parts[shared:][::-1]
    return was, parts
