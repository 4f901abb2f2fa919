"""What a difference, or the lack of a record, means with each kind of baseline."""

from collections.abc import Sequence

from msgspec.structs import replace

from harness.judge.causes import explains_a_move
from harness.judge.judgement import Comparison, Judgement
from harness.judge.observation import Observation
from harness.model.numbers import CHANGE_FACTOR, Severity
from harness.model.records import Evidence
from harness.model.settings import Case
from harness.model.verdicts import OPTIONAL_STAGES, RUN_STAGES, Stage, Verdict
from harness.text import count

NO_BASELINE = "no baseline is recorded"
SEEDS_SETTING = "seeds"
_UNDECIDED_SHOWN = 5
_LACKS = {
    Stage.TRACE.value: "has no trace, so only failed calls were checked; add one with: cuda-evidence record",
    Stage.BUFFERS.value: "has no buffers, so no kernel's result was checked; add them with: cuda-evidence record",
    SEEDS_SETTING: "has unpinned random seeds; to pin them: cuda-evidence record",
}


def predated(evidence: Evidence, case: Case) -> set[str]:
    """The stages and settings that are on by default today, and that these runs were recorded without.

    Such evidence stays valid. It is checked as it was recorded, a summary says what it lacks, and `record` adds that.
    """
    if evidence.run is None:
        return set()
    stages = {stage.value for stage in RUN_STAGES if stage not in OPTIONAL_STAGES and evidence.get(stage) is None}
    return stages | ({SEEDS_SETTING} if evidence.run.seeds == "free" and case.pins_seeds and not case.seeds else set())


def what_it_lacks(name: str) -> str:
    """Words that follow "the baseline", for a name from `predated`."""
    return _LACKS.get(name, f"has no {name} stage; add it with: cuda-evidence record")


class StoredPolicy:
    """Evidence that the harness recorded. Every fact must hold, and every measurement stay in its band."""

    def __init__(self, seen: Observation, stage: Stage) -> None:
        self.seen, self.stage = seen, stage

    @property
    def predates_stage(self) -> bool:
        """If so, nothing about this stage may hold the cell up, except a failure."""
        seen = self.seen
        return bool(seen.observed.run) and self.stage in predated(seen.baseline, seen.cell.case)

    @property
    def may_be_left_out(self) -> bool:
        """Whether it is skipped if it could not be observed. Digests need CUPTI, so `trace = false` excuses them."""
        is_untraceable = self.stage is Stage.BUFFERS and not (self.seen.cell.case.trace or self.seen.baseline.buffers)
        return is_untraceable or self.predates_stage

    @property
    def explained(self) -> bool:
        """The inputs differ, or the driver does on the same card, so a move is more than a drift."""
        before, now = self.seen.baseline.get(self.stage), self.seen.observed.get(self.stage)
        return bool(before and now and explains_a_move(before, now))

    def without_record(self, judgement: Judgement) -> None:
        if self.predates_stage and not self.seen.policy.full_samples:
            judgement.add(Verdict.SKIPPED, f"the baseline {what_it_lacks(self.stage)}")
        elif self.seen.policy.compares:
            judgement.add(Verdict.NEW, NO_BASELINE)

    def weigh(self, judgement: Judgement, comparison: Comparison) -> None:
        judgement.unchecked[:0] = comparison.unchecked
        judgement.unsteady, judgement.in_doubt = comparison.unsteady, bool(comparison.moves) or comparison.needs_samples
        for change in comparison.changes:
            judgement.facts_differ = True
            judgement.add_difference(Verdict.CHANGED, change)
        for note in comparison.notes:
            judgement.add(None, note)
        for remark in comparison.remarks:
            judgement.add_difference(None, remark)
        for move in comparison.moves:
            if move.confirmed:
                judgement.facts_differ |= not move.timed
                is_change = self.explained or move.factor > CHANGE_FACTOR
                judgement.add_difference(Verdict.CHANGED if is_change else Verdict.DRIFT, move)
            elif self.seen.policy.full_samples:
                # It decides nothing, but it is about to become the baseline.
                judgement.add_difference(None, move)


