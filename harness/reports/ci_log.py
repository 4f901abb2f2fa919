"""A CI runner reads commands from a job's log. Text from programs and project files must not become one."""

import os
import re

# GitHub obeys `::name::` at a line's start, and `##[name]` anywhere; Azure obeys that and `##vso[name]`.
_LEADING_COMMAND = re.compile(r"^([^\S\n]*)(?=::)", re.MULTILINE)
_INNER_COMMAND = re.compile(r"##(?=(?:vso)?\[)", re.IGNORECASE)


def on_github() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def inert(text: str) -> str:
    """Unchanged, except under a runner that would obey it."""
    if not on_github() and "TF_BUILD" not in os.environ:
        return text
    return _INNER_COMMAND.sub("## ", _LEADING_COMMAND.sub(r"\1| ", text))
