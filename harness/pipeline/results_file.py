"""Results as a file: the last check's, or those of another machine. While a check goes on, the file is a journal."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from harness.errors import UsageError
from harness.evidence.migration import decode_cells
from harness.files import STATE_FOLDER, read_text, state_folder, write_atomically
from harness.model.records import FORMAT
from harness.model.results import CellResult, Results
from harness.progress import Progress

_KIND = "cuda-evidence results"
_JOURNAL = "cuda-evidence journal"
_LAST = "last.json"


class _Envelope(msgspec.Struct):
    kind: str
    format: int
    sha256: str
    results: msgspec.Raw


def write_results(path: Path, results: Results) -> None:
    write_atomically(path, _line(_KIND, results))


def _line(kind: str, results: Results) -> bytearray:
    body = msgspec.json.encode(results)
    data = bytearray()
    msgspec.json.Encoder().encode_into(
        _Envelope(kind, FORMAT, hashlib.sha256(body).hexdigest(), msgspec.Raw(body)), data
    )
    data += b"\n"
    return data


class Journal:
    """A results file that is kept up to date. Cells that were not reached are `incomplete` in it.

    Its first line has every cell. Each later line replaces one, so a kill can cut only the last.
    """

    def __init__(self, path: Path, command: str, progress: Progress) -> None:
        self._path, self._command, self._progress = path, command, progress
        self._cells: dict[str, CellResult] = {}
        self._unreached: dict[str, CellResult] = {}
        self._is_open = False

    def begin(self, unreached: Sequence[CellResult]) -> None:
        self._unreached = {result.cell.key: result for result in unreached}
        # A device or a pipe cannot be written twice.
        if self._path.is_file() or not self._path.exists():
            with self._writing():
                write_atomically(self._path, _line(_JOURNAL, self._so_far()))
                self._is_open = True

    def add(self, result: CellResult) -> None:
        self._cells[result.cell.key] = result
        if self._is_open:
            with self._writing(), self._path.open("ab") as journal:
                journal.write(_line(_JOURNAL, Results(command=self._command, cells=[result])))

    def close_early(self) -> None:
        if self._is_open:
            with suppress(OSError):
                write_results(self._path, self._so_far())

    def close(self, results: Results) -> None:
        checked = {result.cell.key for result in results.cells}
        carried = [result for key, result in self._cells.items() if key not in checked]
        write_results(self._path, replace(results, cells=carried + results.cells))
        self._is_open = False

    def _so_far(self) -> Results:
        return Results(command=self._command, cells=list((self._unreached | self._cells).values()))

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """The runs go on after a fault here, since the file may be writable again by their end."""
        try:
            yield
        except OSError as error:
            self._is_open = False
            self._progress.note(f"{self._path} is not kept up to date any more: {error.strerror}")


def read_results(path: Path) -> Results:
    text = read_text(path)
    if not text.startswith(f'{{"kind":"{_JOURNAL}"'):
        return _decode(text, _KIND, path)
    first, *others = text.split("\n")
    results = _decode(first, _JOURNAL, path)
    cells = {result.cell.key: result for result in results.cells}
    for line in others:
        # The cell of a line that was cut short stays as the first line has it: not checked.
        with suppress(UsageError):
            cells |= {result.cell.key: result for result in _decode(line, _JOURNAL, path).cells}
    results.cells = list(cells.values())
    return results


def _decode(text: str, kind: str, path: Path) -> Results:
    remedy = "give a complete copy of the file that --results wrote"
    try:
        envelope = msgspec.json.decode(text, type=_Envelope)
        if envelope.format > FORMAT:
            raise UsageError(f"{path} is in the newer format {envelope.format}", "upgrade cuda-evidence")
        if envelope.kind != kind or hashlib.sha256(envelope.results).hexdigest() != envelope.sha256:
            raise UsageError(f"{path} does not match its own hash, so it was edited or damaged", remedy)
        return decode_cells(envelope.results, "cells", Results)
    except (msgspec.DecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not a complete results file ({error})", remedy) from error


def last_file(root: Path) -> Path:
    return state_folder(root) / _LAST


def forget_last(root: Path) -> None:
    """A check that is cut short must not leave an older one to be accepted in its place."""
    (root / STATE_FOLDER / _LAST).unlink(missing_ok=True)


def read_last(root: Path) -> Results:
    path = root / STATE_FOLDER / _LAST
    if not path.is_file():
        raise UsageError("this checkout has no results from a finished check", "run `cuda-evidence verify` first")
    return read_results(path)
