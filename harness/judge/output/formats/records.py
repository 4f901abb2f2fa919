"""What JSON and CSV share: the keys that name a record, give a unit, or describe the machine."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from harness.judge.output.formats.document import Document
from harness.judge.output.labels import unit_in_label
from harness.readers.units import Dimension, Unit, unit_named
from harness.text import lazy_regex

# Beyond this many values a file is bulk data, which is judged as text.
MOST_VALUES = 20_000

_NAME = lazy_regex(
    r"(?:\w+ )?name|test|kernel|bench(?:mark)?|case|variant|method|algo(?:rithm)?|op(?:eration)?|function|metric"
    r"|impl(?:ementation)?|suite|classname|file"
)
_PARAMETER = lazy_regex(r"[nmk]|(?:\w+ )?size|threads|blocks?|tile|batch|dtype|type|precision|stride|elements|bytes")
_MACHINE = lazy_regex(
    r"host(?: ?name)?|node ?name|machine|user(?:name)?|date(?:time)?|time ?stamp|pid|load ?av\w+|noise"
)
_SPEED = lazy_regex(r"\b(?:time|times|elapsed|duration|latency|bandwidth|throughput|speedup|runtime)\b")
_RANK = lazy_regex(r"\b(?:score|rank|prob\w*|dist\w*|similarity|confidence|logit)\b")
_COUNTS_FAULTS = lazy_regex(r"errors|failures")
VERDICT_KEY = lazy_regex(r"(?:\w+ )?(?:pass(?:ed)?|correct|verified|valid|ok|success|match(?:es)?)")


class Scalar(NamedTuple):
    """A value as it was written, without its quotes, at position `start` of the line at position `line`."""

    line: int
    start: int
    text: str


@lru_cache(maxsize=4096)
def words_of(key: str) -> str:
    """`hostName`, `host_name` and `Host name` alike."""
    return " ".join(re.split(r"[\s_.-]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", key).lower())).strip()


@lru_cache(maxsize=4096)
def _unit_in_key(key: str) -> Unit | None:
    if rate := re.search(r"\b([kmgt]i?b) ?s$", words_of(key)):
        return unit_named(f"{rate[1].upper().replace('I', 'i')}/s")
    return unit_in_label(key) or unit_in_label(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key))


def _is_timing(key: str) -> bool:
    unit = _unit_in_key(key)
    return bool(_SPEED.search(words_of(key)) or (unit and unit.dimension in (Dimension.TIME, Dimension.RATE)))


def is_benchmark_or_test(record: Mapping[str, Scalar]) -> bool:
    return any(
        _is_timing(key) or VERDICT_KEY.fullmatch(words_of(key)) or words_of(key) in ("status", "outcome", "unit")
        for key in record
    )


def naming_keys(record: Mapping[str, Scalar], fallback: Sequence[str] = ()) -> list[str]:
    """The keys that tell a record from its siblings. An entry of a ranked list has none: its place is a result."""
    timed = any(map(_is_timing, record))
    if not timed and any(_RANK.search(words_of(key)) for key in record):
        return []
    names = [key for key in record if _NAME.fullmatch(words_of(key)) and not _MACHINE.fullmatch(words_of(key))]
    parameters = [key for key in record if _PARAMETER.fullmatch(words_of(key))]
    names = sorted(names or (fallback if timed else ()))
    return [*names, *sorted(parameters)] if names or timed else []


def name_of(record: Mapping[str, Scalar], keys: Sequence[str]) -> str:
    return ", ".join(
        f"{key}={record[key].text}" if _PARAMETER.fullmatch(words_of(key)) else record[key].text for key in keys
    )


def unit_of(key: str, record: Mapping[str, Scalar]) -> Unit | None:
    """Named in the key itself, or by a sibling such as `unit` or `time_unit`."""
    if unit := _unit_in_key(key):
        return unit
    words = words_of(key).split()
    for sibling, cell in record.items():
        *subject, last = words_of(sibling).split() or [""]
        if last in ("unit", "units") and sibling != key:
            general = not subject and (_is_timing(key) or {"value", "mean", "median", "min", "max", "avg"} & {*words})
            if general or (subject and {*subject} <= {*words}):
                return unit_named(cell.text)
    return None


def is_compared(key: str, cell: Scalar) -> bool:
    """False for a host name, a date and the like. Also false for a unit, which is compared as part of its number."""
    words = words_of(key)
    return not (_MACHINE.fullmatch(words) or (words.endswith(("unit", "units")) and unit_named(cell.text)))


def state(document: Document, key: str, cell: Scalar, place: str) -> None:
    """Notes a value as the line `key: value`, so that the rules on failure text can read it."""
    words, text = words_of(key), cell.text
    if _NAME.fullmatch(words) or not text:
        return
    if text == "0" and VERDICT_KEY.fullmatch(words):
        text = "false"
    elif _COUNTS_FAULTS.fullmatch(words) and not re.fullmatch(r"(?i)[-+.\de]+|null|false|no(?:ne)?|n/a", text):
        words = "error"
    document.statements.append((cell.line, f"{words}: {text}", f"{place}: {cell.text}"))
