"""A bundle: built cells with their data and baselines, to be run on a machine with no toolkit or network."""

import hashlib
import io
import lzma
import os
import posixpath
import shutil
import tarfile
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from harness.errors import Unavailable, UsageError
from harness.evidence.migration import decode_cells
from harness.evidence.revisions import ignored_among
from harness.files import sha256_file
from harness.judge.cell import judge_cell
from harness.judge.verdict import missed_by
from harness.model.baseline import Baseline
from harness.model.records import FORMAT, Versioned
from harness.model.results import PACK, POLICIES, CellResult, Results
from harness.model.settings import Limits
from harness.pipeline.against import jobs_for
from harness.pipeline.check import undeclared_gpu_notes
from harness.pipeline.execute import execute
from harness.pipeline.job import Job, Workspace, padding
from harness.pipeline.machine import Options, open_machine
from harness.pipeline.old_driver import warn_of_old_driver
from harness.pipeline.own_code import shared_inputs
from harness.pipeline.result_writer import ResultWriter
from harness.pipeline.resume import resume_notes, still_current, unfinished_jobs
from harness.progress import Progress
from harness.project.cases import check_name
from harness.project.load import Project
from harness.project.selection import Selection, narrow, plan
from harness.stages.registry import stages_of
from harness.text import first_few

_MANIFEST = "manifest.json"
_LARGEST_MANIFEST = 1 << 30
# The host compiler's own libraries are small, and usually newer than the far machine's.
_CARRIED = ("libstdc++.so", "libgcc_s.so", "libgomp.so", "libgtest", "libgmock")
# A long window lets xz find the CUDA runtime that every program links.
_FILTERS = [{"id": lzma.FILTER_LZMA2, "preset": 1, "dict_size": 16 << 20}]
_PACK_AGAIN = "make it again with `cuda-evidence pack`, and copy the whole file"


class Member(msgspec.Struct):
    sha256: str
    size: int


class Manifest(msgspec.Struct, kw_only=True):
    """Paths are named from the top of the bundle."""

    format: int = FORMAT
    root: str
    limits: Limits
    # Shared libraries that the far machine must have.
    libraries: list[str]
    files: dict[str, Member]
    jobs: list[Job]


def write_bundle(path: Path, jobs: Sequence[Job], root: Path, limits: Limits) -> Manifest:
    top = posixpath.normpath(
        f"project/{padding(name for job in jobs for name in (*job.data, job.cell.case.start_folder))}"
    )
    sources = {posixpath.normpath(f"{top}/{name}"): root / name for job in jobs for name in job.data}
    needed: set[str] = set()
    packed = [_pack_job(job, sources, needed) for job in jobs]
    files = {name: Member(sha256_file(source), source.stat().st_size) for name, source in sources.items()}
    _check_size(files, limits)
    manifest = Manifest(root=top, limits=limits, libraries=sorted(needed), files=files, jobs=packed)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.draft")
    try:
        _write_archive(draft, msgspec.json.encode(manifest), sources)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    return manifest


def ignored_notes(jobs: Sequence[Job], root: Path) -> list[str]:
    """A folder or glob in `data` may take along files that were never meant to leave this machine."""
    cases = [job.cell.case for job in jobs]
    named = {posixpath.normpath(f"{case.folder}/{name}") for case in cases for name in (*case.data, case.stdin)}
    swept = {name for job in jobs for name in job.data} - named
    # Dotfiles come first, so that they are among those shown.
    names = sorted(ignored_among(root, swept), key=lambda name: ("/." not in f"/{name}", name.count("/"), name))
    listed = ", ".join(first_few(names, 10))
    return [f"the bundle holds files that git ignores: {listed}; to leave them out, narrow `data`"] if names else []


