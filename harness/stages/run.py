"""The run stage: one unprofiled run of a program, as a sample."""

import errno
import hashlib
import mmap
import os
import tempfile
from pathlib import Path

from harness.errors import Unavailable
from harness.machine.gpu.nvml import read_conditions
from harness.machine.injected.libraries import PIN_ALIKE
from harness.machine.launch import Launch
from harness.machine.runners.base import COULD_NOT_START, Completed
from harness.model.records import Evidence, OutputFile, Provenance, Run, Sample
from harness.model.settings import Limits
from harness.readers.outline import outline
from harness.text import decode_output, is_utf_8, lazy_regex, shorten, split_lines

_LARGEST_KEPT_TEXT = 256 << 10
# A disk may refuse a large write while it still has a few blocks.
_LEAST_ROOM = 256 << 10
_KEPT_AFTER_STOP = 16 << 10
_LOADER_ERROR = lazy_regex(
    r"error while loading shared libraries: (?P<absent>[^:]+):|(?P<old>[^\s:]+): version `[\w.]+' not found"
)


def observe_run(launch: Launch, so_far: Evidence) -> Run:
    earlier = so_far.run.samples if so_far.run else []
    sample = run_once(launch)
    if earlier:
        sample.share_lines(earlier[0])
    return Run(
        samples=[*earlier, sample],
        seeds="pinned" if launch.pinning else "free",
        seeds_by_process=bool(launch.pinning) and PIN_ALIKE not in launch.pinning,
        provenance=Provenance(commands=[launch.command_line()]),
    )


def run_once(launch: Launch) -> Sample:
    # In the copy that `setup` ran in, a file left by the last run must not pass for this run's.
    for name in launch.cell.case.outputs if launch.cell.case.setup else ():
        (launch.command.cwd / name).unlink(missing_ok=True)
    completed, limits = _start(launch), launch.limits
    sample = Sample(exit=completed.exit, signal=completed.signal, stopped=_why_stopped(completed, launch, limits))
    # A runaway's output cannot become evidence, and its end is enough to show what went on.
    kept = slice(-_KEPT_AFTER_STOP if sample.stopped else None, None)
    sample.stdout, sample.stderr = (_lines(data[kept], launch) for data in (completed.stdout, completed.stderr))
    if sample.exit and not sample.stdout:
        _refuse_loader_error(sample, launch)
    if launch.sandbox.gpu:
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


def _start(launch: Launch) -> Completed:
    """A program that could not write has not failed, and what it wrote is cut short: it was not checked."""
    try:
        completed = launch.start()
        _check_room(launch)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        remedy = "free some space" + ("" if launch.staged is None else ", or point CUDA_EVIDENCE_CACHE elsewhere")
        raise Unavailable(f"the disk that the program writes to is full ({error.strerror})", remedy) from error
    return completed


def _check_room(launch: Launch) -> None:
    if launch.staged is not None:
        # Only a write meets a quota, or the end of the inodes.
        with tempfile.TemporaryFile(dir=launch.scratch) as probe:
            probe.write(bytes(_LEAST_ROOM))
        return
    # The project's own folder is left untouched. A read-only or virtual file system reports no room at all times.
    disk = os.statvfs(launch.command.cwd)
    free = (disk.f_bfree if os.getuid() == 0 else disk.f_bavail) * disk.f_frsize
    if disk.f_blocks and not disk.f_flag & os.ST_RDONLY and free < _LEAST_ROOM:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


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
    if match and launch.cell.toolkit:
        library = Path(match["absent"] or match["old"]).name
        problem = "which this machine lacks" if match["absent"] else "and this machine's is too old"
        raise Unavailable(
            f"the program needs the shared library {library}, {problem}",
            "install it, name its folder in LD_LIBRARY_PATH with pass_env, or link it statically",
        )


def _output_file(path: Path, launch: Launch) -> OutputFile:
    if path.stat().st_size <= _LARGEST_KEPT_TEXT:
        return _described(launch.secrets.mask(path.read_bytes()), launch)
    with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as whole:
        return _described(launch.secrets.mask(whole), launch)


def _described(data: bytes | mmap.mmap, launch: Launch) -> OutputFile:
    file = OutputFile(sha256=hashlib.sha256(data).hexdigest(), size=len(data))
    if len(data) <= _LARGEST_KEPT_TEXT and data.find(b"\0") < 0 and is_utf_8(data[:].decode(errors="surrogateescape")):
        file.lines = _lines(data[:], launch)
    else:
        file.outline = outline(data, launch.scrub)
    return file
