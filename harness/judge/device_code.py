"""Compare the device code of two builds."""

import difflib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence

from msgspec import Struct

from harness.judge.judgement import Comparison
from harness.model.records import Inspect, Kernel
from harness.model.results import Amounts
from harness.readers.device_symbols import DATA
from harness.readers.kernel_names import function_name, short_name, shortest_names, unqualified
from harness.readers.listings import REMAINDER, UNREACHED, without_line_numbers
from harness.text import count, shorten

_WORDS = {
    "shared": "shared bytes",
    "stack": "stack bytes",
    "local": "local bytes",
    "spill_stores": "spill-store bytes",
    "spill_loads": "spill-load bytes",
}
_RELEASE_RESOURCES = ("registers", "spill_stores", "spill_loads")
_OPCODES_SHOWN = 6
_NAME_WIDTH = 120

_Key = Callable[[Kernel], Hashable]


class ResourceChange(Struct, frozen=True, kw_only=True):
    """`kernel` is the later build's name for it, and `resource` a key of `Kernel.resources`."""

    kernel: str
    arch: str
    resource: str
    before: int
    after: int

    def __str__(self) -> str:
        name = shorten(short_name(self.kernel), _NAME_WIDTH)
        return f"{name} ({self.arch}): {format_move(self.resource, self.before, self.after)}"


def compare_device_code(baseline: Inspect, candidate: Inspect, *, same_inputs: bool) -> Comparison:
    """`same_inputs` says that the two builds differ in nothing but comments and blank lines."""
    comparison = Comparison()
    changes = comparison.changes
    # Kernels of an architecture that came or went are not listed one by one.
    moved = set(baseline.embedded) ^ set(candidate.embedded)
    if moved:
        before, after = (", ".join(record.embedded) or "none" for record in (baseline, candidate))
        changes.append(f"embedded code {before} → {after}")
    if baseline.ptx_version and candidate.ptx_version and baseline.ptx_version != candidate.ptx_version:
        changes.append(f"PTX version {baseline.ptx_version} → {candidate.ptx_version}")
    pairs, removed, added = pair_kernels(baseline, candidate)
    label = labeller([*baseline.kernels, *candidate.kernels])
    for old, new in pairs:
        renamed = [f"was {shorten(old.name, _NAME_WIDTH)}"] if old.name != new.name else []
        if differences := renamed + _differences(old, new, same_inputs):
            changes.append(f"{label(new)}: {'; '.join(differences)}")
            first = next((resource_amounts(new, *change) for change in moved_resources(old, new)), None)
            comparison.amounts[changes[-1]] = first or Amounts(kernel=new.name)
    for kernels, verb in ((removed, "removed"), (added, "added")):
        for kernel in (kernel for kernel in kernels if kernel.arch not in moved):
            used = ", ".join(f"{_WORDS.get(name, name)} {n:,}" for name, n in kernel.resources.items() if n)
            changes.append(
                f"{label(kernel)}: {_noun(kernel)}{verb}" + (f" ({used})" if used and verb == "added" else "")
            )
            comparison.amounts[changes[-1]] = Amounts(kernel=kernel.name)
    return comparison


def pair_kernels(before: Inspect, now: Inspect) -> tuple[list[tuple[Kernel, Kernel]], list[Kernel], list[Kernel]]:
    """Pairs each kernel with its old version, even if renamed. Also returns the removed and the added kernels."""
    keys: list[_Key] = [
        lambda kernel: (kernel.name, kernel.arch),
        lambda kernel: (short_name(kernel.name), kernel.arch),
        lambda kernel: (function_name(kernel.name), kernel.arch),
        lambda kernel: (kernel.code or kernel.name, kernel.arch, kernel.name == UNREACHED),
    ]
    pairs, gone, come = _pair(before.kernels, now.kernels, keys)
    # Where one kernel went and one came, it is taken to be a rename with an edit.
    if len({kernel.name for kernel in gone} - {UNREACHED}) == len({kernel.name for kernel in come} - {UNREACHED}) == 1:
        renamed, gone, come = _pair(gone, come, [lambda kernel: (kernel.arch, kernel.name == UNREACHED)])
        pairs += renamed
    return pairs, gone, come


def resource_amounts(kernel: Kernel, resource: str, before: int, after: int) -> Amounts:
    unit = "byte" if resource in _WORDS else ""
    return Amounts(kernel=kernel.name, quantity=resource, old=before, new=after, unit=unit)


def listing_diff(baseline: Inspect, candidate: Inspect) -> list[str]:
    """A unified diff for each kernel that differs. The builds may be from two toolkits, or for two targets."""
    pairs, removed, added = _match(baseline, candidate)
    absent = Kernel(name="", arch="")
    lines: list[str] = []
    for old, new in [*pairs, *((kernel, absent) for kernel in removed), *((absent, kernel) for kernel in added)]:
        old_title, new_title = (
            f"{kernel.name} ({kernel.arch})" if kernel.name else "(absent)" for kernel in (old, new)
        )
        lines += difflib.unified_diff(old.listing, new.listing, old_title, new_title, lineterm="")
    return lines


def resource_changes(earlier: Inspect, later: Inspect) -> list[ResourceChange]:
    """How registers and spills moved between two toolkits, for the architectures that both built."""
    return [
        ResourceChange(kernel=new.name, arch=new.arch, resource=resource, before=before, after=after)
        for old, new in _match(earlier, later)[0]
        if old.arch == new.arch
        for resource, before, after in moved_resources(old, new)
        if resource in _RELEASE_RESOURCES
    ]


