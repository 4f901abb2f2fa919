"""Why a kernel is slower: which of its counters moved, and at which instruction."""

from collections.abc import Callable, Iterable, Iterator, Sequence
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


class _Waste(NamedTuple):
    """A cost that has an ideal."""

    words: str
    # The kind of work that it is counted for; None for all.
    kind: str | None
    # An instruction's cost, and its ideal.
    costs: Callable[[CountedInstruction], tuple[int, int]]
    # The figure to show, from the totals of those and of executed instructions.
    figure: Callable[[int, int, int], float]


_SECTORS = (lambda each: (each.sectors, each.ideal_sectors), lambda cost, _, requests: cost / requests)
_CONFLICTS = (lambda each: (each.wavefronts, each.ideal_wavefronts), lambda cost, ideal, _: cost - ideal)
_DIVERGENCE = (lambda each: (32 * each.executed, each.threads), lambda cost, threads, _: 32 * threads / cost)
_WASTES = (
    _Waste("sectors a request in global loads", "global_load", *_SECTORS),
    _Waste("sectors a request in global stores", "global_store", *_SECTORS),
    _Waste("bank conflicts in shared loads", "shared_load", *_CONFLICTS),
    _Waste("bank conflicts in shared stores", "shared_store", *_CONFLICTS),
    _Waste("active threads a warp (divergence)", None, *_DIVERGENCE),
)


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
    for waste in _WASTES:
        old, new = (_counted(side, waste) for side in (before, now))
        if not new:
            continue
        cost, ideal, executed = _totals(new, waste)
        was = _totals(old, waste) if old else (ideal, ideal, executed) if waste.kind else (cost, cost, executed)
        if (factor := cost / ideal / (was[0] / was[1])) >= (_MOVED if before else _WASTEFUL):
            # An instruction that cost just as much before is not the news.
            known = set(map(waste.costs, old))
            worst = max(new, key=lambda each: ((costs := waste.costs(each)) not in known, costs[0] - costs[1]))
            yield factor, waste.words, waste.figure(*was), waste.figure(cost, ideal, executed), worst.offset
    if before is None:
        return
    had, has = (sum(each.executed for each in side.code) for side in (before, now))
    if has >= had * _MOVED:
        yield has / had, "executed instructions", had, has, max(now.code, key=lambda each: each.executed).offset
    if before.occupancy >= now.occupancy * _MOVED > 0:
        yield before.occupancy / now.occupancy, "achieved occupancy (%)", before.occupancy, now.occupancy, None


def _counted(side: Counters | None, waste: _Waste) -> list[CountedInstruction]:
    code = (each for each in (side.code if side else ()) if each.executed and all(waste.costs(each)))
    return [each for each in code if waste.kind in (None, (classify(each.text) or ("",))[0])]


def _totals(code: Sequence[CountedInstruction], waste: _Waste) -> tuple[int, int, int]:
    costs, ideals = zip(*map(waste.costs, code), strict=True)
    return sum(costs), sum(ideals), sum(each.executed for each in code)


def _format(figure: float) -> str:
    return f"{figure:,.1f}".removesuffix(".0")
