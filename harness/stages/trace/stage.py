"""One more run, under the tracer or Nsight Systems. Published timings never come from it."""

import shutil
from pathlib import Path

from msgspec.structs import replace

from harness.errors import Unavailable
from harness.machine.gpu.device import Gpu
from harness.machine.injected.libraries import CUPTI, PYTHON_HOOK, TRACER
from harness.machine.launch import Launch
from harness.machine.runners.base import Completed
from harness.machine.toolkits.cuda.tools import runs_cuda_13
from harness.model.records import Build, Evidence, Provenance, Run, Trace
from harness.model.tracing import merge_traces
from harness.model.versions import parse_version
from harness.readers.trace_log import OWN_CUPTI, read_trace_logs
from harness.readers.variants import Variants
from harness.stages.trace.nsys import trace_with_nsys
from harness.text import decode_output, lazy_regex

# Loading CUPTI takes a moment, and each call costs more under it.
SLOWDOWN = 5
_NAMED_SCOPE = lazy_regex(r"(?m)^((?:origin|argument)\t.*\t)(.+)$")


def observe_trace(launch: Launch, so_far: Evidence) -> Trace:
    trace = traced_run(launch, so_far)
    return merge_traces(so_far.trace, trace) if so_far.trace else trace


def traced_run(launch: Launch, so_far: Evidence) -> Trace:
    settings, timeout = launch.cell.case.trace, launch.command.timeout * SLOWDOWN
    folder = launch.scratch / "trace"
    try:
        folder.mkdir(parents=True)
        if settings and settings.timeline:
            trace, done = trace_with_nsys(launch, so_far.build, folder, timeout)
        else:
            trace, done = _trace_with_cupti(launch, so_far.build, folder, timeout)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    return replace(trace, gap=other_ending(done, so_far.run) or trace.gap or own_cupti(done, so_far.build))


def scrubbed(log: str, launch: Launch) -> str:
    """The names of tests and ranges are the program's own text."""
    return _NAMED_SCOPE.sub(lambda line: line[1] + launch.scrub(launch.secrets.mask_text(line[2])), log)


def injecting(library: Path, *, into_python: bool) -> dict[str, str]:
    """The environment in which the driver and NVTX load it."""
    hook = {"CUDA_EVIDENCE_PYTHON_HOOK": str(library.with_name(PYTHON_HOOK))} if into_python else {}
    return dict.fromkeys(("CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH"), str(library)) | hook


def cupti_for(build: Build | None, gpu: Gpu | None) -> list[str]:
    """The versions that may be needed: the one for a program's own CUDA, or else for the driver and GPU."""
    cuda = (build and build.provenance.cuda) or (gpu and (gpu.driver_api if runs_cuda_13(gpu) else "12"))
    if not cuda:
        return list(CUPTI)
    return ["13.5" if parse_version(cuda) >= (13, 1) else "13" if parse_version(cuda) >= (13,) else "12"]


def injected_with_cupti(name: str, launch: Launch, build: Build | None) -> tuple[Path, Provenance]:
    """The folder of the "tracer" or "buffers" library. An earlier bundle has one only for each major version."""
    wanted = cupti_for(build, launch.sandbox.gpu)[0]
    for version in (wanted, wanted.partition(".")[0]):
        if folder := launch.injected.get(f"{name}-{version}"):
            return folder, Provenance(tool=f"CUPTI {version}", commands=[launch.command_line()])
    raise Unavailable(f"the bundle was packed without the {name} library", "run `cuda-evidence pack` again")


def _trace_with_cupti(launch: Launch, build: Build | None, folder: Path, timeout: float) -> tuple[Trace, Completed]:
    libraries, provenance = injected_with_cupti("tracer", launch, build)
    env = injecting(libraries / TRACER, into_python=launch.by_code) | {"CUDA_EVIDENCE_TRACE": str(folder)}
    if launch.by_code:
        launch.modules.mkdir(exist_ok=True)
        env["CUDA_EVIDENCE_MODULES"] = str(launch.modules)
    done = launch.start(env=env, timeout=timeout)
    logs = launch.trace_logs[:] = [
        scrubbed(decode_output(path.read_bytes()), launch) for path in sorted(folder.iterdir())
    ]
    variants = Variants(logs, by_code=launch.by_code, names=launch.variant_names)
    provenance = replace(provenance, frameworks=variants.frameworks)
    return replace(read_trace_logs(logs, variants), provenance=provenance), done


def other_ending(done: Completed, run: Run | None) -> str | None:
    if done.timed_out or done.overflowed:
        return f"the program {'took too long' if done.timed_out else 'printed too much'} while it was traced"
    if run and done.exit != run.samples[0].exit:
        return f"the program ended with {done.signal or f'exit status {done.exit}'} while it was traced"
    return None


def own_cupti(done: Completed, build: Build | None) -> str | None:
    """The tracer notices this too, but not where the program brings another copy of CUPTI."""
    linked = build and any(name.startswith("libcupti") for name in build.libraries)
    return OWN_CUPTI if linked or b"CUPTI_ERROR_MULTIPLE_SUBSCRIBERS" in done.stdout + done.stderr else None
