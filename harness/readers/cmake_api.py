"""What CMake's file API says of a configured project's targets."""

import posixpath
from collections.abc import Mapping

import msgspec
from msgspec import Struct

from harness.errors import Unavailable


class CMakeTarget(Struct, frozen=True, kw_only=True):
    name: str
    # Such as EXECUTABLE or STATIC_LIBRARY.
    kind: str
    artifact: str
    # Each compiled source, named from the top folder of the project or by its absolute path, with its options.
    sources: dict[str, list[str]]
    include_dirs: list[str]


class _Piece(Struct, rename="camel"):
    """An entry of any of the lists, each of which has one of these keys."""

    path: str = ""
    fragment: str = ""
    define: str = ""
    compile_group_index: int | None = None


class _Group(Struct, rename="camel"):
    compile_command_fragments: list[_Piece] = []
    defines: list[_Piece] = []
    includes: list[_Piece] = []


class _Target(Struct, rename="camel"):
    name: str
    type: str
    artifacts: list[_Piece] = []
    sources: list[_Piece] = []
    compile_groups: list[_Group] = []


def read_targets(replies: Mapping[str, str]) -> list[CMakeTarget]:
    """`replies` are the texts in the API's reply folder, by their names."""
    try:
        texts = (text for name, text in sorted(replies.items()) if name.startswith("target-"))
        return [_target(msgspec.json.decode(text, type=_Target)) for text in texts]
    except (msgspec.DecodeError, RecursionError, IndexError) as error:
        raise Unavailable(f"the reply of CMake's file API cannot be read: {error}", "run it again") from error


def _target(target: _Target) -> CMakeTarget:
    groups = target.compile_groups
    options = [
        [word for piece in group.compile_command_fragments for word in piece.fragment.split()]
        + [f"-D{piece.define}" for piece in group.defines]
        for group in groups
    ]
    return CMakeTarget(
        name=target.name,
        kind=target.type,
        artifact=posixpath.normpath(target.artifacts[0].path) if target.artifacts else "",
        sources={
            source.path: options[source.compile_group_index]
            for source in target.sources
            if source.compile_group_index is not None
        },
        include_dirs=list(dict.fromkeys(piece.path for group in groups for piece in group.includes)),
    )
