"""The names that a C or C++ header declares, and what it says of those that are deprecated.

No compiler is asked, so both arms of an `#if` count, and a name that a macro declares is missed.
tree-sitter does not serve here: it fails to parse a quarter of the toolkits' headers, and then loses names or scopes.
"""

import re
from collections.abc import Iterator, Sequence

from harness.text import lazy_regex

_TOKEN = lazy_regex(
    r"""(?P<comment>//[^\n]*|/\*.*?(?:\*/|\Z))
      | ^[ \t]*\#[ \t]*(?P<directive>(?:[^\n\\/]|\\.|/\*.*?(?:\*/|\Z)|/)*+)
      | "(?:[^"\\\n]|\\.)*+"? | '(?:[^'\\\n]|\\.)' | \w+ | :: | -> | \S""",
    re.DOTALL | re.MULTILINE | re.VERBOSE,
)
_DEFINE = lazy_regex(r"define\s+(\w+)")
_NAMESPACE_MACRO = lazy_regex(r"[A-Z_]*?(?<![A-Z])(?:(BEGIN|END)_NAMESPACE|NAMESPACE_(BEGIN|END))_?([A-Z_]*)")
_MACRO_NAMESPACES = {"THRUST": "thrust", "CUB": "cub", "CG": "cooperative_groups"}
_LIBCUDACXX_NAMESPACES = {
    **dict.fromkeys(("STD", "STD_NOVERSION", "CUDA_STD", "CUDA_STD_NOVERSION"), "cuda::std"),
    **dict.fromkeys(("RANGES", "CUDA_STD_RANGES"), "cuda::std::ranges"),
    **dict.fromkeys(("VIEWS", "CUDA_STD_VIEWS"), "cuda::std::views"),
    **dict.fromkeys(("RANGES_ABI", "ABI_VER4_BUMP", "ARCH_DEPENDENT"), ""),
    "CUDA": "cuda",
    "CUDA_PTX": "cuda::ptx",
    "CUDA_MR": "cuda::mr",
    "CUDA_DEVICE": "cuda::device",
    "CUDA_DEVICE_EXPERIMENTAL": "cuda::device::experimental",
}
# Attributes, and the macros that stand for them.
_DECORATION = lazy_regex(
    r"__\w+__|__declspec|alignas|decltype|noexcept|requires|_[A-Z][A-Z0-9_]+|__CUDA_\w+"
    r"|(?:CUB|THRUST|CCCL)_(?:DEPRECATED|RUNTIME_FUNCTION|ALIGN|DETAIL|DISABLE|SUPPRESS|NODISCARD|FALLTHROUGH)\w*"
)
_DEPRECATION_COMMENT = lazy_regex(r"(?:[\\@]deprecated\b|\bdeprecated::)(.*?)(?:\n[\s*/!]*\n|\*/|\Z)", re.DOTALL)
_SAYS_DEPRECATED = lazy_regex(r"(?:^|\.\s)([^.]{0,200}\bdeprecated\b.{0,300}?\binstead\b[^.]{0,80})", re.IGNORECASE)
_MARKUP = lazy_regex(r"\n[ \t]*(?:\*+|//[/!]?)|[\\@](?:p|c|ref|brief)\b|(?<![\w>])::|`+")
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}
_TYPE_KEYWORDS = ("struct", "class", "union", "enum")


def read_declarations(text: str) -> dict[str, str]:
    """Each name with its deprecation's words, or with none. A member is named as `cudaDeviceProp::name`."""
    reader = _HeaderReader()
    for match in _TOKEN.finditer(text):
        if match["comment"]:
            reader.comments.append(match["comment"])
        elif match["directive"] is None:
            reader.take(match[0])
        elif macro := _DEFINE.match(match["directive"]):
            # A macro such as cuCtxCreate makes the declaration of that name one of cuCtxCreate_v4.
            for name in (macro[1], *re.findall(rf"\b{macro[1]}_v\d\b", match["directive"])):
                reader.names.setdefault(name, "")
    return reader.names


