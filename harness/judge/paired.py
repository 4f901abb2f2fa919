"""Each kernel's time in one build over its time in another, from rounds in which the two took turns on one GPU."""

import math
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from statistics import fmean, median, stdev
from typing import Literal

from msgspec.structs import replace

from harness.model.records import Activity, Trace
from harness.model.results import INTERVAL_RISK, Timing
from harness.model.tracing import DURATION, LEAST_NANOSECONDS, same_within

LEAST_ROUNDS = 3
# A program that is slow to start spends the budget on three rounds, which leave even a tenfold slowdown undecided.
ROUNDS_FOR_A_VERDICT = 8
# No kernel passes while it may be this much slower. A printed time holds the host's noise too, so it may move this far.
PLAIN_SLOWDOWN = 0.10
# Of the narrower interval that an unchanged kernel is held to. Others do not share it: only its own can let it pass.
_UNCHANGED_RISK = 0.02
# What the caches hold moves a short kernel by about this many nanoseconds, but not the mean of this many launches.
JITTER, _MANY_LAUNCHES = 1000, 1000

UNPARTNERED, ALL_KERNELS = "the kernels with no partner", "all kernels, with those added"
FUSED = "the kernels that were removed, with those that took longer"
RELAUNCHED = "the kernels whose number of launches changed"

Round = tuple[Trace, Trace]


def timings_of(
    rounds: Sequence[Round],
    predecessors: Mapping[str, str],
    same_code: Collection[str],
    threshold: float,
    own: Mapping[str, float] | None = None,
    unchanged: Mapping[str, float] | None = None,
) -> list[Timing]:
    """A timing for each kernel that both builds ran in every round, and one for the rest.

    `predecessors` has renamed kernels' old names (empty for a new kernel), and `own` some kernels' own thresholds.
    Controls are the kernels of `same_code` whose launches are the same too. Every kernel is assumed to be at
    least as noisy as they are. Their ratio is not used as a correction: an argument can give the same code more work.
    A kernel in `unchanged` needs less proof that it is within that share. It widens no other kernel's interval.
    """
    samples = {}
    for name in (kernel.name for kernel in rounds[0][1].kernels()):
        was = predecessors.get(name, name)
        pairs = [(_find(old, was) or _find(old, was and name), _find(new, name)) for old, new in rounds]
        if len(timed := [(old, new) for old, new in pairs if old and new]) == len(rounds):
            samples[name] = timed
    times = {name: [(_time(old), _time(new)) for old, new in pairs] for name, pairs in samples.items()}
    logs = {name: _log_ratios(pairs) for name, pairs in samples.items()}
    controls = [
        stdev(logs[name])
        for name, pairs in samples.items()
        if name in same_code and len(pairs) > 1 and all(old.shapes == new.shapes for old, new in pairs)
        if _time(pairs[0][0]) * threshold > LEAST_NANOSECONDS
    ]
    partnered = [{pairs[0][side].name for pairs in samples.values()} for side in (0, 1)]
    # Where kernels were only added, there is nothing to hold them against but the whole.
    for name, left_out in ((UNPARTNERED, partnered), (ALL_KERNELS, [set(), set()])):
        if all(new for _, new in _totals(rounds, partnered)) and all(old for old, _ in _totals(rounds, left_out)):
            times[name] = _totals(rounds, left_out)
            logs[name] = [math.log(new / old) for old, new in times[name]]
            break
    # A removed kernel's work may have gone into one that kept its name. One that got faster must not hide the cost.
    grown = {
        name: pairs[0][0].name
        for name, pairs in samples.items()
        if name not in same_code and fmean(logs[name]) > math.log1p(threshold)
        if all(_launches(old) == _launches(new) for old, new in pairs)
    }
    if grown and all(old and not new for old, new in _totals(rounds, partnered)):
        fused = _totals(rounds, [partnered[0] - {*grown.values()}, partnered[1] - {*grown}])
        times = {name: pairs for name, pairs in times.items() if name not in grown} | {FUSED: fused}
        logs[FUSED] = [math.log(new / old) for old, new in fused]
    if relaunched := _relaunched_totals(rounds, samples):
        times[RELAUNCHED], logs[RELAUNCHED] = relaunched, [math.log(new / old) for old, new in relaunched]
    noise, unchanged, timings = median(controls or [0.0]), unchanged or {}, []
    for name, both in times.items():
        before, limit = median(old for old, _ in both), (own or {}).get(name, threshold)
        among = len(times if name in unchanged else times.keys() - unchanged.keys())
        timing = timing_of(name, both, logs[name], same_within(before, limit), among, noise)
        if name in unchanged and timing.outcome == "undecided" and len(both) >= LEAST_ROUNDS:
            jitter = JITTER if _launches(samples[name][0][1]) < _MANY_LAUNCHES else 0
            if _is_no_slower(both, logs[name], unchanged[name], noise, jitter):
                timing = replace(timing, outcome="same")
        timings.append(timing)
    return timings


def _relaunched_totals(
    rounds: Sequence[Round], samples: Mapping[str, Sequence[tuple[Activity, Activity]]]
) -> list[tuple[float, float]]:
    """Empty unless a kernel is launched more often in every round, which its mean time does not show.

    Kernels that are launched less often, added or removed count too, since work may have moved between them.
    """
    counts = {name: {(_launches(old), _launches(new)) for old, new in pairs} for name, pairs in samples.items()}
    gained = {name: new - old for name, seen in counts.items() if len(seen) == 1 for old, new in seen}
    others = [{pairs[0][side].name for name, pairs in samples.items() if not gained.get(name)} for side in (0, 1)]
    return _totals(rounds, others) if max(gained.values(), default=0) > 0 else []


