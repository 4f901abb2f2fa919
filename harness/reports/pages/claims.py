"""The `claims` region: what a lesson teaches, with the recorded numbers."""

from harness.errors import UsageError
from harness.judge.claims import check_claims
from harness.model.results import ClaimResult
from harness.model.scope import claims_for, features_in
from harness.model.settings import Claim
from harness.model.verdicts import Stage
from harness.reports.pages.markup import code, plain
from harness.reports.pages.reference import Reference, framed


def claims(reference: Reference) -> list[str]:
    recorded = reference.one_cell(Stage.RUN)
    cell, evidence = recorded.cell, recorded.evidence
    if not cell.case.claims:
        raise UsageError(f"case {cell.case.name} has no claims", "give it a `claims` table")
    # A run that was cut short by its expected failure printed none of the values.
    if evidence.run and evidence.run.expected and evidence.run.samples[0].exit != 0:
        evidence = evidence.only(set(Stage) - {Stage.RUN})
    made = claims_for(cell, evidence.build.provenance.cuda if evidence.build else None)
    results = check_claims(made, cell.case.values, evidence, cell.target.arch if cell.target else None)
    if not results:
        return [f"*No claim applies to {plain(cell.title)}.*"]
    items = [line for result in results for line in _item(result, made[result.sentence])]
    return framed(recorded, [result.stage for result in results], [f"Claims for {plain(cell.title)}:"], items)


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
