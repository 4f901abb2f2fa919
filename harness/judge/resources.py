"""A kernel's registers and memory: how they moved, and which moves are worse."""

from collections.abc import Iterator

from msgspec.structs import replace

from harness.judge.kernel_pairs import labeller, pair_kernels
from harness.model.numbers import Difference, Severity
from harness.model.occupancy import resident_warps
from harness.model.records import Inspect, Kernel
from harness.model.settings import Budget

_WORDS = {
    "shared": "shared bytes",
    "stack": "stack bytes",
    "local": "local bytes",
    "spill_stores": "spill-store bytes",
    "spill_loads": "spill-load bytes",
}


def resource_words(name: str) -> str:
    return _WORDS.get(name, name)


def resource_unit(name: str) -> str:
    return "byte" if name in _WORDS else ""


def moved_resources(old: Kernel, new: Kernel) -> Iterator[Difference]:
    """A count that one side lacks was not observed there: spills are known only from a verbose build."""
    for name, before in old.resources.items():
        if (after := new.resources.get(name, before)) != before:
            yield Difference(
                what=resource_words(name),
                severity=Severity.CODE,
                kernel=new.name,
                quantity=name,
                old=before,
                new=after,
                unit=resource_unit(name),
                shown=(f"{before:,}", f"{after:,}"),
            )


def regressions(before: Inspect, now: Inspect, arch: str | None, budget: Budget) -> list[Difference]:
    """`arch` is the target's. Occupancy counts only in the code that it would run."""
    label = labeller([*before.kernels, *now.kernels])
    found = [Difference(what=f"it no longer embeds {name}") for name in before.embedded if name not in now.embedded]
    for old, new in pair_kernels(before, now)[0]:
        runs_it = arch is None or new.arch == arch or arch not in now.embedded
        found += [each.prefixed(f"{label(new)}: ") for each in _worse(old, new, budget, runs_it)]
    return [replace(each.prefixed("worse: "), severity=Severity.REGRESSION) for each in found]


def _worse(old: Kernel, new: Kernel, budget: Budget, runs_it: bool) -> Iterator[Difference]:
    allowed = {
        "spill_stores": budget.spill_bytes,
        "spill_loads": budget.spill_bytes,
        # Spills lie on the stack, so their budget is its budget too.
        "stack": budget.stack_bytes + budget.spill_bytes,
        "local": budget.stack_bytes + budget.spill_bytes,
        "registers": budget.registers,
        "shared": budget.shared_bytes,
    }
    for change in moved_resources(old, new):
        name = change.quantity
        if name not in allowed or (growth := new.resources[name] - old.resources[name]) < 0:
            continue
        if (most := allowed[name]) is not None:
            if growth > most:
                yield replace(change, detail=f", and the budget is {most:,} more" if most else "")
            continue
        had, has = _warps(old.arch, old.resources), _warps(new.arch, new.resources)
        # It is to blame only if it alone would allow fewer warps than there were.
        if runs_it and has < had and _warps(new.arch, {name: new.resources[name]}) < had:
            yield replace(change, detail=f", which lowers occupancy from {had} to {has} warps a multiprocessor")


def _warps(arch: str, resources: dict[str, int]) -> int:
    return resident_warps(arch, resources.get("registers", 0), resources.get("shared", 0)) or 0
