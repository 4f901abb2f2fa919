"""One line of a program's output as fields (numbers, addresses, dates) and the shape around them."""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple

from harness.readers.units import MULTIPLIERS, Dimension, Unit, unit_at, unit_named
from harness.text import COLOUR, lazy_regex

# Begins a field's word in a shape. No line can hold it.
FIELD_MARK = "\n"

_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
_WEEKDAY = "(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6},?[ ]{1,2})?"
_CLOCK = r"\d{1,2}:\d\d:\d\d(?:[.,]\d{1,9})?(?:[ ]?[AP]M)?(?:Z|[ ]?[-+]\d\d:?\d\d|[ ][A-Z]{2,3}T|[ ]UTC)?"
_HEX = "[0-9a-fA-F]"
_FIELD = lazy_regex(
    rf"""(?<![0-9A-Za-z_])(?=[-+.\d]|[A-Z][a-z]{{2}}|{_HEX}{{4}}|[IWEF]\d)(?:
      (?P<date>[IWEF][01]\d[0-3]\d[ ]{_CLOCK}[ ]+\d+
        |20[2-9]\d[-/][01]\d[-/][0-3]\d(?:[T_ ]{_CLOCK})?|[0-3]?\d/[0-3]?\d/20[23]\d|{_CLOCK}
        |{_WEEKDAY}(?:{_MONTH}[ ]{{1,2}}\d\d?,?|\d\d?[ ]{_MONTH})(?:[ ]{_CLOCK})?[ ]\d{{4}})(?!\d)
     |(?P<identifier>{_HEX}{{8}}(?:-{_HEX}{{4}}){{3}}-{_HEX}{{12}}|{_HEX}{{4,8}}:{_HEX}{{2}}:{_HEX}{{2}}\.[0-7]\b)
     |(?P<hex>0[xX]{_HEX}+|(?<!\.)(?!\d+(?:[eE]\d{{1,3}}|B)?\b|[a-zA-Z]{{6,7}}\b)
        (?:[0-9a-f]{{6,}}+|[0-9A-F]{{6,}}+)\b)
     |(?P<duration>(?:(?P<hours>\d{{1,6}})h)?(?P<minutes>\d{{1,6}})m(?P<seconds>\d\d?(?:\.\d+)?)s\b)
     |(?P<number>(?<!\d\.)[-+]?
        (?:(?<!,)[1-9]\d{{0,2}}(?:,\d{{3}}){{1,6}}+(?:\.\d+)?+(?!,?\d)|\d+(?:\.\d+)?|(?<!\.)\.\d+)
        (?:(?:[eE][-+]?|[dD][-+](?=\d\d))\d{{1,3}}(?!\d))?)
    )""",
    re.VERBOSE | re.ASCII,
)
_COLOURS = f"(?:{COLOUR.pattern}){{0,4}}"
_BEFORE_UNIT = lazy_regex(rf"{_COLOURS}\)?[ \t]{{0,3}}{_COLOURS}([(\[])?")
_LABELS_NEXT_NUMBER = lazy_regex(r" ?[:=] *[-+]?\d")
_NEXT_IS_NUMBER = lazy_regex(r" ?\d")
_USER_SPACE_ADDRESS = lazy_regex(rf"0x0{{0,4}}(?:7{_HEX}|5[5-9a-f]|6[0-5]|ff|aa){_HEX}{{10}}")
_NAMES_ADDRESS = lazy_regex(r"(?i)ptr|pointer|addr|handle|\bat\b|@|context|alloc")
_NAMES_DATA = lazy_regex(
    r"(?i)(?:sum|value|result|bits|key|mask)\W{0,4}$"
    r"|(?:checksum|hash(?![ _]?(?:table|map))|crc|digest|signature|fingerprint)(?!.*(?:ptr|pointer|addr))"
)
_NAMES_LOAD = lazy_regex(r"(?i)load[ _]?av(?:erages?|g)[\d\s.,:=\[\"]*$")
_NEXT_IS_TERM = lazy_regex(r" ?[-+] ?\d[\d.]*+(?! ?[a-wyz%])|[\^²³]")
# No process has an address of more digits than this.
_ADDRESS_DIGITS = 12
_NAMES_IDENTIFIER = lazy_regex(
    r"(?i)(?:\bp?pid|\bprocess[ _]?id|\bjob[ _]?id|\bserial(?: number| no))\W{0,4}$|^==$|\bpci.{0,40}\bid\b[\s\d:=/]*$"
)
_MAY_NAME_IDENTIFIER = lazy_regex("[iI][dD]|erial|^==")
_NAMES_EPOCH = lazy_regex(
    r"(?i)(?:timestamp|epoch|unix|seed\D{0,20}|(?:start|end|current)[ _]?time)"
    r"(?:[ _(]*(?:m?s|sec\w*|milli\w*|time))?\W{0,4}$"
)


class Field(NamedTuple):
    """`start` and `end` include the unit. `step` is the place value of the last printed digit."""

    start: int
    end: int
    text: str
    value: float = math.nan
    step: float = 0.0
    unit: Unit | None = None
    # What it is, where it names a moment, a process or a machine: "date", "address", "identifier" or "load".
    incidental: str = ""

    @property
    def whole(self) -> bool:
        return self.step == 1 and "." not in self.text

    @property
    def plain(self) -> bool:
        """A whole number with no unit: a count, a size or an index."""
        return self.whole and self.unit is None

    @property
    def spelling(self) -> str:
        """Zero has no sign: which one a sum gets depends on the order of its terms."""
        text = self.text.removeprefix("-") if self.value == 0 else self.text
        return f"{text} {self.unit.name}" if self.unit else text

    @property
    def significant_digits(self) -> int:
        return len(re.sub(r"\D", "", self.text.lower().partition("e")[0]).strip("0"))


