"""Judges each variant of a program three ways: by its output, by its digests and by all of its data."""

import shutil
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from benchmarks.buffers.edits import Edit
from harness.judge.buffers.elements import wrong_elements
from harness.judge.buffers.results import compare_buffers, result_pairs
from harness.judge.buffers.rounding import tolerance_of
from harness.judge.buffers.runs import within_size
from harness.judge.cell import has_failed
from harness.judge.run import compare_runs
from harness.model.elements import ELEMENT_TYPES
from harness.model.records import Buffers, GpuResult
from harness.model.verdicts import Stage
from harness.pipeline.cell_check import CellCheck
from harness.readers.buffers_log import ProcessLog, results_of
from harness.stages.buffers import ZERO, digested_run, opcodes_of
from harness.stages.registry import STAGES

# An element that is off by more than this share of its own size plus a typical one's is wrong.
_WRONG_BY = {"half": 2e-2, "bfloat16": 1e-1, "float": 1e-4, "double": 1e-9}


class Trial(Struct, kw_only=True):
    case: str
    kind: str
    kernel: str
    place: str
    # It ran out of time, as any program may on a crowded GPU.
    stopped: bool = False
    # It was stopped, or its digests could not be read.
    broke: bool = False
    # By the dumps. None where their results are not alike in number and size.
    is_wrong: bool | None = None
    printed: bool = False
    # The findings of the stage, with stored evidence and with both builds at hand.
    stored: list[str] = []
    against: list[str] = []
    blamed: str | None = None
    record: Buffers | None = None


class Dump(NamedTuple):
    record: Buffers
    results: list[tuple[GpuResult, Path | None]]


def observe(check: CellCheck, stage: Stage, times: int) -> None:
    for _ in range(times):
        setattr(check.seen.observed, stage, STAGES[stage].observe(check.launch, check.seen.observed))


def dump(check: CellCheck, sizes: Collection[int], folder: Path) -> Dump | None:
    """One run, with every result that has a digest of its own, none of them added up."""
    assert check.launch
    so_far = check.seen.observed
    with digested_run(check.launch, so_far, ZERO, sizes) as (run, written):
        if run.gap:
            return None
        shutil.copytree(written, folder, copy_function=shutil.move)
    logs = (ProcessLog(path.name, path.read_text(), opcodes_of(so_far)) for path in folder.iterdir() if not path.suffix)
    found = results_of(sorted(logs, key=ProcessLog.identity))
    files = [(result, folder / name if name and (folder / name).is_file() else None) for result, name in found]
    return Dump(within_size(run.record), files)


def _elements(result: GpuResult, path: Path) -> "np.ndarray":
    element = ELEMENT_TYPES[result.contents.type]
    return np.fromfile(path, element.dtype if result.bytes % element.size == 0 else "u1")


def wrong_results(first: Dump, second: Dump) -> set[int] | None:
    """The reference that the stage is measured against. It shares none of the stage's arithmetic."""
    if [each.bytes for each, _ in first.results] != [each.bytes for each, _ in second.results]:
        return None
    found = set()
    for at, ((result, old), (twin, new)) in enumerate(zip(first.results, second.results, strict=True)):
        if not (old and new) or (
            result.contents.digest == twin.contents.digest and old.read_bytes() == new.read_bytes()
        ):
            continue
        a, b = _elements(result, old), _elements(result, new)
        if result.contents.type == "bfloat16":
            a, b = ((side.astype("<u4") << 16).view("<f4") for side in (a, b))
        if (share := _WRONG_BY.get(result.contents.type)) is None:
            found |= {at} if (a != b).any() else set()
            continue
        with np.errstate(all="ignore"):
            usual = a[(a != 0) & (abs(a) < 1e18)].astype(float)
            typical = np.sqrt(np.mean(usual**2)) if len(usual) else 0
            found |= set() if np.allclose(b, a, rtol=share, atol=share * typical, equal_nan=True) else {at}
    return found


def try_variant(
    original: CellCheck, reference: Dump, varying: set[int], variant: CellCheck, edit: Edit, folder: Path
) -> Trial:
    before, case = original.seen.observed, original.seen.cell.case
    trial = Trial(case=case.name, kind=edit.kind, kernel=edit.kernel, place=edit.place)
    if edit.kernel or edit.kind == "block size":
        observe(variant, Stage.RUN, 1)
    else:
        variant.seen.observed.run = before.run
    assert before.run and before.buffers and variant.seen.observed.run and case.buffers
    sizes = {result.bytes for result, _ in reference.results}
    if variant.seen.observed.run.samples[0].stopped:
        return replace(trial, broke=True, stopped=True)
    if (now := dump(variant, sizes, folder)) is None:
        return replace(trial, broke=True)
    trial.printed = has_failed(variant.seen, Stage.RUN) or bool(
        compare_runs(case, before.run, variant.seen.observed.run).changes
    )
    wrong = wrong_results(reference, now)
    trial.is_wrong, trial.record = None if wrong is None else bool(wrong - varying), now.record
    stored = compare_buffers(before.buffers, now.record, case.buffers)
    against = compare_buffers(
        before.buffers, now.record, case.buffers, elements=_exactly(before.buffers, reference, now, original)
    )
    trial.stored, trial.against = list(map(str, stored.changes)), list(map(str, against.changes))
    trial.blamed = stored.changes[-1].kernel if stored.changes else None
    shutil.rmtree(folder)
    return trial


def _exactly(before: Buffers, reference: Dump, now: Dump, original: CellCheck) -> Mapping[int, object]:
    settings = original.seen.cell.case.buffers
    assert settings
    files: Sequence[dict[str, Path | None]] = [
        {each.contents.digest: path for each, path in side.results} for side in (reference, now)
    ]
    return {
        now.record.results.index(new): wrong_elements(
            _elements(old, a), _elements(old, b), old.contents, tolerance_of(old.contents, settings.tolerance)
        )
        for old, new in result_pairs(before, now.record, settings) or ()
        if old.contents.digest != new.contents.digest and old.contents.type == new.contents.type
        if (a := files[0].get(old.contents.digest)) and (b := files[1].get(new.contents.digest))
    }
