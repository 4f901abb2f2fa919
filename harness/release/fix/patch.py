"""A unified diff that `git apply` and `patch -p1` take in the project's root."""

import difflib
import io
import os
import re


def unified_diff(name: str, before: bytes, after: bytes) -> bytes:
    # Only a line feed ends a line for git, and BytesIO splits at nothing else.
    old, new = io.BytesIO(before).readlines(), io.BytesIO(after).readlines()
    lines = difflib.diff_bytes(difflib.unified_diff, old, new, _spelled(f"a/{name}"), _spelled(f"b/{name}"))
    return b"".join(line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines)


def _spelled(name: str) -> bytes:
    """As git spells it: quoted where it holds a control character, and ended by a tab where it holds a space."""
    path = os.fsencode(name)
    escaped = re.sub(rb'[\x00-\x1f"\\\x7f]', lambda match: b"\\%03o" % match[0][0], path)
    return b'"' + escaped + b'"' if escaped != path else path + b"\t" * (b" " in path)
