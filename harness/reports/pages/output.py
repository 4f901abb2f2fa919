"""The regions that show what a run did: `transcript`, `command` and `claims`."""

from harness.errors import UsageError
from harness.evidence.codec import transcript_of
from harness.judge.build import spell
from harness.judge.claims import check_claims
from harness.model.records import Run
from harness.model.results import ClaimResult
from harness.model.scope import claims_for, features_in
from harness.model.settings import Claim
from harness.model.verdicts import Stage
from harness.reports.pages.markup import code, fenced, plain
from harness.reports.pages.reference import Reference, absent, caption, framed
from harness.stages.registry import stages_of
from harness.text import split_lines


def transcript(reference: Reference) -> list[str]:
    recorded = reference.one_cell(Stage.RUN)
    build, run = recorded.evidence.build, recorded.evidence.run
    if run:
        lines = split_lines(transcript_of(run))
        return framed(recorded, [Stage.RUN], fenced(lines) if lines else [], caption(_run_in_words(run, lines), run))
    if build and build.expected:
        return framed(
            recorded,
            [Stage.BUILD],
            fenced(map(spell, build.errors)),
            caption("The build fails, as it is meant to,", build),
        )
    return absent(recorded, Stage.RUN)


def command(reference: Reference) -> list[str]:
    """The compile command; for a case with nothing to build, the one that ran."""
    recorded = reference.one_cell(Stage.BUILD)
    stage = stages_of(recorded.cell.case)[0]
    if (record := recorded.evidence.get(stage)) is None:
        return absent(recorded, stage)
    return framed(recorded, [stage], fenced(record.provenance.commands, "sh"))


def _run_in_words(run: Run, lines: list[str]) -> str:
    sample = run.samples[0]
    program = " ".join(map(code, run.provenance.commands)) or "the program"
    words = f"Output of {program}" if lines else f"No output from {program}"
    if sample.exit == 0:
        return words
    ending = plain(sample.signal or f"exit status {sample.exit}")
    return f"{words}, which ends with {ending}{' as it is meant to' if run.expected else ''},"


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
