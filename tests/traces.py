"""Traces that the tracer and nsys recorded of tests/recorded/trace/modes.cu and of PyTorch, on an H100."""

from functools import reduce

from harness.model.tracing import merge_traces
from harness.readers.trace_log import read_trace_logs
from tests.projects import REPOSITORY

TRACES = REPOSITORY / "tests/recorded/trace"


def log(name):
    return (TRACES / f"{name}.log").read_text(encoding="utf-8")


def traced(*names):
    """One run for each name."""
    return reduce(merge_traces, (read_trace_logs([log(name)]) for name in names))


def numbers(trace):
    return {each.name: each.numbers for each in trace.activities}
