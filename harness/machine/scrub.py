"""Keeping this machine's paths and name out of evidence."""

import os
import re
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path


@cache
def _personal() -> dict[str, str]:
    names = {str(Path.home()): "<home>"}
    host = os.uname().nodename
    # A host called "gpu" or "t4" would take ordinary words with it.
    if len(host) >= 6 and not host.isalpha():
        names[host] = "<host>"
    return names


def scrubber(places: Mapping[Path, str] | Mapping[str, str]) -> Callable[[str], str]:
    """A function that puts each placeholder where its path stands, and hides the home folder and host name."""
    names = _personal() | {str(path): placeholder for path, placeholder in places.items()}
    longest_first = sorted((name for name in names if len(name) > 1), key=len, reverse=True)

    def scrub(text: str) -> str:
        for name in longest_first:
            if name in text:
                # Only whole paths: /data is no part of /database or src/data, but it is of -I/data.
                whole = rf"(?:(?<![\w.])|(?<=-[A-Za-z])){re.escape(name)}(?![\w-])"
                text = re.sub(whole, names[name].replace("\\", r"\\"), text)
        return text

    return scrub
