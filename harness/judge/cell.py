"""A cell's result: each stage by itself and against its baseline, then the claims."""

from msgspec.structs import replace

from harness.judge import causes
from harness.judge.against import judge_printed_times, judge_turns, timings_against
from harness.judge.baseline import StoredPolicy, baseline_policy, predated, what_it_lacks
from harness.judge.claims import check_claims, unchecked_claim
from harness.judge.judgement import Judgement, unchecked_expectation
from harness.judge.observation import Observation
from harness.judge.printed_times import weigh_printed_times
from harness.judge.stages import RULES, check_stage
from harness.judge.values import label_errors
from harness.judge.verdict import approve, decide
from harness.model.baseline import Baseline
from harness.model.provenance import differences_since
from harness.model.records import Evidence, StageRecord
from harness.model.results import CellResult
from harness.model.scope import claims_for, features_in
from harness.model.verdicts import ALL_STAGES, ENDING_STAGES, Stage, Verdict
from harness.readers.trace_names import in_scope

_UNSOUND = (Verdict.FAILED, Verdict.INCOMPLETE, Verdict.SKIPPED)

_Judgements = dict[Stage, Judgement]


def judge_cell(seen: Observation) -> CellResult:
    """The result's records are those observed, with the expectations that they met filled in."""
    seen = _with_own_build(seen)
    judgements = judge_stages(seen)
    result = _with_records(seen, judgements)
    _add_claims(seen, judgements, result)
    _add_timings(seen, judgements, result)
    _add_obstacles(seen, judgements)
    _name_the_tests(seen, judgements)
    if seen.baseline.revision:
        _add_lost_stage(seen, judgements)
    else:
        _add_age(seen, judgements, result)
        _add_cause(seen, judgements, result)
    for judgement in judgements.values() if seen.approved else ():
        approve(judgement)
    return decide(result, judgements.values())


def has_failed(seen: Observation, stage: Stage) -> bool:
    """Whether what was observed is wrong in itself, claims and baseline aside."""
    return seen.observed.get(stage) is not None and check_stage(seen, stage).verdict is Verdict.FAILED


def ends_the_cell(seen: Observation, stage: Stage) -> str | None:
    """Why the stages after this one cannot follow, if they cannot."""
    if stage in seen.missed:
        return f"the {stage} stage was not checked"
    judgement = check_stage(seen, stage)
    if judgement.expected:
        return f"the {stage} failed as expected"
    if judgement.verdict is Verdict.SAME:
        return None
    return f"the {stage} failed" if judgement.verdict is Verdict.FAILED else judgement.findings[0].message


def _with_own_build(seen: Observation) -> Observation:
    if seen.own_build is None:
        return seen
    missed = {stage: outcome for stage, outcome in seen.missed.items() if stage is not Stage.BUILD}
    return replace(seen, observed=replace(seen.observed, build=seen.own_build), missed=missed)


def judge_stages(seen: Observation) -> _Judgements:
    judgements: _Judgements = {}
    for stage in ALL_STAGES:
        if stage not in seen.missed and seen.observed.get(stage) is None:
            continue
        policy = baseline_policy(seen, stage)
        judgement = judgements[stage] = _missed(seen, stage) if stage in seen.missed else check_stage(seen, stage)
        if judgement.verdict is Verdict.SAME:
            _compare(seen, policy, judgements)
        elif judgement.verdict is Verdict.INCOMPLETE and policy.may_be_left_out:
            judgement.leave_out()
    return judgements


def _missed(seen: Observation, stage: Stage) -> Judgement:
    judgement, missed = Judgement(stage), seen.missed[stage]
    if missed.verdict is Verdict.SKIPPED:
        judgement.left_out = missed.reason
    else:
        judgement.add(missed.verdict, missed.reason)
    for expectation in seen.expectations(stage):
        judgement.unchecked.append(unchecked_expectation(expectation))
        judgement.add(None, f"unchecked {judgement.unchecked[-1]}")
    return judgement


def _compare(seen: Observation, policy: StoredPolicy, judgements: _Judgements) -> None:
    stage, rules = policy.stage, RULES[policy.stage]
    judgement = judgements[stage]
    if seen.baseline.get(stage) is None or not seen.baseline.is_fit_for(stage):
        if rules.may_vary:
            judgement.unchecked[:0] = rules.compare(replace(seen, baseline=Baseline.of(seen.observed))).unchecked
        policy.without_record(judgement)
    elif stage is Stage.RUN:
        inspected = judgements.get(Stage.INSPECT)
        code_held = seen.observed.build is None or (inspected is not None and inspected.verdict is Verdict.SAME)
        weigh_printed_times(seen, policy, judgement, rules.compare(seen), code_held=code_held)
    else:
        policy.weigh(judgement, rules.compare(seen))


def _with_records(seen: Observation, judgements: _Judgements) -> CellResult:
    records = seen.observed.records().items()
    met = {stage.value: replace(record, expected=judgements[stage].expected) for stage, record in records}
    return CellResult(
        cell=seen.cell, runner=seen.runner, observed=replace(seen.observed, **met), baseline=seen.baseline
    )


