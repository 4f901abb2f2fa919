"""Compares results by their names: benchmarks, tests, and the records of JSON and CSV."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from statistics import median
from typing import NamedTuple

from msgspec.structs import replace

from harness.judge.judgement import Comparison
from harness.judge.output.checks import faults, flat_pools
from harness.judge.output.differences import in_some_runs
from harness.judge.output.failure_text import matches_any
from harness.judge.output.fields import Field
from harness.judge.output.formats.document import Document, Item, Role
from harness.judge.output.formats.records import words_of
from harness.judge.output.labels import Context, names_a_spread
from harness.judge.output.movement import ObservedSeries, has_band, moves
from harness.judge.output.pools import pool
from harness.judge.output.rows import extents, quote
from harness.judge.output.series import Series, SeriesKind, Surroundings, classify, override
from harness.judge.output.vocabulary import TIMED, sounds_like_discrepancy
from harness.model.numbers import Severity
from harness.model.settings import CompareSettings
from harness.readers.units import Dimension


class Key(NamedTuple):
    result: str
    label: str

    def __str__(self) -> str:
        return ", ".join(filter(None, self))

    @property
    def family(self) -> str:
        """The key without its indices, which the elements of one list share."""
        return re.sub(r"\[\d+\]| #\d+", "[]", str(self))


class NamedResults:
    """The recorded runs' values by name, each classified as a fact, a measurement or noise."""

    def __init__(self, runs: Sequence[Document], settings: CompareSettings) -> None:
        self._runs = runs
        self._settings = settings
        self._items = [self._items_of(run) for run in runs]
        self.first = {key: item for key, item in self._items[0].items() if all(key in run for run in self._items)}
        # The values that some recorded runs lack.
        self._irregular = {key.family for run in self._items for key in run if key not in self.first}

    def _items_of(self, run: Document) -> dict[Key, Item]:
        results = run.results.items()
        items = {Key(name, label): item for name, result in results for label, item in result.items.items()}
        if ignore := self._settings.ignore:
            return {key: item for key, item in items.items() if not _is_picked(ignore, key, item, run)}
        return items

    @cached_property
    def series(self) -> dict[Key, Series]:
        units = [item.field.unit for item in self.first.values()]
        timed = any(unit and unit.dimension in TIMED for unit in units)
        found = {key: self._classified(key, timed) for key in self.first}
        lists = defaultdict(list)
        for key, series in found.items():
            if key.family != str(key):
                lists[key.family].append(series)
        for members in lists.values():
            pool(members)
        return found

    def _classified(self, key: Key, timed: bool) -> Series:
        item, label = self.first[key], words_of(re.sub(r"\[\d+\]", "", key.label))
        context = Context(label, "", "", item.field.unit, names_a_spread(label))
        series = Series(0, [run[key].field for run in self._items], context)
        series.kind = classify(series, Surroundings(timed, not timed and len(self._runs) > 1, timed, False))
        # With one run, only its fraction shows that a counter such as `flops` is a rate.
        guessed = item.role is Role.COUNTER and len(self._runs) == 1 and not item.field.value.is_integer()
        if series.numeric and (item.role is Role.TIMING or (guessed and not sounds_like_discrepancy(context))):
            series.kind, series.timed = SeriesKind.MEASUREMENT, item.role is Role.TIMING
        picked = (
            _is_picked(each, key, item, self._runs[0]) for each in (self._settings.facts, self._settings.measurements)
        )
        override(series, *picked, tolerance=self._settings.tolerance)
        return series

    def unchecked(self) -> list[str]:
        varying = (key.family for key, each in self.series.items() if each.kind is SeriesKind.RANDOM)
        return [
            *(f"{family} varies from run to run" for family in dict.fromkeys(varying)),
            *(f"{family} is not printed equally often in every run" for family in sorted(self._irregular)),
        ]

    def compare(self, candidate: Sequence[Document]) -> Comparison:
        found = Comparison()
        runs = [self._items_of(run) for run in candidate]
        observed: list[ObservedSeries] = []
        seen: list[tuple[str, Series, Sequence[Field]]] = []
        missing: dict[str, None] = {}
        for key, series in self.series.items():
            lacking = [key not in run for run in runs]
            if not any(lacking):
                fields = [run[key].field for run in runs]
                seen.append((key.family, series, fields))
                observed += self._check(key, series, fields, found)
            elif key.family not in self._irregular or not all(_has_family(run, key.family) for run in runs):
                gone = key.result and any(key.result not in run.results for run in candidate)
                missing[f"{key.result if gone else key} is missing{in_some_runs(lacking)}"] = None
        found.add(*missing, *(f"{name} varied, and is now one value throughout" for name in flat_pools(seen)))
        self._add_new(candidate, runs, found)
        found.moves = [
            replace(move, detail=move.detail + _direction(one)) for one, move in moves(observed, self._settings.band)
        ]
        return found

    def _check(self, key: Key, series: Series, fields: Sequence[Field], found: Comparison) -> Iterator[ObservedSeries]:
        recorded = series.fields[0]
        wrong = faults(series, fields, self._settings)
        if series.kind is SeriesKind.MEASUREMENT:
            wrong = [
                fault or (_base(field) != _base(recorded) or None) for fault, field in zip(wrong, fields, strict=True)
            ]
        elif (
            self.first[key].role is Role.PASSES and any(wrong) and all(each.value >= recorded.value for each in fields)
        ):
            found.notes.append(f"{key}: {recorded.text} → {fields[0].text}")
            return
        if any(wrong):
            field = next(field for field, fault in zip(fields, wrong, strict=True) if fault)
            # A test that is no longer skipped differs from its baseline, but is not worse.
            runs_now = recorded.text == "skipped" and all(each.text == "passed" for each in fields)
            runs_now |= key == ("the tests", "skipped") and all(each.value < recorded.value for each in fields)
            sentence = f"{key}: {quote(recorded.spelling)} → {quote(field.spelling)}{in_some_runs(wrong)}"
            found.add(sentence, severity=Severity.WORK if runs_now else Severity.RESULT)
            found.unsteady |= len(set(wrong)) > 1
        elif has_band(series):
            yield ObservedSeries(str(key), series, [series.value_of(field) for field in fields])

    def _add_new(self, candidate: Sequence[Document], runs: Sequence[dict[Key, Item]], found: Comparison) -> None:
        known = {name for run in self._runs for name in run.results}
        changes, notes = {}, {}
        for read, items in zip(candidate, runs, strict=True):
            for key in items:
                if key in self.first or key.family in self._irregular:
                    continue
                if key.result in known or not key.result:
                    changes[key] = f"{key} is new"
                elif read.results[key.result].addable:
                    notes[key.result] = f"{key.result} is new, and is not checked until it is recorded"
                else:
                    changes[Key(key.result, "")] = f"{key.result} is new"
        found.add(*changes.values())
        found.notes += notes.values()


def _has_family(items: dict[Key, Item], family: str) -> bool:
    return any(key.family == family for key in items)


def _base(field: Field) -> str:
    return field.unit.base if field.unit else ""


def _is_picked(patterns: Sequence[str], key: Key, item: Item, run: Document) -> bool:
    """Whether a pattern selects the value, by the line that it was printed in or by its name."""
    if not patterns:
        return False
    start, end = item.field.start, max(item.field.end, item.field.start + 1)
    if any(left < end and start < right for left, right in extents(patterns, run.printed[item.line])):
        return True
    return matches_any([pattern for pattern in patterns if not re.compile(pattern).groups], str(key))


def _direction(one: ObservedSeries) -> str:
    grew = median(one.values) > median(one.series.samples)
    if one.series.dimension in (Dimension.TIME, Dimension.CYCLES, Dimension.RATE):
        return ", which is " + ("faster" if grew == (one.series.dimension is Dimension.RATE) else "slower")
    return ""
