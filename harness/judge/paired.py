"""Each kernel's time in one build over its time in another, from rounds in which the two took turns on one GPU."""

import math
from collections.abc import Collection, Mapping, Sequence
from statistics import fmean, median, stdev
from typing import Literal

from harness.model.records import Activity, Trace
from harness.model.results import Timing
from harness.model.tracing import DURATION, LEAST_NANOSECONDS, same_within

LEAST_ROUNDS = 3
# The chance that any kernel of a cell gets a wrong interval, each time that the intervals are computed.
_RISK = 0.002

Round = tuple[Trace, Trace]


def timings_of(
    rounds: Sequence[Round], predecessors: Mapping[str, str], same_code: Collection[str], threshold: float
) -> list[Timing]:
    """A timing for each kernel that both builds ran in every round. `predecessors` has renamed kernels' old names.

    Controls are the kernels of `same_code` whose launches are the same too. Every kernel is assumed to be at
    least as noisy as they are. Their ratio is not used as a correction: an argument can give the same code more work.
    """
    samples = {}
    for name in (kernel.name for kernel in rounds[0][1].kernels()):
        pairs = [(_find(old, predecessors.get(name, name)), _find(new, name)) for old, new in rounds]
        if len(timed := [(old, new) for old, new in pairs if old and new]) == len(rounds):
            samples[name] = timed
    logs = {name: [_log_ratio(old, new) for old, new in pairs] for name, pairs in samples.items()}
    controls = [
        stdev(logs[name])
        for name, pairs in samples.items()
        if name in same_code and len(pairs) > 1 and all(old.shapes == new.shapes for old, new in pairs)
        if _time(pairs[0][0]) * threshold > LEAST_NANOSECONDS
    ]
    noise, reach = median(controls or [0.0]), _t_quantile(_RISK / max(len(samples), 1), max(len(rounds) - 1, 1))
    return [_timing(name, samples[name], logs[name], noise, reach, threshold) for name in samples]


def _timing(
    name: str,
    pairs: Sequence[tuple[Activity, Activity]],
    logs: Sequence[float],
    noise: float,
    reach: float,
    threshold: float,
) -> Timing:
    old, new = (median(_time(pair[side]) for pair in pairs) for side in (0, 1))
    middle, scatter = fmean(logs), max(stdev(logs), noise) if len(logs) > 1 else 1.0
    half = min(reach * scatter / math.sqrt(len(logs)), 10)
    limit = same_within(old, threshold)
    outcome: Literal["slower", "faster", "same", "undecided"] = "undecided"
    if len(logs) >= LEAST_ROUNDS and abs(middle) - half > limit:
        outcome = "slower" if middle > 0 else "faster"
    elif len(logs) >= LEAST_ROUNDS and abs(middle) + half < limit:
        outcome = "same"
    ratio, low, high = (round(math.exp(each), 4) for each in (middle, middle - half, middle + half))
    return Timing(kernel=name, outcome=outcome, old=old, new=new, ratio=ratio, low=low, high=high, rounds=len(logs))


def _find(trace: Trace, name: str) -> Activity | None:
    return next((kernel for kernel in trace.kernels() if kernel.name == name and DURATION in kernel.numbers), None)


def _time(kernel: Activity) -> int:
    return max(kernel.numbers[DURATION][0], 1)


def _log_ratio(old: Activity, new: Activity) -> float:
    """The log of new over old time. If the launch count changed, only the change that mean and total both show."""
    mean = math.log(_time(new) / _time(old))
    total = mean + math.log(new.numbers["launches"][0] / old.numbers["launches"][0])
    return median([mean, total, 0.0])


def _t_quantile(risk: float, freedom: int) -> float:
    """The value that Student's t exceeds, in either direction, with this chance. scipy is too large for one number."""

    def within(angle: float) -> float:
        # The integral of cos^(freedom - 1) from 0, by its reduction formula.
        area = angle if freedom % 2 else math.sin(angle)
        for power in range(3 - freedom % 2, freedom, 2):
            area = (math.cos(angle) ** (power - 1) * math.sin(angle) + (power - 1) * area) / power
        return area

    low, high, wanted = 0.0, math.pi / 2, within(math.pi / 2) * (1 - risk)
    for _ in range(50):
        low, high = (low, angle) if within(angle := (low + high) / 2) > wanted else (angle, high)
    return math.sqrt(freedom) * math.tan(low)