def _pack_job(job: Job, sources: dict[str, Path], needed: set[str]) -> Job:
    if before := job.before:
        top = posixpath.normpath(f"before/{padding([*before.data, before.cell.case.start_folder])}")
        sources |= {posixpath.normpath(f"{top}/{name}"): Path(before.root or "", name) for name in before.data}
        obstacles = [*job.obstacles, *shared_inputs(before, job.baseline.revision, is_watched=False)]
        before = replace(_pack_job(before, sources, needed), root=top, origin=None)
        job = replace(job, before=before, obstacles=list(dict.fromkeys(obstacles)))
    injected = {name: sorted(Path(folder).iterdir()) for name, folder in job.injected.items()}
    job = replace(job, injected={name: _pack_files("injected", files, sources) for name, files in injected.items()})
    if job.toolkit_env:
        fault = Unavailable(
            "a command with toolkits cannot run from a bundle, which has none",
            "verify it in a checkout on that machine",
        )
        job = replace(job, toolkit_env={}, missed=dict.fromkeys(stages_of(job.cell.case), missed_by(fault)))
    if job.program is None or job.built.build is None:
        return replace(job, mounts=[], library_path=[])
    built = Path(job.program)
    home = _pack_files("programs", [built, *map(built.with_name, job.companions)], sources)
    folder = f"libraries/{job.cell.toolkit.folder if job.cell.toolkit else ''}"
    libraries = list(job.built.build.libraries)
    if any(name.startswith("libstdc++.so") for name in libraries):
        libraries.append("libgcc_s.so.1")
    for name in libraries:
        copies = (Path(each) / name for each in job.library_path if name.startswith(_CARRIED))
        if copy := next((copy for copy in copies if copy.is_file()), None):
            sources[f"{folder}/{name}"] = copy
        elif name not in job.companions:
            needed.add(name)
    return replace(job, program=f"{home}/{built.name}", mounts=[], library_path=[home, folder])


def _pack_files(kind: str, files: Sequence[Path], sources: dict[str, Path]) -> str:
    """Into one folder, which equal files share."""
    home = f"{kind}/" + hashlib.sha256("".join(map(sha256_file, files)).encode()).hexdigest()[:16]
    sources |= {f"{home}/{file.name}": file for file in files}
    return home


def _write_archive(path: Path, manifest: bytes, sources: dict[str, Path]) -> None:
    with lzma.open(path, "wb", filters=_FILTERS) as stream, tarfile.open(fileobj=stream, mode="w|") as archive:
        info = tarfile.TarInfo(_MANIFEST)
        info.size = len(manifest)
        archive.addfile(info, io.BytesIO(manifest))
        for name, source in sources.items():
            info, status = tarfile.TarInfo(name), source.stat()
            info.size, info.mode = status.st_size, 0o755 if status.st_mode & 0o100 else 0o644
            with source.open("rb") as content:
                archive.addfile(info, content)


def _check_size(files: dict[str, Member], limits: Limits) -> None:
    size = sum(member.size for member in files.values())
    if size > limits.bundle_mib << 20:
        raise UsageError(
            f"the bundle holds {size >> 20:,} MiB, more than the limit of {limits.bundle_mib:,}",
            "pack fewer cells, or raise limits.bundle_mib",
        )


def open_bundle(path: Path, folder: Path) -> Manifest:
    """Unpack into `folder`, checking every file. The manifest that is returned has absolute paths."""
    try:
        with lzma.open(path) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
            manifest = _read_manifest(archive)
            _check_size(manifest.files, manifest.limits)
            _extract(archive, manifest.files, folder)
            # The stream's own checksum, which covers the manifest, stands at its end.
            while stream.read(1 << 20):
                pass
    except (FileNotFoundError, IsADirectoryError) as error:
        raise UsageError(f"cannot read {path}: {error.strerror}", "check the path") from error
    except (tarfile.TarError, lzma.LZMAError, EOFError, msgspec.DecodeError) as error:
        raise UsageError(f"{path} is not a complete bundle ({error})", _PACK_AGAIN) from error
    root = _inside(folder, manifest.root)
    return replace(manifest, root=str(root), jobs=[_unpack_job(job, folder, manifest.root) for job in manifest.jobs])


def _read_manifest(archive: tarfile.TarFile) -> Manifest:
    info = archive.next()
    if info is None or info.name != _MANIFEST or not info.isfile() or info.size > _LARGEST_MANIFEST:
        raise tarfile.TarError("it does not begin with a manifest")
    content = archive.extractfile(info)
    data = content.read() if content else b""
    if (version := msgspec.json.decode(data, type=Versioned).format) > FORMAT:
        raise UsageError(f"the bundle is in the newer format {version}", "upgrade cuda-evidence on this machine")
    return decode_cells(data, "jobs", Manifest)


