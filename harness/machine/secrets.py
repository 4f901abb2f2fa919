"""Which values and files are secret, and masking the values in what a program or a build writes."""

import json
import os
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from mmap import mmap
from pathlib import Path
from urllib.parse import quote, quote_plus

from msgspec.structs import replace

from harness.machine.runners.base import Completed
from harness.model.settings import Case
from harness.text import COLOUR_CODE, decode_file, lazy_regex

# The names of dotfiles and folders that hold secrets.
SECRET_FILE = lazy_regex(
    r"\.(?:env(?![\w.-]*(?:example|sample|template|dist)$)(?:rc|s|[._-].*)?|netrc|npmrc|pypirc|pgpass|s3cfg|boto|ssh|aws"
    r"|azure|gnupg|kube|docker|huggingface|kaggle|.*(?:secret|token(?!i)|credential|password|[._]key|[._]env$).*)"
)
_SECRET_NAME = lazy_regex(
    r"(?i)(?:token|secret|key|pass|password|passwd|passphrase|credentials?|(?<![a-z])(?:pat|pwd?|auth))(?:_|\d*$)"
)
_NUMBERS = lazy_regex(r"[\d\W]{,15}")
_ASSIGNMENT = lazy_regex(r"""(?m)^[ \t]*(?:export )?(\w+) *= *(?:"([^"]*)"|'([^']*)'|(\S*))""")
_COLOUR = lazy_regex(COLOUR_CODE.encode())
_URL_PASSWORD = lazy_regex(r"://[^/:@]*:([^/@]+)@")
# A shorter value would take ordinary words with it.
_LEAST_NAMED, _LEAST, _LEAST_SURE = 6, 8, 16


class Secrets:
    """Each value is replaced by its variable's name, so output is the same whatever the value is."""

    def __init__(self, values: Mapping[str, str]) -> None:
        """`values` gives each secret's name."""
        texts = {text: f"<{name}>" for value, name in values.items() for text in _spellings(value)}
        names = {os.fsencode(text): name.encode() for text, name in texts.items()}
        names |= {text.encode("utf-16-le", "replace"): name.encode("utf-16-le") for text, name in texts.items()}
        self._names = sorted(names.items(), key=lambda each: -len(each[0]))

    @classmethod
    def of(cls, case: Case, root: Path, *, in_build: bool = False) -> "Secrets":
        """The values of `pass_env`, and the keys in .env files, which a program or a Makefile may read for itself."""
        assigned = [each for folder in (".", case.folder, case.start_folder) for each in _dotenv(root, folder)]
        saved = [(name, value) for name, value in assigned if _SECRET_NAME.search(name)]
        saved += [(f"{name}_PASSWORD", word) for name, value in assigned for word in _URL_PASSWORD.findall(value)]
        passed = [(name, os.environ.get(name, "").strip()) for name in case.pass_env]
        # A build's output is parsed for names, and another machine has no .env, so neither may lose a plain word.
        sure = [each for each in (*saved, *passed) if _is_no_word(*each)]
        return cls({value: name for name, value in (sure if in_build else sure + passed) if _is_secret(name, value)})

    def mask(self, data: bytes | mmap) -> bytes | mmap:
        # A highlighted part would hide it here, and it would be whole again once the colours are dropped.
        if self._names and data.find(b"\x1b[") >= 0:
            coloured, plain = data[:], _COLOUR.sub(b"", data)
            data = plain if any(plain.count(each) > coloured.count(each) for each, _ in self._names) else coloured
        for spelling, name in self._names:
            if data.find(spelling) >= 0:
                data = data[:].replace(spelling, name)
        return data

    def mask_text(self, text: str) -> str:
        return os.fsdecode(self.mask(os.fsencode(text))[:]) if self._names else text

    def mask_output(self, done: Completed) -> Completed:
        # The limit on output may have cut a secret in two.
        end = -len(self._names[0][0]) if self._names and done.overflowed else None
        return replace(done, stdout=self.mask(done.stdout)[:end], stderr=self.mask(done.stderr)[:end])

    def were_in(self, masked: bytes) -> bool:
        return any(name in masked for _, name in self._names)


def _is_secret(name: str, value: str) -> bool:
    if value.startswith("/") and any(map(os.path.exists, value.split(os.pathsep))):
        return False
    if _SECRET_NAME.search(name):
        return len(value) >= _LEAST_NAMED
    return len(value) >= _LEAST and not _NUMBERS.fullmatch(value)


def _is_no_word(name: str, value: str) -> bool:
    return len(value) >= _LEAST_SURE or bool(_SECRET_NAME.search(name) and not (value.isalpha() or value.isdigit()))


def _spellings(value: str) -> Iterator[str]:
    """As it is, escaped as in a traceback, JSON, a URL or a shell's trace, and the parts that are printed alone."""
    yield from (value, repr(value)[1:-1], json.dumps(value)[1:-1], shlex.quote(value).strip("'"))
    yield from (escape(os.fsencode(value)) for escape in (quote, quote_plus))
    parts = (*map(str.strip, value.splitlines()), *_URL_PASSWORD.findall(value))
    yield from (part for part in parts if len(part) >= _LEAST)


@cache
def _dotenv(root: Path, folder: str) -> list[tuple[str, str]]:
    found = []
    for path in sorted((root / folder).glob(".env*")):
        with suppress(OSError):
            text = decode_file(path.read_bytes()) if SECRET_FILE.fullmatch(path.name) and path.is_file() else ""
            found += [(name, "".join(value)) for name, *value in _ASSIGNMENT.findall(text)]
    return found
