"""A kernel's listing: its own code, and every function and initial value that it can reach."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from harness.model.records import Kernel
from harness.readers.device_symbols import Definition, SymbolKind, digest, operand_name, readable_name
from harness.readers.kernel_names import numbered
from harness.readers.work import count_work
from harness.text import lazy_regex

# Used as the kernel name for code and data that no kernel reaches, such as a table that only the host copies out.
UNREACHED = "(other device code and data)"
# Begins the last line of a listing that was cut short.
REMAINDER = "... "

_LINE_LIMIT = 3000
_LIBRARY_LINE_LIMIT = 200
_LIBRARIES = ("cub::", "thrust::", "cuda::")
_DEVICE_RUNTIME = lazy_regex(r"_cuda_device_runtime_|^cudart[A-Z]|^__cuda|^__CNPRT|^_Z\d+cnprt|^__nv_(?!static_)")
_EXACT_REMAINDER = lazy_regex(r"^(\.\.\. \d+ more lines, shape \w+), hash \w+$")
_GUARD = r"(?:@\S+ )?"
# A constant below 0x20000 on its way into a register or an argument. A half-precision pair spells one as `0, x`.
_SMALL = r"(?:0x1?[0-9a-f]{1,4}|\d{1,5})"
_SASS_LOAD = lazy_regex(
    rf"({_GUARD})(?:(?:U?MOV(?:32I)? (\w+)|IMAD\.MOV\.U32 (\w+), RZ, RZ), {_SMALL}"
    r"|HFMA2(?:\.MMA)? (\w+), -RZ, RZ, 0, \d[\d.e-]*)"
)
_CARRIES_CONSTANT = lazy_regex(rf"{_GUARD}(?:U?SEL|MOV\.64|(?:mov|selp|st|atom|red)\.\S*[bsu](?:32|64)) ")
_AMD_LOAD = lazy_regex(rf"\b([sv]_(?:dual_)?mov)k?_[bi]32(?:_e32)? (\w+), {_SMALL}(?= ::|$)")
_SMALL_OPERAND = lazy_regex(rf"(?:(?<=, )|(?<=\{{)){_SMALL}(?=[,}}]|$)")


class ListedModule(NamedTuple):
    """One cubin, PTX module or AMD code object: all that it defines, and the listing of each of its kernels."""

    arch: str
    definitions: Sequence[Definition]
    kernels: Sequence[tuple[Definition, Kernel]]


def renumber_labels(lines: Sequence[str], label: re.Pattern[str]) -> list[str]:
    """Number labels from the function's start, not the module's, and drop those that nothing refers to."""
    defined = [line[:-1] for line in lines if line.endswith(":") and label.fullmatch(line[:-1])]
    wanted = set(label.findall("\n".join(line for line in lines if not line.endswith(":"))))
    numbers = {name: f".L{number}" for number, name in enumerate(name for name in defined if name in wanted)}
    unwanted = {f"{name}:" for name in defined if name not in wanted}
    text = "\n".join(line for line in lines if line not in unwanted)
    return label.sub(lambda match: numbers.get(match[0], ".Lend"), text).split("\n") if text else []


def is_own(definition: Definition) -> bool:
    """False for what linking with -rdc brings in from the device runtime."""
    if definition.kind is SymbolKind.KERNEL:
        return "_cuda_device_runtime_" not in definition.symbol
    return not _DEVICE_RUNTIME.search(definition.symbol)


def list_kernel(kernel: Definition, arch: str, resources: dict[str, int]) -> Kernel:
    return _record(readable_name(kernel.symbol), arch, resources, _reachable([kernel]))


def program_kernels(modules: Sequence[ListedModule]) -> Iterator[Kernel]:
    """For each architecture, every kernel once and then what no kernel reaches. `modules` are in link order."""
    for arch in dict.fromkeys(module.arch for module in modules):
        group = [module for module in modules if module.arch == arch]
        yield from with_unique_names(_distinct_kernels(group))
        if unreached := list_unreached((module.definitions for module in group), arch):
            yield unreached


def _distinct_kernels(modules: Sequence[ListedModule]) -> Iterator[Kernel]:
    """A template's instance is compiled in every file that launches it, but is one kernel."""
    shared: set[tuple[str, str]] = set()
    for definition, kernel in (pair for module in modules for pair in module.kernels):
        if definition.local or (definition.symbol, kernel.code) not in shared:
            shared.add((definition.symbol, kernel.code))
            yield kernel


