"""From TOML text to checked tables, with errors that name the file and the key."""

import re
import shlex
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from harness.errors import UsageError, perhaps
from harness.files import read_bytes
from harness.text import decode_file, has_conflict_markers

T = TypeVar("T")
RawTable = dict[str, Any]

_NAME_LISTS = frozenset(
    "code data exclude facts failures ignore include include_dirs kernels libraries measurements "  # noqa: SIM905
    "metrics needs not_failures outputs packages pages pass_env sanitize sections sets sources targets toolkits "
    "unordered allow".split()
)
_WORD_LISTS = frozenset({"args", "command", "flags"})
_TOML_WORDS = {"array": "a list", "object": "a table", "str": "a string", "int": "a whole number"}
_TOML_WORDS |= {"float": "a number", "bool": "true or false"}


class _WrittenFloat(float):
    """A float that remembers how it was written, since toolkit 12.10 is not 12.1."""

    text: str

    def __new__(cls, text: str) -> "_WrittenFloat":
        number = super().__new__(cls, text)
        number.text = text
        return number


@contextmanager
def located(place: str) -> Iterator[None]:
    """Prefixes `place` to any UsageError that the block raises."""
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{place}: {error.cause}", error.remedy) from error


def read_toml(path: Path) -> RawTable:
    try:
        text = decode_file(read_bytes(path), errors="strict")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"line {line} is not UTF-8", "save the file as UTF-8") from error
    try:
        return tomllib.loads(text, parse_float=_WrittenFloat)
    except tomllib.TOMLDecodeError as error:
        if has_conflict_markers(text):
            raise UsageError("it holds merge-conflict markers", "finish the merge") from error
        remedy = "use straight quotes" if re.search("[“”‘’]", text) else "fix that line"
        raise UsageError(f"not valid TOML: {error}", remedy) from error
    except (RecursionError, ValueError) as error:
        raise UsageError("it holds a value that is too deep or too long to read", "fix that value") from error


def as_text(value: object) -> object:
    """A number or truth value as it was written; anything else as it is."""
    if isinstance(value, _WrittenFloat):
        return value.text
    return str(value).lower() if isinstance(value, int) else value


def expand_shorthands(table: RawTable) -> RawTable:
    """Accepts a single name in place of a list of names, and a number in place of a string."""
    return {key: _expand_shorthand(key, value) for key, value in table.items()}


def _expand_shorthand(key: str, value: object) -> object:
    if key in _WORD_LISTS and isinstance(value, str):
        words = ", ".join(f'"{word}"' for word in _split(value))
        raise UsageError(f"{key} must be a list, because no shell splits it into words", f"write {key} = [{words}]")
    # A profile's kernels are a list, and a budget's are a table.
    if key == "kernels" and isinstance(value, dict):
        return {name: expand_shorthands(each) if isinstance(each, dict) else each for name, each in value.items()}
    if key in _NAME_LISTS or key in _WORD_LISTS:
        return [as_text(item) for item in (value if isinstance(value, list) else [value])]
    if key in ("signal", "version"):
        return as_text(value)
    return float(value) if isinstance(value, _WrittenFloat) else value


def _split(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        return text.split()


def convert(table: object, kind: type[T]) -> T:
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        raise _explain(str(error), kind) from error


def _explain(message: str, kind: type) -> UsageError:
    problem, _, place = message.partition(" - at `$")
    path = place.rstrip("`")
    key = re.sub(r"\[\.\.\.\]", ".*", path).lstrip(".")
    prefix = f"{key}." if key else ""
    if unknown := re.match(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        return UsageError(f"unknown key {prefix + unknown[1]!r}", perhaps(unknown[1], _choices_at(kind, path)))
    if missing := re.match(r"Object missing required field `(.*)`", problem):
        return UsageError(f"{prefix}{missing[1]} is missing", "add it")
    if invalid := re.match(r"Invalid enum value '(.*)'", problem):
        return UsageError(f"{key} cannot be {invalid[1]!r}", perhaps(invalid[1], _choices_at(kind, path)))
    wording = re.sub(r"`(\w+)[^`]*`", lambda match: _TOML_WORDS.get(match[1], match[1]), problem)
    return UsageError(f"{prefix[:-1] or 'the table'}: {wording[0].lower()}{wording[1:]}", "fix that value")


def _choices_at(kind: type, path: str) -> list[str]:
    """The keys or words that may stand at a place such as `.expect[0]`."""
    from msgspec import inspect

    def present(info: Any) -> Any:
        kinds = getattr(info, "types", [info])
        # Where a value may be a string or a table, only the table has keys.
        return next(each for each in reversed(kinds) if not isinstance(each, inspect.NoneType))

    info = present(inspect.type_info(kind))
    for name in re.findall(r"\[[^]]*\]|\.(\w+)", path):
        if name:
            info = present(next(field.type for field in info.fields if field.name == name))
        else:
            info = present(getattr(info, "item_type", None) or info.value_type)
    return [field.name for field in info.fields] if hasattr(info, "fields") else list(info.values)
