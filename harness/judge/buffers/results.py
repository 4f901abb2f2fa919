"""The verdict on what the kernels computed. It rests on the results; the launches only say where a change began."""

import math
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from msgspec.structs import replace

from harness.judge.buffers.elements import WrongElements
from harness.judge.buffers.locate import first_wrong, wrong_outputs
from harness.judge.buffers.rounding import (
    Likeness,
    are_comparable,
    error_size,
    excused_by_noise,
    is_unchecked,
    is_unsteady,
    likeness,
    tolerance_of,
)
from harness.judge.buffers.runs import common_start, line_up
from harness.judge.causes import explains_a_move
from harness.judge.judgement import Comparison, Judgement
from harness.judge.observation import Observation
from harness.model.baseline import OtherTarget
from harness.model.gpu_results import name_of
from harness.model.numbers import Difference, Severity
from harness.model.records import Buffers, Contents, GpuResult, Inputs
from harness.model.settings import BufferSettings
from harness.model.sums import varies_widely
from harness.model.verdicts import Stage
from harness.readers.kernel_names import function_name, unqualified
from harness.text import count

_RESULTS_SHOWN, _SCALAR_BYTES, _FEW_BYTES = 3, 8, 16
# The settings among a record's inputs that come from its target and toolkit.
_OF_THE_CELL = ("code", "toolkit", "packages")


def check(seen: Observation) -> Judgement:
    """Nothing in the data is wrong in itself. There may be remarks."""
    judgement, now, before = Judgement(Stage.BUFFERS), seen.observed.buffers, seen.baseline.applicable().buffers
    assert now
    judgement.unchecked += now.unseen
    kernels = now.uninitialised
    if kernels is None and before and not explains_a_move(before, now):
        kernels = before.uninitialised
    for kernel in (kernel for kernel in kernels or () if not _is_newly_uninitialised(seen)):
        judgement.add_difference(None, _uninitialised(kernel))
    if before is None and (other := _other_target(seen)):
        comparison = compare_buffers(other.buffers, now, seen.cell.case.buffers)
        found = [each.prefixed(f"against {other.title}: ") for each in comparison.changes + comparison.remarks]
        if not comparison.changes and checked_results(other.buffers, seen.cell.case.buffers):
            found.insert(0, Difference(what=f"the results match those recorded for {other.title}"))
        for difference in found:
            judgement.add_difference(None, difference)
    return judgement


def compare(seen: Observation) -> Comparison:
    before, now = seen.baseline.buffers, seen.observed.buffers
    assert before and now
    # A command's inputs need not list all that it imports.
    explained = explains_a_move(before, now) or bool(seen.baseline.revision and not seen.observed.build)
    comparison = compare_buffers(before, now, seen.cell.case.buffers, explained=explained, elements=seen.elements)
    if _is_newly_uninitialised(seen):
        worse = (_uninitialised(kernel).prefixed("worse: ") for kernel in now.uninitialised or ())
        comparison.changes += [replace(each, severity=Severity.REGRESSION) for each in worse]
    # Zeros in new memory would hide an initialisation that an edit has lost.
    comparison.needs_samples = explained and now.uninitialised is None
    return comparison


def _is_newly_uninitialised(seen: Observation) -> bool:
    """Kernels may have been renamed, so it is how many there are that counts."""
    before, now = seen.baseline.buffers, seen.observed.buffers
    if not (seen.baseline.revision and before and now) or before.uninitialised is None:
        return False
    return len(now.uninitialised or ()) > len(before.uninitialised)


def _uninitialised(kernel: str) -> Difference:
    whose = f"the results of {kernel}" if kernel else "the program's results"
    return Difference(what=f"{whose} depend on uninitialised device memory", kernel=kernel or None)


def _other_target(seen: Observation) -> OtherTarget | None:
    """Only if it was recorded from the same files and arguments."""
    other, now = seen.baseline.other_target, seen.observed.buffers
    if seen.baseline.buffers and seen.baseline.buffers.provenance.gpu:
        other = OtherTarget(seen.baseline.buffers.provenance.gpu.product, seen.baseline.buffers)
    return other if other and now and runs_alike(other.buffers.inputs, now.inputs) else None


def runs_alike(first: Inputs, second: Inputs) -> bool:
    a, b = (
        {name: text for name, text in each.settings.items() if name not in _OF_THE_CELL} for each in (first, second)
    )
    return (first.files, a) == (second.files, b)


