"""A judged cell in detail, from the same baseline and by the same rules as its verdict."""

from statistics import median

from harness.judge.device_code import listing_diff
from harness.judge.output.markup import marked_transcripts
from harness.judge.stages import numbers_of
from harness.model.explanation import Explanation
from harness.model.numbers import NumberPair, pair_numbers
from harness.model.quantities import quantity
from harness.model.records import Evidence
from harness.model.results import CellResult
from harness.model.settings import Case
from harness.model.verdicts import NUMBER_KINDS, Stage, Verdict

# A printed measurement is paired by its line, in the transcripts.
_PAIRED_BY_NAME = [kind for kind in NUMBER_KINDS if kind != "measurement"]


def explain(result: CellResult) -> Explanation:
    now, case = result.observed, result.cell.case
    before = result.baseline.applicable().only(now.records())
    transcripts = []
    if now.run and now.run.samples:
        outcome = result.stages.get(Stage.RUN)
        same_facts = bool(outcome and not outcome.facts_differ and outcome.verdict is not Verdict.FAILED)
        transcripts = marked_transcripts(before.run, now.run, case.compare, same_facts=same_facts)
    return Explanation(
        baseline=before,
        numbers={kind: paired_numbers(kind, before, now, case) for kind in _PAIRED_BY_NAME},
        transcripts=transcripts,
        listing=listing_diff(before.inspect, now.inspect) if before.inspect and now.inspect else [],
    )


def paired_numbers(kind: str, before: Evidence, now: Evidence, case: Case) -> list[NumberPair]:
    """Where the baseline lacks their stage, today's numbers stand as one."""
    numbers = numbers_of(kind, now, case)
    if before.get(NUMBER_KINDS[kind]) is None:
        return list(map(NumberPair, numbers))
    return pair_numbers(numbers_of(kind, before, case), numbers)


def shifts(kind: str, before: Evidence, now: Evidence, case: Case) -> list[str]:
    """Each measurement's median, old → new, whether or not it left its band."""
    found = []
    for number, observed in paired_numbers(kind, before, now, case):
        if number.samples and observed and not number.is_fact and not number.counts_events:
            old, new = (quantity(median(samples), number.unit) for samples in (number.samples, observed))
            found += [f"{number.label} {old} → {new}"] if old != new else []
    return found