class ParsedLine(NamedTuple):
    """`shape` is the line's words, one space apart, with a mark for each field. `nan` and `inf` are words."""

    text: str
    shape: str
    fields: tuple[Field, ...]
    # The plain whole numbers: they tell a line from others of its shape, and are least likely to be noise.
    counts: tuple[float, ...]

    @property
    def identity(self) -> tuple[str, tuple[float, ...]]:
        return self.shape, self.counts


def without_colour(text: str) -> str:
    """Terminal escapes become as many spaces, so that positions hold."""
    return COLOUR.sub(lambda match: " " * len(match[0]), text) if "\x1b" in text else text


def parse_line(line: str) -> ParsedLine:
    text = without_colour(line)
    fields = []
    words: list[str] = []
    position = 0
    while match := _FIELD.search(text, position):
        field = _field(line, match)
        words += text[position : field.start].split()
        words.append(FIELD_MARK + (field.unit.base.replace(" ", "") if field.unit else ""))
        fields.append(field)
        position = field.end
    words += text[position:].split()
    return ParsedLine(line, " ".join(words), tuple(fields), tuple(field.value for field in fields if field.plain))


def show_shape(words: Iterable[str]) -> str:
    """The words of a shape as people read them, with # for each field."""
    return " ".join("#" if word.startswith(FIELD_MARK) else word for word in words)


def parse_without(line: str, extents: Iterable[tuple[int, int]]) -> ParsedLine:
    """Parses a line as if these stretches of it were blank."""
    characters = list(line)
    for start, end in extents:
        characters[start:end] = " " * (end - start)
    return parse_line("".join(characters))._replace(text=line)


def _field(line: str, match: re.Match[str]) -> Field:
    text = match.string
    start, end = match.span()
    spelled = match[0]
    before = text[max(0, start - 60) : start]
    if match.lastgroup == "hex":
        return Field(start, end, spelled, incidental="address" if _is_address(spelled, before) else "")
    if match.lastgroup == "duration":
        seconds = int(match["hours"] or 0) * 3600 + int(match["minutes"]) * 60 + float(match["seconds"])
        return Field(start, end, spelled[:-1], seconds, _step(match["seconds"]), unit_named("s"))
    if "oad" in before and _NAMES_LOAD.search(before):
        return Field(start, end, spelled, incidental="load")
    if match.lastgroup != "number":
        return Field(start, end, spelled, incidental=match.lastgroup or "")
    if spelled.isdigit():
        if _MAY_NAME_IDENTIFIER.search(before) and _NAMES_IDENTIFIER.search(before):
            return Field(start, end, spelled, incidental="identifier")
        if len(spelled) in (10, 13) and "16" <= spelled[:2] <= "21" and _NAMES_EPOCH.search(before):
            unit, _ = _unit_after(line, text, start, end)
            if unit is None:
                return Field(start, end, spelled, incidental="date")
    elif "," in spelled and " " not in text:
        # In a row of comma-separated values the comma separates two numbers.
        spelled = spelled.partition(",")[0]
        end = start + len(spelled)
    # Fortran writes the exponent of a double with a D.
    digits = spelled.lower().replace(",", "").replace("d", "e")
    unit, end = _unit_after(line, text, start, end)
    if unit is None and text[end : end + 1] in MULTIPLIERS and not text[end + 1 : end + 2].isalnum():
        unit, end = MULTIPLIERS[text[end]], end + 1
    return Field(start, end, spelled, float(digits), _step(digits), unit)


def _step(digits: str) -> float:
    mantissa, _, exponent = digits.partition("e")
    return float(f"1e{int(exponent or 0) - len(mantissa.partition('.')[2])}")


def names_data(label: str) -> bool:
    """The label is that of a result, however much the result may look like an address."""
    return bool(_NAMES_DATA.search(label))


def _is_address(spelled: str, before: str) -> bool:
    if spelled[1] not in "xX" or names_data(before) or not 9 <= len(spelled[2:].lstrip("0")) <= _ADDRESS_DIGITS:
        return False
    return bool(_USER_SPACE_ADDRESS.fullmatch(spelled.lower()) or _NAMES_ADDRESS.search(before))


def _unit_after(line: str, text: str, start: int, end: int) -> tuple[Unit | None, int]:
    """The unit of the number from `start` to `end`, as in `2 ms`, `2ms`, `2 (ms)` and `(2) ms`, and where it ends."""
    # In `text` a colour has become a wide gap, which would separate a number from its unit.
    gap = _BEFORE_UNIT.match(line, end)
    if gap is None or (unit := unit_at(text, gap.end())) is None:
        return None, end
    after = gap.end() + len(unit.name)
    if gap[1]:
        if text[after : after + 1] not in (")", "]"):
            return None, end
        after += 1
    is_operator = unit.name in "xX×%" and _NEXT_IS_NUMBER.match(text, after) and (gap[0] or text[after] != " ")
    is_variable = unit.name == "x" and _NEXT_IS_TERM.match(text, after)
    # In `size 64 ms: 2.5` and `time 0.5 GFLOPS: 80` the unit belongs to the number that follows.
    surely_timed = unit.dimension is Dimension.TIME and "." in text[start:end] and text[after : after + 1] != "="
    labels_next = gap[0] and not surely_timed and _LABELS_NEXT_NUMBER.match(text, after)
    if is_operator or is_variable or labels_next:
        return None, end
    return unit, after
