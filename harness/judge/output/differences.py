"""Match candidate runs to the model line by line, and gather what differs."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from operator import attrgetter

from harness.judge.judgement import Comparison
from harness.judge.output.alignment import paired
from harness.judge.output.checks import DIVERGED_FACTOR, WinnerLines, faults, flat_pools
from harness.judge.output.fields import Field, ParsedLine
from harness.judge.output.model import Model
from harness.judge.output.movement import ObservedSeries, has_band, moves
from harness.judge.output.rows import Excerpt, Row, Slot, collapse_spaces, contrast, extents, labelled, quote
from harness.judge.output.series import Series

_UNSTEADY = "; this may be a race, and if it is harmless, name it in compare.ignore or set compare.tolerance"


class Differences:
    """One comparison: `result` makes it."""

    _ONLY_IN_MODEL, _ONLY_IN_CANDIDATE = "is missing", "is new"

    def __init__(self, model: Model, candidate: Sequence[Excerpt]) -> None:
        self._model = model
        self._runs = list(map(model.read, candidate))
        self._changes: list[tuple[int, str]] = []
        self._observed: list[ObservedSeries] = []
        self._seen: list[tuple[Row, Series, Sequence[Field]]] = []
        self._winner_lines = WinnerLines(model)
        self._found = Comparison()

    def result(self) -> Comparison:
        placed, added = zip(*map(self._place, self._runs), strict=True)
        for position, rows in enumerate(zip(*placed, strict=True)):
            self._check_slot(position, rows)
        self._report_added(added)
        self._check_irregular()
        for row in flat_pools(self._seen):
            self._change(row.number, f"the numbers from {quote(row.line.text)} on varied, and are now all equal", [])
        self._found.add(*(message for _, message in sorted(self._changes, key=lambda change: change[0])))
        self._found.moves += [move for _, move in moves(self._observed, self._model.settings.band)]
        return self._found

    def _place(self, run: Sequence[Row]) -> tuple[Sequence[Row | None], list[Row]]:
        """The run's row for each slot, and the rows that have no slot."""
        slots = self._model.slots
        rows = self._model.layout.arrange(run)
        if len(rows) == len(slots) and self._fits_in_order(rows):
            return rows, []
        pairs = list(paired([slot.row for slot in slots], rows, attrgetter("line.identity"), attrgetter("line.shape")))
        return [new for old, new in pairs if old], [new for old, new in pairs if new and not old]

    def _fits_in_order(self, rows: Sequence[Row]) -> bool:
        """Among sorted lines, one that changed shifts the others, and aligning them names the right one."""
        pairs = [pair for pair in zip(self._model.slots, rows, strict=True) if pair[0].row.line is not pair[1].line]
        shifted = sum(
            slot.steady and slot.row.line.identity != row.line.identity and self._model.layout.is_unordered(row)
            for slot, row in pairs
        )
        return shifted < 2 and all(slot.accepts(row.line) for slot, row in pairs)

    def _check_slot(self, position: int, rows: Sequence[Row | None]) -> None:
        slot = self._model.slots[position]
        lines = [row.line for row in rows if row]
        if len(lines) == len(rows):
            if all(line is slot.row.line for line in lines):
                return
            if self._winner_lines.explains(slot, lines):
                self._note_winner(slot, [row for row in rows if row])
                return
        number, recorded = slot.row.number, slot.row.line.text
        wrong = [None if row and slot.accepts(row.line) else (row and row.line.shape,) for row in rows]
        if any(wrong):
            row = next(row for row, fault in zip(rows, wrong, strict=True) if fault)
            difference = self._contrast(recorded, row.line.text) if row else f"{quote(recorded)} {self._ONLY_IN_MODEL}"
            self._change(number, difference, wrong)
        else:
            self._check_numbers(position, [row for row in rows if row])

    def _contrast(self, modelled: str, candidate: str) -> str:
        return contrast(modelled, candidate)

    def _note_winner(self, slot: Slot, rows: Sequence[Row]) -> None:
        self._found.moves += filter(None, [self._winner_lines.move(slot, [row.line for row in rows])])

    def _check_numbers(self, position: int, rows: Sequence[Row]) -> None:
        model = self._model
        slot = model.slots[position]
        found = labelled(slot, model.series(position))
        reported = False
        for (label, series), fields in zip(found, slot.columns([row.line for row in rows]), strict=True):
            wrong = faults(series, fields, model.settings)
            if series.pool and not any(wrong):
                self._seen.append((slot.row, series, fields))
            if any(wrong):
                run = next(index for index, fault in enumerate(wrong) if fault)
                if not reported:
                    at = (series.fields[0].start, fields[run].start)
                    self._change(slot.row.number, contrast(slot.row.line.text, rows[run].line.text, at), wrong)
                reported = True
                self._found.unsteady |= len(set(wrong)) > 1
            elif has_band(series):
                values = [series.value_of(field) for field in fields]
                self._observed.append(ObservedSeries(label, series, values))

    def _change(self, number: int, difference: str, by_run: Sequence[Hashable]) -> None:
        if len(set(by_run)) > 1:
            difference += in_some_runs(by_run) + ("" if self._found.unsteady else _UNSTEADY)
            self._found.unsteady = True
        self._changes.append((number, f"line {number}: {difference}"))

    def _report_added(self, added: Sequence[Sequence[Row]]) -> None:
        """A line is reported once, though its numbers differ from run to run."""
        rows: defaultdict[tuple[str, int], list[Row]] = defaultdict(list)
        for run in added:
            seen: Counter[str] = Counter()
            for row in run:
                seen[row.line.shape] += 1
                rows[row.line.shape, seen[row.line.shape]].append(row)
        for row, *others in rows.values():
            runs = f" (in {len(others) + 1} of {len(added)} runs)" if len(others) + 1 < len(added) else ""
            self._changes.append(
                (row.number, f"line {row.number}: {quote(row.line.text)} {self._ONLY_IN_CANDIDATE}{runs}")
            )

    def _check_irregular(self) -> None:
        """Lines whose number varies must still be there if every recorded run had one, and must not blow up."""
        model = self._model
        if not model.layout.irregular:
            return
        printed = [{row.line.shape: row for row in model.irregular_rows(run)} for run in model.runs]
        present = [{row.line.shape: row for row in model.irregular_rows(run)} for run in self._runs]
        for shape, row in printed[0].items():
            missing = [shape not in shapes for shapes in present]
            if not all(shape in recorded for recorded in printed):
                continue
            if any(missing):
                self._change(row.number, f"{quote(row.line.text)} {self._ONLY_IN_MODEL}", missing)
                continue
            last = [found[shape].line for found in present]
            wrong = [_outgrows(line, [recorded[shape].line for recorded in printed]) for line in last]
            if any(wrong):
                self._change(row.number, self._contrast(row.line.text, last[wrong.index(True)].text), wrong)


