"""One or two transcripts cannot show what varies, so that is learned from today's runs, and they are held to it."""

from collections.abc import Sequence

from msgspec.structs import replace

from harness.judge.output.checks import faults, names_a_winner
from harness.judge.output.differences import Differences
from harness.judge.output.fields import Field
from harness.judge.output.movement import ObservedSeries
from harness.judge.output.rows import Row, Slot, collapse_spaces, contrast, labelled, quote
from harness.judge.output.series import Series, SeriesKind


class ImportedDifferences(Differences):
    """The model is of today's runs and the candidates are the transcripts, but messages still go from old to new."""

    _ONLY_IN_MODEL, _ONLY_IN_CANDIDATE = "is new", "is missing"

    def _contrast(self, modelled: str, candidate: str) -> str:
        return contrast(candidate, modelled)

    def _check_slot(self, position: int, rows: Sequence[Row | None]) -> None:
        slot = self._model.slots[position]
        # That the transcript equals today's first run settles nothing where the other runs differ from it.
        if not slot.steady and all(row and row.line is slot.row.line for row in rows):
            self._check_numbers(position, [row for row in rows if row])
        else:
            super()._check_slot(position, rows)

    def _check_irregular(self) -> None:
        super()._check_irregular()
        model = self._model
        rows = {row.line.shape: row for run in reversed(model.runs) for row in model.irregular_rows(run)}
        self._found.undecided += [
            f"line {row.number}: how often {quote(row.line.text)} is printed"
            for row in rows.values()
            if row.line.shape and not names_a_winner(row.line.text)
        ]

    def _note_winner(self, slot: Slot, rows: Sequence[Row]) -> None:
        if not slot.accepts(rows[0].line):
            self._found.notes.append(f"{self._both(slot, rows)} (chosen by timing)")

    def _check_numbers(self, position: int, rows: Sequence[Row]) -> None:
        slot = self._model.slots[position]
        found = labelled(slot, self._model.series(position))
        undecided = slot.words_vary and not names_a_winner(slot.row.line.text) and _alike(rows)
        for (label, series), fields in zip(found, slot.columns([row.line for row in rows]), strict=True):
            if self._differs(series, fields, label):
                self._changes.append((slot.row.number, self._both(slot, rows)))
                return
            undecided |= series.kind is SeriesKind.RANDOM and len({field.spelling for field in fields}) == 1
        if undecided:
            self._found.undecided.append(self._both(slot, rows))

    def _differs(self, series: Series, fields: Sequence[Field], label: str) -> bool:
        settings = self._model.settings
        if series.kind not in (SeriesKind.MEASUREMENT, SeriesKind.RANDOM, SeriesKind.SPREAD):
            return any(faults(series, fields, settings))
        before = replace(series, fields=fields, pool=None)
        if fields[0].unit != series.fields[0].unit:
            before.context = series.context._replace(unit=fields[0].unit)
        # It is today's numbers that may have vanished or blown up.
        if any(faults(before, series.fields, settings)):
            return True
        if series.kind is SeriesKind.MEASUREMENT and before.numeric:
            self._observed.append(ObservedSeries(label, before, list(map(before.value_of, series.fields))))
        return False

    def _both(self, slot: Slot, rows: Sequence[Row]) -> str:
        """Of today's lines and of the transcripts', two that differ."""
        pairs = ((old.line.text, new.line.text) for old in rows for new in slot.rows)
        old, new = next(
            (pair for pair in pairs if collapse_spaces(pair[0]) != collapse_spaces(pair[1])), (slot.row.line.text,) * 2
        )
        return f"line {slot.row.number}: {contrast(old, new) if old != new else quote(old)}"


def _alike(rows: Sequence[Row]) -> bool:
    return len({row.line.shape for row in rows}) == 1
