"""The `claims` region: what a lesson teaches, with the recorded numbers."""

from harness.errors import UsageError
from harness.judge.claims import check_claims
from harness.judge.results import ClaimResult
from harness.pages.captions import framed
from harness.pages.markup import code, plain
from harness.pages.request import Recorded, Request
from harness.plan.scope import applies, features_in, unmet_capability
from harness.project.schema import Claim
from harness.verdicts import Stage


def claims(request: Request) -> list[str]:
    recorded = request.one_cell(Stage.RUN)
    cell, evidence = recorded.cell, recorded.evidence
    if not cell.case.claims:
        raise UsageError(f"case {cell.case.name} has no claims", "give it a `claims` table")
    # A run that was cut short by its expected failure printed none of the values.
    if evidence.run and evidence.run.expected and evidence.run.samples[0].exit != 0:
        evidence = evidence.only(set(Stage) - {Stage.RUN})
    made = _claims_for(recorded)
    results = check_claims(made, cell.case.values, evidence, cell.target.arch if cell.target else None)
    if not results:
        return [f"*No claim applies to {plain(cell.title)}.*"]
    items = [line for result in results for line in _item(result, made[result.sentence])]
    return framed(recorded, [result.stage for result in results], [f"Claims for {plain(cell.title)}:"], items)


def _claims_for(recorded: Recorded) -> dict[str, Claim]:
    cell, build = recorded.cell, recorded.evidence.build
    return {
        sentence: claim
        for sentence, claim in cell.case.claims.items()
        if applies(claim, cell, build.provenance.cuda if build else None)
        and not (cell.target and unmet_capability(claim.needs, cell.target.arch))
    }


def _item(result: ClaimResult, claim: Claim) -> list[str]:
    features = ", ".join(sorted(features_in(claim.needs)))
    if result.holds is None:
        outcome, detail = "Not checked", f"needs a recorded {result.stage} stage"
    elif features and not result.holds:
        # Evidence does not say which features its GPU had.
        outcome, detail = "Not shown", f"needs {features}; recorded: {code(result.numbers)}"
    else:
        outcome, detail = "Holds" if result.holds else "Broken", f"with {code(result.numbers)}"
    return [f"- **{outcome}:** {plain(result.sentence)}<br>", f"  {code(result.check)} {detail}"]
