"""Keeping each cell as it finishes, so that a check which is stopped loses no finished run."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from harness.errors import Unavailable
from harness.evidence.store import EvidenceStore
from harness.judge.verdict import missed_by
from harness.model.cell import Cell
from harness.model.results import CellResult, Results, policy_of
from harness.pipeline.keep import keep
from harness.pipeline.results_file import add_to_journal, last_file, start_journal, write_results
from harness.progress import Progress
from harness.stages.registry import stages_of
from harness.text import count

_NOT_REACHED = "the command was stopped before this cell finished"


class _Journal:
    """A results file that is kept up to date. Cells that were not reached are `incomplete` in it."""

    def __init__(self, path: Path, command: str, progress: Progress) -> None:
        self._path, self._command, self._progress = path, command, progress
        self._cells: dict[str, CellResult] = {}
        self._is_open = False

    def begin(self, cells: Sequence[Cell]) -> None:
        unreached = missed_by(Unavailable(_NOT_REACHED))
        for cell in cells:
            self._cells.setdefault(
                cell.key, CellResult(cell=cell, stages=dict.fromkeys(stages_of(cell.case), unreached))
            )
        # A device or a pipe cannot be written twice.
        if self._path.is_file() or not self._path.exists():
            with self._writing():
                start_journal(self._path, self._so_far())
                self._is_open = True

    def add(self, result: CellResult) -> None:
        self._cells[result.cell.key] = result
        if self._is_open:
            with self._writing():
                add_to_journal(self._path, self._command, result)

    def close_early(self) -> None:
        if self._is_open:
            with suppress(OSError):
                write_results(self._path, self._so_far())

    def close(self, results: Results, dropped: Iterable[str]) -> None:
        cells = self._cells | {result.cell.key: result for result in results.cells}
        for key in dropped:
            if cells[key].reason == _NOT_REACHED:
                del cells[key]
        write_results(self._path, replace(results, cells=list(cells.values())))
        self._is_open = False

    def _so_far(self) -> Results:
        return Results(command=self._command, cells=list(self._cells.values()))

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """The runs go on after a fault here, since the file may be writable again by their end."""
        try:
            yield
        except OSError as error:
            self._is_open = False
            self._progress.note(f"{self._path} is not kept up to date any more: {error.strerror}")


class ResultWriter:
    """Puts each result in the results file, and for a command that stores, in evidence/ too."""

    def __init__(
        self,
        command: str,
        progress: Progress,
        *,
        results_file: Path | None = None,
        root: Path | None = None,
        force: bool = False,
        diagnose: Callable[[CellResult], CellResult] = lambda result: result,
    ) -> None:
        """Nothing is stored without a `root`."""
        self._purpose, self._progress, self._force, self._diagnose = policy_of(command), progress, force, diagnose
        self._results = _Journal(results_file, command, progress) if results_file else None
        self._store = EvidenceStore(root) if root and self._purpose.stores else None
        self._command = command
        self._last: _Journal | None = None
        self._planned: list[str] = []
        self._kept: dict[str, CellResult] = {}
        self._lock = threading.Lock()

    def carry(self, earlier: Sequence[CellResult]) -> None:
        """These stay in the results file unless they are checked again."""
        for result in earlier:
            if self._results:
                self._results.add(result)

    def begin(self, cells: Sequence[Cell]) -> None:
        """Call this once the cells are built, so that a usage error overwrites no file."""
        self._planned = [cell.key for cell in cells]
        if self._store and cells:
            self._last = _Journal(last_file(self._store.root), self._command, self._progress)
        for journal in filter(None, (self._results, self._last)):
            journal.begin(cells)

    def take(self, result: CellResult) -> None:
        if not (self._results or self._store):
            return
        result = self._diagnose(result)
        with self._lock:
            if self._results:
                self._results.add(result)
            if self._store and self._last:
                [kept] = keep(self._store, [result], facts_must_hold=self._purpose.only_outdated, force=self._force)
                self._kept[kept.cell.key] = kept
                self._last.add(kept)

    def finish(self, results: Results) -> Results:
        """Write the files whole, and give the results as they are to be reported."""
        results = replace(results, cells=list(map(self._diagnose, results.cells)))
        dropped = set(self._planned) - {result.cell.key for result in results.cells}
        if self._results:
            self._results.close(results, dropped)
        if self._last:
            results = replace(results, cells=[self._kept[result.cell.key] for result in results.cells])
            self._last.close(results, dropped)
        return results

    @contextmanager
    def guarding(self) -> Iterator[None]:
        """If the block is cut short, the journals become ordinary results files."""
        try:
            yield
        except BaseException:
            with self._lock:
                for journal in filter(None, (self._results, self._last)):
                    journal.close_early()
            if stored := sum(bool(result.stored) for result in self._kept.values()):
                again = "run the command again" + ("" if self._purpose.only_outdated else " with --resume")
                self._progress.note(f"stored {count(stored, 'cell')} before stopping; for the rest, {again}")
            raise
