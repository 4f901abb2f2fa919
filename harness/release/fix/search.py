"""Edit, build, and edit again until no error gives a new edit and no edit fails its proof."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from harness.judge.device_code import compare_device_code
from harness.model.milestones import passed
from harness.model.results import CellResult
from harness.model.verdicts import RUN_STAGES, Stage, Verdict
from harness.project.load import source_reader
from harness.readers.notebook import split_cell_name
from harness.release.causes import failures_of, series_of
from harness.release.diagnosis import Diagnosis
from harness.release.fix.checkout import Checkout
from harness.release.fix.edits import Edit, Rewrite
from harness.release.fix.proposals import Proposals
from harness.release.fix.trials import Checked, Trials
from harness.release.missing import HeaderLookup


class Failure(Struct):
    """`diagnosis` names a line of the original, and `edits` are those that wrote the line that the compiler named."""

    result: CellResult
    diagnosis: Diagnosis
    edits: list[Edit]


class Search:
    def __init__(self, checkout: Checkout, trials: Trials, lookup: HeaderLookup) -> None:
        self.checkout = checkout
        self._trials = trials
        self._lookup = lookup
        self._proposals = Proposals(checkout, trials.oldest_architecture())
        self._reads: dict[str, set[str]] = defaultdict(set)
        self.left_out: list[tuple[Edit, str]] = []
        self.original = self._noted(trials.build([]))
        self.failures = self._first_failures = self._failures(self.original)
        self.patched = self.original
        # What the patched device code and runs are compared with.
        self.reference = self.original
        self.recorded: Checked = {}
        self.ran: Checked = {}

    @property
    def edits(self) -> list[Edit]:
        return self._proposals.edits

    def touching(self, case: str) -> list[Edit]:
        return [edit for edit in self.edits if split_cell_name(edit.unit)[0] in self._reads[case]]

    def complete(self) -> None:
        if not self._propose():
            return
        while True:
            self.patched = self._noted(self._trials.build(self.edits)) if self.edits else self.original
            self.failures = self._failures(self.patched) if self.edits else self._first_failures
            if self._propose() or self._drop_needless():
                continue
            objections = (
                self._objections_to_builds()
                or self._objections_to_device_code()
                or self._unproven_edits()
                or self._objections_to_runs()
            )
            if not objections:
                return
            for edit, reason in objections.items():
                if edit.has_another_rewrite:
                    edit.choice += 1
                else:
                    self.edits.remove(edit)
                    self.left_out.append((edit, reason))

    def _noted(self, checked: Checked) -> Checked:
        for result in checked.values():
            self._reads[result.cell.case.name].update(self.checkout.files_read(result))
        return checked

    def _failures(self, checked: Checked) -> list[Failure]:
        source_line, texts, failures = source_reader(self._trials.root), self.checkout.patched(self.edits), []
        for series in series_of(list(checked.values())):
            for position, result in enumerate(series):
                for _, diagnosis in failures_of(result, source_line, self._lookup, series[:position]):
                    text, line = texts.get(self.checkout.editable(diagnosis.file or "") or ""), diagnosis.line
                    moved = replace(diagnosis, line=text.original_line(line)) if text and line else diagnosis
                    failures.append(Failure(result, moved, text.edits_on(line) if text and line else []))
        return failures

    def _was_broken(self, result: CellResult) -> bool:
        return self.original[result.cell.key].verdict is Verdict.FAILED

    def _propose(self) -> bool:
        found = False
        for failure in self.failures:
            if self._was_broken(failure.result):
                case = failure.result.cell.case
                units = [unit for file in sorted(self._reads[case.name]) for unit in self.checkout.units(file)]
                found |= self._proposals.for_error(failure.diagnosis, case, units)
        return found

    def _drop_needless(self) -> bool:
        """Whether there was a guess without which no build has another error."""
        known = len(self.edits)
        for edit in [each for each in self.edits if each.is_guess]:
            without = self._trials.build([each for each in self.edits if each is not edit])
            if all(_errors(result) <= _errors(self.patched[key]) for key, result in without.items()):
                self.edits.remove(edit)
            edit.is_guess = False
        return len(self.edits) < known

    def _objections_to_builds(self) -> dict[Edit, str]:
        objections: dict[Edit, str] = {}
        for failure in self.failures:
            if edit := self._culprit(failure):
                objections.setdefault(edit, f"with it, {failure.result.cell.title} fails: {_words(failure.diagnosis)}")
        if objections:
            return objections
        newly = next((each for each in self.failures if not self._was_broken(each.result)), None)
        if newly is None:
            return {}
        key, reason = newly.result.cell.key, f"fails: {_words(newly.diagnosis)}"
        build = self._trials.build
        return self._blame(newly.result, reason, lambda edits: build(edits, [key])[key].verdict is Verdict.FAILED)

    def _culprit(self, failure: Failure) -> Edit | None:
        """The edit whose own error stays, or else one that wrote the line of an error that is new."""
        diagnosis = failure.diagnosis
        place = (self.checkout.editable(diagnosis.file or ""), diagnosis.line)
        suspects = [edit for edit in self.edits if edit in failure.edits or place in edit.errors]
        if own := [edit for edit in suspects if (edit.rule, edit.name) == (diagnosis.rule, diagnosis.name)]:
            return own[0]
        was_there = any(
            (each.result.cell, each.diagnosis.message) == (failure.result.cell, diagnosis.message)
            for each in self._first_failures
        )
        if self._was_broken(failure.result) and (was_there or diagnosis.since):
            return None
        return max(suspects, key=lambda edit: edit.has_another_rewrite, default=None)

    def _blame(self, result: CellResult, reason: str, goes_wrong: Callable[[list[Edit]], bool]) -> dict[Edit, str]:
        """Bisects for the edit with which it goes wrong. Later edits go first, since they may complete earlier ones."""
        suspects = (self.touching(result.cell.case.name) or self.edits)[::-1]
        first = bisect_left(range(len(suspects) - 1), True, key=lambda last: goes_wrong(suspects[: last + 1]))
        return {suspects[first]: f"with it, {result.cell.title} {reason}"}

    def _objections_to_device_code(self) -> dict[Edit, str]:
        """Other architectures change device code, and so do moved lines through `__LINE__`: the original gets both."""
        retargeting = [edit for edit in self.edits if edit.retargets]
        shifting = [
            Edit(rule="", name="", title="", unit=unit, sites=[[Rewrite(text.shifts)]])
            for unit, text in self.checkout.patched(self.edits).items()
            if text.shifts
        ]
        moved = [key for key, result in self.patched.items() if device_changes(self.original[key], result)]
        harmless = [*retargeting, *shifting]
        self.reference = self.original | (self._trials.build(harmless, moved) if moved and harmless else {})
        objections: dict[Edit, str] = {}
        for key in moved:
            result = self.patched[key]
            changes = device_changes(self.reference[key], result)
            if changes and not objections.keys() & set(self.touching(result.cell.case.name)):

                def differs(edits: list[Edit], key: str = key) -> bool:
                    alone = self._trials.build(list(dict.fromkeys([*retargeting, *edits])), [key])
                    return bool(device_changes(self.reference[key], alone[key], lines_may_move=True))

                objections |= self._blame(result, f"has different device code: {changes[0]}", differs)
        return objections

    def _unproven_edits(self) -> dict[Edit, str]:
        objections = {}
        for edit in self.edits:
            results = [each for each in self.patched.values() if edit in self.touching(each.cell.case.name)]
            if unchecked := [each for each in results if each.verdict is Verdict.INCOMPLETE]:
                objections[edit] = f"{unchecked[0].cell.title} could not be checked: {unchecked[0].reason}"
            elif results and not any(passed(each, Stage.BUILD) or self._has_only_its_gap(each) for each in results):
                objections[edit] = "no case that uses it builds with any toolkit, so it cannot be tested"
        return objections

    def _has_only_its_gap(self, result: CellResult) -> bool:
        build = result.observed.build
        return bool(build and build.expected) and _errors(result) <= _errors(self.original[result.cell.key])

    def _objections_to_runs(self) -> dict[Edit, str]:
        self.recorded = self.ran = {}
        touched = [
            each for each in self.patched.values() if self.touching(each.cell.case.name) and passed(each, Stage.BUILD)
        ]
        if not touched or not self._trials.options.reaches(Stage.RUN):
            return {}
        has_gpu = any(each.cell.case.gpu for each in touched) and self._trials.has_gpu()
        if not (keys := [each.cell.key for each in touched if has_gpu or not each.cell.case.gpu]):
            return {}
        self.recorded = self._trials.record([key for key in keys if passed(self.original[key], Stage.BUILD)])
        self.ran = self._trials.run(self.edits, keys, self.recorded)
        for key, before in self.recorded.items():
            if difference := next(run_changes(before, self.ran[key]), None):

                def differs(edits: list[Edit], key: str = key) -> bool:
                    return any(run_changes(self.recorded[key], self._trials.run(edits, [key], self.recorded)[key]))

                return self._blame(before, f"runs differently: {difference}", differs)
        return {}


def device_changes(before: CellResult, after: CellResult, *, lines_may_move: bool = False) -> list[str]:
    old, new = before.observed.inspect, after.observed.inspect
    return list(map(str, compare_device_code(old, new, same_inputs=lines_may_move).changes)) if old and new else []


def run_changes(before: CellResult, after: CellResult) -> Iterator[str]:
    for stage in RUN_STAGES:
        outcome = after.stages.get(stage)
        if passed(before, stage) and outcome and outcome.verdict in (Verdict.FAILED, Verdict.CHANGED):
            yield outcome.reason or f"the {stage} stage {outcome.verdict}"


def _errors(result: CellResult) -> set[str]:
    return {error.message for error in result.observed.build.errors} if result.observed.build else set()


def _words(diagnosis: Diagnosis) -> str:
    return diagnosis.message if diagnosis.rule else diagnosis.title
