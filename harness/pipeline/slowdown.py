"""Profiling the kernels that were found slower, to say why. What comes of it never changes a verdict."""

from harness.errors import HarnessError, Unavailable
from harness.judge.against import predecessors_of
from harness.judge.judgement import Judgement
from harness.judge.observation import Observation
from harness.judge.slowdown import causes_of, slower_kernels
from harness.judge.verdict import decide
from harness.machine.launch import Launch
from harness.model.compatibility import native_code
from harness.model.records import Inspect
from harness.model.results import CellResult
from harness.model.verdicts import Stage, Verdict
from harness.readers.kernel_names import short_name, without_number
from harness.stages.profile.instructions import count_instructions

_MOST_KERNELS = 3
_COUNTERS = "sectors a request, bank conflicts, divergence"


def explain_slowdowns(seen: Observation, result: CellResult, launch: Launch, base: Launch | None = None) -> CellResult:
    """`base` starts the other build, if that is at hand. The caller holds the GPU."""
    slower, trace, gpu = slower_kernels(result.findings), seen.observed.trace, launch.sandbox.gpu
    launched = {kernel.name for kernel in trace.kernels()} if trace else set()
    inspect = seen.observed.inspect or Inspect()
    # The profiler knows a kernel only by its name.
    inspected = inspect.kernels if launch.by_code else ()
    shared = {without_number(each.name) for each in inspected if each.name != without_number(each.name)}
    launched = {name for name in launched if without_number(name) not in shared}
    names = sorted(slower.keys() & launched, key=lambda name: (-slower[name].factor, name))[:_MOST_KERNELS]
    if not (names and gpu):
        return result
    judgement, old_names = Judgement(Stage.TRACE), predecessors_of(seen) if base else {}
    try:
        if launch.runner.name in ("docker", "podman") and gpu.counters_need_root() and not seen.cell.case.profile:
            raise Unavailable("only root may read this GPU's counters", "set profile = true to let the container")
        now = count_instructions(launch, names)
        before = count_instructions(base, [old_names.get(name, name) for name in names]) if base else {}
    except HarnessError as error:
        judgement.add(None, f"the counters could not say why it is slower: {error}")
        return decide(result, [judgement])
    arch = native_code(inspect.embedded, gpu.arch) or gpu.arch
    for name in names:
        causes = causes_of(slower[name], before.get(old_names.get(name, name)), now[name], arch)
        for cause in causes:
            judgement.add_difference(Verdict.CHANGED, cause)
        if not causes:
            state = ", occupancy and executed instructions are no worse" if base else " are near their ideals"
            judgement.add(None, f"{short_name(name)}: in its first launch, {_COUNTERS}{state}")
    return decide(result, [judgement])
