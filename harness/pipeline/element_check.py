"""Runs two builds once more, to compare the results whose digests differ element by element."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.judge.buffers.elements import WrongElements, wrong_elements
from harness.judge.buffers.results import result_pairs
from harness.judge.buffers.rounding import tolerance_of
from harness.judge.observation import Observation
from harness.machine.launch import Launch
from harness.model.elements import ELEMENT_TYPES
from harness.model.records import Evidence, GpuResult
from harness.stages.buffers import NO_FILL, ZERO, digested_run

if TYPE_CHECKING:
    from numpy.typing import NDArray


def compare_elements(seen: Observation, launches: tuple[Launch, Launch]) -> dict[int, WrongElements]:
    """By their places among today's results. A result that is left out is judged by its digest."""
    before, now, settings = seen.baseline.buffers, seen.observed.buffers, seen.cell.case.buffers
    if not (before and now and settings):
        return {}
    differing = [
        (old, new)
        for old, new in result_pairs(before, now, settings) or ()
        if old.contents.digest != new.contents.digest and old.parts == 1 and not old.contents.others
        if old.contents.type == new.contents.type
    ]
    if not differing:
        return {}
    sizes, found = {old.bytes for old, _ in differing}, {}
    with (
        _dumps(launches[0], seen.baseline, sizes) as old_files,
        _dumps(launches[1], seen.observed, sizes) as new_files,
    ):
        for old, new in differing:
            # A run that gave other bits this time says nothing of the one that is being judged.
            if (a := old_files.get(old.contents.digest)) and (b := new_files.get(new.contents.digest)):
                tolerance = tolerance_of(old.contents, settings.tolerance)
                found[now.results.index(new)] = wrong_elements(
                    _elements(a, old), _elements(b, new), old.contents, tolerance
                )
    return found


@contextmanager
def _dumps(launch: Launch, so_far: Evidence, sizes: Collection[int]) -> Iterator[dict[str, Path]]:
    """The files that are whole, by the digests of what they hold."""
    fill = NO_FILL if so_far.buffers and so_far.buffers.unfilled else ZERO
    with digested_run(launch, so_far, fill, sizes) as (run, folder):
        files = ((result, folder / name) for result, name in run.pieces if name)
        yield {
            each.contents.digest: path for each, path in files if path.is_file() and path.stat().st_size == each.bytes
        }


def _elements(path: Path, result: GpuResult) -> "NDArray[Any]":
    import numpy as np

    element = ELEMENT_TYPES[result.contents.type]
    return np.memmap(path, element.dtype if result.bytes % element.size == 0 else "u1", mode="r")
