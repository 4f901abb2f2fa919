"""Several machines' results as one. No skip hides another's check, and no pass hides a failure."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from msgspec.structs import replace

from harness.errors import ExitStatus
from harness.judge.claims import unchecked_claim
from harness.judge.judgement import Judgement, unchecked_expectation
from harness.judge.verdict import decide
from harness.model.records import Evidence
from harness.model.results import VERIFY, CellResult, ClaimResult, CommandPolicy, Finding, Results, cell_status
from harness.model.scope import features_in
from harness.model.verdicts import Stage, Verdict
from harness.text import in_words

_TROUBLES = (Verdict.FAILED, Verdict.CHANGED, Verdict.DRIFT)
_DECISIVENESS = (Verdict.FAILED, Verdict.CHANGED, Verdict.NEW, Verdict.DRIFT, Verdict.SAME)
# A broken claim outweighs one that held, and that outweighs one that went unchecked.
_CLAIM_WEIGHT = {False: 2, True: 1, None: 0}


class _Account(NamedTuple):
    """What one results file says of a cell."""

    source: str
    policy: CommandPolicy
    result: CellResult

    def lacks_baseline(self, stage: Stage) -> bool:
        """Whether the stage is `new`, and that was not excused where it ran."""
        outcome = self.result.stages[stage]
        alone = replace(self.result, stages={stage: outcome})
        return outcome.verdict is Verdict.NEW and cell_status(alone, self.policy, strict=False) is not ExitStatus.OK


def merge(sources: Mapping[str, Results]) -> Results:
    """`sources` are by the names of their files."""
    accounts: dict[str, list[_Account]] = defaultdict(list)
    for source, results in sources.items():
        for result in results.cells:
            accounts[result.cell.key].append(_Account(source, results.policy, result))
    notes = [note for results in sources.values() for note in results.notes]
    if len(sources) > 1:
        notes.append(f"merged from {in_words(list(sources))}")
    cells = [each[0].result if len(each) == 1 else _merge_cell(each) for each in accounts.values()]
    uncompiled = sorted({name for results in sources.values() for name in results.uncompiled})
    notes = list(dict.fromkeys(notes))
    return Results(command=_command(sources, accounts), cells=cells, notes=notes, uncompiled=uncompiled)


def _command(sources: Mapping[str, Results], accounts: Mapping[str, Sequence[_Account]]) -> str:
    """One under which `new` counts against the whole exactly if it counted against a part."""
    every = (account for each in accounts.values() for account in each)
    if any(account.lacks_baseline(stage) for account in every for stage in account.result.stages):
        return VERIFY
    return next((results.command for results in sources.values() if not results.policy.needs_baseline), VERIFY)


def _precedence(account: _Account, stage: Stage) -> tuple[int, int]:
    """Lowest first. Among equals, the machine that saw most of the cell speaks for it."""
    verdict, last = account.result.stages[stage].verdict, len(_DECISIVENESS)
    if verdict is Verdict.NEW and not account.lacks_baseline(stage):
        # Another variant of a GPU does not make up for the one that could not be checked.
        rank = last + 2 if account.result.baseline.unfit else last
    else:
        rank = {Verdict.INCOMPLETE: last + 1, Verdict.SKIPPED: last + 3}.get(verdict) or _DECISIVENESS.index(verdict)
    return rank, -len(account.result.observed.records())


def _merge_cell(accounts: Sequence[_Account]) -> CellResult:
    merged = CellResult(cell=accounts[0].result.cell, claims=_claims(accounts))
    chosen: dict[Stage, _Account] = {}
    for stage in Stage:
        if having := [account for account in accounts if stage in account.result.stages]:
            chosen[stage] = min(having, key=lambda account: _precedence(account, stage))
            _take_stage(merged, stage, chosen[stage], having)
    speakers = [account.result for account in reversed(chosen.values())]
    merged.runner = next((result.runner for result in speakers if result.runner), None)
    merged.cause = next((result.cause for result in speakers if result.cause), "")
    merged.baseline.revision = next((each.baseline.revision for each in speakers if each.baseline.revision), None)
    merged.lacks = list(dict.fromkeys(text for result in speakers for text in result.lacks))
    merged.timings = chosen[Stage.TRACE].result.timings if Stage.TRACE in chosen else []
    new = [account for stage, account in chosen.items() if merged.stages[stage].verdict is Verdict.NEW]
    if new and all(account.result.baseline.unfit for account in new):
        merged.baseline.unfit = new[0].result.baseline.unfit
    unchecked = dict.fromkeys(text for result in speakers for text in result.unchecked)
    settled = _checked_somewhere(merged)
    merged.unchecked = [text for text in unchecked if text not in settled]
    return decide(merged, _demand_one_source(merged, accounts))


def _take_stage(merged: CellResult, stage: Stage, chosen: _Account, having: Sequence[_Account]) -> None:
    result = chosen.result
    stale = any(account.result.stages[stage].stale for account in having)
    merged.stages[stage] = replace(result.stages[stage], stale=stale)
    setattr(merged.observed, stage, result.observed.get(stage))
    setattr(merged.baseline, stage, result.baseline.get(stage))
    merged.stored += [stage] * (stage in result.stored)
    own = [finding for finding in result.findings if finding.stage is stage]
    merged.findings += own
    for other in having:
        outcome = other.result.stages[stage]
        if outcome.verdict in _TROUBLES:
            more = (each for each in other.result.findings if each.stage is stage and each.verdict and each not in own)
            merged.findings += [replace(each, message=f"in {other.source}: {each.message}") for each in more]
        elif outcome.verdict not in (Verdict.SKIPPED, merged.stages[stage].verdict):
            message = f"{merged.stages[stage].verdict} in {chosen.source}, and {outcome.verdict} in {other.source}"
            merged.findings.append(Finding(stage=stage, message=message))


def _claims(accounts: Sequence[_Account]) -> list[ClaimResult]:
    claims: dict[str, ClaimResult] = {}
    for claim in (claim for account in accounts for claim in account.result.claims):
        if _CLAIM_WEIGHT[claim.holds] >= _CLAIM_WEIGHT[claims.get(claim.sentence, claim).holds]:
            claims[claim.sentence] = claim
    return list(claims.values())


def _checked_somewhere(merged: CellResult) -> set[str]:
    """Every entry that one machine can have listed as unchecked, and that another machine has checked."""
    case = merged.cell.case
    entries = {unchecked_expectation(each) for each in case.expect if merged.observed.get(Stage(each.stage))}
    for claim in merged.claims:
        if claim.holds is not None:
            needs = features_in(case.claims[claim.sentence].needs) if claim.sentence in case.claims else set()
            subsets = (subset for size in range(len(needs) + 1) for subset in combinations(needs, size))
            entries.update(unchecked_claim(claim, lacking) for lacking in subsets)
    return entries


def _demand_one_source(merged: CellResult, accounts: Sequence[_Account]) -> list[Judgement]:
    """A build of one commit and a run of another do not add up to a check of either."""
    hashes: dict[str, set[str]] = defaultdict(set)
    for account in accounts:
        for name, digest in _files(account.result.observed).items():
            hashes[name].add(digest)
    differing = sorted(name for name, seen in hashes.items() if len(seen) > 1)
    if not differing:
        return []
    message = (
        f"{in_words([account.source for account in accounts])} were made from different versions of {differing[0]}"
    )
    judgement = Judgement(next(iter(merged.stages)))
    judgement.add(None if merged.verdict in (Verdict.FAILED, Verdict.CHANGED) else Verdict.INCOMPLETE, message)
    return [judgement]


def _files(evidence: Evidence) -> dict[str, str]:
    return {name: digest for record in evidence.records().values() for name, digest in record.inputs.files.items()}
