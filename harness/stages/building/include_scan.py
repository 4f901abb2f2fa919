"""What a compilation may read, worked out from its text alone.

The compiler's own list is exact, but comes too late to choose mounts, is cut short by a missing header, and is silent
on files that were looked for and not found.
"""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct, field

from harness.readers.source import without_comments
from harness.text import decode_file, lazy_regex

_INCLUDE = lazy_regex(
    r"(?:#[ \t]*(?:include|include_next|import|embed)|__has_include\w*\s*\(|\.incbin)\s*\\?[<\"]([^<>\"\\\n]+)"
)
# What the assembler reads, the preprocessor does not list.
_ASSEMBLED = lazy_regex(r"""\.(?:incbin\b|include(?=\s*\\?"))\s*(?:\\?"([^"\\\n]+)\\?")?""")
_COMPUTED_INCLUDE = lazy_regex(r"^[ \t]*#[ \t]*include(?:_next)?[ \t]+\w", re.MULTILINE)
_PATH_OPTION = lazy_regex(r"^(?:@|-(?:[ILT]|isystem|iquote|idirafter|include|imacros))")
_OPTIONS_FILE = lazy_regex(r"""(?:(?:-optf|--options-file)[=\s]+|@)([^\s"']+)""")
_DEFINITION = lazy_regex(r"-D\w+=\S*")
_SEPARATORS = lazy_regex(r"""[\s,=:"']+""")
_BINARY_SUFFIXES = (".a", ".o", ".so", ".cubin", ".fatbin")


class IncludeScan(Struct):
    """Paths are absolute. They keep the links through which they were reached."""

    # Files that options name, and those that their text includes under any `#if`.
    named: set[Path] = field(default_factory=set)
    included: set[Path] = field(default_factory=set)
    # Where files are looked for, whether or not the folder exists yet.
    folders: set[Path] = field(default_factory=set)
    # The components of every path that is looked for.
    names: set[str] = field(default_factory=set)
    # False where a macro names a header, which hides it from the scan.
    complete: bool = True

    @property
    def files(self) -> set[Path]:
        return self.named | self.included

    def look_for(self, spelled: str, folders: Iterable[Path]) -> Iterator[Path]:
        """Every file that a spelling could mean."""
        self.names.update(spelled.split("/"))
        for folder in folders:
            path = without_parent_steps(folder / spelled)
            if ".." in spelled or spelled.startswith("/"):
                self.folders.add(path.parent)
            if os.path.isfile(path):  # noqa: PTH113  # pathlib raises for a name that is too long
                yield path

    def follow(self, files: Iterable[Path], search: Iterable[Path]) -> None:
        """Add these files and all that they include."""
        pending, search = list(files), list(search)
        while pending:
            if (path := pending.pop()) in self.included:
                continue
            self.included.add(path)
            self.folders.add(path.parent)
            text = source_text(path)
            self.complete &= not _COMPUTED_INCLUDE.search(text)
            for spelled in set(_INCLUDE.findall(text)):
                pending += self.look_for(spelled, [path.parent, *search])


def scan_includes(
    folder: Path, sources: Iterable[str], include_dirs: Iterable[str], options: Iterable[str]
) -> IncludeScan:
    """`options` may be flags or the values of environment variables. All is relative to `folder`."""
    found = IncludeScan()
    search = {folder, *(without_parent_steps(folder / name) for name in include_dirs)}
    words = sorted(_words(folder, options))
    # Which words are paths is not known, so any may be a folder, now or later.
    search.update(without_parent_steps(folder / word) for word in words if not word.startswith("-"))
    for word in words:
        if word.startswith("-l"):
            found.names.update((f"lib{word[2:]}.a", f"lib{word[2:]}.so"))
        elif not word.startswith("-"):
            found.named.update(found.look_for(word, search))
    for source in sources:
        found.named.update(found.look_for(source, [folder]))
    found.folders |= search
    found.follow(found.named, filter(os.path.isdir, search))
    return found


def assembled_files(paths: Iterable[Path]) -> list[str]:
    """What these sources have the assembler read; a name is empty where a macro gives it."""
    texts = (text for text in map(source_text, paths) if ".inc" in text)
    return [name for text in texts for name in _ASSEMBLED.findall(without_comments(text))]


def source_text(path: Path) -> str:
    if path.name.endswith(_BINARY_SUFFIXES) or ".so." in path.name:
        return ""
    try:
        return decode_file(path.read_bytes())
    except OSError:
        return ""


def without_parent_steps(path: Path) -> Path:
    """A path without `..`. After a link, `..` leads to the parent of the link's target."""
    if ".." not in path.parts:
        return path
    plain, real = os.path.normpath(path), os.path.realpath(path)
    return Path(plain if os.path.realpath(plain) == real else real)


def _words(folder: Path, options: Iterable[str], depth: int = 8) -> set[str]:
    """Each option whole and in pieces, without prefixes such as -I, with those in any options file."""
    options = [option for option in options if not _DEFINITION.fullmatch(option)]
    pieces = [*options, *(option.partition("=")[2] for option in options)]
    pieces += _SEPARATORS.split(" ".join(options))
    words = {_PATH_OPTION.sub("", piece) for piece in pieces if "\0" not in piece and "\n" not in piece}
    for listed in _OPTIONS_FILE.findall(" ".join(options)) if depth else ():
        for name in listed.split(","):
            text = source_text(folder / name)
            words |= _words(folder, [text, *re.findall(r'"([^"]*)"', text)], depth - 1)
    return words - {""}
