"""Which launch first went wrong, and which first read memory that nothing had written."""

from collections.abc import Collection, Iterator, Sequence

from msgspec.structs import replace

from harness.judge.buffers.rounding import Likeness, likeness
from harness.judge.buffers.runs import common_start, held_after, line_up, paired_arguments
from harness.model.numbers import Difference
from harness.model.records import Argument, Buffers, SampledLaunch
from harness.readers.trace_names import in_scope

# Today's launch, and its arguments in the baseline and today.
_LaunchPair = tuple[SampledLaunch, list[tuple[Argument, Argument]]]


def _pair_launches(before: Sequence[SampledLaunch], now: Sequence[SampledLaunch]) -> Iterator[_LaunchPair]:
    """In today's order. A kernel whose name is new is paired with one that is gone and was given the same."""
    old_tests, new_tests = (dict.fromkeys(each.test for each in side) for side in (before, now))
    # Where tests were renamed, moved or renumbered, they are paired in their order.
    was = dict(zip(new_tests, old_tests, strict=False)) if old_tests.keys() - new_tests.keys() else {}
    by_name = {each.key: each for each in before}
    old_names, new_names = ({each.kernel for each in side} for side in (before, now))
    gone = {(each.number, *_inputs(each)): each for each in before if each.kernel not in new_names}
    for launch in now:
        renamed = None if launch.kernel in old_names else gone.get((launch.number, *_inputs(launch)))
        if old := by_name.get((launch.kernel, launch.number, was.get(launch.test, launch.test)), renamed):
            yield launch, paired_arguments(old, launch)


def _inputs(launch: SampledLaunch) -> list[str]:
    return [each.before for each in launch.arguments]


def _output_likeness(old: Argument, new: Argument, tolerance: float | None) -> Likeness:
    """A buffer that neither side's launch wrote is no output."""
    a, b = held_after(old), held_after(new)
    return likeness(a, b, tolerance) if a and b and (old.after or new.after) else Likeness.SAME


def first_wrong(
    before: Sequence[SampledLaunch], now: Sequence[SampledLaunch], results: Collection[str], tolerance: float | None
) -> Difference | None:
    """`results` are the baseline's digests of those that are wrong. The launches that led to them are tried first."""
    needed, pairs = set(results), list(_pair_launches(before, now))
    leading = []
    for launch, arguments in reversed(pairs):
        if any(old.after and old.after.digest in needed for old, _ in arguments):
            needed.update(old.before for old, _ in arguments)
            leading.append((launch, arguments))
    found = _first_among(leading[::-1], tolerance)
    return found if found and found.what.startswith("first wrong") else _first_among(pairs, tolerance)


def wrong_outputs(
    before: Sequence[SampledLaunch], now: Sequence[SampledLaunch], tolerance: float | None, *, with_last: bool
) -> set[str]:
    """The baseline's digests of outputs that differ now, and that the host read or their test went no further with.

    A launch that writes a buffer may not have read it, so what the buffer held was a last output too.
    """
    last, read = set[tuple[str, str]](), set[str]()
    for launch, pairs in _pair_launches(before, now):
        last -= {(launch.test, old.before) for old, _ in pairs if not old.after}
        for old, new in pairs:
            if old.after and _output_likeness(old, new, tolerance) is Likeness.WRONG:
                if old.is_read_by_host or new.is_read_by_host:
                    read.add(old.after.digest)
                else:
                    last.add((launch.test, old.after.digest))
    return read | {digest for _, digest in last} if with_last else read


def _first_among(pairs: Sequence[_LaunchPair], tolerance: float | None) -> Difference | None:
    """The first launch whose output is wrong though its input matched, or else the nearest thing to that."""
    rounded, inherited, slight = set[str](), None, None
    for launch, arguments in pairs:
        differing = {old.before for old, new in arguments if old.before and new.before and old.before != new.before}
        for old, new in arguments:
            found = _output_likeness(old, new, tolerance)
            where = Difference(
                what=f"{launch.kernel}, launch {launch.number}, argument {new.position}{in_scope(launch.launched_by)}",
                kernel=launch.kernel,
            )
            if found is Likeness.WRONG and differing <= rounded:
                how = "differed only by rounding" if differing else "was the same"
                return replace(where.prefixed("first wrong: "), detail=f"; its input {how}")
            if found is Likeness.WRONG:
                why = "; its input differed too, so the cause is on the host or in a launch that was not sampled"
                inherited = inherited or replace(where.prefixed("first seen wrong: "), detail=why)
            elif found is Likeness.ROUNDING and old.after:
                rounded.add(old.after.digest)
                slight = (
                    slight
                    if differing
                    else replace(where.prefixed("first to differ: "), detail="; its input was the same")
                )
    return inherited or slight


def uninitialised_kernels(zeroed: Buffers, filled: Buffers, tolerance: float | None) -> list[str]:
    """Those whose results change with what new memory holds. What a buffer last held includes its unused parts."""
    sides = [[each for each in side.results if each.origin != "held"] for side in (zeroed, filled)]
    if (pairs := line_up(*sides)) is None and zeroed.irregular:
        pairs = common_start(*sides)
    wrong = [old for old, new in pairs or () if likeness(old.contents, new.contents, tolerance) is Likeness.WRONG]
    if pairs is not None and not wrong:
        return []
    # A launch that was given what an earlier one spoiled is not to blame.
    origins, spoiled = dict[str, None](), set[str]()
    for launch, arguments in _pair_launches(zeroed.launches, filled.launches):
        outputs = {
            old.after.digest
            for old, new in arguments
            if old.after and _output_likeness(old, new, tolerance) is Likeness.WRONG
        }
        if outputs and spoiled.isdisjoint(old.before for old, _ in arguments):
            origins[launch.kernel] = None
        spoiled |= outputs
    last_users = dict.fromkeys(each.kernel for each in wrong)
    return [name for name in last_users if name in origins] or list(origins)[:1] or list(last_users) or [""]