def abridged(kernel: Kernel) -> Kernel:
    """With the counts that a review needs in place of its listing."""
    return replace(kernel, listing=[], work=kernel.work or count_work(kernel.listing))


def list_unreached(modules: Iterable[Sequence[Definition]], arch: str) -> Kernel | None:
    left: list[Definition] = []
    for definitions in modules:
        reached = set(_reachable(definition for definition in definitions if definition.kind is SymbolKind.KERNEL))
        left += [definition for definition in definitions if definition not in reached and is_own(definition)]
    return _record(UNREACHED, arch, {}, left) if left else None


def with_unique_names(kernels: Iterable[Kernel]) -> Iterator[Kernel]:
    """Static kernels of two files may share a name."""
    counts: Counter[str] = Counter()
    for kernel in kernels:
        counts[kernel.name] += 1
        yield replace(kernel, name=numbered(kernel.name, counts[kernel.name]))


def without_line_numbers(listing: Iterable[str]) -> list[str]:
    """The listing with every constant masked that `__LINE__` could have put there."""
    return [_without_line_number(line) for line in listing]


def _without_line_number(line: str) -> str:
    if load := _SASS_LOAD.fullmatch(line):
        return f"{load[1]}MOV {load[2] or load[3] or load[4]}, <line>"
    if _CARRIES_CONSTANT.match(line):
        return _SMALL_OPERAND.sub("<line>", line)
    return _EXACT_REMAINDER.sub(r"\1", _AMD_LOAD.sub(r"\1 \2, <line>", line))


def _reachable(roots: Iterable[Definition]) -> list[Definition]:
    """A kernel that another one launches has a listing of its own, so the walk stops there."""
    reached = list(roots)
    seen = set(reached)
    for definition in reached:
        for used in definition.uses:
            if used not in seen and used.kind is not SymbolKind.KERNEL:
                seen.add(used)
                reached.append(used)
    return reached


def _record(name: str, arch: str, resources: dict[str, int], parts: list[Definition]) -> Kernel:
    def lines_of(kind: SymbolKind) -> list[str]:
        blocks = [
            [f"{operand_name(part.symbol)}:", *part.lines] if kind is SymbolKind.FUNCTION else part.lines
            for part in parts
            if part.kind is kind
        ]
        return [line for block in sorted(blocks) for line in block]

    lines = [*lines_of(SymbolKind.DATA), *lines_of(SymbolKind.KERNEL), *lines_of(SymbolKind.FUNCTION)]
    mix = sum((part.mix for part in parts), Counter[str]())
    limit = _LIBRARY_LINE_LIMIT if name.startswith(_LIBRARIES) or name == UNREACHED else _LINE_LIMIT
    return Kernel(
        name=name,
        arch=arch,
        resources=resources,
        code=_hash(lines),
        mix=dict(sorted(mix.items())),
        listing=_truncated_listing(lines, limit),
        work=count_work(lines) if len(lines) > limit else {},
    )


def _truncated_listing(lines: list[str], limit: int) -> list[str]:
    """The last line has two hashes of the omitted lines: `shape` ignores line numbers, and `hash` is exact."""
    if rest := lines[limit:]:
        return [
            *lines[:limit],
            f"{REMAINDER}{len(rest)} more lines, shape {_hash(without_line_numbers(rest))}, hash {_hash(rest)}",
        ]
    return lines


def _hash(lines: list[str]) -> str:
    return digest("\n".join(lines).encode())
