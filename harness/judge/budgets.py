"""The budget of one kernel."""

from msgspec.structs import replace

from harness.model.settings import KERNEL_LIMITS, Budget
from harness.readers.kernel_names import select_kernels


def budget_for(budget: Budget, kernel: str) -> Budget:
    """An entry of `kernels` overrides the case's limits. Where several that match set a limit, the least applies."""
    entries = [entry for pattern, entry in budget.kernels.items() if select_kernels(pattern, [kernel])]
    given = {key: [limit for each in entries if (limit := getattr(each, key)) is not None] for key in KERNEL_LIMITS}
    allow = (*budget.allow, *(name for entry in entries for name in entry.allow))
    return replace(budget, **{key: min(limits) for key, limits in given.items() if limits}, allow=allow)
