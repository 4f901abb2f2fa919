"""Compare the device code of two builds."""

import difflib
from collections.abc import Iterator

from msgspec.structs import replace

from harness.judge.against import not_slower
from harness.judge.causes import explains_a_move
from harness.judge.judgement import Comparison, Judgement
from harness.judge.kernel_pairs import NAME_WIDTH, labeller, match_across_builds, pair_kernels
from harness.judge.observation import Observation
from harness.judge.resources import moved_resources, words_and_unit
from harness.judge.review import Review
from harness.judge.work import moved_work
from harness.model.numbers import Band, Difference, Number, Severity
from harness.model.provenance import input_differences
from harness.model.records import Evidence, Inspect, Kernel
from harness.model.settings import CaseSettings
from harness.model.verdicts import Stage, Verdict
from harness.readers.device_symbols import DATA
from harness.readers.listings import REMAINDER, UNREACHED, without_line_numbers
from harness.text import count, shorten


def check(seen: Observation) -> Judgement:
    judgement, case = Judgement(Stage.INSPECT), seen.cell.case
    assert seen.observed.inspect
    if case.inspects_loaded_code:
        unread = (shorten(each.name, NAME_WIDTH) for each in seen.observed.inspect.kernels if not each.code)
        judgement.unchecked += [f"device code: the driver did not hand over that of {name}" for name in unread]
    elif case.compiler == "nvrtc" and not seen.observed.inspect.embedded:
        remedy = 'name each instance of a template in flags, like "--name-expression=fill<float>"'
        judgement.add(Verdict.INCOMPLETE, f"NVRTC compiled no kernel; {remedy}")
    elif not seen.observed.inspect.embedded and (case.gpu or not case.runs):
        judgement.unchecked.append("device code: what was built holds none to inspect")
    if seen.baseline.lacks_program:
        over = {spill.what for spill in Review(budget=case.budget).findings(Inspect(), seen.observed.inspect)}
        for spill in Review().findings(Inspect(), seen.observed.inspect):
            if spill.what in over:
                judgement.add_difference(Verdict.CHANGED, spill)
            else:
                allowed = replace(spill, what=spill.what.removeprefix("worse: "), severity=Severity.WORK)
                judgement.add_difference(None, replace(allowed, detail="; the new case's own budget allows that"))
    return judgement


def compare(seen: Observation) -> Comparison:
    before, now, cell = seen.baseline.inspect, seen.observed.inspect, seen.cell
    assert before and now
    revision = seen.baseline.revision
    comparison = compare_device_code(before, now, same_inputs=not (revision or explains_a_move(before, now)))
    if not comparison.changes:
        return comparison
    review = Review(
        arch=cell.target.arch if cell.target else None,
        budget=cell.case.budget,
        traces=seen.rounds[0] if seen.rounds else (seen.baseline.trace, seen.observed.trace),
        not_slower=not_slower(seen),
    )
    found = review.findings(before, now)
    if revision:
        lost = (name for name in before.embedded if name not in now.embedded and not cell.case.inspects_loaded_code)
        found += [Difference(what=f"worse: it no longer embeds {name}", severity=Severity.REGRESSION) for name in lost]
        if settings := input_differences(replace(before.inputs, files=now.inputs.files), now.inputs):
            found.append(Difference(what=f"since {revision}: {'; '.join(settings)}", severity=Severity.WORK))
    comparison.changes[:0] = found
    return comparison


def numbers(evidence: Evidence, _: CaseSettings) -> Iterator[Number]:
    assert evidence.inspect
    label = labeller(evidence.inspect.kernels)
    for kernel in evidence.inspect.kernels:
        for name, amount in kernel.resources.items():
            words, unit = words_and_unit(name)
            yield Number(
                stage=Stage.INSPECT,
                kind="resource",
                name=name,
                label=f"{label(kernel)}: {words}",
                unit=unit,
                samples=[amount],
                band=Band(amount, amount),
                kernel=kernel.name,
                arch=kernel.arch,
            )