class _HeaderReader:
    def __init__(self) -> None:
        self.names: dict[str, str] = {}
        self.comments: list[str] = []
        # Each open scope's name, and the statement that opened it.
        self._scopes: list[tuple[str, list[str]]] = []
        self._words: list[str] = []
        self._skipped_braces = 0
        self._parentheses = 0

    def take(self, token: str) -> None:
        if "NAMESPACE" in token and (macro := _NAMESPACE_MACRO.fullmatch(token)):
            self._namespace_macro(macro)
        elif self._skipped_braces:
            self._skipped_braces += (token == "{") - (token == "}")
            if not self._skipped_braces and not self._parentheses:
                self.comments = []
        elif token == "{":
            self._open()
        elif token in ";}" or (token == "," and not self._parentheses and self._in_enum):
            self._end_statement()
            if token == "}" and self._scopes:
                # The name of `typedef struct {...} name;` is still to come.
                self._words = ["typedef"] if "typedef" in self._scopes.pop()[1] else []
        elif token == ":" and self._words[-1:] in (["public"], ["private"], ["protected"]) and len(self._words) == 1:
            self._words = []
        else:
            self._parentheses += (token == "(") - (token == ")")
            self._words.append(token)

    @property
    def _in_enum(self) -> bool:
        return bool(self._scopes) and "enum" in self._scopes[-1][1]

    def _namespace_macro(self, macro: re.Match[str]) -> None:
        if "BEGIN" in macro.groups():
            library = _MACRO_NAMESPACES.get(macro[0].lstrip("_").partition("_")[0])
            self._scopes.append((library or _LIBCUDACXX_NAMESPACES.get(macro[3], "detail"), ["macro"]))
        else:
            # This also recovers from braces that the arms of an #if left unbalanced.
            while self._scopes and self._scopes.pop()[1] != ["macro"]:
                pass
        self._words, self._skipped_braces, self._parentheses = [], 0, 0

    def _open(self) -> None:
        if self._parentheses > 0:
            self._skipped_braces = 1
            return
        words = list(_plain(self._words))
        if "namespace" in words:
            name = "" if "inline" in words else "".join(words[words.index("namespace") + 1 :])
        elif "extern" in words and words[-1].startswith('"'):
            name = ""
        elif "(" not in words and "=" not in words and any(word in _TYPE_KEYWORDS for word in words):
            name = _type_name(words)
            self._declare(name)
            # The members of an anonymous union belong to what holds it, and so do those of a plain enum.
            name = "" if "enum" in words and "class" not in words else name or ("_" if "typedef" in words else "")
        else:
            self._end_statement()
            self._skipped_braces = 1
            return
        self._scopes.append((name, words))
        self._words, self.comments = [], []

    def _end_statement(self) -> None:
        words = list(_plain(self._words))
        if words and not {"friend", "namespace", "operator", "static_assert"} & set(words):
            self._declare(words[0] if self._in_enum else _declared_name(words))
        self._words, self.comments, self._parentheses = [], [], 0

    def _declare(self, name: str) -> None:
        if name.isidentifier():
            qualified = "::".join(filter(None, [*(scope for scope, _ in self._scopes), name]))
            self.names[qualified] = self.names.get(qualified) or self._deprecation()

    def _deprecation(self) -> str:
        marks = [place for place, word in enumerate(self._words) if "deprecated" in word.lower() and word[0] != '"']
        for place in marks:
            arguments = self._words[place + 1 : _after_group(self._words, place + 1)]
            if strings := [word.strip('"') for word in arguments if word.startswith('"')]:
                return "".join(strings)
        # A block comment stands alone; the one before it may be the file's licence.
        last = self.comments[-1:]
        comment = "\n".join(last if "".join(last).startswith("/*") else self.comments)
        if "eprecated" not in comment:
            return ""
        tagged = _DEPRECATION_COMMENT.search(comment)
        said = _SAYS_DEPRECATED.search(_prose(comment.rpartition("deprecated\n")[2])) if marks else None
        return (_prose(tagged[1]) if tagged else "") or (said[1].strip() if said else "")


def _prose(comment: str) -> str:
    return " ".join(_MARKUP.sub(" ", comment).split()).strip("*/ ")


def _after_group(words: Sequence[str], start: int) -> int:
    """The position after the brackets that open at `start`, or `start` if none do."""
    opener = words[start] if start < len(words) else ""
    if opener not in _CLOSERS:
        return start
    depth = parentheses = 0
    for place in range(start, len(words)):
        if opener == "<":
            parentheses += (words[place] == "(") - (words[place] == ")")
        if not parentheses:
            depth += (words[place] == opener) - (words[place] == _CLOSERS[opener])
        if not depth:
            return place + 1
    return len(words)


def _plain(words: Sequence[str]) -> Iterator[str]:
    """A statement without its attributes or anything in angle or square brackets."""
    place = 0
    while place < len(words):
        word = words[place]
        if word in "<[":
            place = _after_group(words, place)
        elif _DECORATION.fullmatch(word):
            place = _after_group(words, place + 1)
        else:
            yield word
            place += 1


def _type_name(words: list[str]) -> str:
    head = words[: words.index(":")] if ":" in words else words
    return next((word for word in reversed(head) if word not in (*_TYPE_KEYWORDS, "final", "typedef", "template")), "")


def _declared_name(words: list[str]) -> str:
    end = next((place for place, word in enumerate(words) if word in "(=:,"), len(words))
    if "*" in words[end + 1 : end + 3] and "typedef" in words and ")" in words[end:]:
        end = words.index(")", end)  # a pointer to a function
    is_defined_elsewhere = words[max(end - 2, 0)] == "::" and "using" not in words
    return words[end - 1] if end >= 2 and not is_defined_elsewhere else ""
