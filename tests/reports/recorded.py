"""Cells judged from what the profiler, the tracer and the sanitizer wrote on an H100."""

from harness.judge.cell import judge_cell
from harness.judge.observation import Observation
from harness.model.baseline import Baseline
from harness.model.records import Evidence, Sanitize, SanitizerReport
from harness.readers.sanitizer import fold, read_sanitizer
from harness.stages.profile.stage import load_profile, merge_profiles
from tests.reports.cells import cell, run_of
from tests.stages.profile.replay import RECORDED, recorded
from tests.traces import traced

STEADY = ("ok", "ok-2", "ok-3")


def _judged(name, before, now, against=None, rounds=()):
    run = run_of("done", "done")
    baseline, observed = Baseline(run=run, **before, revision=against), Evidence(run=run, **now)
    return judge_cell(Observation(cell=cell(name), baseline=baseline, observed=observed, rounds=rounds))


def lost_padding():
    def profile(*names):
        return {"profile": merge_profiles([load_profile(RECORDED / f"ncu/{name}.log") for name in names])}

    return _judged("counters", profile("default_1", "default_2", "default_3"), profile(*["unpadded"] * 3))


def traced_as(mode):
    """`mode` names a log in tests/recorded/trace."""
    return _judged(mode, {"trace": traced(*STEADY)}, {"trace": traced(*[mode] * 3)})


def overrun():
    def sanitized(name):
        log = read_sanitizer(recorded(f"sanitizer/memcheck_{name}.log"))
        errors = fold(fault.as_error() for fault in log.faults)
        report = SanitizerReport(clean=log.clean, summary=log.summary, errors=errors)
        return {"sanitize": Sanitize(reports={"memcheck": report})}

    return _judged("overrun", sanitized("sound"), sanitized("overrun"))


def timed_against(mode):
    rounds = [(traced(name), traced(mode)) for name in (*STEADY, "ok-4")]
    return _judged(mode, {}, {"trace": traced(mode)}, "main", rounds)
