"""A PTX module as definitions that hold no debug information, counter or line number."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from harness.readers.device_symbols import (
    DATA,
    Definition,
    SymbolKind,
    describe_data,
    digest,
    is_literal,
    operand_name,
    quote,
)
from harness.readers.listings import renumber_labels
from harness.text import lazy_regex

_DEBUG_OR_COMMENT = lazy_regex(r"^[ \t]*\.(?:loc|file)\s.*|//.*|/\*[\s\S]*?(?:\*/|(?P<unclosed>\Z))", re.MULTILINE)
_FUNCTION = lazy_regex(
    r"^[ \t]*(?P<linkage>(?:\.(?:visible|weak|extern)\s+){0,3})\.(?P<kind>entry|func)\b\s*+"
    r"(?:\.attribute\(.{0,200}\)\s*+)?(?P<result>\([^()]*\))?\s*+(?P<name>[\w$]++)"
    r"(?P<signature>(?:(?!\.(?:entry|func)\b)[^;{])*+)\{",
    re.MULTILINE,
)
_VARIABLE = lazy_regex(
    r"^[ \t]*(?:\.(?:visible|weak|common|extern)\s+){0,3}(?P<type>\.(?:global|const|shared)\s[^;=]{0,200}?)"
    r"\s(?P<name>[\w$]++)(?P<shape>(?:\[\d*\])*+)\s*+(?:=\s*+(?P<value>[^;]*+))?(?:;|\Z)",
    re.MULTILINE,
)
_STATEMENT = lazy_regex(r"[\w$]+:(?!:)|[^\s;{}][^;]*")
_LABEL = lazy_regex(r"\$L__\w+")
_NAME = lazy_regex(r"(?<![\w$%.])[A-Za-z_$][\w$]*")
_REGISTER = lazy_regex(r"%(p|rs|r|rd|f|fd|h|hh)\d+\b")
_MODULE_COUNTER = lazy_regex(r"\b(__local_depot|prototype_)\d+")
_OPCODE = lazy_regex(r"(?:@\S+ )?([a-z]\w*)(?:\S*?(\.(?:global|shared|local|const|param))\b)?")
_ASSERT_CALL = lazy_regex(r"call\S* __assert_?fail, \(\w+, \w+, (\w+),")
_PARAMETER_STORE = lazy_regex(r"st\.param\.\w+ \[(\w+)(?:\+0)?\], (\S+)")
_OPERAND = lazy_regex(r"%?[\w$]+")
# No program with more initialised data than this can be linked.
_LARGEST_VARIABLE = 1 << 31


def without_debug_lines(text: str) -> str:
    return _DEBUG_OR_COMMENT.sub(_drop_comment, text)


def read_ptx(text: str) -> list[Definition]:
    """Raises ValueError where the text is cut short."""
    text = without_debug_lines(text)
    functions, outside, end = [], [], 0
    while header := _FUNCTION.search(text, end):
        outside.append(text[end : header.start()])
        end = _closing_brace(text, header.end())
        functions.append((header, text[header.end() : end]))
    variables = list(_VARIABLE.finditer("\n".join([*outside, text[end:]])))

    listing = _PtxListing()
    for header, _ in functions:
        kind = SymbolKind.KERNEL if header["kind"] == "entry" else SymbolKind.FUNCTION
        listing.definitions[header["name"]] = Definition(header["name"], kind, local=not header["linkage"])
    for variable in variables:
        listing.add_variable(variable)
    for header, body in functions:
        listing.add_code(header, body)
    # A variable with no initial value is part of the kernels that use it, and of no interest otherwise.
    bare = {variable["name"] for variable in variables if not variable["value"]}
    return [definition for name, definition in listing.definitions.items() if name not in bare]


class _PtxListing:
    def __init__(self) -> None:
        self.definitions: dict[str, Definition] = {}
        self.literals: dict[str, str] = {}

    def add_variable(self, variable: re.Match[str]) -> None:
        symbol, value = variable["name"], variable["value"] or ""
        is_bytes = variable["type"].endswith(".b8") and re.fullmatch(r"[{}\d,\s]*", value)
        content = bytes(int(number) & 0xFF for number in re.findall(r"\d+", value)) if is_bytes else b""
        if is_literal(symbol):
            self.literals[symbol] = quote(content)
            return
        definition = self.definitions[symbol] = Definition(symbol, SymbolKind.DATA)
        name = operand_name(symbol)
        if content:
            # PTX leaves out the zeros at the end.
            size = int(variable["shape"].strip("[]") or 0) if variable["shape"].count("[") == 1 else 0
            if size > _LARGEST_VARIABLE:
                raise ValueError(f"{name} is said to hold {size:,} bytes")
            definition.lines = [describe_data(name, content.ljust(size, b"\0"))]
            return
        value = self._with_names(" ".join(value.split()), definition)
        value = value if len(value) <= 120 else f"hash {digest(value.encode())}"
        definition.lines = [f"{DATA}{name} = {' '.join(variable['type'].split())}{variable['shape']} {value}".rstrip()]

    def add_code(self, header: re.Match[str], body: str) -> None:
        definition = self.definitions[header["name"]]
        signature = _normalise(f"{header['result'] or ''} {header['signature']}")
        statements = [each for each in map(_normalise, _STATEMENT.findall(body)) if not each.startswith(".reg ")]
        lines = renumber_labels(statements, _LABEL)
        _mask_assert_lines(lines)
        definition.mix = Counter(_opcodes(lines))
        text = "\n".join([f".signature {signature}", *lines]).replace(f"{header['name']}_param_", "param_")
        text = _renumber_registers(_MODULE_COUNTER.sub(r"\1", text))
        definition.lines = self._with_names(text, definition).split("\n")

    def _with_names(self, text: str, user: Definition) -> str:
        def name(match: re.Match[str]) -> str:
            if used := self.definitions.get(match[0]):
                user.uses.append(used)
            return self.literals.get(match[0]) or operand_name(match[0])

        return _NAME.sub(name, text)


def _drop_comment(comment: re.Match[str]) -> str:
    if comment["unclosed"] is not None:
        raise ValueError("the PTX ends inside a comment")
    return ""


def _closing_brace(text: str, start: int) -> int:
    depth = 1
    for brace in re.compile(r"[{}]").finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return brace.start()
    raise ValueError("the PTX ends inside a function")


def _normalise(statement: str) -> str:
    return " ".join(statement.split()).replace("( ", "(").replace(" )", ")")


def _opcodes(lines: list[str]) -> Iterator[str]:
    """Loads and stores are counted by state space, like `ld.shared`."""
    for line in lines:
        if not line.endswith(":") and ".callprototype" not in line and (opcode := _OPCODE.match(line)):
            yield opcode[1] + (opcode[2] or "")


def _renumber_registers(text: str) -> str:
    """Number virtual registers in order of first use: the compiler's own numbers have gaps that move."""
    names: dict[str, str] = {}
    counts: Counter[str] = Counter()

    def rename(match: re.Match[str]) -> str:
        if match[0] not in names:
            counts[match[1]] += 1
            names[match[0]] = f"%{match[1]}{counts[match[1]]}"
        return names[match[0]]

    return _REGISTER.sub(rename, text)


def _mask_assert_lines(lines: list[str]) -> None:
    """Mask a line number that is stored as it is, or moved into a register that serves nothing else."""
    stored = dict(_assert_line_stores(lines))
    mentions: defaultdict[str, set[int]] = defaultdict(set)
    for index, line in enumerate(lines if stored else ()):
        for operand in _OPERAND.findall(line):
            mentions[operand].add(index)
    for store, argument in stored.items():
        if argument.isdigit():
            lines[store] = lines[store].removesuffix(argument) + "<line>"
        elif len(mentions[argument]) == 2:
            other = min(mentions[argument] - {store})
            lines[other] = re.sub(r"^(mov\.\w+ \S+, )\d+$", r"\1<line>", lines[other])


def _assert_line_stores(lines: list[str]) -> Iterator[tuple[int, str]]:
    """Where the line argument of each assert is stored, and what is stored there."""
    last_stores: dict[str, tuple[int, str]] = {}
    for index, line in enumerate(lines):
        if store := _PARAMETER_STORE.fullmatch(line):
            last_stores[store[1]] = index, store[2]
        elif (call := _ASSERT_CALL.match(line)) and call[1] in last_stores:
            yield last_stores[call[1]]
