"""Which values and files are secret, and masking the values in what a program or a build writes."""

import json
import os
import re
from base64 import b64encode
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from glob import glob
from mmap import mmap
from pathlib import Path
from urllib.parse import quote_plus, unquote

from msgspec.structs import replace

from harness.machine.runners.base import Completed
from harness.model.settings import Case
from harness.text import COLOUR_CODE, decode_file, lazy_regex

# The names of dotfiles and folders that hold secrets.
SECRET_FILE = lazy_regex(
    r"\.(?:env(?![\w.-]*(?:example|sample|template|dist)$)(?:rc|s|[^a-z].*)?|netrc|npmrc|pypirc|pgpass|s3cfg|boto|ssh"
    r"|aws|azure|gnupg|kube|docker|huggingface|kaggle|.*(?:secret|token(?!i)|credential|password|[._]key|[._]env$).*)"
)
_SECRET_NAME = lazy_regex(
    # KEY_TYPE, SORT_KEY and EOS_TOKEN are settings.
    r"(?i)^(?!.*_(?:d?type|size|count|len|length|bits|limit|name|mode|format|file|path|dir)$"
    r"|(?:.*_)?(?:(?:sort|cache)_key|(?:eos|bos|pad|unk|sep|cls|mask|stop)_token)$).*"
    r"(?:token|secret|key|pass(?:word|wd|phrase)?|credentials?|webhook|(?<![a-z])(?:pat|pwd?|auth))(?:_|\d*$)"
)
_DOTENV = lazy_regex(r"(?i)\.(?:flask)?env(?:rc|s)?(?![a-z]|.*(?:example|sample|template|dist)$)")
_ASSIGNMENT = lazy_regex(
    r"""(?<![^\r\n])[ \t]*(?:export )?(\w+) *= *(?:"([^"]*)"|'([^']*)'|(\S*(?: +[\w-]+(?!\S))*))"""
)
_COLOUR = lazy_regex(COLOUR_CODE.encode())
# A token may stand in place of both user and password.
_URL_PASSWORD = lazy_regex(r"://(?:[^/:@]*:|(?=[^/:@]{16}))([^/@]+)@")
# A shorter value would take ordinary words with it.
_LEAST_NAMED, _LEAST, _LEAST_SURE = 6, 8, 16


class Secrets:
    """Each value is replaced by its variable's name, so output is the same whatever the value is."""

    def __init__(self, values: Mapping[str, str]) -> None:
        """`values` gives each secret's name. Its lines and a URL's password may be printed alone."""
        parts = {text: [*text.splitlines(), *map(unquote, _URL_PASSWORD.findall(text))] for text in values}
        names = {part.strip(): values[text] for text in values for part in parts[text] if len(part.strip()) >= _LEAST}
        longest_first = sorted({**names, **values}.items(), key=lambda each: -len(each[0]))
        self.names = list(values.values())
        self._forms = [form for text, name in longest_first for form in _forms(text, f"<{name}>")]

    @classmethod
    def of(cls, case: Case, root: Path, *, in_build: bool = False) -> "Secrets":
        """The values of `pass_env`, and the keys in .env files, which a program or a Makefile may read for itself."""
        files = [word.rpartition("=")[2] for word in (*case.data, *case.args) if ".env" in word]
        places = (f"{root}/{folder}/{name}" for folder in (case.folder, case.start_folder) for name in (".", *files))
        saved = {value: name for place in places for name, value in _saved_near(os.path.normpath(place), root)}
        passed = [(name, os.environ.get(name, "").strip()) for name in case.pass_env]
        # A build's output is parsed for names, so it may not lose a plain word.
        return cls(saved | {value: name for name, value in passed if _is_secret(name, value, keeps_words=in_build)})

    def mask(self, data: bytes | mmap) -> bytes | mmap:
        # A highlighted part would hide it here, and it would be whole again once the colours are dropped.
        if self._forms and data.find(b"\x1b[") >= 0:
            coloured, plain = data[:], _COLOUR.sub(b"", data)
            finders = (re.compile(pattern).findall for clue, pattern, _ in self._forms if clue in plain)
            data = plain if any(len(find(plain)) > len(find(coloured)) for find in finders) else coloured
        for clue, pattern, name in self._forms:
            if data.find(clue) >= 0 and re.search(pattern, data):
                data = re.sub(pattern, name, data)
        return data

    def mask_text(self, text: str) -> str:
        return os.fsdecode(self.mask(os.fsencode(text))[:]) if self._forms else text

    def mask_output(self, done: Completed) -> Completed:
        # The limit on output may have cut a secret in two. No form is longer than its pattern.
        end = -max(len(pattern) for _, pattern, _ in self._forms) if self._forms and done.overflowed else None
        return replace(done, stdout=self.mask(done.stdout)[:end], stderr=self.mask(done.stderr)[:end])

    def were_in(self, masked: bytes) -> bool:
        return any(name in masked for *_, name in self._forms)