def _is_no_slower(
    times: Sequence[tuple[float, float]], logs: Sequence[float], share: float, noise: float, jitter: int
) -> bool:
    """For unchanged code and grids, which only other arguments can slow. A quarter of the rounds may be disturbed."""
    old, new = (sorted(pair[side] for pair in times) for side in (0, 1))
    limit, most = (same_within(median(old), each) for each in (share, max(share, PLAIN_SLOWDOWN)))
    middle, half = _interval(logs, _UNCHANGED_RISK, noise)
    quarter = len(times) // 4
    is_often_slow = new[-1 - quarter] - old[-1 - quarter] > max(3 * jitter, math.expm1(most) * median(old))
    # A disturbance only adds time, so the best round of either build is a strict measure.
    matches_the_best = math.log(median(new) / min(old + new)) < limit
    # The lower quartile, since one of many rounds may find all of its data in the cache.
    only_jitters = median(new) - median(old) < jitter and math.log(new[0] / old[quarter]) < most
    # More rounds may yet prove a small slowdown that every round has shown.
    only_jitters &= len(times) >= ROUNDS_FOR_A_VERDICT or math.log(new[0] / old[-1 - quarter]) < limit
    return (middle < limit and middle + half < most) or (not is_often_slow and (matches_the_best or only_jitters))


def _interval(logs: Sequence[float], risk: float, noise: float, trim: int = 0) -> tuple[float, float]:
    """Their mean, and half the width of its confidence interval. Yuen's method leaves out `trim` at each end."""
    kept = sorted(logs)[trim : len(logs) - trim]
    if len(kept) < 2:
        return kept[0], 10
    winsorised = [kept[0]] * trim + kept + [kept[-1]] * trim
    scatter = max(stdev(winsorised) * math.sqrt((len(logs) - 1) / (len(kept) - 1)), noise)
    return fmean(kept), min(_t_quantile(risk, len(kept) - 1) * scatter / math.sqrt(len(kept)), 10)


def timing_of(
    name: str, times: Sequence[tuple[float, float]], logs: Sequence[float], limit: float, among: int, noise: float = 0.0
) -> Timing:
    """`logs` are each round's slowdown and `limit` the most that is the same. `among` timings share the risk."""
    old, new = (median(pair[side] for pair in times) for side in (0, 1))
    middle, half = _interval(logs, INTERVAL_RISK / among, noise)
    if len(logs) >= ROUNDS_FOR_A_VERDICT and middle - half <= limit and min(pair[1] for pair in times) > old:
        # One round that another process disturbed would hide a slowdown that all the others show.
        trimmed = _interval(logs, INTERVAL_RISK / among, noise, trim=len(logs) // 4)
        middle, half = trimmed if trimmed[0] - trimmed[1] > limit else (middle, half)
    outcome: Literal["slower", "faster", "same", "undecided"] = "undecided"
    if len(logs) >= LEAST_ROUNDS and abs(middle) - half > limit:
        outcome = "slower" if middle > 0 else "faster"
    elif len(logs) >= LEAST_ROUNDS and abs(middle) + half < limit:
        outcome = "same"
    ratio, low, high = (round(math.exp(each), 4) for each in (middle, middle - half, middle + half))
    return Timing(kernel=name, outcome=outcome, old=old, new=new, ratio=ratio, low=low, high=high, rounds=len(logs))


def _find(trace: Trace, name: str) -> Activity | None:
    return next((kernel for kernel in trace.kernels() if kernel.name == name and DURATION in kernel.numbers), None)


def _time(kernel: Activity) -> float:
    return max(kernel.numbers[DURATION][0], 1)


def _launches(kernel: Activity) -> int:
    return kernel.numbers["launches"][0]


def _log_ratios(pairs: Sequence[tuple[Activity, Activity]]) -> list[float]:
    """Of mean times. Work that was split into other launches is slower only as far as mean and total both show.

    A benchmark that runs for a fixed time hides a slowdown in its total: its counts vary, or fall with the same grid.
    """
    means = [math.log(_time(new) / _time(old)) for old, new in pairs]
    old, new = pairs[0]
    varies = any(len({_launches(pair[side]) for pair in pairs}) > 1 for side in (0, 1))
    if varies or (old.shapes and old.shapes.keys() == new.shapes.keys() and _launches(new) < _launches(old)):
        return means
    return [median([mean, mean + math.log(_launches(new) / _launches(old)), 0.0]) for mean in means]


def _totals(rounds: Sequence[Round], left_out: Sequence[Collection[str]]) -> list[tuple[float, float]]:
    """Each side's GPU time in each round. Where the launch counts vary, it is that of one pass of the loop."""
    sides = [
        [
            [each for each in pair[side].kernels() if each.name not in left_out[side] and DURATION in each.numbers]
            for pair in rounds
        ]
        for side in (0, 1)
    ]
    varies = any(len({sum(map(_launches, kernels)) for kernels in side}) > 1 for side in sides)

    def total(kernels: Sequence[Activity]) -> float:
        passes = min((n for n in map(_launches, kernels) if varies and n > 1), default=1)
        return sum(_time(each) * _launches(each) for each in kernels) / passes

    return [(total(old), total(new)) for old, new in zip(*sides, strict=True)]


@cache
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
