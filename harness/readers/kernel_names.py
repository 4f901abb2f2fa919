"""One spelling for a kernel's name, whichever tool printed it and wherever it was built."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from functools import lru_cache

from harness.text import lazy_regex

# Scopes that hold a hash of the build folder, or a library's version and architectures. ncu cuts the `<` off
# a leading `<unnamed>`.
_UNSTABLE_SCOPE = lazy_regex(
    r"""(?: \(anonymous\ namespace\) | <unnamed> | (?<!\w)unnamed> | \b_GLOBAL__N_\w* | \b_INTERNAL_?[0-9a-f]{8}\w*
          | \b(?:THRUST|CUB|_V)_\d{6}\w* | (?<=cuda::)__\d+ | (?<=cuda::std::)__\d+ )::""",
    re.VERBOSE,
)
_NVIDIA_LAMBDA = lazy_regex(r"\[lambda(\((?:(?!\[lambda).)*?\)) \(instance (\d+)\)\]")
_LLVM_LAMBDA = lazy_regex(r"'lambda(\d{0,9})'(\((?:[^()]|\([^()]*\))*\))")
_LITERAL_CAST = lazy_regex(r"(?<=[<,])( ?)\((?:[^()]|\([^()]*\))+\)(?=-?\d)")
_LITERAL_SUFFIX = lazy_regex(r"\b(\d+)(?:ull|ul|ll|u|l)\b")
_TOKEN = lazy_regex(r"\w+|::|\.\.\.|\S")
_TEMPLATE_PARAMETER = lazy_regex(r"(?<![\w:])(const )?T(\d{1,9})\b(\.\.\.)?")
_BOOLEANS = {"true": "1", "false": "0"}
_OPENING, _CLOSING = frozenset("<([{"), frozenset(">)]}")


@lru_cache(maxsize=4096)
def normalise(demangled: str) -> str:
    """A name like `tiled<0>(const float *, float *)`: ncu's form, which has only what every tool reports."""
    name = _UNSTABLE_SCOPE.sub("", demangled.strip()).removeprefix("void ")
    while (respelled := _respell_lambdas(name)) != name:
        name = respelled
    name = _LITERAL_SUFFIX.sub(r"\1", _LITERAL_CAST.sub(r"\1", name)).replace("(void)", "()")
    tokens = [_BOOLEANS.get(token, token) for token in _TOKEN.findall(_fill_template_parameters(name))]
    return _join(_lead_with_const(tokens))


def short_name(name: str) -> str:
    """The name without its parameters: `tiled<0>`."""
    return _split_last_group(name, "(", ")")[0] or name


def numbered(name: str, number: int) -> str:
    """Kernels may share a name: the second becomes `name#2(...)`."""
    return name if number == 1 else f"{short_name(name)}#{number}{name.removeprefix(short_name(name))}"


def without_tags(name: str) -> str:
    """Numba puts a count of its compilations, and its options, into a name."""
    return re.sub(r"\[abi:v\d+\]\[abi:\w+\]", "", name)


def without_number(name: str) -> str:
    return re.sub(r"#\d+(?=\(|$)", "", name)


def parameter_types(name: str) -> list[str]:
    """Of a normalised name; none for one that was not mangled."""
    head, parameters = _split_last_group(name, "(", ")")
    return [each.strip() for each in _split_outside_brackets(parameters, ",")] if head != name else []


def shortest_names(names: Iterable[str]) -> dict[str, str]:
    """For each name, its short name, or the whole name where overloads would share the short one."""
    short = {name: short_name(name) for name in names}
    overloads = Counter(short.values())
    return {name: brief if overloads[brief] == 1 else name for name, brief in short.items()}


def function_name(name: str) -> str:
    """The name without its parameters and template arguments: `tiled`, or `ops::tiled`."""
    return _split_last_group(short_name(name), "<", ">")[0]


def unqualified(name: str) -> str:
    """The name without its namespaces."""
    return _split_outside_brackets(name, "::")[-1]


def select_kernels(pattern: str, names: Iterable[str]) -> list[str]:
    """The names that a user's pattern means. The most exact kind of match wins; a glob comes last."""
    spellings: tuple[Callable[[str], str], ...] = (
        str,
        short_name,
        function_name,
        lambda name: unqualified(short_name(name)),
        lambda name: unqualified(function_name(name)),
    )
    known = {name: normalise(name) for name in names}
    wanted = normalise(pattern)
    for spell in spellings:
        if found := [name for name, normal in known.items() if spell(normal) == wanted]:
            return found
    return [name for name, normal in known.items() if any(fnmatchcase(spell(normal), pattern) for spell in spellings)]


def _respell_lambdas(name: str) -> str:
    """Names lambdas as c++filt does. LLVM gives the first lambda no number, and the second 0."""
    name = _LLVM_LAMBDA.sub(lambda match: f"{{lambda{match[2]}#{int(match[1] or -1) + 2}}}", name)
    return _NVIDIA_LAMBDA.sub(r"{lambda\1#\2}", name)


def _split_last_group(text: str, opening: str, closing: str) -> tuple[str, str]:
    """`f(a, b)` as `f` and `a, b`; text that does not end in such a group is returned whole."""
    if text.endswith(closing):
        depth = 0
        for index in reversed(range(len(text))):
            depth += (text[index] == closing) - (text[index] == opening)
            if depth == 0:
                return text[:index], text[index + 1 : -1]
    return text, ""


def _split_outside_brackets(text: str, separator: str) -> list[str]:
    parts, start, depth = [], 0, 0
    for index, character in enumerate(text):
        depth += (character in _OPENING) - (character in _CLOSING)
        if depth == 0 and index >= start and text.startswith(separator, index):
            parts.append(text[start:index])
            start = index + len(separator)
    return [*parts, text[start:]]


def _fill_template_parameters(name: str) -> str:
    """NVIDIA's tools print `f<float>(const T1 *)` where c++filt prints `f<float>(float const*)`."""
    head, parameters = _split_last_group(name, "(", ")")
    listed = _split_last_group(head, "<", ">")[1]
    if not listed or not _TEMPLATE_PARAMETER.search(parameters):
        return name
    arguments = [argument.strip() for argument in _split_outside_brackets(listed, ",")]

    def fill(match: re.Match[str]) -> str:
        const, number, pack = match.groups()
        chosen = arguments[int(number) - 1 : None if pack else int(number)]
        return ", ".join(f"{argument} const" if const else argument for argument in chosen) or match[0]

    return f"{head}({_TEMPLATE_PARAMETER.sub(fill, parameters)})"


def _lead_with_const(tokens: list[str]) -> list[str]:
    """`float const` as `const float`. A qualifier of a pointer or of a member function stays where it is."""
    result: list[str] = []
    type_starts = [0]
    for token in tokens:
        if token in ("const", "volatile") and result and result[-1] not in ("*", "&", ")", "const", "volatile"):
            result.insert(type_starts[-1], token)
        else:
            result.append(token)
        if token in _OPENING:
            type_starts.append(len(result))
        elif token == ",":
            type_starts[-1] = len(result)
        elif token in _CLOSING and len(type_starts) > 1:
            type_starts.pop()
    return result


def _join(tokens: list[str]) -> str:
    def spaced(before: str, token: str) -> bool:
        ends_word = before[-1:].isalnum() or before[-1:] in ("_", ">", "}")
        return (
            before == ","
            or (before, token) == (")", "const")
            or (ends_word and (token[0].isalnum() or token[0] in "_*&"))
        )

    return "".join(" " * spaced(before, token) + token for before, token in zip(["", *tokens], tokens, strict=False))
