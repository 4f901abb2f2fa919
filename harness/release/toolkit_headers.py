"""Looking a name up in the headers of the locked toolkits that are installed. Nothing is downloaded for it."""

import functools
import re
from pathlib import Path

from harness.machine.packages import manifest
from harness.machine.packages.install import prefix_for
from harness.machine.toolkits.locked import folder_name
from harness.project.libraries import LIBRARIES
from harness.project.locks import CORE, CUDA_TREE, locked_versions, toolkit_lock
from harness.release.declarations import read_declarations
from harness.release.missing import Declaration, HeaderLookup
from harness.text import lazy_regex

_CCCL_FOLDERS = ("cub", "thrust", "cuda")
_NO_DECLARATIONS = (".cmake", ".inl", ".md", ".txt")
# These files are included inside a namespace.
_GENERATED_PTX = "cuda/__ptx/instructions/generated/"
# libcu++ declares a name in a private file, whose folder is named after the header to include.
_PRIVATE_PART = lazy_regex(r"(cuda/(?:std/)?)(?:__(\w+)/.*|detail/libcxx/include/(\w+))")


def header_lookup(root: Path) -> HeaderLookup:
    return functools.partial(_look_up, root)


@functools.cache
def _look_up(root: Path, name: str) -> dict[str, Declaration | None]:
    """A version is left out where the library that has the name is not installed, since nothing is known of it."""
    for group in dict.fromkeys([CORE, *(library.group for library in LIBRARIES.values() if library.group)]):
        found = {version: find_declaration(folder, name) for version, folder in _installed(root, group).items()}
        if any(found.values()):
            return found
    return {}


@functools.cache
def _installed(root: Path, group: str) -> dict[str, Path]:
    prefixes = {
        version: prefix_for(folder_name(version, group), toolkit_lock(version, root).get(group, ()))
        for version in locked_versions(root)
    }
    return {version: path / CUDA_TREE / "include" for version, path in prefixes.items() if manifest.is_sealed(path)}


def find_declaration(folder: Path, name: str) -> Declaration | None:
    """`name` is qualified, or is a header in angle brackets."""
    if name.startswith("<"):
        return Declaration(name[1:-1]) if name[1:-1] in headers_in(folder) else None
    word = name.rpartition("::")[2]
    library = re.split("::" if "::" in name else "_", name)[0].lower()
    part = library if library in _CCCL_FOLDERS and not name.startswith(("CUDA_", "cuda_")) else ""
    found = {
        header: declared[name]
        for header, data in _contents(folder, part).items()
        if word.encode() in data and name in (declared := declarations(header, data))
    }
    if not found:
        return None
    header = min(found, key=lambda header: (Path(header).stem != word, "detail" in header, len(header), header))
    return Declaration(header_to_include(folder, header), max(found.values(), key=len))


def header_to_include(folder: Path, header: str) -> str:
    public = _PRIVATE_PART.sub(lambda match: match[1] + (match[2] or match[3]), header)
    return public if public in headers_in(folder) else header


@functools.cache
def headers_in(folder: Path) -> dict[str, Path]:
    """By the names under which they are included."""
    files = (path for path in folder.rglob("*") if not path.name.endswith(_NO_DECLARATIONS) and path.is_file())
    return {path.relative_to(folder).as_posix().removeprefix("cccl/"): path for path in files}


@functools.cache
def _contents(folder: Path, part: str) -> dict[str, bytes]:
    """Of one of CCCL's libraries, or with no `part` of all the rest."""
    tops = {header: header.partition("/")[0] for header in headers_in(folder)}
    chosen = (header for header, top in tops.items() if (top if top in _CCCL_FOLDERS else "") == part)
    return {header: headers_in(folder)[header].read_bytes() for header in chosen}


@functools.cache
def declarations(header: str, data: bytes) -> dict[str, str]:
    text = data.decode(errors="replace")
    return read_declarations(f"namespace cuda::ptx {{\n{text}" if header.startswith(_GENERATED_PTX) else text)
