"""Which of the failures that `release` found `fix` has an edit for, as opposed to a rule."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from harness.files import cache_folder
from harness.model.results import CellResult
from harness.release.causes import Occurrence
from harness.release.fix.checkout import Checkout
from harness.release.fix.proposals import Proposals

# Any number that is newer than the dropped ones will do for seeing whether there is an edit.
_SUPPORTED_ARCHITECTURE = 75


def keep_only_real_edits(occurrences: Iterable[Occurrence], cells: Sequence[CellResult], root: Path) -> None:
    checkout, results = Checkout(root, cache_folder()), {result.cell.key: result for result in cells}
    for each in occurrences:
        result = results[each.cells[0]]
        units = [unit for file in checkout.files_read(result) for unit in checkout.units(file)]
        if not Proposals(checkout, _SUPPORTED_ARCHITECTURE).for_error(each.diagnosis, result.cell.case, units):
            each.diagnosis = replace(each.diagnosis, fixable=None)
