"""Short case names that stay apart, even on a file system that ignores case."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath

_SAYS_NOTHING = {"kernel", "main", "source", "src"}
_LONGEST = 80


def as_name(text: str) -> str:
    plain = "".join(sign for sign in unicodedata.normalize("NFKD", text) if not unicodedata.combining(sign))
    return re.sub(r"-{2,}", "-", re.sub(r"[^A-Za-z0-9._+]", "-", plain))[-_LONGEST:].strip("._+-")


def program_names(paths: Sequence[PurePosixPath]) -> list[str]:
    """Each file's stem, led by as few of its folders as set it apart from its namesakes."""
    parts = [_telling_parts(path) for path in paths]
    namesakes = defaultdict(list)
    for index, (*_, stem) in enumerate(parts):
        namesakes[stem.lower()].append(index)
    names = [""] * len(paths)
    for indices in namesakes.values():
        shared = set.intersection(*(set(parts[index][:-1]) for index in indices))
        own = [[part for part in parts[index][:-1] if part not in shared] + parts[index][-1:] for index in indices]
        for index, name in zip(indices, _shortest_apart(own), strict=True):
            names[index] = name
    return names


def unique(names: Sequence[str]) -> list[str]:
    """The same names, with a number on each that was already taken."""
    reserved = {name.lower() for name in names}
    taken: set[str] = set()
    result = []
    for name in names:
        candidate, number = name, 1
        while candidate.lower() in taken or (number > 1 and candidate.lower() in reserved):
            number += 1
            candidate = f"{name}-{number}"
        taken.add(candidate.lower())
        result.append(candidate)
    return result


def _telling_parts(path: PurePosixPath) -> list[str]:
    parts = [name for part in (*path.parent.parts, path.stem) if (name := as_name(part))]
    telling = list(parts)
    while telling and telling[-1].lower() in _SAYS_NOTHING:
        telling.pop()
    if len(telling) > 1 and telling[-1].lower().startswith("solution"):
        telling[-2:] = ["-".join(telling[-2:])]
    return telling or parts[-1:] or ["program"]


def _shortest_apart(parts: list[list[str]]) -> list[str]:
    for length in range(1, max(map(len, parts)) + 1):
        names = [as_name("-".join(dict.fromkeys(own[-length:]))) for own in parts]
        if len({name.lower() for name in names}) == len(names):
            break
    return names