def compare_buffers(
    before: Buffers,
    now: Buffers,
    settings: BufferSettings | None,
    *,
    explained: bool = True,
    elements: Mapping[int, WrongElements] | None = None,
) -> Comparison:
    """`explained` says that something differs which could change a result. `elements` are by place in `now.results`."""
    comparison, settings = Comparison(), settings or BufferSettings()
    was, ran = ([each for each in side.launches if not _is_ignored(each.kernel, settings)] for side in (before, now))
    if (pairs := result_pairs(before, now, settings)) is None:
        old, new = (_in_words(_kept(side.results, settings)) for side in (before, now))
        what = f"the results could not be compared, since they no longer line up: {old} → {new}"
        comparison.add(what, severity=Severity.REGRESSION)
        # A test that fails copies other data than one that passes.
        located = first_wrong(was, ran, (), settings.tolerance)
        comparison.changes += [located] if located and located.what.startswith("first wrong") else []
        return comparison
    spoiled = set[str]()
    for old_result, result in pairs:
        exact = (elements or {}).get(now.results.index(result))
        found = _compare_result(old_result, result, name_of(result, now), settings.tolerance, explained, exact)
        comparison.include(found)
        spoiled |= {old_result.contents.digest} if found.changes else set()
    comparison.unchecked += _left_out(before, now, settings)
    # A framework's kernels are not sampled. Where one gives a scalar, as in `allclose`, its input is the real result.
    sampled = {"", *(each.kernel for each in now.launches)}
    is_reduced = any(each.bytes <= _SCALAR_BYTES * each.parts and each.kernel not in sampled for each in now.results)
    hidden = wrong_outputs(was, ran, settings.tolerance, with_last=is_reduced) if explained else set()
    located = first_wrong(was, ran, spoiled or hidden, settings.tolerance)
    comparison.remarks = _first_few(comparison.remarks)
    if wrong := comparison.changes:
        if located is None and wrong[0].kernel:
            located = Difference(
                what=f"no sampled launch shows it; the last kernel before it was {wrong[0].kernel}",
                kernel=wrong[0].kernel,
            )
        comparison.changes = [*_first_few(wrong), *filter(None, [located])]
    elif hidden and located and located.what.startswith("first wrong"):
        how = "only a reduction of it reaches the host" if is_reduced else "the host can read it until it is reused"
        note = f"; {how}, so if it is scratch, name the kernel in buffers.ignore"
        comparison.changes.append(replace(located, detail=located.detail + note))
    elif (
        located
        and located.what.startswith("first wrong")
        and any(each.kernel == located.kernel for each in before.launches)
    ):
        what = located.what.removeprefix("first wrong: ")
        comparison.remarks.append(replace(located, what=f"no checked result differs, though the output of {what} does"))
    return comparison


def result_pairs(before: Buffers, now: Buffers, settings: BufferSettings) -> list[tuple[GpuResult, GpuResult]] | None:
    """None where they do not line up. If their number varied, they need only begin alike."""
    old, new = _kept(before.results, settings), _kept(now.results, settings)
    # Evidence of a program that copies back only flags may predate the check of what it leaves on the GPU.
    if old and all(each.origin != "held" for each in before.results):
        new = [each for each in new if each.origin != "held"]
    if before.irregular:
        return pairs if len(pairs := common_start(old, new)) == len(old) else None
    return None if now.irregular else line_up(old, new)


def checked_results(record: Buffers, settings: BufferSettings | None) -> list[GpuResult]:
    """Those that it holds a later run to."""
    settings = settings or BufferSettings()
    return [each for each in _kept(record.results, settings) if not is_unchecked(each.contents, settings.tolerance)]


