"""What the parts of a trace are called in messages and tables."""

from collections.abc import Iterable

from harness.model.records import Activity, FailedCall
from harness.model.tracing import error_name
from harness.readers.kernel_names import short_name, shortest_names
from harness.text import shorten


def format_call(call: FailedCall) -> str:
    kernel = f" of {short_name(call.kernel)}" if call.kernel else ""
    times = f", {max(call.counts):,} times" if max(call.counts, default=0) > 1 else ""
    return f"{call.name}{kernel} failed with {error_name(call.code)}{times}"


def in_scope(launched_by: str) -> str:
    """Words that follow a kernel's name, or a finding about it."""
    return f", in {launched_by}" if launched_by else ""


def labels_of(activities: Iterable[Activity]) -> dict[tuple[str, str], str]:
    """A label for each activity, by kind and name. A kernel's label has its parameters only if it is overloaded."""
    keys = {(each.kind, each.name) for each in activities}
    kernels = shortest_names(name for kind, name in keys if kind == "kernel")
    spellings = {"copy": "copies {}", "range": 'range "{}"'}
    return {
        (kind, name): shorten(kernels[name], 120) if kind == "kernel" else spellings.get(kind, "{}").format(name)
        for kind, name in keys
    }