def _outgrows(line: ParsedLine, recorded: Sequence[ParsedLine]) -> bool:
    """Whether a fraction with no unit, such as the last residual of a solver, grew a thousandfold."""
    columns = zip(line.fields, *(each.fields for each in recorded), strict=True)
    return any(
        abs(new.value) > max(max(abs(field.value), field.step) for field in old) * DIVERGED_FACTOR
        for new, *old in columns
        if not new.unit and not any(field.whole for field in old)
    )


def in_some_runs(by_run: Sequence[Hashable]) -> str:
    """Words for a difference that the runs do not share. `by_run` is false for a run that has none."""
    runs = sum(map(bool, by_run))
    if len(set(by_run)) < 2:
        return ""
    return f" (in {runs} of {len(by_run)} runs)" if runs < len(by_run) else " (and it varies from run to run)"


def pinned_changes(first: Sequence[str], candidate: Sequence[Sequence[str]], facts: Sequence[str]) -> list[str]:
    """What `compare.facts` names must be printed in every run, even if it varied while recording."""

    def pinned(transcript: Sequence[str]) -> Counter[str]:
        return Counter(collapse_spaces(text[start:end]) for text in transcript for start, end in extents(facts, text))

    expected = pinned(first)
    for found in map(pinned, candidate):
        changes = [f"{quote(text)} is missing" for text in expected - found]
        changes += [f"{quote(text)} is new" for text in found - expected]
        if changes:
            return changes
    return []
