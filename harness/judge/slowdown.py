"""Why a kernel is slower: which of its counters moved, and at which instruction."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from harness.model.numbers import Difference, Site
from harness.model.results import Finding
from harness.model.tracing import DURATION
from harness.model.verdicts import Stage, Verdict
from harness.readers.kernel_names import short_name
from harness.readers.ncu_source import CountedInstruction
from harness.readers.work import classify
from harness.text import shorten

# A counter is named if it is this many times worse than in the other build, or, with only one build, than its ideal.
_MOVED, _WASTEFUL = 1.1, 1.5


class Counters(NamedTuple):
    """One launch. `occupancy` is the achieved one, in percent."""

    code: Sequence[CountedInstruction]
    occupancy: float


# Costs that have an ideal, by the kind of work that they are counted for. Divergence is counted for all.
_WASTES = {
    "global_load": "sectors a request in global loads",
    "global_store": "sectors a request in global stores",
    "shared_load": "bank conflicts in shared loads",
    "shared_store": "bank conflicts in shared stores",
    "": "active threads a warp (divergence)",
}


def slower_kernels(findings: Iterable[Finding]) -> dict[str, Difference]:
    """Those whose time made the trace `changed`."""
    moves = (each.difference for each in findings if each.stage is Stage.TRACE and each.verdict is Verdict.CHANGED)
    return {
        each.kernel: each
        for each in moves
        if each and each.kernel and each.quantity == DURATION and (each.new or 0) > (each.old or 0)
    }


def causes_of(slower: Difference, before: Counters | None, now: Counters, arch: str) -> list[Difference]:
    """The worst first. Each ranks with the slowdown that it explains. `arch` is that of the code that ran."""
    label = shorten(short_name(slower.kernel or ""), 120)
    return [
        replace(
            slower,
            what=f"{label}: {words}",
            quantity=words,
            old=old if before else None,
            new=new,
            unit=None,
            band=None,
            shown=(_format(old), _format(new)) if before else None,
            detail="" if before else f" {_format(new)}, where the ideal is {_format(old)}",
            site=Site(arch=arch, offset=offset),
        )
        for _, words, old, new, offset in sorted(_moves(before, now), key=lambda move: -move[0])
    ]


def _moves(before: Counters | None, now: Counters) -> Iterator[tuple[float, str, float, float, int | None]]:
    """How many times worse each is, its words, its figure before (or at best) and now, and the instruction to blame."""
    for kind, words in _WASTES.items():
        old, new = (dict(_costs(side, kind)) for side in (before, now))
        if not new:
            continue
        (had, was), (has, figure) = _waste(old or new, kind, at_best=not old), _waste(new, kind)
        if has / had >= (_MOVED if before else _WASTEFUL):
            # An instruction that cost just as much before is not the news.
            known = set(old.values())
            worst = max(new, key=lambda each: (new[each] not in known, new[each][0] - new[each][1]))
            yield has / had, words, was, figure, worst.offset
    if before is None:
        return
    had, has = (sum(each.executed for each in side.code) for side in (before, now))
    if has >= had * _MOVED:
        yield has / had, "executed instructions", had, has, max(now.code, key=lambda each: each.executed).offset
    if before.occupancy >= now.occupancy * _MOVED > 0:
        yield before.occupancy / now.occupancy, "achieved occupancy (%)", before.occupancy, now.occupancy, None


def _costs(side: Counters | None, kind: str) -> Iterator[tuple[CountedInstruction, tuple[int, int]]]:
    """Each instruction of this kind that ran, with its cost and its ideal."""
    for each in side.code if side else ():
        costs = (each.sectors, each.ideal_sectors) if "global" in kind else (each.wavefronts, each.ideal_wavefronts)
        costs = costs if kind else (32 * each.executed, each.threads)
        if each.executed and all(costs) and kind in ("", (classify(each.text) or ("",))[0]):
            yield each, costs


def _waste(costs: dict[CountedInstruction, tuple[int, int]], kind: str, at_best: bool = False) -> tuple[float, float]:
    """How many times its ideal it costs, and the figure to show."""
    cost, ideal = map(sum, zip(*costs.values(), strict=True))
    cost, executed = ideal if at_best else cost, sum(each.executed for each in costs)
    return cost / ideal, cost / executed if "global" in kind else cost - ideal if kind else 32 * ideal / cost


def _format(figure: float) -> str:
    return f"{figure:,.1f}".removesuffix(".0")