def _add_claims(seen: Observation, judgements: _Judgements, result: CellResult) -> None:
    cell, case = seen.cell, seen.cell.case
    if not case.claims and not case.values:
        return
    sound = [stage for stage, each in judgements.items() if each.verdict not in _UNSOUND]
    evidence = result.observed.only(sound)
    claims, arch = claims_for(cell, seen.toolkit_version), cell.target.arch if cell.target else None
    for claim in check_claims(claims, case, evidence, arch):
        if lacking := features_in(claims[claim.sentence].needs) - seen.features:
            claim = replace(claim, holds=None, numbers="")
        result.claims.append(claim)
        if claim.holds is None:
            result.unchecked.append(unchecked_claim(claim, lacking))
        elif not claim.holds:
            message = f'broken claim "{claim.sentence}": {claim.check}, with {claim.numbers}'
            judgements[claim.stage].add(Verdict.FAILED, message, case.file)
            before = (
                check_claims({claim.sentence: claims[claim.sentence]}, case, seen.baseline, arch)
                if seen.baseline.revision
                else []
            )
            if any(each.holds is False for each in before):
                judgements[claim.stage].add(None, f"the claim was broken before, at {seen.baseline.revision}")
    if evidence.run and not evidence.run.expected:
        for message in label_errors(case.values, evidence):
            judgements[Stage.RUN].add(Verdict.FAILED, message)


def _add_timings(seen: Observation, judgements: _Judgements, result: CellResult) -> None:
    if seen.rounds:
        result.timings = timings_against(seen)
        result.baseline = replace(seen.baseline, trace=judge_turns(seen, result.timings, judgements[Stage.TRACE]))
    if seen.printed:
        judge_printed_times(seen, judgements[Stage.RUN])


def _name_the_tests(seen: Observation, judgements: _Judgements) -> None:
    """A finding about the buffers has the test of its own launch."""
    inspect, trace = seen.observed.inspect, seen.rounds[0][1] if seen.rounds else seen.observed.trace
    kernels = (*(inspect.kernels if inspect else ()), *(trace.kernels() if trace else ()))
    scopes = {kernel.name: in_scope(kernel.launched_by) for kernel in kernels}
    for judgement in (each for stage, each in judgements.items() if stage is not Stage.BUFFERS):
        for index, finding in enumerate(judgement.findings):
            if (about := finding.difference) and (words := scopes.get(about.kernel or "")):
                about = replace(about, detail=about.detail + words)
                judgement.findings[index] = replace(finding, message=finding.message + words, difference=about)


def _add_lost_stage(seen: Observation, judgements: _Judgements) -> None:
    """A cell that was built or run at the revision must not pass by being skipped."""
    for stage in (stage for stage in ENDING_STAGES if stage in judgements):
        if (judgement := judgements[stage]).verdict is Verdict.SKIPPED and seen.baseline.get(stage):
            judgement.add(
                Verdict.CHANGED, f"worse: this stage was checked at {seen.baseline.revision}, and is now skipped"
            )
        if judgement.verdict is not Verdict.SAME:
            return


def _add_obstacles(seen: Observation, judgements: _Judgements) -> None:
    for finding in seen.obstacles:
        judgement = judgements.get(finding.stage) or next(iter(judgements.values()))
        judgement.add(finding.verdict, finding.message)
        judgement.unchecked += [] if finding.verdict else [finding.message]


def _add_age(seen: Observation, judgements: _Judgements, result: CellResult) -> None:
    """What is stale, and which of today's settings the baseline predates."""
    for stage, judgement in judgements.items():
        stored, today = seen.baseline.get(stage), seen.fingerprints.get(stage)
        judgement.stale = bool(stored and today and stored.fingerprint != today)
        if judgement.stale and stored and stored.provenance.imported:
            judgement.stale = _edited_since_import(stored, seen.observed)
        if stage in seen.stale:
            judgement.stale = True
            judgement.add(None, f"stale: {'; '.join(seen.stale[stage])}")
    build, case = seen.observed.build, seen.cell.case
    # A program that is linked statically loads no library, so recording it again would change nothing.
    if not seen.baseline.imported and not (build and not build.libraries):
        names = predated(seen.baseline, case) & predated(seen.observed, case)
        result.lacks = [what_it_lacks(name) for name in sorted(names.difference(ALL_STAGES))]


def _edited_since_import(imported: StageRecord, observed: Evidence) -> bool:
    """Its fingerprint may differ merely because the build read other headers than the import listed."""
    if observed.run:
        return bool(differences_since(imported, observed.run.inputs))
    if observed.build is None:
        return True
    built = observed.build.inputs
    return bool(differences_since(imported, replace(built, settings=imported.inputs.settings | built.settings)))


def _add_cause(seen: Observation, judgements: _Judgements, result: CellResult) -> None:
    moved = [stage for stage, each in judgements.items() if each.verdict in (Verdict.CHANGED, Verdict.DRIFT)]
    failed = [stage for stage, each in judgements.items() if each.verdict is Verdict.FAILED]
    if not (moved or failed):
        return
    stored = seen.baseline.records()
    pairs = [(stored[stage], record) for stage, record in seen.observed.records().items() if stage in stored]
    if not pairs:
        return
    if Stage.RUN in moved and judgements[Stage.RUN].in_doubt:
        assert seen.baseline.run and seen.observed.run
        if conditions := causes.conditions_of(seen.baseline.run, seen.observed.run):
            judgements[Stage.RUN].add(None, conditions)
    result.cause = causes.cause_of(pairs)
    judgements[(moved or failed)[0]].add(None, result.cause)
