"""Deciding whether a run on a GPU went wrong through no fault of the program."""

from harness.errors import NotApplicable, Unavailable
from harness.judge.cell import ends_the_cell, has_failed
from harness.judge.observation import Observation
from harness.model.compatibility import Outcome, predict
from harness.model.machine_errors import machine_fault, printed_errors
from harness.model.records import Sample
from harness.model.tracing import is_failure
from harness.model.verdicts import Stage


def outside_cause(seen: Observation, stage: Stage, arch: str, driver_api: str) -> Unavailable | NotApplicable | None:
    """Why the latest sample of the run or trace stage says nothing about the program, if that is so."""
    return _predicted(seen, stage, arch, driver_api) or _reported(seen, stage)


def _predicted(seen: Observation, stage: Stage, arch: str, driver_api: str) -> Unavailable | NotApplicable | None:
    """The driver is too old for the program, or nobody built it for this GPU."""
    inspect, target = seen.observed.inspect, seen.cell.target
    if not inspect or not inspect.embedded:
        return None
    prediction = predict(inspect.embedded, arch, seen.toolkit_version, driver_api)
    if prediction.error is None:
        return None
    if not (has_failed(seen, stage) or (prediction.outcome is Outcome.DRIVER_TOO_OLD and _hid_a_failure(seen))):
        return None
    if prediction.outcome is not Outcome.NO_KERNEL_IMAGE:
        return Unavailable(prediction.explanation, "update the driver, or choose an older toolkit")
    return NotApplicable(prediction.explanation) if target and not target.declared else None


def _hid_a_failure(seen: Observation) -> bool:
    """The program checked no error and never started CUDA, or it ended as it would for a lesson's own reason."""
    if trace := seen.observed.trace:
        return not trace.processes
    return not _expected_errors(seen) and ends_the_cell(seen, Stage.RUN) is not None


def _expected_errors(seen: Observation) -> list[str]:
    return [each.error for each in seen.expectations(Stage.RUN) if each.error]


def _reported(seen: Observation, stage: Stage) -> Unavailable | None:
    """The program printed one of the machine's errors, or one of its calls returned one."""
    run, trace = seen.observed.run, seen.observed.trace
    if run is None:
        return None
    sample = run.samples[-1]
    if stage is Stage.TRACE:
        calls = trace.failed_calls if trace and has_failed(seen, stage) else []
        codes = [call.code for call in calls if is_failure(call)]
    else:
        codes = _new_errors(seen, sample)
        # A failure that was expected or waived counts too: a broken driver must not pass for either.
        if codes and not ends_the_cell(seen, stage):
            return None
    return machine_fault(codes, gpu_is_shared=bool(sample.conditions and sample.conditions.other_processes))


def _new_errors(seen: Observation, sample: Sample) -> list[int]:
    """An error that the case expects by name, or that its baseline prints too, is part of the lesson."""
    named = _expected_errors(seen)
    lines = [line for line in (*sample.stdout, *sample.stderr) if not any(error in line for error in named)]
    codes = printed_errors(lines)
    if codes and seen.baseline.run:
        recorded = seen.baseline.run.samples[0]
        usual = printed_errors([*recorded.stdout, *recorded.stderr])
        return [code for code in codes if code not in usual]
    return codes
