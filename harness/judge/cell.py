"""A cell's verdict: every stage against its baseline, then the claims."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from harness.evidence.records import Evidence, StageRecord
from harness.judge import causes
from harness.judge.build import judge_build
from harness.judge.expectations import Ending, describe, hold_to
from harness.judge.results import CellResult, ClaimResult, Finding, StageResult
from harness.judge.run import judge_run
from harness.judge.stage import Judgement
from harness.plan.cell import Cell
from harness.plan.scope import applies, features_in, unmet_capability
from harness.plan.selection import stages_of
from harness.project.schema import Expectation
from harness.verdicts import Stage, Verdict

GPU_STAGES = (Stage.RUN, Stage.PROFILE, Stage.SANITIZE)
NO_BASELINE = "no baseline is recorded"


@dataclass(kw_only=True)
class Observation:
    """All that the stages have found out about a cell so far."""

    cell: Cell
    baseline: Evidence
    # Today's fingerprint of each stage, observed or not.
    fingerprints: Mapping[Stage, str]
    observed: Evidence = field(default_factory=Evidence)
    # Stages that gave no record to judge, and why.
    missed: dict[Stage, StageResult] = field(default_factory=dict)
    features: frozenset[str] = frozenset()
    # Why the baselines of the GPU stages do not apply to this GPU, if they do not.
    stranger: str | None = None

    @property
    def toolkit_version(self) -> str | None:
        return self.observed.build.provenance.cuda if self.observed.build else None

    def expectations(self, stage: Stage) -> list[Expectation]:
        expect = self.cell.case.expect
        return [each for each in expect if each.stage == stage and applies(each, self.cell, self.toolkit_version)]


def judge_cell(seen: Observation) -> CellResult:
    result = CellResult(cell=seen.cell, observed=seen.observed, baseline=seen.baseline, claims_only=bool(seen.stranger))
    judgements = {stage: _judge_stage(seen, stage, record) for stage, record in seen.observed.records().items()}
    _add_claims(seen, judgements, result)
    for stage in stages_of(seen.cell.case):
        if stage in seen.missed:
            _add_missed(seen, stage, result)
        elif stage in judgements:
            result.stages[stage] = judgements[stage].result()
            result.findings += judgements[stage].findings
            result.unchecked += judgements[stage].unchecked
    _mark_stale(seen, result)
    _add_cause(seen, result)
    return result


def has_failed(seen: Observation, stage: Stage) -> bool:
    """Whether what was observed is wrong in itself, claims and baseline aside."""
    return _judge_alone(seen, stage, Evidence()).verdict is Verdict.FAILED


def ends_the_cell(seen: Observation, stage: Stage) -> str | None:
    """Why the stages after this one cannot follow, if they cannot."""
    if stage in seen.missed:
        return f"the {stage} stage was not checked"
    judgement = _judge_alone(seen, stage, Evidence())
    if judgement.expected:
        return f"the {stage} failed as expected"
    if judgement.verdict is Verdict.SAME:
        return None
    return f"the {stage} failed" if judgement.verdict is Verdict.FAILED else judgement.findings[0].message


def _judge_stage(seen: Observation, stage: Stage, record: StageRecord) -> Judgement:
    stranger = seen.stranger if stage in GPU_STAGES or not _declared(seen.cell) else None
    baseline = Evidence() if stranger else seen.baseline
    judgement = _judge_alone(seen, stage, baseline)
    record.expected = judgement.expected
    if stored := baseline.get(stage):
        judgement.weigh_moves(explained=causes.explains_a_move(stored, record))
    elif judgement.verdict is Verdict.SAME:
        judgement.add(Verdict.NEW, stranger or NO_BASELINE)
    return judgement


def _declared(cell: Cell) -> bool:
    return cell.target is None or cell.target.declared


def _judge_alone(seen: Observation, stage: Stage, baseline: Evidence) -> Judgement:
    now, judgement = seen.observed, Judgement(stage)
    if stage is Stage.BUILD and now.build:
        return judge_build(now.build, baseline.build, seen.expectations(stage))
    if stage is Stage.RUN and now.run:
        judgement = judge_run(seen.cell.case, now.run, baseline.run, seen.expectations(stage))
    elif stage is Stage.INSPECT and now.inspect and baseline.inspect:
        from harness.judge.device_code import compare_device_code

        same_inputs = not causes.explains_a_move(baseline.inspect, now.inspect)
        judgement.add_comparison(compare_device_code(baseline.inspect, now.inspect, same_inputs=same_inputs))
    elif stage is Stage.PROFILE and now.profile and baseline.profile:
        from harness.judge.profile import compare_profiles

        judgement.add_comparison(compare_profiles(baseline.profile, now.profile))
    elif stage is Stage.SANITIZE:
        _judge_sanitize(seen, baseline, judgement)
    return judgement


def _judge_sanitize(seen: Observation, baseline: Evidence, judgement: Judgement) -> None:
    from harness.judge.sanitizer import sanitizer_findings

    assert seen.observed.sanitize
    findings = sanitizer_findings(seen.observed.sanitize)
    messages = [finding.message for finding in findings]
    if expectations := seen.expectations(Stage.SANITIZE):
        hold_to(judgement, expectations, [Ending(problem=next(iter(messages), None), lines=messages)])
    if not judgement.expected:
        judgement.findings += findings
    if baseline.sanitize and bool(baseline.sanitize.expected) != bool(judgement.expected):
        judgement.add_changes(["the sanitizer finds an error now" if findings else "the sanitizer's error is gone"])


def _add_claims(seen: Observation, judgements: Mapping[Stage, Judgement], result: CellResult) -> None:
    cell, case = seen.cell, seen.cell.case
    if not case.claims and not case.values:
        return
    from harness.judge.claims import check_claims
    from harness.judge.values import label_errors

    sound = {stage for stage, each in judgements.items() if each.verdict not in (Verdict.FAILED, Verdict.SKIPPED)}
    # A run that was cut short by its expected failure printed none of the values.
    if (run := seen.observed.run) and run.expected and run.samples[0].exit != 0:
        sound.discard(Stage.RUN)
    evidence = seen.observed.only(sound)
    arch = cell.target.arch if cell.target else None
    claims = {
        sentence: claim
        for sentence, claim in case.claims.items()
        if applies(claim, cell, seen.toolkit_version) and not (arch and unmet_capability(claim.needs, arch))
    }
    for claim in check_claims(claims, case.values, evidence, arch):
        if lacking := features_in(claims[claim.sentence].needs) - seen.features:
            claim = ClaimResult(sentence=claim.sentence, check=claim.check, stage=claim.stage, holds=None)
        _add_claim(claim, lacking, judgements, result)
    if evidence.run and not evidence.run.expected:
        for message in label_errors(case.values, evidence):
            judgements[Stage.RUN].add(Verdict.FAILED, message)


def _add_claim(
    claim: ClaimResult, lacking: set[str], judgements: Mapping[Stage, Judgement], result: CellResult
) -> None:
    result.claims.append(claim)
    if claim.holds is None:
        needed = ", ".join(sorted(lacking)) or f"the {claim.stage} stage"
        result.unchecked.append(f'claim "{claim.sentence}": it needs {needed}')
    elif not claim.holds:
        message = f'broken claim "{claim.sentence}": {claim.check}, with {claim.numbers}'
        judgements[claim.stage].add(Verdict.FAILED, message, result.cell.case.file)


def _add_missed(seen: Observation, stage: Stage, result: CellResult) -> None:
    missed = seen.missed[stage]
    result.stages[stage] = StageResult(verdict=missed.verdict, reason=missed.reason)
    if missed.verdict is not Verdict.SKIPPED:
        result.findings.append(Finding(stage=stage, verdict=missed.verdict, message=missed.reason))
    for expectation in seen.expectations(stage):
        message = f"expected failure with {describe(expectation)}: the {stage} stage did not run"
        result.unchecked.append(message)
        result.findings.append(Finding(stage=stage, message=f"unchecked {message}"))


def _mark_stale(seen: Observation, result: CellResult) -> None:
    for stage, outcome in result.stages.items():
        stored, today = seen.baseline.get(stage), seen.fingerprints.get(stage)
        outcome.stale = bool(stored and today and stored.fingerprint != today)


def _add_cause(seen: Observation, result: CellResult) -> None:
    moved = [stage for stage, each in result.stages.items() if each.verdict in (Verdict.CHANGED, Verdict.DRIFT)]
    failed = [stage for stage, each in result.stages.items() if each.verdict is Verdict.FAILED]
    stored = seen.baseline.records()
    pairs = [(stored[stage], record) for stage, record in seen.observed.records().items() if stage in stored]
    if not pairs or not (moved or failed):
        return
    if Stage.RUN in moved and result.stages[Stage.RUN].in_doubt:
        assert seen.baseline.run and seen.observed.run
        if conditions := causes.conditions_of(seen.baseline.run, seen.observed.run):
            result.findings.append(Finding(stage=Stage.RUN, message=conditions))
    result.cause = causes.cause_of(pairs)
    result.findings.append(Finding(stage=(moved or failed)[0], message=result.cause))
