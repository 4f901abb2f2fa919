"""Whether a printed time that moved is the host's doing, or that of one kernel."""

from statistics import median

from msgspec.structs import replace

from harness.judge.baseline import StoredPolicy
from harness.judge.judgement import Comparison, Judgement
from harness.judge.observation import Observation
from harness.judge.trace import compare_traces
from harness.model.quantities import microseconds
from harness.readers.kernel_names import short_name
from harness.text import shorten


def weigh_printed_times(
    seen: Observation, policy: StoredPolicy, judgement: Judgement, comparison: Comparison, *, code_held: bool
) -> None:
    """Weighs the run stage's comparison. `code_held` says that the device code is as recorded."""
    timed, before, now = [move for move in comparison.moves if move.timed], seen.baseline.trace, seen.observed.trace
    if not (timed and before and now):
        policy.weigh(judgement, comparison)
        return
    work = compare_traces(before, now, seen.cell.case.kernel_band)
    # Every launch, copy and kernel time was seen, and is as recorded.
    work_held = now.processes and not (now.gap or work.changes or work.moves or work.unchecked)
    old_gpu, new_gpu = (side.run and side.run.provenance.gpu for side in (seen.baseline, seen.observed))
    if old_gpu != new_gpu and code_held and work_held and not policy.explained:
        policy.weigh(judgement, replace(comparison, moves=[move for move in comparison.moves if not move.timed]))
        for move in timed:
            why = "; the kernels' times held on this other machine, so the difference is the host's"
            judgement.add_difference(None, replace(move, detail=move.detail + why))
            judgement.unchecked.append(judgement.findings[-1].message)
        return
    policy.weigh(judgement, comparison)
    launches = {kernel.name: median(kernel.numbers["launches"]) for kernel in now.kernels()}
    growths = {move.kernel: (move.new or 0) - (move.old or 0) for move in work.moves if move.kernel and move.timed}
    slower = [kernel for kernel, growth in growths.items() if growth > 0]
    if len(slower) == 1 and any(move.confirmed for move in timed):
        name, lost = shorten(short_name(slower[0]), 120), microseconds(growths[slower[0]] * launches[slower[0]])
        judgement.add(None, f"the time was lost in one kernel: {name}, which took {lost} µs more in all")
