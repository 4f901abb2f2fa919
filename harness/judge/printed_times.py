"""Whether a printed time that moved is the host's doing, or that of one kernel."""

from statistics import median

from msgspec.structs import replace

from harness.judge.baseline import StoredPolicy
from harness.judge.judgement import Comparison, Judgement
from harness.judge.observation import Observation
from harness.judge.trace import compare_traces, traced_numbers
from harness.model.numbers import pair_numbers
from harness.model.quantities import microseconds
from harness.model.records import Trace
from harness.model.settings import Case
from harness.readers.kernel_names import short_name
from harness.text import shorten


def weigh_printed_times(
    seen: Observation, policy: StoredPolicy, judgement: Judgement, comparison: Comparison, *, code_held: bool
) -> None:
    """Weighs the run stage's comparison. `code_held` says that the device code is as recorded."""
    timed = [move for move in comparison.moves if move.timed]
    if timed and code_held and not policy.explained and _only_the_host_differs(seen):
        policy.weigh(judgement, replace(comparison, moves=[move for move in comparison.moves if not move.timed]))
        for move in timed:
            why = "; the kernels' times held on this other machine, so the difference is the host's"
            judgement.add_difference(None, replace(move, detail=move.detail + why))
            judgement.unchecked.append(judgement.findings[-1].message)
        return
    policy.weigh(judgement, comparison)
    before, now = seen.baseline.trace, seen.observed.trace
    if before and now and any(move.confirmed for move in timed) and (lost := _lost_time(before, now, seen.cell.case)):
        judgement.add(None, lost)


def _only_the_host_differs(seen: Observation) -> bool:
    """The machine is another one, while every launch, copy and kernel time was seen, and is as recorded."""
    before, now = seen.baseline, seen.observed
    if not (before.run and now.run and before.trace and now.trace and now.trace.processes) or now.trace.gap:
        return False
    work = compare_traces(before.trace, now.trace, seen.cell.case.kernel_band)
    return before.run.provenance.gpu != now.run.provenance.gpu and not (work.changes or work.moves or work.unchecked)


def _lost_time(before: Trace, now: Trace, case: Case) -> str | None:
    """Names the kernel, where one alone is slower than its band allows."""
    launches = {kernel.name: median(kernel.numbers["launches"]) for kernel in now.kernels()}
    slower = [
        (old.kernel, (median(new) - median(old.samples)) * launches[old.kernel])
        for old, new in pair_numbers(*(traced_numbers(trace, case.kernel_band) for trace in (before, now)))
        if old.kernel and old.timed and old.band and new and median(new) > old.band.high
    ]
    if len(slower) != 1:
        return None
    [(kernel, lost)] = slower
    name = shorten(short_name(kernel), 120)
    return f"the time was lost in one kernel: {name}, which took {microseconds(lost)} µs more in all"
