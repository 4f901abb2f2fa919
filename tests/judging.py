"""One stage as the judge sees it, and what it finds in words."""

from harness.judge.bands import band_of, move_of
from harness.judge.cell import judge_stages
from harness.judge.observation import Observation
from harness.judge.output.transcript import compare_transcripts
from harness.model.baseline import Baseline
from harness.model.cell import Cell, Target
from harness.model.numbers import Number, NumberPair
from harness.model.records import Evidence
from harness.model.results import POLICIES, REPORT, VERIFY
from harness.model.settings import Case

H100 = Target(name="h100", arch="sm_90", gpu="H100")


def judged_stage(stage, now, before=None, *, revision=None, beside=None, **settings):
    """With no record `before`, only what is wrong in itself counts. `beside` has the records of other stages."""
    seen = Observation(
        cell=Cell(Case(name="a", **settings), None, H100),
        baseline=Baseline(**{stage: before}, revision=revision),
        observed=Evidence(**{stage: now}, **(beside or {})),
        policy=POLICIES[VERIFY if before else REPORT],
    )
    return judge_stages(seen)[stage]


def changes_in(comparison):
    return list(map(str, comparison.changes))


def unchecked_in(samples, settings):
    return compare_transcripts(samples, samples, settings).unchecked


def find_move(label, recorded, observed):
    number = Number(stage="run", kind="measurement", name=label, label=label, samples=recorded, band=band_of(recorded))
    return move_of(NumberPair(number, observed), str)
