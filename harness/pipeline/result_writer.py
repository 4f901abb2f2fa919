"""Keeping each cell as it finishes, so that a check which is stopped loses no finished run."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from harness.errors import Unavailable
from harness.evidence.store import EvidenceStore
from harness.judge.verdict import missed_by
from harness.model.cell import Cell
from harness.model.results import CellResult, Results
from harness.pipeline.keep import keep
from harness.pipeline.machine import Options
from harness.pipeline.results_file import Journal, last_file
from harness.progress import Progress
from harness.stages.registry import stages_of
from harness.text import count


class ResultWriter:
    """Puts each result in the results file, and for a command that stores, in evidence/ too."""

    def __init__(
        self,
        options: Options,
        progress: Progress,
        *,
        results_file: Path | None = None,
        root: Path | None = None,
        diagnose: Callable[[CellResult], CellResult] = lambda result: result,
    ) -> None:
        """Nothing is stored without a `root`."""
        self._options, self._progress, self._diagnose = options, progress, diagnose
        self._results = Journal(results_file, options.command, progress) if results_file else None
        self._store = EvidenceStore(root) if root and options.policy.stores else None
        self._last: Journal | None = None
        self._kept: dict[str, CellResult] = {}
        self._lock = threading.Lock()

    def carry(self, earlier: Sequence[CellResult]) -> None:
        """These stay in the results file unless they are checked again."""
        for result in earlier:
            if self._results:
                self._results.add(result)

    def begin(self, cells: Sequence[Cell]) -> None:
        """Call this once the cells are built, so that a usage error overwrites no file."""
        missed = missed_by(Unavailable("the command was stopped before this cell finished"))
        unreached = [CellResult(cell=cell, stages=dict.fromkeys(stages_of(cell.case), missed)) for cell in cells]
        if self._store and cells:
            self._last = Journal(last_file(self._store.root), self._options.command, self._progress)
        for journal in filter(None, (self._results, self._last)):
            journal.begin(unreached)

    def take(self, result: CellResult) -> None:
        if not (self._results or self._store):
            return
        result, options = self._diagnose(result), self._options
        with self._lock:
            if self._results:
                self._results.add(result)
            if self._store and self._last:
                [kept] = keep(self._store, [result], facts_must_hold=options.policy.only_outdated, force=options.force)
                self._kept[kept.cell.key] = kept
                self._last.add(kept)

    def finish(self, results: Results) -> Results:
        """Write the files whole, and give the results as they are to be reported."""
        results = replace(results, cells=list(map(self._diagnose, results.cells)))
        if self._results:
            self._results.close(results)
        if self._last:
            results = replace(results, cells=[self._kept[result.cell.key] for result in results.cells])
            self._last.close(results)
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
                again = "run the command again" + ("" if self._options.policy.only_outdated else " with --resume")
                self._progress.note(f"stored {count(stored, 'cell')} before stopping; for the rest, {again}")
            raise
