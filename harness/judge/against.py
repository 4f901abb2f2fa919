"""Judging one revision against another: worse fails, while better and merely different are remarks."""

from collections.abc import Iterator, Sequence
from functools import reduce

from msgspec.structs import replace

from harness.judge.device_code import (
    compare_device_code,
    format_move,
    labeller,
    moved_resources,
    pair_kernels,
    resource_amounts,
)
from harness.judge.judgement import Judgement
from harness.judge.paired import Round, timings_of
from harness.judge.trace import compare_traces, labels_of, microseconds
from harness.model.occupancy import resident_warps
from harness.model.records import Inspect, Kernel
from harness.model.results import Amounts, CellResult, Timing
from harness.model.settings import Budget
from harness.model.tracing import merge_traces
from harness.model.verdicts import RANK, Stage, Verdict
from harness.text import count


def judge_code_against(before: Inspect, now: Inspect, arch: str | None, budget: Budget) -> Judgement:
    """`arch` is the target's. Occupancy counts only in the code that it would run."""
    judgement, label = Judgement(Stage.INSPECT), labeller([*before.kernels, *now.kernels])
    for name in before.embedded:
        if name not in now.embedded:
            judgement.add(Verdict.CHANGED, f"worse: it no longer embeds {name}")
    for old, new in pair_kernels(before, now)[0]:
        runs_it = arch is None or new.arch == arch or arch not in now.embedded
        for message, amounts in _worse(old, new, budget, runs_it):
            judgement.add(Verdict.CHANGED, f"worse: {label(new)}: {message}", amounts=amounts)
    comparison = compare_device_code(before, now, same_inputs=False)
    for message in comparison.changes:
        judgement.add(None, message, amounts=comparison.amounts.get(message))
    return judgement


def _worse(old: Kernel, new: Kernel, budget: Budget, runs_it: bool) -> Iterator[tuple[str, Amounts]]:
    allowed = {
        "spill_stores": budget.spill_bytes,
        "spill_loads": budget.spill_bytes,
        # Spills lie on the stack, so their budget is its budget too.
        "stack": budget.stack_bytes + budget.spill_bytes,
        "local": budget.stack_bytes + budget.spill_bytes,
        "registers": budget.registers,
        "shared": budget.shared_bytes,
    }
    for resource, before, after in moved_resources(old, new):
        if resource not in allowed or after < before:
            continue
        amounts, words = resource_amounts(new, resource, before, after), format_move(resource, before, after)
        if (most := allowed[resource]) is not None:
            if after - before > most:
                yield words + (f", and the budget is {most:,} more" if most else ""), amounts
            continue
        had, has = _warps(old.arch, old.resources), _warps(new.arch, new.resources)
        # It is to blame only if it alone would allow fewer warps than there were.
        if runs_it and has < had and _warps(new.arch, {resource: after}) < had:
            yield f"{words}, which lowers occupancy from {had} to {has} warps a multiprocessor", amounts


def _warps(arch: str, resources: dict[str, int]) -> int:
    return resident_warps(arch, resources.get("registers", 0), resources.get("shared", 0)) or 0


def timings_against(result: CellResult, rounds: Sequence[Round]) -> list[Timing]:
    before, now = result.baseline.inspect, result.observed.inspect
    pairs = pair_kernels(before, now)[0] if before and now else []
    differing = {new.name for old, new in pairs if old.code != new.code}
    # A command's kernels are not inspected, so those that the traces show are paired in the same way.
    traced = (Inspect(kernels=[Kernel(name=each.name, arch="") for each in side.kernels()]) for side in rounds[0])
    predecessors = {new.name: old.name for old, new in (*pair_kernels(*traced)[0], *pairs)}
    same_code = {new.name for _, new in pairs} - differing
    return timings_of(rounds, predecessors, same_code, result.cell.case.budget.slowdown)


def with_timings(result: CellResult, rounds: Sequence[Round]) -> CellResult:
    """Undecided is `drift`: it passes, unless the check is strict, but it is not the same."""
    timings, threshold = timings_against(result, rounds), result.cell.case.budget.slowdown
    judgement = Judgement(Stage.TRACE)
    labels = labels_of(kernel for side in rounds[0] for kernel in side.kernels())
    for timing in sorted(timings, key=lambda timing: -timing.ratio):
        if timing.outcome != "same":
            verdict = {"slower": Verdict.CHANGED, "undecided": Verdict.DRIFT}.get(timing.outcome)
            advice = f", against a threshold of {threshold:.1%}; budget.seconds gives it more time"
            message = f"{timing.outcome}: {labels['kernel', timing.kernel]}: {format_timing(timing)}"
            amounts = Amounts(kernel=timing.kernel, quantity="duration", old=timing.old, new=timing.new, unit="ns")
            judgement.add(verdict, message + advice * (verdict is Verdict.DRIFT), amounts=amounts)
    before, now = (reduce(merge_traces, side) for side in zip(*rounds, strict=True))
    comparison = compare_traces(before, now)
    for message in comparison.changes:
        judgement.add(None, message, amounts=comparison.amounts.get(message))
    untimed = {kernel.name for kernel in rounds[0][1].kernels()} - {timing.kernel for timing in timings}
    unchecked = [f"{labels['kernel', name]} has no time in both builds to compare" for name in sorted(untimed)]
    return replace(
        with_findings(result, judgement),
        baseline=replace(result.baseline, trace=before),
        timings=timings,
        unchecked=[*result.unchecked, *unchecked],
    )


def with_findings(result: CellResult, judgement: Judgement) -> CellResult:
    """The result with more findings in one stage, whose verdict can only get graver."""
    outcome = min(result.stages[judgement.stage], judgement.result(), key=lambda each: RANK[each.verdict])
    stages = result.stages | {judgement.stage: outcome}
    return replace(result, stages=stages, findings=[*result.findings, *judgement.findings])


def format_timing(timing: Timing) -> str:
    return (
        f"{microseconds(timing.old)} µs → {microseconds(timing.new)} µs, {timing.ratio:.3f}× "
        f"({timing.low:.3f}–{timing.high:.3f}, {count(timing.rounds, 'round')})"
    )
