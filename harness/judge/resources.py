"""A kernel's registers and memory: how they moved, and which moves are worse."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from harness.model.numbers import Difference, Severity, Site
from harness.model.occupancy import resident_warps
from harness.model.records import Kernel, Trace
from harness.model.settings import Budget

OCCUPANCY = "occupancy"
# The first sinf or sin brings its table, and an array of this many bytes that only a huge argument ever touches.
_SINE_STACKS = {"__cudart_i2opi_f": 32, "__cudart_i2opi_d": 40}
# Those that are counted in bytes, with their words and the rule that limits them.
_BYTES = {
    "shared": ("shared bytes", None),
    "stack": ("stack bytes", "stack"),
    "local": ("local bytes", "stack"),
    "spill_stores": ("spill-store bytes", "spills"),
    "spill_loads": ("spill-load bytes", "spills"),
}
_RULES = {name: rule for name, (_, rule) in _BYTES.items() if rule}


class _Block(NamedTuple):
    # The least is the surest.
    doubt: int
    source: str
    threads: int
    # Bytes of dynamic shared memory; None in a trace that predates them.
    dynamic: int | None = 0


def words_and_unit(resource: str) -> tuple[str, str]:
    return (_BYTES[resource][0], "byte") if resource in _BYTES else (resource, "")


def moved_resources(old: Kernel, new: Kernel) -> Iterator[Difference]:
    """A count that one side lacks was not observed there: spills are known only from a verbose build."""
    for name, before in old.resources.items():
        if (after := new.resources.get(name, before)) != before:
            (words, unit), access = words_and_unit(name), "LDL" if name == "spill_loads" else "STL"
            site = Site(arch=new.arch, kinds=("local",), labels=(access,))
            yield Difference(
                what=words,
                severity=Severity.CODE,
                kernel=new.name,
                quantity=name,
                old=before,
                new=after,
                unit=unit,
                shown=(f"{before:,}", f"{after:,}"),
                site=site if name in _RULES and after > before else None,
            )


def worse_resources(
    old: Kernel, new: Kernel, budget: Budget, traces: Sequence[Trace | None]
) -> Iterator[tuple[str, Difference]]:
    """Each after the name of its rule. One that exceeds a budget for registers or shared memory has none."""
    # Spills lie on the stack, so their budget is its budget too.
    local = {"spills": budget.spill_bytes, "stack": budget.stack_bytes + budget.spill_bytes}
    limits = {"registers": budget.registers, "shared": budget.shared_bytes}
    limits |= {name: local[rule] for name, rule in _RULES.items()}
    for change in moved_resources(old, new):
        if (name := change.quantity) not in limits or (growth := new.resources[name] - old.resources[name]) < 0:
            continue
        if name == "stack":
            growth -= new.resources.get("spill_stores", 0) * ("spills" in budget.allow)
            had, has = "\n".join(old.listing), "\n".join(new.listing)
            growth -= sum(size for table, size in _SINE_STACKS.items() if table in has and table not in had)
        worse = replace(change, severity=Severity.REGRESSION, site=change.site or Site(arch=new.arch))
        if (most := limits[name]) is None:
            if lowered := _lowered_occupancy(old, new, name, traces):
                yield OCCUPANCY, replace(worse, detail=lowered)
        elif growth > most:
            yield _RULES.get(name, ""), replace(worse, detail=f", and the budget is {most:,} more" if most else "")


def _lowered_occupancy(old: Kernel, new: Kernel, resource: str, traces: Sequence[Trace | None]) -> str | None:
    before, now = _block_of(old, traces[0]), _block_of(new, traces[1])
    # What is better known of one side holds for both, since a build shows no change in how a kernel is launched.
    if before.doubt != now.doubt:
        before = now = min(before, now)

    def warps(resources: dict[str, int], block: _Block) -> int:
        dynamic = now.dynamic if block.dynamic is None else block.dynamic
        registers, shared = resources.get("registers", 0), resources.get("shared", 0)
        return resident_warps(new.arch, registers, shared, block.threads, dynamic or 0) or 0

    had, has = warps(old.resources, before), warps(new.resources, now)
    # It is to blame only if it alone would allow fewer warps than there were, and than it did.
    alone = [warps({resource: each.resources[resource]}, now) for each in (old, new)]
    if has >= had or alone[1] >= min(had, alone[0]):
        return None
    blocks = f"blocks of {now.threads:,} threads, {now.source}"
    return f", which lowers occupancy from {had} to {has} warps a multiprocessor ({blocks})"


def _block_of(kernel: Kernel, trace: Trace | None) -> _Block:
    """That of most of its launches, or else the largest that it allows."""
    for traced in trace.kernels() if trace else ():
        if traced.name == kernel.name and traced.shapes:
            sides = max(traced.shapes, key=lambda shape: sum(traced.shapes[shape])).partition("block")[2]
            return _Block(0, "as launched", _product(sides), traced.dynamic_shared)
    bounds = [line for line in kernel.listing if line.startswith((".maxntid", ".reqntid"))]
    return _Block(1, "from its launch bounds", _product(bounds[-1])) if bounds else _Block(2, "assumed", 256)


def _product(sides: str) -> int:
    return max(math.prod(map(int, re.findall(r"\d{1,9}", sides))), 1)
