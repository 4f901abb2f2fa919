"""Several runs' digests as one record, which is small enough to keep in git."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import takewhile

import msgspec
from msgspec.structs import replace

from harness.judge.buffers.rounding import with_run
from harness.model.records import Argument, Buffers, Contents, GpuResult, SampledLaunch
from harness.model.sums import fold_sums

# With its inputs and provenance, a stored record then stays under 20 KB.
_MOST_BYTES = 17_000


def merge_buffers(first: Buffers, later: Buffers) -> Buffers:
    pairs = line_up(first.results, later.results)
    irregular = pairs is None
    if pairs is None:
        pairs = common_start(first.results, later.results)
    launches = {each.key: each for each in later.launches}
    return replace(
        first,
        runs=first.runs + later.runs,
        results=[replace(old, contents=with_run(old.contents, new.contents)) for old, new in pairs],
        launches=[_with_launch(each, twin) for each in first.launches if (twin := launches.get(each.key))],
        irregular=first.irregular or irregular,
        unseen=sorted({*first.unseen, *later.unseen}),
    )


def _shape(result: GpuResult) -> tuple[str, int, int]:
    return result.origin, result.bytes, result.parts


def line_up(old: Sequence[GpuResult], new: Sequence[GpuResult]) -> list[tuple[GpuResult, GpuResult]] | None:
    """Pairs those of each size in their order, and by kernel if those are the same. None if one has no partner."""
    for key in (lambda each: (*_shape(each), each.kernel), _shape):
        if Counter(map(key, old)) == Counter(map(key, new)):
            waiting = defaultdict(list)
            for result in reversed(new):
                waiting[key(result)].append(result)
            return [(result, waiting[key(result)].pop()) for result in old]
    return None


def common_start(old: Sequence[GpuResult], new: Sequence[GpuResult]) -> list[tuple[GpuResult, GpuResult]]:
    return list(takewhile(lambda pair: _shape(pair[0]) == _shape(pair[1]), zip(old, new, strict=False)))


def paired_arguments(old: SampledLaunch, new: SampledLaunch) -> list[tuple[Argument, Argument]]:
    """A structure may hold several buffers, so one position may come up several times."""
    waiting = defaultdict(list)
    for each in reversed(new.arguments):
        waiting[each.position, each.bytes].append(each)
    return [(each, twins.pop()) for each in old.arguments if (twins := waiting[each.position, each.bytes])]


def held_after(argument: Argument) -> Contents | None:
    """None for what the launch left as it was, and varies."""
    return argument.after or (Contents(type="bytes", digest=argument.before) if argument.before else None)


def _with_launch(first: SampledLaunch, later: SampledLaunch) -> SampledLaunch:
    arguments = []
    for old, new in paired_arguments(first, later):
        a, b = held_after(old), held_after(new)
        after = with_run(a, b) if a and b and (old.after or new.after) else None
        arguments.append(replace(old, before=old.before if old.before == new.before else "", after=after))
    return replace(first, arguments=arguments)


def within_size(record: Buffers) -> Buffers:
    """Launches only locate a change, so they give way: first the detail of their sums, and then the later ones."""
    if len(msgspec.json.encode(record)) <= _MOST_BYTES:
        return record
    launches = [replace(each, arguments=list(map(_folded, each.arguments))) for each in record.launches]
    room, kept = _MOST_BYTES - len(msgspec.json.encode(replace(record, launches=[]))), set()
    for at in sorted(range(len(launches)), key=lambda at: launches[at].number):
        if (room := room - len(msgspec.json.encode(launches[at])) - 1) < 0:
            break
        kept.add(at)
    return replace(record, launches=[launches[at] for at in sorted(kept)])


def _folded(argument: Argument) -> Argument:
    after = argument.after
    return (
        replace(argument, after=replace(after, floats=fold_sums(after.floats))) if after and after.floats else argument
    )
