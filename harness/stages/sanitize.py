"""The sanitize stage: a run under each of a case's compute-sanitizer tools."""

import posixpath
from collections.abc import Sequence

from harness.errors import NotApplicable, Unavailable
from harness.machine.launch import Launch
from harness.machine.runners.base import Completed
from harness.machine.toolkits.cuda.tools import OVERRIDES, Tool, ToolFailed, with_tool
from harness.model.machine_errors import machine_fault, printed_errors
from harness.model.records import Provenance, Sanitize, SanitizerError, SanitizerReport
from harness.readers.kernel_names import normalise
from harness.readers.sanitizer import Fault, Frame, SanitizerLog, fold, read_sanitizer
from harness.text import count, decode_file, decode_output, last_line, shorten

# Instrumented kernels run many times slower, so a case's timeout is stretched by this much.
SLOWDOWN = 10
# The usual limit of 100 errors is soon spent on one line's threads.
_OPTIONS = ("--show-backtrace", "device", "--print-limit", "1000")
# Whole paths tell apart files of one name. Earlier releases always print them, and refuse the option.
_STRIPS_PATHS_SINCE = (2025, 1)
_PROGRAM_TROUBLES = ("Target application returned an error", "process didn't terminate successfully")
_NEVER_ATTACHED = "before first instrumented"


def sanitize(launch: Launch) -> Sanitize:
    """Raises Unavailable where the sanitizer could not check the program, unless a tool has found a fault by then."""
    case = launch.cell.case
    if case.toolchain != "cuda":
        raise NotApplicable(f"there is no sanitizer for {case.toolchain} programs")
    launch.scratch.mkdir(parents=True, exist_ok=True)
    return with_tool("compute-sanitizer", launch, lambda sanitizer: _check_all(launch, sanitizer))


def _check_all(launch: Launch, sanitizer: Tool) -> Sanitize:
    record = Sanitize(provenance=Provenance(tool=sanitizer.title))
    whole_paths = ("--strip-paths", "no") if sanitizer.release >= _STRIPS_PATHS_SINCE else ()
    for tool in dict.fromkeys(launch.cell.case.sanitize):
        options = ("--tool", tool, *whole_paths, *_OPTIONS)
        record.provenance.commands.append(launch.command_line(sanitizer.name, *options))
        try:
            record.reports[tool] = _check(launch, sanitizer, options)
        except Unavailable as error:
            if all(report.clean for report in record.reports.values()):
                raise
            record.reports[tool] = SanitizerReport(clean=False, summary=error.cause)
    return record


def project_file(path: str, files: Sequence[str]) -> str | None:
    """The project's file that a path from the build means: the longest one that the path ends with."""
    path = posixpath.normpath(path)
    endings = {file: "/" + file.replace("../", "") for file in files}
    if whole := [file for file, ending in endings.items() if f"/{path}".endswith(ending)]:
        return max(whole, key=lambda file: len(endings[file]))
    # A compiler that was started in a subfolder may have recorded less than the whole name.
    partial = [file for file, ending in endings.items() if ending.endswith(f"/{path}")]
    return partial[0] if len(partial) == 1 else None


def _check(launch: Launch, sanitizer: Tool, options: Sequence[str]) -> SanitizerReport:
    path = launch.scratch / "sanitizer.log"
    path.unlink(missing_ok=True)
    timeout = launch.command.timeout * SLOWDOWN
    prefix = (sanitizer.program, *options, "--log-file", str(path).replace("%", "%%"))
    done = launch.start(prefix, mounts=sanitizer.mounts, env={"LC_ALL": "C.UTF-8"}, timeout=timeout)
    log = read_sanitizer(decode_file(path.read_bytes()) if path.is_file() else "") or SanitizerLog()
    if "not printed" in log.summary and not log.faults and options[-1] != "0":
        # Queries that are expected to fail used up the limit.
        return _check(launch, sanitizer, (*options[:-1], "0"))
    blind = [trouble for trouble in log.troubles if not trouble.startswith(_PROGRAM_TROUBLES)]
    in_a_kernel = any(fault.frames for fault in log.faults)
    if not in_a_kernel and not blind and done.exit != 0:
        said = [*(fault.message for fault in log.faults), decode_output(done.stdout + done.stderr)]
        if trouble := machine_fault(printed_errors(said)):
            raise trouble
    # A sanitizer that failed to set itself up also makes the program's API calls fail.
    if log.faults and (not blind or in_a_kernel):
        errors = fold(_placed(fault, launch) for fault in log.faults)
        # The tool's own count depends on how many threads got as far as the fault.
        return SanitizerReport(clean=False, summary=count(len(errors), "distinct error"), errors=errors)
    if done.timed_out or done.overflowed:
        limit = f"did not end within {timeout:g} s" if done.timed_out else "printed more than the limit"
        return SanitizerReport(clean=False, summary=f"the program {limit} under the sanitizer")
    if blind or not (log.summary or log.troubles):
        raise _could_not_check(blind, done, launch)
    if done.exit != 0 or log.troubles:
        return SanitizerReport(clean=False, summary=f"the program failed under the sanitizer ({done.ending})")
    return SanitizerReport(clean=log.clean, summary=log.summary)


def _could_not_check(troubles: list[str], done: Completed, launch: Launch) -> ToolFailed:
    if any(_NEVER_ATTACHED in trouble for trouble in troubles):
        return ToolFailed(
            "compute-sanitizer checked nothing: the program ended before its first CUDA call reached the driver",
            "check that the program uses the GPU, and the driver with `cuda-evidence doctor`",
        )
    last = last_line(decode_output(done.stderr or done.stdout))
    said = "; ".join(dict.fromkeys(troubles)) or f"it gave no summary ({done.ending}) {last}".strip()
    remedy = f"set {OVERRIDES['compute-sanitizer']} to the compute-sanitizer of the driver's CUDA release"
    return ToolFailed(
        f"compute-sanitizer could not check the program: {shorten(launch.scrub(said), 400)}",
        "take that tool out of `sanitize`" if "by the selected tool" in said else remedy,
    )


def _placed(fault: Fault, launch: Launch) -> SanitizerError:
    """At the innermost frame in the project: a fault inside `atomicAdd` belongs to the line that called it."""
    frames = [
        Frame(file=project_file(frame.file, launch.files), line=frame.line) for frame in fault.frames if frame.file
    ]
    error = fault.as_error(next((frame for frame in frames if frame.file), None))
    if error.file and error.file not in launch.files:
        error.file = posixpath.basename(error.file)
    error.kernel = normalise(error.kernel) if error.kernel else None
    error.message = launch.scrub(error.message)
    return error