def compare_device_code(baseline: Inspect, candidate: Inspect, *, same_inputs: bool) -> Comparison:
    """`same_inputs` says that the two builds differ in nothing but comments and blank lines."""
    changes = []
    # Kernels of an architecture that came or went are not listed one by one.
    moved = set(baseline.embedded) ^ set(candidate.embedded)
    if moved:
        before, after = (", ".join(record.embedded) or "none" for record in (baseline, candidate))
        changes.append(Difference(what="embedded code", shown=(before, after)))
    if baseline.ptx_version and candidate.ptx_version and baseline.ptx_version != candidate.ptx_version:
        changes.append(Difference(what="PTX version", shown=(baseline.ptx_version, candidate.ptx_version)))
    pairs, removed, added = pair_kernels(baseline, candidate)
    label = labeller([*baseline.kernels, *candidate.kernels])
    for old, new in pairs:
        renamed = [f"was {shorten(old.name, NAME_WIDTH)}"] if old.name != new.name else []
        if differences := renamed + _differences(old, new, same_inputs):
            first = next(moved_resources(old, new), Difference(kernel=new.name))
            changes.append(replace(first, what=f"{label(new)}: {'; '.join(differences)}", shown=None, site=None))
    for kernels, verb in ((removed, "removed"), (added, "added")):
        for kernel in (kernel for kernel in kernels if kernel.arch not in moved):
            used = ", ".join(f"{words_and_unit(name)[0]} {n:,}" for name, n in kernel.resources.items() if n)
            detail = f" ({used})" if used and verb == "added" else ""
            noun = "" if kernel.name == UNREACHED else "kernel "
            changes.append(Difference(what=f"{label(kernel)}: {noun}{verb}", detail=detail, kernel=kernel.name))
    return Comparison(changes=[replace(change, severity=Severity.CODE) for change in changes])


def listing_diff(baseline: Inspect, candidate: Inspect) -> list[str]:
    """A unified diff for each kernel that differs. The builds may be from two toolkits, or for two targets."""
    if baseline.kernels == candidate.kernels:
        return []
    pairs, removed, added = match_across_builds(baseline, candidate)
    absent = Kernel(name="", arch="")
    lines: list[str] = []
    for old, new in [*pairs, *((kernel, absent) for kernel in removed), *((absent, kernel) for kernel in added)]:
        old_title, new_title = (
            f"{kernel.name} ({kernel.arch})" if kernel.name else "(absent)" for kernel in (old, new)
        )
        lines += difflib.unified_diff(old.listing, new.listing, old_title, new_title, lineterm="")
    return lines


def _differences(old: Kernel, new: Kernel, same_inputs: bool) -> list[str]:
    differences = list(map(str, moved_resources(old, new)))
    if (old.code, old.mix, old.listing) == (new.code, new.mix, new.listing):
        return differences
    may_be_lines = same_inputs and old.listing != new.listing and sum(old.mix.values()) == sum(new.mix.values())
    if may_be_lines and not differences and without_line_numbers(old.listing) == without_line_numbers(new.listing):
        return []
    code = [*moved_work(old, new)] or [*_operand_differences(old.listing, new.listing)]
    return differences + ([*code, *_data_differences(old.listing, new.listing)] or ["the code differs"])


def _operand_differences(old: list[str], new: list[str]) -> Iterator[str]:
    """For listings with as much work of each kind, where the first line that differs says most."""
    before, after = ([line for line in listing if not line.startswith(DATA)] for listing in (old, new))
    if len(before) != len(after):
        yield from (f"{line} is gone" for line in before if line.startswith(".") and line not in after)
        yield from (f"{line} is new" for line in after if line.startswith(".") and line not in before)
    elif differing := [(a, b) for a, b in zip(before, after, strict=True) if a != b]:
        if differing[0][0].startswith(REMAINDER):
            yield "the code differs beyond the stored listing"
            return
        first = " → ".join(shorten(line, 60) for line in differing[0])
        yield f"{count(len(differing), 'line')} changed: {first}" + (", …" if differing[1:] else "")


def _data_differences(old: list[str], new: list[str]) -> Iterator[str]:
    lines = {line for line in set(old) ^ set(new) if line.startswith(DATA)}
    if names := sorted({line.removeprefix(DATA).partition(" = ")[0] for line in lines}):
        yield f"data changed: {shorten(', '.join(names), NAME_WIDTH)}"