def _compare_result(
    before: GpuResult, now: GpuResult, name: str, tolerance: float | None, explained: bool, exact: WrongElements | None
) -> Comparison:
    comparison, old, new = Comparison(), before.contents, now.contents
    found, unsteady = likeness(old, new, tolerance), is_unsteady(old, new, tolerance)
    if exact and not (old.others or unsteady) and (exact.count or are_comparable(old, new)):
        found = Likeness.WRONG if exact.count else Likeness.ROUNDING
    # With nothing changed, it was by luck that the recorded runs agreed so well.
    if (
        found is Likeness.WRONG
        and unsteady
        and not explained
        and (old.others or old.digest in (new.digest, *new.others))
    ):
        found = Likeness.UNCHECKED
    difference = Difference(kernel=now.kernel or None)
    differ, vary = ("differs", "varies") if name.startswith("1 ") else ("differ", "vary")
    if found is Likeness.UNCHECKED:
        comparison.unchecked.append(f"{name} {vary} from run to run")
    elif found is Likeness.ROUNDING:
        comparison.remarks.append(replace(difference, what=f"rounding: {name} {differ}{_by_how_much(old, new)}"))
    elif found is Likeness.WRONG and unsteady:
        remedy = (
            "; this may be a race, and if it is harmless, name the kernel in buffers.ignore or set buffers.tolerance"
        )
        comparison.changes.append(replace(difference, what=f"wrong results: {name} now {vary} from run to run{remedy}"))
        comparison.unsteady = True
    elif found is Likeness.WRONG and exact and exact.count:
        what = f"wrong results: {exact.count:,} of {name} {differ}, first at [{exact.first:,}]:"
        largest = f"; the largest error is {exact.largest:,.3g}" if exact.count > 1 and exact.largest else ""
        values = [each if math.isfinite(each) else None for each in (exact.old, exact.new)]
        shown = _told_apart(exact.old, exact.new)
        comparison.changes.append(
            replace(difference, what=what, shown=shown, detail=largest, old=values[0], new=values[1])
        )
    elif found is Likeness.WRONG:
        comparison.changes.append(replace(difference, what=f"wrong results: {name} {differ}{_by_how_much(old, new)}"))
    elif varies_widely(old, tolerance):
        comparison.unchecked.append(f"the order of {name} varies from run to run")
    elif old.floats and (excused := excused_by_noise(old)) > tolerance_of(old, tolerance) * old.floats.norm:
        comparison.unchecked.append(
            f"{name} {vary}, so an error below {excused / old.floats.norm:.1g} of their size passes"
        )
    return comparison


def _by_how_much(old: Contents, new: Contents) -> str:
    if old.floats and new.floats and old.floats.not_finite != new.floats.not_finite:
        return f": NaNs and infinities {old.floats.not_finite:,} → {new.floats.not_finite:,}"
    error = error_size(old, new)
    return f", by about {error / old.floats.norm:.1g} of their size" if error and old.floats and old.floats.norm else ""


def _told_apart(old: float, new: float) -> tuple[str, str]:
    if isinstance(old, int):
        return f"{old:,}", f"{new:,}"
    digits = next((digits for digits in range(3, 17) if f"{old:.{digits}g}" != f"{new:.{digits}g}"), 17)
    return f"{old:.{digits}g}", f"{new:.{digits}g}"


def _first_few(differences: Sequence[Difference]) -> list[Difference]:
    shown = list(differences[:_RESULTS_SHOWN])
    if more := len(differences[_RESULTS_SHOWN:]):
        shown[-1] = replace(shown[-1], detail=f"{shown[-1].detail}; so do {count(more, 'more result')}")
    return shown


def _left_out(before: Buffers, now: Buffers, settings: BufferSettings) -> list[str]:
    kept = _kept(now.results, settings)
    found = [f"buffers.ignore leaves out {name_of(each, now)}" for each in now.results if each not in kept]
    kernels = {each.kernel for each in now.results} | {each.kernel for each in now.launches}
    for pattern in settings.ignore:
        is_used = any(_is_ignored(kernel, BufferSettings(ignore=(pattern,))) for kernel in kernels)
        if not is_used and pattern not in map(_copy_name, now.results):
            found.append(f"buffers.ignore: {pattern!r} is no kernel, and no copy that is kept separately")
    written = [each.bytes for launch in now.launches for each in launch.arguments if each.after]
    if before.irregular:
        found.append(
            f"the number of results varies from run to run, so only the first {len(before.results):,} are checked"
        )
    elif not now.results:
        found.append("no result of a kernel was seen")
    elif all(each.bytes <= _FEW_BYTES * each.parts for each in before.results) and max(written, default=0) > _FEW_BYTES:
        found.append("only a few numbers leave the GPU, so an error that changes none of them may pass")
    return found


def _copy_name(result: GpuResult) -> str:
    """One of several copies that were added up cannot be left out alone."""
    return f"copy {result.number}" if result.origin == "copied" and result.parts == 1 else ""


def _is_ignored(kernel: str, settings: BufferSettings) -> bool:
    names = (kernel, function_name(kernel), unqualified(function_name(kernel))) if kernel and settings.ignore else ()
    return any(name == pattern or fnmatchcase(name, pattern) for name in names for pattern in settings.ignore)


def _kept(results: Sequence[GpuResult], settings: BufferSettings) -> list[GpuResult]:
    return [
        each for each in results if not _is_ignored(each.kernel, settings) if _copy_name(each) not in settings.ignore
    ]


def _in_words(results: Sequence[GpuResult]) -> str:
    parts = sum(each.parts for each in results)
    return f"{count(parts, 'result')} of {count(sum(each.bytes for each in results), 'byte')}" if results else "none"
