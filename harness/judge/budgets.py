"""The budget of one kernel."""

from collections.abc import Iterable

from msgspec.structs import replace

from harness.model.settings import KERNEL_LIMITS, Budget, KernelBudget
from harness.readers.kernel_names import select_kernels


def limits_in(entries: Iterable[Budget | KernelBudget], key: str) -> list[float]:
    return [limit for each in entries if (limit := getattr(each, key)) is not None]


def budget_for(budget: Budget, kernel: str) -> Budget:
    """An entry of `kernels` overrides the case's limits. Where several that match set a limit, the least applies."""
    entries = [entry for pattern, entry in budget.kernels.items() if select_kernels(pattern, [kernel])]
    given = {key: limits_in(entries, key) for key in KERNEL_LIMITS}
    allow = (*budget.allow, *(name for entry in entries for name in entry.allow))
    return replace(budget, **{key: min(limits) for key, limits in given.items() if limits}, allow=allow)
