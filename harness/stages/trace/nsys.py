"""Nsight Systems: finding it, tracing a run with it, and reading its reports."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from harness.errors import Unavailable, UsageError
from harness.machine.launch import Launch
from harness.machine.runners.base import Completed, Mount
from harness.machine.toolkits.cuda.tools import chosen_program, installation_of, locked_version_for, machine_programs
from harness.machine.toolkits.locked import provide_tool, tool_folder
from harness.model.records import Build, Provenance, Trace
from harness.progress import Progress
from harness.project.tables import located
from harness.readers.nsys import SQLITE_MARK, read_nsys
from harness.text import decode_output, last_line, shorten

OVERRIDE = "CUDA_EVIDENCE_NSYS"
REPORT_SUFFIX = ".nsys-rep"
_REPORT_MARK = b"NVIDIA Tegra Profiler Report"
_USUAL_PLACES = (
    "opt/nvidia/nsight-systems*/*/target-linux-*/nsys",
    "usr/local/cuda*/nsight-systems*/target-linux-*/nsys",
)
# Nsight Compute brings a copy along.
_INSIDE_NCU = "host/target-linux-*/nsys"
_OPTIONS = ("profile", "--trace=cuda,nvtx", "--sample=none", "--cpuctxsw=none", "--cuda-graph-trace=node")
# They slow a program down, and some systems refuse them.
_PAGE_FAULTS = ("--cuda-um-cpu-page-faults=true", "--cuda-um-gpu-page-faults=true")


def trace_with_nsys(launch: Launch, build: Build | None, folder: Path, timeout: float) -> tuple[Trace, Completed]:
    assert launch.sandbox.gpu
    nsys = _find(locked_version_for(launch.sandbox.gpu), launch.root, launch.progress, install=launch.may_install)
    managed = "managed-memory" in (*launch.cell.case.needs, *(build.features if build else ()))
    options = (*_OPTIONS, *(_PAGE_FAULTS if managed else ()))
    report, kept = folder / f"trace{REPORT_SUFFIX}", launch.reports / launch.cell.key / f"trace{REPORT_SUFFIX}"
    kept.unlink(missing_ok=True)
    output = f"--output={str(report).replace('%', '%%')}"
    done = launch.start((str(nsys), *options, output), mounts=[Mount(nsys.parent.parent)], timeout=timeout)
    if not report.is_file():
        _finish_report(nsys, report, done, launch)
    try:
        trace = _export(nsys, report)
    except UsageError as error:
        raise Unavailable(launch.scrub(error.cause), error.remedy) from error
    for activity in trace.activities:
        activity.name = launch.secrets.mask_text(activity.name) if activity.kind == "range" else activity.name
    # A report holds the program's whole environment and output, compressed.
    held = "\n".join([*map(launch.secrets.mask_text, launch.command.env.values()), *(a.name for a in trace.activities)])
    if launch.secrets.were_in(os.fsencode(held) + done.stdout + done.stderr):
        launch.progress.note(f"the Nsight Systems report of {launch.cell.title} is not kept, since it holds a secret")
    else:
        kept.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(report, kept)
    version = _run(nsys, "--version").rpartition(" ")[2].partition("-")[0]
    return replace(
        trace, provenance=Provenance(tool=f"nsys {version}", commands=[launch.command_line("nsys", *options)])
    ), done


def load_trace(path: Path, progress: Progress) -> Trace | None:
    """A report or its SQLite export; None where the file is neither."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        head = file.read(len(_REPORT_MARK))
    with located(str(path)):
        if head.startswith(SQLITE_MARK):
            return _read(path)
        if head == _REPORT_MARK or path.suffix == REPORT_SUFFIX:
            return _export(_find("13.0", Path.cwd(), progress, install=True), path)
    return None


def _candidates(version: str, root: Path, progress: Progress, install: bool) -> Iterator[str | Path | None]:
    yield shutil.which("nsys")
    for pattern in _USUAL_PLACES:
        yield from sorted(Path("/").glob(pattern), reverse=True)
    for program in machine_programs("ncu"):
        yield from installation_of(program)[1][0].path.glob(_INSIDE_NCU)
    if locked := provide_tool("ncu", version, root, progress, install=install):
        yield from tool_folder(locked).glob(f"*/{_INSIDE_NCU}")


def _find(version: str, root: Path, progress: Progress, *, install: bool) -> Path:
    if chosen := chosen_program(OVERRIDE):
        return chosen
    for candidate in filter(None, _candidates(version, root, progress, install)):
        # What a toolkit has in bin/ is a script, and a container needs the installation itself.
        if (real := Path(candidate).resolve()).parent.name.startswith("target-linux"):
            return real
    raise Unavailable("Nsight Systems is not installed", f"install it, or set {OVERRIDE} to the path of nsys")


def _finish_report(nsys: Path, report: Path, done: Completed, launch: Launch) -> None:
    """Where its importer cannot start, as in a small image, nsys leaves the raw capture. This machine may have more."""
    capture = report.with_suffix(".qdstrm")
    importer = next(nsys.parent.parent.glob("*/QdstrmImporter"), None)
    if capture.is_file() and importer:
        said = _run(importer, "--input-file", capture, "--output-file", report)
    else:
        said = "it took too long" if done.timed_out else _last_output(done.stdout + done.stderr)
    if not report.is_file():
        raise Unavailable(
            f"nsys wrote no report: {launch.scrub(said)}",
            f"its importer needs libdw and libcap (Debian: libdw1 libcap2); or set {OVERRIDE} to another nsys",
        )


def _export(nsys: Path, report: Path) -> Trace:
    with tempfile.TemporaryDirectory() as folder:
        database = Path(folder, "trace.sqlite")
        said = _run(nsys, "export", "--type=sqlite", f"--output={database}", report.resolve())
        if not database.is_file():
            raise UsageError(f"nsys cannot read the report: {said}", "it may be cut short, or from a newer nsys")
        return _read(database)


def _read(path: Path) -> Trace:
    import sqlite3  # slow to import, and every command loads this module

    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro&immutable=1", uri=True)) as database:
        return read_nsys(database)


def _run(*argv: str | Path) -> str:
    """On this machine; gives the last line that it printed."""
    import subprocess  # slow to import, and every command loads this module

    with tempfile.TemporaryDirectory() as home:
        env = {**os.environ, "HOME": home, "LC_ALL": "C"}
        done = subprocess.run(argv, env=env, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    return _last_output(done.stdout + b"\n" + done.stderr)


def _last_output(output: bytes) -> str:
    return shorten(last_line(decode_output(output)))