def _is_secret(name: str, value: str, *, keeps_words: bool) -> bool:
    is_named = _SECRET_NAME.search(name)
    is_word = len(value) < _LEAST_SURE and (not is_named or value.isalpha() or value.isdigit())
    if (keeps_words and is_word) or (value.startswith("/") and any(map(os.path.exists, value.split(os.pathsep)))):
        return False
    return len(value) >= _LEAST_NAMED if is_named else len(value) >= _LEAST and not re.fullmatch(r"[\d\W]{,15}", value)


def _forms(text: str, name: str) -> Iterator[tuple[bytes, bytes, bytes]]:
    """For each encoding: a clue that a plain search finds quickly, a pattern, and what replaces it."""
    clue, raw = max(re.findall("[A-Za-z0-9]*", text), key=len), os.fsencode(text)
    for codec in ("utf-8", "surrogateescape"), ("utf-16-le", "replace"):
        choices = (b"|".join(re.escape(each.encode(*codec)) for each in _escapes(char)) for char in text)
        yield clue.encode(*codec), b"(?:%b)" % b")(?:".join(choices), name.encode(*codec)
    # Base64 depends on how many bytes come first, such as `user:`. The characters at each end hold bits of both.
    for at in range(3):
        middle = b64encode(bytes(at) + raw)[at + bool(at) : (at + len(raw)) * 4 // 3]
        yield middle, rb"[\w+/]?%b[\w+/]?=*" % re.escape(middle), name.encode()


@cache
def _escapes(char: str) -> list[str]:
    """As in a URL, a shell's trace, JSON or a traceback. Each of the last two is often printed inside the other."""
    raw = os.fsencode(char)
    coded = (json.dumps(char)[1:-1], repr(char)[1:-1], repr(raw)[2:-1], f"\\u{ord(char):04x}")
    forms = {quote_plus(raw), f"%{raw.hex('%')}", f"%{raw.hex('%').upper()}", f"'\\{char}'", f"'\"{char}\"'"}
    forms |= {*coded, *(each.replace("\\", "\\\\") for each in coded), *("\\" * count + char for count in range(4))}
    return [char] if raw.isalnum() else sorted(forms, key=len, reverse=True)


def saved_in(path: Path) -> list[tuple[str, str]]:
    """The names and values of its secrets, if this is a file such as .env or prod.env, or a link to one."""
    assigned = []
    with suppress(OSError):
        names = f"{path.name} {path.readlink().name}" if path.is_symlink() else path.name
        if _DOTENV.search(names) and 0 < path.stat().st_size < 1 << 20:
            assigned = [(name, "".join(value)) for name, *value in _ASSIGNMENT.findall(decode_file(path.read_bytes()))]
    saved = [(name, value) for name, value in assigned if _SECRET_NAME.search(name)]
    saved += [(f"{name}_PASSWORD", unquote(word)) for name, value in assigned for word in _URL_PASSWORD.findall(value)]
    # Another machine has no .env, so this one may not lose a plain word.
    return [each for each in saved if _is_secret(*each, keeps_words=True)]


@cache
def _saved_near(folder: str, root: Path) -> list[tuple[str, str]]:
    """In each folder up to the top of the repository, where python-dotenv and direnv look, and in config/ and such."""
    patterns = ("*env*", "*/.env") if folder == str(root) else ("*env*",)
    names = sorted(name for each in patterns for name in glob(each, root_dir=folder, include_hidden=True))  # noqa: PTH207
    saved, above = [each for name in names for each in saved_in(Path(folder, name))], str(Path(folder).parent)
    return saved if above == folder or os.path.lexists(f"{folder}/.git") else _saved_near(above, root) + saved
