"""What CMake's file API says of a configured project's targets."""

from collections.abc import Mapping

import msgspec
from msgspec import Struct

from harness.errors import Unavailable

_KINDS = ("EXECUTABLE", "STATIC_LIBRARY", "SHARED_LIBRARY", "MODULE_LIBRARY")


class _Artifact(Struct):
    path: str


class _Target(Struct):
    name: str
    type: str
    artifacts: list[_Artifact] = []
    imported: bool = False


def read_targets(replies: Mapping[str, str]) -> dict[str, str]:
    """The file of each program and library, by its target. `replies` are the API's texts, by their files' names."""
    try:
        texts = (text for name, text in sorted(replies.items()) if name.startswith("target-"))
        targets = [msgspec.json.decode(text, type=_Target) for text in texts]
    except (msgspec.DecodeError, RecursionError) as error:
        raise Unavailable(f"the reply of CMake's file API cannot be read: {error}", "run it again") from error
    own = (each for each in targets if each.type in _KINDS and each.artifacts and not each.imported)
    return {each.name: each.artifacts[0].path for each in own}
