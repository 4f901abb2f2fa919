"""More runs, in which what the kernels computed is digested. New device memory is filled, so that it repeats."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from harness.errors import NotApplicable, Unavailable
from harness.judge.buffers.locate import uninitialised_kernels
from harness.judge.buffers.runs import merge_buffers, within_size
from harness.machine.injected.libraries import BUFFERS
from harness.machine.launch import Launch
from harness.model.records import Buffers, Evidence, Trace
from harness.model.settings import Case
from harness.model.tracing import TO_HOST, is_failure
from harness.readers.buffers_log import BuffersRun, Opcodes, read_buffers_logs
from harness.readers.element_types import opcodes_of_variants
from harness.stages.trace.stage import SLOWDOWN, injected_with_cupti, injecting, other_ending, own_cupti, scrubbed
from harness.text import decode_output

_LEAST_SAMPLES, _MOST_SAMPLES = 2, 3
# As a half, a float, a double or an integer, this byte repeated is large and finite.
ZERO, POISON, NO_FILL = "0", str(0x47), ""
_REMEDY = "if that is expected, set buffers = false"


def buffers_samples(case: Case) -> int:
    """One run could not show what varies."""
    return max(_LEAST_SAMPLES, min(case.samples, _MOST_SAMPLES))


def observe_buffers(launch: Launch, so_far: Evidence) -> Buffers:
    earlier = so_far.buffers
    if so_far.trace and not (so_far.trace.processes or so_far.trace.gap):
        return Buffers(runs=earlier.runs + 1 if earlier else 1, uninitialised=[])
    record = _one_run(launch, so_far)
    record = merge_buffers(earlier, record) if earlier else record
    if record.runs == buffers_samples(launch.cell.case):
        record.uninitialised = (
            [""] if record.unfilled else _uninitialised(launch, replace(so_far, buffers=record), record)
        )
    return within_size(record) if launch.may_be_stored else record


def _one_run(launch: Launch, so_far: Evidence) -> Buffers:
    """Without its pool, PyTorch cannot allocate while it captures a graph."""
    ways = [(ZERO, True)] * launch.unpooled + [(ZERO, False), (NO_FILL, False)]
    if earlier := so_far.buffers:
        ways = [(NO_FILL if earlier.unfilled else ZERO, earlier.unpooled)]
    for fill, unpooled in ways:
        with digested_run(replace(launch, unpooled=unpooled), so_far, fill) as (run, _):
            if not run.gap:
                return replace(run.record, unfilled=fill == NO_FILL, unpooled=unpooled)
    if so_far.run and so_far.run.samples[0].signal:
        raise NotApplicable("the program crashed before its buffers could be read")
    if so_far.trace and any(map(is_failure, so_far.trace.failed_calls)):
        raise NotApplicable("a CUDA call failed, and the buffers could not be read after it")
    raise Unavailable(f"the kernels' results could not be read: {run.gap}", _REMEDY)


def _uninitialised(launch: Launch, so_far: Evidence, zeroed: Buffers) -> list[str]:
    """Twice, so that a race which shows now and then is not taken for this. A crash is only a symptom."""
    settings, found = launch.cell.case.buffers, list[str]()
    for _ in range(2):
        with digested_run(launch, so_far, POISON) as (run, _folder):
            found = (
                [""] if run.gap else uninitialised_kernels(zeroed, run.record, settings.tolerance if settings else None)
            )
        if not found:
            break
    return found


@contextmanager
def digested_run(
    launch: Launch, so_far: Evidence, fill: str, dump: Iterable[int] = ()
) -> Iterator[tuple[BuffersRun, Path]]:
    """The run, and the folder that holds the data of its results whose sizes are in `dump`."""
    libraries, provenance = injected_with_cupti("buffers", launch, so_far.build)
    launch.scratch.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=launch.scratch, ignore_cleanup_errors=True) as folder:
        env = {
            **injecting(libraries / BUFFERS, into_python=True),
            "CUDA_EVIDENCE_BUFFERS": folder,
            "CUDA_EVIDENCE_FILL": fill,
            "CUDA_EVIDENCE_DUMP": f",{','.join(map(str, dump))},",
        }
        if so_far.buffers.unpooled if so_far.buffers else launch.unpooled:
            env["PYTORCH_NO_CUDA_MEMORY_CACHING"] = "1"
        done = launch.start(env=env, timeout=launch.command.timeout * SLOWDOWN)
        files = (path for path in Path(folder).iterdir() if not path.suffix)
        logs = {path.name: scrubbed(decode_output(path.read_bytes()), launch) for path in files}
        run = read_buffers_logs(logs, opcodes_of(so_far))
        record = replace(
            run.record, provenance=provenance, unseen=run.record.unseen + _missed_copies(run, so_far.trace)
        )
        gap = (
            other_ending(done, so_far.run)
            or run.gap
            or own_cupti(done, so_far.build)
            or _missed_process(logs, so_far.trace)
        )
        yield run._replace(record=record, gap=gap), Path(folder)


def opcodes_of(evidence: Evidence) -> Opcodes:
    kernels = evidence.inspect.kernels if evidence.inspect else []
    if evidence.build is None:
        return opcodes_of_variants(kernels)
    kernels = [kernel for kernel in kernels if kernel.arch.startswith("sm_")]
    return {each.name: each.mix for each in kernels} | opcodes_of_variants(k for k in kernels if "(" not in k.name)


def _missed_process(logs: Mapping[str, str], trace: Trace | None) -> str | None:
    return "no process loaded the digest library" if trace and trace.kernels() and not logs else None


def _missed_copies(run: BuffersRun, trace: Trace | None) -> list[str]:
    """The trace counts every copy, however it was made."""
    copies = (each for each in (trace.activities if trace else ()) if (each.kind, each.name) == ("copy", TO_HOST))
    sizes = {size for each in copies for size in each.numbers.get("bytes", ())}
    if len(sizes) == 1 and run.copied_bytes < min(sizes):
        return ["some copies to the host were not read, such as those from a CUDA array or in a batch"]
    return []