class ImportedPolicy(StoredPolicy):
    """An author's transcripts: few runs, of another machine and perhaps of other flags."""

    def without_record(self, judgement: Judgement) -> None:
        if self.seen.policy.full_samples:
            super().without_record(judgement)
        else:
            judgement.unchecked.append(f"{self.stage}: an imported transcript has nothing to compare this stage with")

    def weigh(self, judgement: Judgement, comparison: Comparison) -> None:
        # Nobody saw the transcript's results hold steady, so it must not keep `record` from replacing it.
        untimed = [move for move in comparison.moves if not move.timed]
        super().weigh(judgement, replace(comparison, moves=untimed, unsteady=False))
        self._add_undecided(judgement, comparison.undecided)
        has_band = self.seen.cell.case.compare.band is not None
        for move in (move for move in comparison.moves if move.timed):
            if move.confirmed and (move.factor > CHANGE_FACTOR or has_band):
                judgement.add_difference(Verdict.DRIFT, move)
            else:
                judgement.unchecked.append(f"{move}; an imported time is too rough to judge that")

    def _add_undecided(self, judgement: Judgement, lines: Sequence[str]) -> None:
        """A result that varies is a race or is random by design. After an edit, it is taken for the edit's doing."""
        if not lines:
            return
        verdict = Verdict.CHANGED if self.explained else Verdict.NEW
        judgement.facts_differ = True
        for line in lines[:_UNDECIDED_SHOWN]:
            message = f"{line} varies from run to run, and the transcript cannot show whether it always did"
            judgement.add(verdict, message)
        if more := len(lines[_UNDECIDED_SHOWN:]):
            judgement.add(None, f"and {count(more, 'more line')}")
        judgement.add(None, "this may be a race; if it is harmless, replace the transcript with: cuda-evidence record")


class AnotherBuildPolicy(StoredPolicy):
    """Worse fails, while better and merely different are remarks."""

    @property
    def predates_stage(self) -> bool:
        return False

    def without_record(self, judgement: Judgement) -> None:
        """The other build has only the stages that are compared. An obstacle says why it lacks one of those."""

    def weigh(self, judgement: Judgement, comparison: Comparison) -> None:
        # Times are compared in turns. What the builds printed at different moments says little.
        moves = [move for move in comparison.moves if not move.timed]
        worse = [change for change in comparison.changes if change.severity <= Severity.REGRESSION]
        super().weigh(judgement, replace(comparison, changes=worse, moves=moves))
        for change in comparison.changes:
            if change.severity > Severity.REGRESSION:
                judgement.add_difference(None, change)


class NoBaselinePolicy(StoredPolicy):
    def without_record(self, judgement: Judgement) -> None:
        judgement.add(Verdict.NEW, self.seen.baseline.unfit or NO_BASELINE)


def baseline_policy(seen: Observation, stage: Stage) -> StoredPolicy:
    baseline = seen.baseline
    if not baseline.is_fit_for(stage):
        return NoBaselinePolicy(seen, stage)
    if baseline.revision:
        return AnotherBuildPolicy(seen, stage)
    # A build may have been recorded beside an imported run.
    is_imported = baseline.imported and (stage is Stage.RUN or baseline.get(stage) is None)
    return (ImportedPolicy if is_imported else StoredPolicy)(seen, stage)


def judge_saved(stage: Stage, comparison: Comparison) -> Judgement:
    """Files that belong to no cell. No run can be repeated, so a move counts even where too few runs confirm it."""
    judgement = Judgement(stage, unchecked=comparison.unchecked)
    for verdict, differences in ((Verdict.CHANGED, comparison.changes), (Verdict.DRIFT, comparison.moves)):
        for difference in differences:
            judgement.add_difference(verdict, difference)
    for note in comparison.notes:
        judgement.add(None, note)
    return judgement
