"""Compare two profiles: steady counters, launch sizes and the set of kernels exactly, the rest within bands."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from statistics import median

from msgspec.structs import replace

from harness.judge import bands
from harness.judge.bands import difference_of, move_of
from harness.judge.counters import SHORT_KERNEL_NS, band_of, is_circumstantial, is_counted, is_steady, is_too_short
from harness.judge.judgement import Comparison
from harness.judge.observation import Observation
from harness.model.metrics import DERIVED, WORDS, shown_unit, usual_name
from harness.model.numbers import Number, NumberPair, Severity
from harness.model.records import ALTERNATIVE, Evidence, KernelProfile, Metric, Profile
from harness.model.settings import CaseSettings
from harness.model.verdicts import Stage
from harness.readers.kernel_names import shortest_names
from harness.text import count, lazy_regex, shorten

# One sample cannot show that a counter is steady. Sectors were seen to differ by 0.002% between equal launches.
_SINGLE_SAMPLE_TOLERANCE = 0.001
_ROLLUP = lazy_regex(r"(?P<counter>[^.]+)\.(?P<rollup>sum|avg|max|min)(?P<rest>\..+)?")

_Launches = dict[tuple[str, int], KernelProfile]


def compare(seen: Observation) -> Comparison:
    assert seen.baseline.profile and seen.observed.profile
    return compare_profiles(seen.baseline.profile, seen.observed.profile)


def numbers(evidence: Evidence, _: CaseSettings) -> Iterator[Number]:
    assert evidence.profile
    labels = _labels(set(_by_launch(evidence.profile)))
    for kernel in evidence.profile.kernels:
        for name, metric in kernel.metrics.items():
            number = _number(labels[kernel.name, kernel.launch], name, kernel)
            is_judged = not (is_circumstantial(name, metric) or is_too_short(name, metric, kernel))
            yield number if is_judged else replace(number, band=None)


def _number(label: str, name: str, kernel: KernelProfile) -> Number:
    metric = kernel.metrics[name]
    unit = metric.unit
    return Number(
        stage=Stage.PROFILE,
        kind="metric",
        name=name,
        label=f"{label}: {WORDS.get(name, name)}",
        unit=unit,
        samples=metric.samples,
        band=band_of(name, metric, kernel) if any(map(math.isfinite, metric.samples)) else None,
        kernel=kernel.name,
        launch=kernel.launch,
        timed=unit in ("ns", "cycle") or "/" in unit or "pct_of_peak" in name or "throughput" in name.lower(),
    )


def compare_profiles(baseline: Profile, candidate: Profile) -> Comparison:
    comparison = Comparison()
    old, new = _by_launch(baseline), _by_launch(candidate)
    if not old and not new:
        _add(comparison, "neither profile holds a kernel")
    old = _follow_rename(old, new, comparison)
    labels = _labels(old.keys() | new.keys())
    old_runs, new_runs = (max(map(_runs, side.values()), default=0) for side in (old, new))
    for key, label in sorted(labels.items()):
        before, after = old.get(key), new.get(key)
        if before is None:
            _add(comparison, f"{label}: profiled now, and not in the baseline")
            continue
        if 0 < _runs(before) < old_runs:
            comparison.unchecked.append(f"{label}: launched in only {_runs(before)} of {old_runs} baseline runs")
        elif after is None:
            _add(comparison, f"{label}: in the baseline, and not profiled now")
        elif 0 < _runs(after) < new_runs:
            _add(comparison, f"{label}: launched in only {_runs(after)} of {new_runs} runs")
        if after is not None:
            _compare_sizes(label, before, after, comparison)
            _compare_metrics(label, before, after, comparison)
    # The largest move is most often the cause of the others.
    comparison.moves.sort(key=lambda move: -move.factor)
    return comparison


def _by_launch(profile: Profile) -> _Launches:
    return {(kernel.name, kernel.launch): kernel for kernel in profile.kernels}


def _follow_rename(old: _Launches, new: _Launches, comparison: Comparison) -> _Launches:
    """If one kernel was removed and one added, treats that as a rename, so that their counters are compared."""
    old_names, new_names = {name for name, _ in old}, {name for name, _ in new}
    if len(old_names - new_names) != 1 or len(new_names - old_names) != 1:
        return old
    [gone], [come] = old_names - new_names, new_names - old_names
    _add(comparison, f"{come} is profiled in place of {gone}")
    return {(come if name == gone else name, launch): kernel for (name, launch), kernel in old.items()}


def _runs(kernel: KernelProfile) -> int:
    return max((len(metric.samples) for metric in kernel.metrics.values()), default=0)


def _labels(keys: set[tuple[str, int]]) -> dict[tuple[str, int], str]:
    """Short names, unless overloads share one; launches are numbered only where a kernel has several."""
    launches = Counter(name for name, _ in keys)
    names = shortest_names(launches)
    return {
        (name, launch): names[name] + (f" (launch {launch + 1})" if launches[name] > 1 else "") for name, launch in keys
    }


def _compare_sizes(label: str, before: KernelProfile, after: KernelProfile, comparison: Comparison) -> None:
    for kind, old, new in (("grid", before.grid, after.grid), ("block", before.block, after.block)):
        if ALTERNATIVE in old:
            comparison.unchecked.append(f"{label}: its {kind} size varied in the baseline")
        elif old and new and re.findall(r"\d+", old) != re.findall(r"\d+", new):
            _add(comparison, f"{label}: {kind} {old} → {new}")


def _compare_metrics(label: str, before: KernelProfile, after: KernelProfile, comparison: Comparison) -> None:
    old, new = _with_values(before), _with_values(after)
    judged = _judged(old | new)
    if lost := [name for name in judged if name not in new]:
        _add(comparison, f"{label}: no longer has a value for {_listed(lost)}")
    if added := [name for name in judged if name not in old]:
        _add(comparison, f"{label}: the baseline has no value for {_listed(added)}")
    if empty := [name for name in _judged(before.metrics) if name not in old and name not in new]:
        comparison.unchecked.append(f"{label}: n/a or NaN for {_listed(empty)}")
    shared = [name for name in judged if name in old and name in new]
    brief = [name for name in shared if is_too_short(name, old[name], before) and is_too_short(name, new[name], after)]
    if brief:
        limit = f"{SHORT_KERNEL_NS / 1000:g} µs"
        comparison.unchecked.append(
            f"{label}: {count(len(brief), 'time-dependent metric')}, because the kernel takes less than {limit}"
        )
    for name in shared:
        if name not in brief:
            _compare_metric(label, name, before, new[name], comparison)


def _compare_metric(label: str, name: str, kernel: KernelProfile, new: Metric, comparison: Comparison) -> None:
    old, number = kernel.metrics[name], _number(label, name, kernel)
    pair, exact_name = NumberPair(number, new.samples), f" [{name}]" if name in WORDS else ""
    if old.unit and new.unit and old.unit != new.unit:
        _add(comparison, f"{number.label}: its unit was {old.unit}, and is {new.unit}")
    elif _fact_differs(name, old, new):
        change = difference_of(pair, (_show(old.samples[0]), _show(median(new.samples))))
        comparison.changes.append(replace(change, detail=exact_name))
    else:
        if number.is_fact:
            pair = NumberPair(replace(number, band=bands.band_of(old.samples)), new.samples)
        if move := move_of(pair, _show, shown_unit(old.unit)):
            comparison.moves.append(replace(move, detail=move.detail + exact_name))
    if is_steady(name, old) and len(set(new.samples)) > 1 and old.samples[0] in new.samples:
        comparison.unchecked.append(
            f"{number.label} was steady in the baseline and varies now, so it is compared within a band"
        )


def _add(comparison: Comparison, sentence: str) -> None:
    comparison.add(sentence, severity=Severity.WORK)


def _fact_differs(name: str, old: Metric, new: Metric) -> bool:
    """A counter that gave the recorded value in any run is unsteady, rather than changed."""
    recorded = old.samples[0]
    if is_steady(name, old):
        return recorded not in new.samples
    tolerance = abs(recorded) * _SINGLE_SAMPLE_TOLERANCE
    single = is_counted(name) and len(old.samples) == 1
    return single and all(abs(sample - recorded) > tolerance for sample in new.samples)


def _with_values(kernel: KernelProfile) -> dict[str, Metric]:
    return {name: metric for name, metric in kernel.metrics.items() if metric.samples}


def _judged(metrics: dict[str, Metric]) -> list[str]:
    """The metrics to compare, without those that would only repeat another's finding."""
    usual = set(map(usual_name, metrics))

    def repeats(name: str) -> bool:
        if name in DERIVED:
            return DERIVED[name].numerator in usual
        if parts := _ROLLUP.fullmatch(name):
            # ncu adds .sum, .avg, .max and .min to whichever was asked for.
            main = f"{parts['counter']}.avg{parts['rest']}" if parts["rest"] else f"{parts['counter']}.sum"
            if name != main and main in metrics:
                return True
        return usual_name(name) != name and usual_name(name) in metrics

    return sorted(name for name, metric in metrics.items() if not (is_circumstantial(name, metric) or repeats(name)))


def _listed(names: Iterable[str]) -> str:
    return shorten(", ".join(names), 300)


def _show(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 or value == int(value) else f"{value:.4g}"
