"""C and C++ source text: less what cannot change a program, and whether it uses managed memory."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import accumulate

from harness.readers.kernel_names import short_name
from harness.text import decode_file, lazy_regex

_LITERAL = r"""
    (?<![A-Za-z0-9_])(?:u8|[uUL])?R"(?P<fence>[^\s()\\]{0,16})\(.*?(?:\)(?P=fence)"|\Z)
  | (?<!\\)"(?:[^"\\\n]|\\.)*"
  | (?<![A-Za-z0-9_])[0-9](?:[\w.]|'(?=\w))*
  | (?<!\\)'(?:[^'\\\n]|\\.)*'
"""
_COMMENT = r"//(?:[^\n\\]|\\.)*|/\*.*?\*/"
# What is never closed is kept to the end, and so is searched only once.
_LITERAL_OR_COMMENT = lazy_regex(rf"(?P<literal>{_LITERAL})|{_COMMENT}|(?P<unclosed>/\*.*)", re.DOTALL | re.VERBOSE)
_LITERAL_OR_SPACE = lazy_regex(rf"(?P<literal>{_LITERAL})|\s+", re.DOTALL | re.VERBOSE)
SOURCE_AND_HEADER_SUFFIXES = frozenset(
    {".c", ".cc", ".cpp", ".cu", ".cuh", ".cxx", ".h", ".hh", ".hip", ".hpp", ".hxx", ".inc", ".inl", ".ipp", ".tpp"}
)

_QUOTED = lazy_regex(r'R"([^\s(]{0,16})\(.*?\)\1"|"(?:\\.|[^"\\\n])*"|\'(?:\\.|[^\'\\\n])\'', re.DOTALL)
# The linker sees these, and knows better than a scan what `#if` left out.
_LINKED = lazy_regex(
    r"\b(?:(?:cuda|hip)MallocManaged|cuMemAllocManaged|__managed__|universal_(?:vector|allocator|memory_resource)"
    r"|managed_memory_resource)\b"
)
# A managed pool is made by the same calls as any other.
_POOL = lazy_regex(r"\b(?:(?:cuda|hip)MemAllocationTypeManaged|CU_MEM_ALLOCATION_TYPE_MANAGED)\b")
# Where code is found or compiled as the program runs, a name inside a string counts too.
_LATE_BINDING = lazy_regex(
    r"\b(?:dlv?sym|(?:cu|hip)GetProcAddress\w*|cudaGetDriverEntryPoint\w*|(?:nv|hip)rtcCreateProgram)\b"
)
_HEAD = r"(?:[^;{}]|\{\}(?= ?[,)>&|]))*"  # as far as a body; `T{}` is a value
_KERNEL_TEMPLATE = lazy_regex(rf"\b(template\s*<(?!\s*>)(?={_HEAD}\b__global__\b){_HEAD}\))[^;{{}}()]*\{{(?!\}} ?[,)])")


def without_comments(text: str) -> str:
    return _LITERAL_OR_COMMENT.sub(lambda match: match["literal"] or match["unclosed"] or " ", text)


def without_literals(code: str) -> str:
    return _QUOTED.sub('""', code)


def normalised_code(text: str) -> str:
    """The text less comments, indentation and blank lines."""

    def squeeze(match: re.Match[str]) -> str:
        if match["literal"]:
            return match["literal"]
        if "\n" in match[0]:
            return "\n"
        before, after = match.string[match.start() - 1], match.string[match.end()]
        return "" if before in "([{,;" or after in ")]},;" else " "

    return _LITERAL_OR_SPACE.sub(squeeze, without_comments(text).strip())


@lru_cache(maxsize=1024)
def kernel_templates(text: str) -> list[tuple[str, str, bool]]:
    """Each `__global__` template outside a macro: its name, its code, and whether an `#if` may leave it out."""
    # A string may hold braces, and an edit of one must still show.
    code = _QUOTED.sub(lambda match: f'"{hash(match[0])}"', normalised_code(text)) if "__global__" in text else ""
    # An include guard leaves nothing out.
    code = re.sub(r"(?m)\A# ?ifndef (\w+)\n(?=# ?define \1\n(?!# ?e))|^# ?define(?:.*\\\n)*.*", "", code)
    found = []
    for head in _KERNEL_TEMPLATE.finditer(code):
        before, rest = code[: head.start()], code[head.end() :]
        length = [*accumulate((each == "{") - (each == "}") for each in rest), -1].index(-1)
        is_conditional = len(re.findall("# ?if", before)) > len(re.findall("# ?endif", before))
        name = re.findall(r"\w+", short_name(head[1]))[-1]
        found.append((name, "".join((head[0] + rest[:length]).split()), is_conditional))
    return found


_STAMP = lazy_regex(
    rb"^(?P<opening>(?:\xef\xbb\xbf)?[ \t]*(?P<leader>//|\#|\*)[ \t]*evidence[ \t]*:[ \t]*stamp\b.*\n)"
    rb"(?:[ \t]*(?:(?P=leader)(?![ \t]*evidence[ \t]*:[ \t]*stamp\b).*)?\n)*?"
    rb"(?=[ \t]*(?P=leader)[ \t]*end[ \t]+evidence[ \t]*$)",
    re.MULTILINE,
)


def without_stamps(data: bytes) -> bytes:
    """A text file with LF line ends, less the comment lines between each stamp's markers."""
    return _STAMP.sub(rb"\g<opening>", data) if b"evidence" in data else data


def as_compiled(data: bytes) -> bytes:
    """Equal for two versions of a source only where they differ in nothing but the words of a stamp."""
    text = data.replace(b"\r\n", b"\n") if b"evidence" in data else b""
    blanked = _STAMP.sub(lambda stamp: stamp["opening"] + b"\n" * (stamp[0].count(b"\n") - 1), text)
    # Line numbers stay, since programs and compilers print them. The rest has any code that posed as a stamp.
    return data if blanked == text else blanked + b"\0" + normalised_code(decode_file(data)).encode()


def uses_managed_memory(symbols: frozenset[str] | None, sources: Iterable[str]) -> bool:
    """`sources` are the project's own files, less their comments."""
    if symbols:
        return True
    text = "\n".join(sources)
    if "managed" not in text.lower() and "universal_" not in text:
        return False
    code = without_literals(text)
    if _POOL.search(code) or (_LATE_BINDING.search(code) and _LINKED.search(text)):
        return True
    return symbols is None and bool(_LINKED.search(code))
