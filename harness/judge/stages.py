"""The rules that are each stage's own, and the numbers in its record."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from harness.judge import build, device_code, profile, run, sanitize, trace, values
from harness.judge.buffers import results
from harness.judge.judgement import Comparison, Judgement
from harness.judge.observation import Observation
from harness.model.numbers import Number
from harness.model.records import Evidence
from harness.model.settings import CaseSettings
from harness.model.verdicts import NUMBER_KINDS, PerStage, Stage

Numbers = Callable[[Evidence, CaseSettings], Iterable[Number]]


class StageRules(NamedTuple):
    """Each function is called only for a stage that was observed."""

    # What differs from the baseline, which has a record of the stage.
    compare: Callable[[Observation], Comparison]
    # What is wrong whatever the baseline says.
    check: Callable[[Observation], Judgement] | None = None
    # With no baseline, it is compared with itself, which lists what varies from run to run.
    may_vary: bool = False


RULES = PerStage(
    build=StageRules(build.compare, build.check),
    inspect=StageRules(device_code.compare, device_code.check),
    run=StageRules(run.compare, run.check, may_vary=True),
    trace=StageRules(trace.compare, trace.check, may_vary=True),
    buffers=StageRules(results.compare, results.check, may_vary=True),
    profile=StageRules(profile.compare),
    sanitize=StageRules(sanitize.compare, sanitize.check),
)
# For each of NUMBER_KINDS.
_NUMBERS: dict[str, Numbers] = {
    "value": values.numbers,
    "metric": profile.numbers,
    "resource": device_code.numbers,
    "measurement": run.numbers,
    "trace": trace.numbers,
}


def numbers_of(kind: str, evidence: Evidence, case: CaseSettings) -> list[Number]:
    """In base units. There are none where the evidence lacks their stage."""
    return list(_NUMBERS[kind](evidence, case)) if evidence.get(NUMBER_KINDS[kind]) else []


def check_stage(seen: Observation, stage: Stage) -> Judgement:
    check = RULES[stage].check
    return check(seen) if check else Judgement(stage)
