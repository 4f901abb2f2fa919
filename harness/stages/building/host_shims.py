"""The host compilers that a Make or CMake build finds on its PATH, and what they saw."""

import os
import shlex
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from msgspec import Struct

from harness.machine.toolkits.toolkit import Toolkit
from harness.stages.building.dependencies import prerequisites

_REAL_NAMES = {"cc": "gcc", "gcc": "gcc", "c++": "g++", "g++": "g++"}


class Call(Struct, frozen=True):
    folder: Path
    # Every word that may be a file that it read.
    files: frozenset[str]


def host_shims(toolkit: Toolkit, shims: Path, mirror: Path, linker_options: Sequence[str]) -> dict[Path, str]:
    """Shell scripts by their paths."""
    body = Path(__file__).with_name("host_shim.sh").read_text(encoding="utf-8")
    settings = {
        "PATH": toolkit.env.get("PATH", ""),
        "calls": str(shims),
        "mirror": str(mirror),
        "tracing": ",".join(["-Wl", *linker_options]),
    }
    header = "".join(f"{name}={shlex.quote(value)}\n" for name, value in settings.items())
    return {shims / name: f"real={real}\n{header}{body}" for name, real in _REAL_NAMES.items()}


def read_calls(shims: Path) -> list[Call]:
    calls = []
    for note in shims.glob("*.call"):
        folder, *words = os.fsdecode(note.read_bytes()).split("\0")
        lists = [note.with_suffix(".d"), *(Path(folder, name) for name in _own_header_lists(words))]
        headers = [header for path in lists if path.is_file() for header in prerequisites(path)]
        calls.append(Call(Path(folder), frozenset([*words, *headers]) - {""}))
    return calls


def _own_header_lists(words: list[str]) -> list[str]:
    """Given -MD, gcc writes its list where the build wants it, and nowhere else."""
    if "-MD" not in words and "-MMD" not in words:
        return []
    values = dict(pairwise(words))
    outputs = [values["-o"]] if "-o" in values else [Path(word).name for word in words if "." in word[1:]]
    return [values["-MF"]] if "-MF" in values else [f"{name.rpartition('.')[0] or name}.d" for name in outputs]