def _match(a: Inspect, b: Inspect) -> tuple[list[tuple[Kernel, Kernel]], list[Kernel], list[Kernel]]:
    """Between versions, a library moves its kernels to other namespaces and gives them other template arguments."""

    def function(kernel: Kernel) -> str:
        return unqualified(function_name(kernel.name))

    def is_ptx(kernel: Kernel) -> bool:
        return kernel.arch.startswith("compute_")

    keys: list[_Key] = [
        lambda kernel: (kernel.name, kernel.arch),
        lambda kernel: (function(kernel), kernel.arch),
        lambda kernel: (kernel.name, is_ptx(kernel)),
        lambda kernel: (function(kernel), is_ptx(kernel)),
    ]
    return _pair(a.kernels, b.kernels, keys)


def _pair(
    old: list[Kernel], new: list[Kernel], keys: Sequence[_Key]
) -> tuple[list[tuple[Kernel, Kernel]], list[Kernel], list[Kernel]]:
    """Pairs by each key in turn, and what is left of each side. Groups of unequal size are not paired."""
    pairs: list[tuple[Kernel, Kernel]] = []
    for key in keys:
        groups: defaultdict[Hashable, tuple[list[Kernel], list[Kernel]]] = defaultdict(lambda: ([], []))
        for side, kernels in enumerate((old, new)):
            for kernel in kernels:
                groups[key(kernel)][side].append(kernel)
        old, new = [], []
        for before, after in groups.values():
            if len(before) == len(after):
                pairs += zip(before, after, strict=True)
            else:
                old += before
                new += after
    return pairs, old, new


def labeller(kernels: list[Kernel]) -> Callable[[Kernel], str]:
    """A function that gives each kernel the shortest label that is unique."""
    names = shortest_names(kernel.name for kernel in kernels)
    several_architectures = len({kernel.arch for kernel in kernels}) > 1

    def label(kernel: Kernel) -> str:
        name = shorten(names[kernel.name], _NAME_WIDTH)
        return f"{name} ({kernel.arch})" if several_architectures else name

    return label


def _noun(kernel: Kernel) -> str:
    return "" if kernel.name == UNREACHED else "kernel "


def _differences(old: Kernel, new: Kernel, same_inputs: bool) -> list[str]:
    differences = [format_move(*change) for change in moved_resources(old, new)]
    if (old.code, old.mix, old.listing) == (new.code, new.mix, new.listing):
        return differences
    if same_inputs and not differences and _only_lines_moved(old, new):
        return []
    code = [*_mix_differences(old.mix, new.mix)] or [*_operand_differences(old.listing, new.listing)]
    return differences + ([*code, *_data_differences(old.listing, new.listing)] or ["the code differs"])


def _only_lines_moved(old: Kernel, new: Kernel) -> bool:
    return (
        old.listing != new.listing
        and sum(old.mix.values()) == sum(new.mix.values())
        and without_line_numbers(old.listing) == without_line_numbers(new.listing)
    )


def moved_resources(old: Kernel, new: Kernel) -> Iterator[tuple[str, int, int]]:
    """A count that one side lacks was not observed there: spills are known only from a verbose build."""
    for resource, before in old.resources.items():
        if (after := new.resources.get(resource, before)) != before:
            yield resource, before, after


def format_move(resource: str, before: int, after: int) -> str:
    return f"{_WORDS.get(resource, resource)} {before:,} → {after:,}"


def _mix_differences(old: dict[str, int], new: dict[str, int]) -> Iterator[str]:
    before, after = sum(old.values()), sum(new.values())
    if before != after:
        yield format_move("instructions", before, after)
    steps = {opcode: new.get(opcode, 0) - old.get(opcode, 0) for opcode in old | new}
    moved = sorted((opcode for opcode in steps if steps[opcode]), key=lambda opcode: (-abs(steps[opcode]), opcode))
    if moved:
        shown = ", ".join(f"{opcode} {steps[opcode]:+,}" for opcode in moved[:_OPCODES_SHOWN])
        yield shown + (f" and {len(moved) - _OPCODES_SHOWN} more" if moved[_OPCODES_SHOWN:] else "")


def _operand_differences(old: list[str], new: list[str]) -> Iterator[str]:
    """For listings with the same mix, where the first line that differs says most."""
    before, after = ([line for line in listing if not line.startswith(DATA)] for listing in (old, new))
    if len(before) != len(after):
        yield from (f"{line} is gone" for line in before if line.startswith(".") and line not in after)
        yield from (f"{line} is new" for line in after if line.startswith(".") and line not in before)
    elif differing := [(a, b) for a, b in zip(before, after, strict=True) if a != b]:
        if differing[0][0].startswith(REMAINDER):
            yield "the code differs beyond the stored listing"
            return
        first = " → ".join(shorten(line, 60) for line in differing[0])
        yield f"{count(len(differing), 'line')} changed: {first}" + (", …" if differing[1:] else "")


def _data_differences(old: list[str], new: list[str]) -> Iterator[str]:
    lines = {line for line in set(old) ^ set(new) if line.startswith(DATA)}
    if names := sorted({line.removeprefix(DATA).partition(" = ")[0] for line in lines}):
        yield f"data changed: {shorten(', '.join(names), _NAME_WIDTH)}"