def _extract(archive: tarfile.TarFile, files: dict[str, Member], folder: Path) -> None:
    awaited = dict(files)
    while info := archive.next():
        member = awaited.pop(info.name, None)
        content = archive.extractfile(info) if info.isfile() else None
        if member is None or content is None or info.size != member.size:
            raise tarfile.TarError(f"{info.name!r} does not match the manifest")
        path = _inside(folder, info.name)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb+") as copy:
            shutil.copyfileobj(content, copy)
            copy.seek(0)
            if hashlib.file_digest(copy, "sha256").hexdigest() != member.sha256:
                raise tarfile.TarError(f"{info.name!r} does not match its hash")
        path.chmod(0o755 if info.mode & 0o100 else 0o644)
    if awaited:
        raise tarfile.TarError(f"{next(iter(awaited))!r} is missing")


def _inside(folder: Path, name: str) -> Path:
    path = Path(os.path.normpath(folder / name))
    if not path.is_relative_to(folder):
        raise UsageError(f"the bundle names {name!r}, which lies outside it", _PACK_AGAIN)
    return path


def _unpack_job(job: Job, folder: Path, top: str) -> Job:
    parts = job.cell.key.split("/")
    for name in parts if len(parts) == 3 else [job.cell.key]:
        check_name(name)
    for name in job.data:
        _inside(folder, posixpath.join(top, name))
    _inside(folder, posixpath.join(top, job.cell.case.folder)).mkdir(parents=True, exist_ok=True)
    _inside(folder, posixpath.join(top, job.cell.case.start_folder)).mkdir(parents=True, exist_ok=True)
    for name in job.companions:
        check_name(name)
    return replace(
        job,
        before=job.before and _unpack_job(job.before, folder, job.before.root or top),
        root=job.root and str(_inside(folder, job.root)),
        program=str(_inside(folder, job.program)) if job.program else None,
        mounts=[],
        injected={name: str(_inside(folder, place)) for name, place in job.injected.items()},
        library_path=[str(_inside(folder, name)) for name in job.library_path],
    )


def pack(
    project: Project, selection: Selection, options: Options, progress: Progress, path: Path
) -> tuple[Manifest, Results]:
    """The results say how the builds went; baselines are judged where the bundle runs."""
    cells = plan(project, selection)
    with open_machine(options, progress) as machine:
        machine.runs_elsewhere = True
        jobs = jobs_for(project, cells, selection, machine)
        manifest = write_bundle(path, jobs, project.root, project.settings.limits)
    notes = machine.notes + ignored_notes(jobs, project.root)
    return manifest, Results(command=PACK, cells=[_build_result(job) for job in jobs], notes=notes)


def _build_result(job: Job) -> CellResult:
    seen = replace(job.observation(POLICIES[PACK]), baseline=Baseline())
    return replace(judge_cell(seen), unchecked=[], claims=[])


def check_bundle(
    path: Path,
    selection: Selection,
    options: Options,
    progress: Progress,
    reports: Path,
    writer: ResultWriter,
    earlier: Sequence[CellResult] | None = None,
) -> Results:
    """`earlier` are the results to go on from, for `record --resume`."""
    with open_machine(options, progress) as machine:
        manifest = open_bundle(path, machine.work / "bundle")
        selected = _selected(manifest.jobs, selection)
        jobs = selected if earlier is None else unfinished_jobs(selected, earlier, machine)
        workspace = Workspace(root=Path(manifest.root), limits=manifest.limits, reports=reports, is_bundle=True)
        warn_of_old_driver([job.cell for job in jobs], selection, machine, ["--bundle", str(path)])
        writer.carry(still_current(manifest.jobs, earlier or ()))
        writer.begin([job.cell for job in jobs])
        cells = execute(jobs, workspace, machine, writer.take)
    notes = resume_notes(len(selected) - len(jobs)) + machine.notes + undeclared_gpu_notes(cells)
    return Results(command=options.command, cells=cells, notes=notes)


def _selected(jobs: Sequence[Job], selection: Selection) -> list[Job]:
    keys = {cell.key for cell in narrow([job.cell for job in jobs], selection)}
    return [replace(job, required=job.required or bool(selection.targets)) for job in jobs if job.cell.key in keys]
