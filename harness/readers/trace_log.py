"""The files that the tracer writes, one for each process, and the sums that any tool's trace is made from."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from harness.model.records import Activity, ActivityKind, FailedCall, Trace
from harness.model.tracing import DURATION, ON_DEVICE, ON_HOST, PEERS, TO_DEVICE, TO_HOST, library_of
from harness.readers.device_symbols import readable_name
from harness.readers.variants import Origin, Variants
from harness.text import count, lazy_regex, split_lines

OWN_CUPTI = "the program uses CUPTI itself, and only one tool can use CUPTI at a time"
# As many as the tracer keeps for a kernel. A change among the others shows in the total of threads.
_SHAPES = 8
# CUPTI's kinds of copy, which Nsight Systems has too. A CUDA array is on the device.
_DIRECTIONS = {1: TO_DEVICE, 2: TO_HOST, 3: TO_DEVICE, 4: TO_HOST, 9: ON_HOST, 10: PEERS}
_CALL_SUFFIX = lazy_regex(r"(?:_v\d+|_pt[sd][zs])+$|^__(?=cuda)")


class TraceSums:
    """One run, over all of its processes."""

    def __init__(self) -> None:
        self._numbers: dict[tuple[ActivityKind, str], Counter[str]] = defaultdict(Counter)
        self._times: dict[tuple[ActivityKind, str], Counter[str]] = defaultdict(Counter)
        self._shapes: dict[str, Counter[tuple[int, ...]]] = defaultdict(Counter)
        self.dynamic_shared: dict[str, int] = {}
        # By kernel, the test or range in which a launch first failed.
        self.failed_in: dict[str | None, str] = {}
        self._failures: Counter[tuple[str, int, str | None, str | None]] = Counter()

    def add(self, kind: ActivityKind, name: str, **amounts: int) -> None:
        self._numbers[kind, name].update(amounts)

    def add_time(self, kind: ActivityKind, name: str, count: int, nanoseconds: int) -> None:
        self._times[kind, name].update(count=count, nanoseconds=nanoseconds)

    def add_shape(self, kernel: str, sides: Sequence[int], launches: int) -> None:
        self._shapes[kernel][tuple(sides)] += launches

    def add_copy(self, cupti_kind: int, size: int, pinned: int) -> None:
        self.add("copy", _DIRECTIONS.get(cupti_kind, ON_DEVICE), bytes=size, pinned_bytes=pinned)

    def add_failure(self, call: str, code: int, count: int, kernel: str | None = None, caller: str = "") -> None:
        self._failures[_CALL_SUFFIX.sub("", call), code, kernel, library_of(caller)] += count

    def trace(self, processes: int, gap: str | None) -> Trace:
        calls = [
            FailedCall(
                name=name,
                code=code,
                kernel=kernel,
                library=library,
                counts=[count],
                launched_by=self.failed_in.get(kernel, ""),
            )
            for (name, code, kernel, library), count in self._failures.items()
        ]
        activities = [self._activity(*key) for key in sorted(self._numbers)]
        return Trace(runs=1, processes=processes, activities=activities, failed_calls=calls, gap=gap)

    def _activity(self, kind: ActivityKind, name: str) -> Activity:
        numbers, time = dict(self._numbers[kind, name]), self._times[kind, name]
        # The mean of only some launches would not be comparable.
        if 0 < time["count"] == numbers.get("launches", time["count"]):
            numbers[DURATION] = time["nanoseconds"] // time["count"]
        shapes = sorted(self._shapes[name].items())[:_SHAPES] if kind == "kernel" else []
        return Activity(
            kind=kind,
            name=name,
            numbers={quantity: [number] for quantity, number in numbers.items()},
            shapes={f"grid {_format(sides[:3])}, block {_format(sides[3:])}": [count] for sides, count in shapes},
            dynamic_shared=self.dynamic_shared.get(name),
        )


def _format(sides: Sequence[int]) -> str:
    return "x".join(map(str, sides)).removesuffix("x1").removesuffix("x1")


def read_trace_logs(logs: Iterable[str], variants: Variants | None = None) -> Trace:
    sums, texts = TraceSums(), list(logs)
    variants = variants or Variants(texts)
    gaps = [_read_process(log, sums, variants) for log in texts]
    trace = sums.trace(len(gaps), next(filter(None, gaps), None))
    return replace(trace, activities=list(map(variants.completed, trace.activities)), by_code=variants.by_code)


def _read_process(log: str, sums: TraceSums, variants: Variants) -> str | None:
    """Adds one process's log to the sums. Returns the reason if the log is incomplete."""
    gap, traced = None if log else "the tracer wrote nothing, so the disk may be full", 0
    refusal, origin = None, Origin()
    try:
        for line in split_lines(log):
            match line.split("\t"):
                case ["start"] | ["code" | "framework", _, _]:
                    pass
                case ["origin", module, search, scope]:
                    origin = Origin(module, search, scope)
                case ["working"]:
                    gap = "a process crashed, was killed or called _exit before its trace was written"
                case ["shared"]:
                    refusal = OWN_CUPTI
                case ["error", reason]:
                    cause = "; another tool, or the program itself, is using it" if "SUBSCRIBERS" in reason else ""
                    refusal = f"CUPTI returned {reason.rstrip('. ')}{cause}"
                case ["end", calls, dropped]:
                    gap = _missing_records(traced, int(calls), int(dropped))
                case words:
                    is_left_out = origin.is_tuning and words[0] not in ("copy", "failed")
                    traced += _add_line(words, TraceSums() if is_left_out else sums, origin, variants)
    except ValueError:
        return "the tracer's file is damaged, so the disk may be full"
    return refusal or gap


def _add_line(words: list[str], sums: TraceSums, origin: Origin, variants: Variants) -> int:
    """Returns the number of kernel launches in the line."""
    match words:
        case ["kernel", symbol, launches, threads, timed, nanoseconds]:
            sums.add(
                "kernel", name := variants.name(symbol, origin.module), launches=int(launches), threads=int(threads)
            )
            sums.add_time("kernel", name, int(timed), int(nanoseconds))
            return int(launches)
        case ["shape", symbol, launches, *sides] if len(sides) == 6:
            sums.add_shape(variants.name(symbol, origin.module), list(map(int, sides)), int(launches))
        case ["dynamic shared", symbol, size]:
            name = variants.name(symbol, origin.module)
            sums.dynamic_shared[name] = max(sums.dynamic_shared.get(name, 0), int(size))
        case ["copy", kind, size, pinned]:
            sums.add_copy(int(kind), int(size), int(pinned))
        case ["failed", times, call, code, symbol, caller]:
            sums.add_failure(call, int(code), int(times), readable_name(symbol) if symbol else None, caller)
            sums.failed_in.setdefault(readable_name(symbol), origin.scope)
        case _:
            raise ValueError(words)
    return 0


def _missing_records(traced: int, calls: int, dropped: int) -> str | None:
    if dropped:
        return f"CUPTI dropped {count(dropped, 'record')}"
    if traced < calls:
        return (
            f"only {traced:,} of {calls:,} launches were traced; the program may use CUPTI itself, as a profiler does"
        )
    return None
