"""What a build depends on beside the files of the project that it opens."""

import os
import re
from collections.abc import Iterable

from harness.text import lazy_regex

# With this, Make names each file whose time it looks at.
MAKE_TRACING = "--debug=v"
_CONSIDERED = lazy_regex(r"^ *(?:Considering target file|Reading makefile) [`'](.+?)'", re.MULTILINE)
PATH_START = r"(?:(?<![\w.$)}*/:~+-])|(?<=-[IL]))"
_ABSOLUTE_PATH = lazy_regex(rf"{PATH_START}/[\w.+@~-][\w./+@~-]*")
_COMMENT = lazy_regex(r"#.*")
# Where the system and installed software lie.
_INSTALLED = ("/bin/", "/dev/", "/etc/", "/lib/", "/lib64/", "/opt/", "/proc/", "/sbin/", "/sys/", "/usr/")


def considered_targets(log: str) -> set[str]:
    """An up-to-date target's prerequisites are never opened, and yet an edit of one changes the build."""
    return set(_CONSIDERED.findall(log))


def outside_paths(log: str, scripts: Iterable[str], ours: tuple[str, ...]) -> set[str]:
    """The user's files and folders that a build names by absolute path. `ours` are the folders of the harness."""
    texts = [*_CONSIDERED.findall(log), *(_COMMENT.sub("", text) for text in scripts)]
    paths = {os.path.normpath(path) for text in texts for path in _ABSOLUTE_PATH.findall(text)}
    return {path for path in paths if not f"{path}/".startswith(ours) and is_users(path) and path.count("/") > 1}


def is_users(path: str) -> bool:
    """Whether an absolute path is a user's own file, as opposed to installed software."""
    return not f"{path}/".startswith(_INSTALLED)
