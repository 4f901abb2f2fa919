"""The stamp that `docs` keeps in a header comment, which is no input of the program."""

import re

_STAMP = re.compile(
    rb"^(?P<opening>(?:\xef\xbb\xbf)?[ \t]*(?P<leader>//|\#|\*)[ \t]*evidence[ \t]*:[ \t]*stamp\b.*\n)"
    rb"(?:[ \t]*(?:(?P=leader)(?![ \t]*evidence[ \t]*:[ \t]*stamp\b).*)?\n)*?"
    rb"(?=[ \t]*(?P=leader)[ \t]*end[ \t]+evidence[ \t]*$)",
    re.MULTILINE,
)


def without_stamps(data: bytes) -> bytes:
    """A text file with LF line ends, less the comment lines between each stamp's markers."""
    return _STAMP.sub(rb"\g<opening>", data) if b"evidence" in data else data
