"""The run stage: one unprofiled run of a program, as a sample."""

import re
from pathlib import Path

from harness.errors import Unavailable
from harness.evidence.records import OutputFile, Sample
from harness.files import sha256_file
from harness.project.schema import Limits
from harness.runners.base import Completed
from harness.runners.output import COULD_NOT_START
from harness.stages.launch import Launch
from harness.text import decode_output, shorten, split_lines

_LARGEST_KEPT_TEXT = 256 << 10
_KEPT_AFTER_STOP = 16 << 10
_LOADER_ERROR = re.compile(
    r"error while loading shared libraries: (?P<absent>[^:]+):|(?P<old>[^\s:]+): version `[\w.]+' not found"
)


def run_once(launch: Launch, limits: Limits) -> Sample:
    completed = launch.start()
    sample = Sample(exit=completed.exit, signal=completed.signal, stopped=_why_stopped(completed, launch, limits))
    # A runaway's output cannot become evidence, and its end is enough to show what went on.
    kept = slice(-_KEPT_AFTER_STOP if sample.stopped else None, None)
    sample.stdout, sample.stderr = (_lines(data[kept], launch) for data in (completed.stdout, completed.stderr))
    if sample.exit and not sample.stdout:
        _refuse_loader_error(sample, launch)
    if launch.sandbox.gpu:
        from harness.gpu.conditions import read_conditions

        sample.conditions = read_conditions(launch.sandbox.gpu)
    for name in launch.cell.case.outputs:
        path = launch.command.cwd / name
        if not path.is_file() or path.is_symlink():
            continue
        if path.stat().st_size > limits.file_mib << 20:
            sample.stopped = f"{name} is larger than {limits.file_mib} MiB; raise limits.file_mib if that is meant"
        else:
            sample.outputs[name] = _output_file(path, launch)
    return sample


def _lines(data: bytes, launch: Launch) -> list[str]:
    return split_lines(launch.scrub(decode_output(data))) if data else []


def _why_stopped(completed: Completed, launch: Launch, limits: Limits) -> str | None:
    if completed.timed_out:
        return f"the program hit its timeout of {launch.command.timeout:g} s; raise `timeout` if it needs longer"
    if completed.overflowed:
        return f"the program printed more than {limits.output_mib} MiB; raise limits.output_mib if that is meant"
    # Like a hang, this is never the failure that a case expects.
    if completed.exit == COULD_NOT_START and not completed.stdout and completed.stderr.startswith(b"cannot start "):
        return shorten(launch.scrub(decode_output(completed.stderr)).strip())
    return None


def _refuse_loader_error(sample: Sample, launch: Launch) -> None:
    """A program that this machine cannot load has not failed: it was not run."""
    match = _LOADER_ERROR.search("\n".join(sample.stderr[:3]))
    if match and launch.cell.case.compiled:
        library = Path(match["absent"] or match["old"]).name
        problem = "which this machine lacks" if match["absent"] else "and this machine's is too old"
        raise Unavailable(
            f"the program needs the shared library {library}, {problem}",
            "install it, name its folder in LD_LIBRARY_PATH with pass_env, or link it statically",
        )


def _output_file(path: Path, launch: Launch) -> OutputFile:
    size = path.stat().st_size
    data = path.read_bytes() if size <= _LARGEST_KEPT_TEXT else b"\0"
    try:
        data.decode()
    except UnicodeDecodeError:
        data = b"\0"
    return OutputFile(sha256=sha256_file(path), size=size, lines=None if b"\0" in data else _lines(data, launch))
