"""The functions and data of a module of device code, spelled without anything that depends on the build folder."""

import hashlib
import json
import re
import threading
from collections import Counter
from collections.abc import Sequence
from enum import Enum, auto
from functools import lru_cache

from msgspec import Struct, field

from harness.readers.kernel_names import normalise
from harness.text import lazy_regex

DATA = ".data "

# With -rdc, a static symbol gets the file's identity in front: `__nv_static_<length>_<identity>_`.
_STATIC_PREFIX = lazy_regex(r"__nv_static_(\d{1,9})_")
_FILE_IDENTITY = lazy_regex(r"(?<!\d)\d*+(?:_GLOBAL__N__|_INTERNAL_)[0-9a-f]{8}\w*")
# With -fgpu-rdc, clang puts it behind.
_STATIC_SUFFIX = lazy_regex(r"\.(?:static|intern|anon)\.[0-9a-f]+")
_COUNTER = lazy_regex(r"__internal_\d+_|__cuda_local_var_\d+_\d+_")
_LITERAL = lazy_regex(r"\$str|__unnamed_\d|__(?:PRETTY_FUNCTION|func|FUNCTION)__")
_SCOPE_LENGTH = lazy_regex(r"\d{1,9}(?=_GLOBAL__N_|_INTERNAL_)")
_SOURCE_SUFFIX = r"\.(?:cuh?|[ch](?:pp|xx)?|cc|hh|hip|inl|inc|tcc|tpp)\b"
_PATH_START = r"(?<![\w./])\.{0,2}/"
# Where the first path of a line leads to no source, no later one does: the rest is kept unsearched.
_SOURCE_FOLDER = lazy_regex(rf"{_PATH_START}(?:\S.*/)?(?=[^/]+?{_SOURCE_SUFFIX})|(?P<kept>{_PATH_START}\S.*)")
_SOURCE_LINE = lazy_regex(rf"(?<=[^/])({_SOURCE_SUFFIX}[:(])\d+")
_SHOWN_BYTES = 32
_SHOWN_CHARACTERS = 120
# Names up to this length fit any stack. Longer ones get a thread with room for a level of nesting at each character.
_SHORT = 2048
_STACK_PER_CHARACTER = 2048
_LONGEST = 1 << 17
_STACK_SIZE_LOCK = threading.Lock()


class SymbolKind(Enum):
    KERNEL = auto()
    FUNCTION = auto()
    DATA = auto()


class Definition(Struct, eq=False):
    """`symbol` is the mangled name. A `local` one belongs to its file, so another file may use the same name."""

    symbol: str
    kind: SymbolKind
    local: bool = False
    lines: list[str] = field(default_factory=list)
    mix: Counter[str] = field(default_factory=Counter)
    uses: list["Definition"] = field(default_factory=list)


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


@lru_cache(maxsize=4096)
def readable_name(symbol: str) -> str:
    """The normalised name of a mangled symbol, or of one that the compiler joined from several with `$`."""
    pieces = (_COUNTER.sub("", piece) for piece in _STATIC_SUFFIX.sub("", symbol).split("$"))
    return "$".join(_readable_piece(piece) for piece in pieces if piece)


def operand_name(symbol: str) -> str:
    """How a listing refers to a symbol."""
    return _abridge(readable_name(symbol))


def source_file(symbol: str) -> str:
    """The file that a private symbol names, like `main_cu`; empty where it names none."""
    identity = re.search(r"_[0-9a-f]{8}_(\d{1,9})_", symbol)
    return symbol[identity.end() :][: int(identity[1])] if identity else ""


def _readable_piece(symbol: str) -> str:
    if static := _STATIC_PREFIX.match(symbol):
        symbol = symbol[static.end() + int(static[1]) + 1 :]
    demangled = demangle(symbol)
    return normalise(demangled) if demangled else _without_file_identity(symbol)


def _without_file_identity(symbol: str) -> str:
    """For a name that could not be demangled, where only its length tells where the identity ends."""
    kept, start = [], 0
    while length := _SCOPE_LENGTH.search(symbol, start):
        kept.append(symbol[start : length.start()])
        start = length.end() + int(length[0])
    return "".join([*kept, symbol[start:]])


def is_literal(symbol: str) -> bool:
    """Whether the compiler made this symbol for a string. Its name is only a counter, so listings quote the text."""
    return bool(_LITERAL.search(symbol))


def quote(data: bytes) -> str:
    """A string of the device code, without the folder and line that `__FILE__` and `__LINE__` put into it."""
    text = data.rstrip(b"\0").decode("utf-8", "backslashreplace")
    text = _SOURCE_LINE.sub(r"\1<line>", _SOURCE_FOLDER.sub(r"\g<kept>", _FILE_IDENTITY.sub("", text)))
    return json.dumps(_abridge(text))


def describe_data(name: str, data: bytes, pointers: Sequence[str] = ()) -> str:
    """The line that stands for initialised data in a listing."""
    if len(data) > 4 and re.fullmatch(rb"[^\0-\x08\x0e-\x1f]{4,}\0+", data) and b"/" in data:
        value = quote(data)
    elif len(data) <= _SHOWN_BYTES:
        value = data.hex(" ", -4)
    else:
        value = f"{len(data)} bytes, hash {digest(data)}"
    return f"{DATA}{name} = {value}" + (f" -> {_abridge(', '.join(pointers))}" if pointers else "")


def _abridge(text: str) -> str:
    if len(text) <= _SHOWN_CHARACTERS:
        return text
    return f"{text[:_SHOWN_CHARACTERS]}... {digest(text.encode())}"


def demangle(symbol: str) -> str | None:
    """None if the name is not mangled. LLVM recurses with no limit, so a deeply nested name needs a large stack."""
    if not symbol.startswith("_Z") or len(symbol) > _LONGEST:
        return None
    if len(symbol) <= _SHORT:
        return _demangle(symbol)
    from concurrent.futures import ThreadPoolExecutor  # slow to import, and seldom needed

    with _STACK_SIZE_LOCK, ThreadPoolExecutor(1) as pool:
        usual = threading.stack_size(_LONGEST * _STACK_PER_CHARACTER)
        try:
            answer = pool.submit(_demangle, symbol)
        finally:
            threading.stack_size(usual)
    return answer.result()


def _demangle(symbol: str) -> str | None:
    import pycxxfilt

    try:
        return pycxxfilt.itanium_demangle(symbol)
    except ValueError:
        return None
