"""The CUDA sources and kernel templates of a project that no case compiles."""

import os
import posixpath
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from harness.errors import UsageError
from harness.evidence.store import EvidenceStore
from harness.files import PROJECT_FILE, cache_folder
from harness.model.records import Build
from harness.model.results import CellResult, Finding
from harness.model.verdicts import Stage, Verdict
from harness.pipeline.job import Job
from harness.project.load import Project
from harness.project.notebooks import copies_of_cells, programs_in
from harness.readers.kernel_names import function_name, unqualified, without_number
from harness.readers.shell import GPU_SOURCE_SUFFIXES
from harness.readers.source import kernel_templates
from harness.stages.building.builders import builder_for
from harness.stages.building.include_scan import source_text
from harness.stages.building.mirror import project_files
from harness.text import count, in_words

_MOST_LISTED = 5
_NAME_IT = 'name each instance in flags, like "--name-expression={}<float>"'
_INSTANTIATE_IT = 'instantiate it in a case\'s source, like "template __global__ void {}<float>(float *);"'


def is_excluded(name: str, patterns: Sequence[str]) -> bool:
    """A pattern names a file or a folder from the project's root, and its `*` matches slashes too."""
    places = [name, *(parent.as_posix() for parent in Path(name).parents)]
    tidied = (posixpath.normpath(pattern.replace("\\", "/")) for pattern in patterns)
    spellings = {each for pattern in tidied for each in (pattern, pattern.removeprefix("**/"))}
    return any(place == pattern or fnmatchcase(place, pattern) for place in places for pattern in spellings)


def uncompiled_sources(project: Project, cells: Sequence[CellResult]) -> list[str]:
    """A notebook's programs are named like `lesson.ipynb:add`."""
    root, names = project.root, _candidates(project)
    builders = {name: builder_for(case) for name, case in project.cases.items()} if names else {}
    left = {name for name in names if name.endswith(GPU_SOURCE_SUFFIXES)}
    left -= {name for builder in builders.values() for name in builder.source_files() if builder.compiles}
    builds = {result.cell.case.name: each for result in cells if (each := result.observed.build) and each.exit == 0}
    left -= {name for result in cells if result.observed.build for name in result.observed.build.inputs.files}
    unbuilt = [name for name, builder in builders.items() if builder.compiles and name not in builds] if left else []
    recorded = recorded_builds(project, unbuilt)
    for name in unbuilt:
        left -= set(recorded[name].inputs.files if name in recorded else builders[name].may_compile(root, left))
    taken = {key for builder in builders.values() if (key := builder.notebook_program())}
    in_cells = []
    for notebook in (name for name in names if name.endswith(".ipynb")):
        with suppress(UsageError):
            programs = programs_in(root / notebook)
            in_cells += [f"{notebook}:{each.name}" for each in programs if (notebook, each.name, each.nth) not in taken]
            left -= {os.path.relpath(path, root) for path in copies_of_cells(root / notebook, programs)}
            continue
        in_cells.append(f"{notebook} (unreadable)")
    reached = {(root / name).resolve() for name in names if name not in left} if left else set()
    return sorted([*(name for name in left if (root / name).resolve() not in reached), *in_cells])


def add_uncompiled_templates(root: Path, jobs: Sequence[Job]) -> None:
    """A program holds every kernel that it can launch, but the users of a library may instantiate others."""
    built = [(job, job.built.inspect) for job in jobs if job.built.inspect]
    for job, inspect in ((job, inspect) for job, inspect in built if not job.cell.case.runs):
        is_nvrtc, base = job.cell.case.compiler == "nvrtc", job.before and job.before.built.build
        earlier = (Path(job.before.root or "", file) for file in base.inputs.files) if job.before and base else ()
        unedited = {code for path in earlier for _, code, _ in kernel_templates(source_text(path))}
        for file in inspect.inputs.files:
            kernels = (kernel.name for _, each in built if file in each.inputs.files for kernel in each.kernels)
            instances = (unqualified(function_name(without_number(name))) for name in kernels if ">(" in name)
            templates = kernel_templates(source_text(root / file))
            compiled = set(instances) if templates else ()
            for name, code, is_conditional in (each for each in templates if each[0] not in compiled):
                # Python names the instances as it runs, so they are part of what is shipped.
                verdict, edited = Verdict.INCOMPLETE if is_nvrtc and not is_conditional else None, ""
                if base and code not in unedited:
                    verdict, edited = verdict or Verdict.CHANGED, f" differs from {job.baseline.revision}'s, and"
                remedy = (_NAME_IT if is_nvrtc else _INSTANTIATE_IT).format(name)
                message = f"the kernel template {name} in {file}{edited} was not compiled; {remedy}"
                job.obstacles.append(Finding(stage=Stage.INSPECT, verdict=verdict, message=message))


def coverage_note(names: Sequence[str]) -> str:
    listed = [*names[:_MOST_LISTED], *([f"{len(names) - _MOST_LISTED:,} more"] if names[_MOST_LISTED:] else [])]
    return (
        f"no case compiles {count(len(names), 'CUDA source')}: {in_words(listed)}; "
        "`cuda-evidence init --update` adds a case for each, or says why it cannot; name the rest in exclude"
    )


def recorded_builds(project: Project, cases: Sequence[str]) -> dict[str, Build]:
    """One stored build of each of the cases that has one."""
    store, wanted = EvidenceStore(project.root), set(cases)
    keys = {case: key for key in (store.keys() if wanted else ()) if (case := key.partition("/")[0]) in wanted}
    return {case: build for case, key in keys.items() if (build := store.read(key).build)}


def _candidates(project: Project) -> list[str]:
    names = list(project_files(project.root, cache_folder()))
    declaring = {case.file for case in project.cases.values()}
    nested = (name for name in names if name.endswith(f"/{PROJECT_FILE}") and name not in declaring)
    others = tuple(name.removesuffix(PROJECT_FILE) for name in nested)
    of_cuda = (name for name in names if name.endswith((*GPU_SOURCE_SUFFIXES, ".ipynb")) and "/." not in f"/{name}")
    return [name for name in of_cuda if not name.startswith(others) and not is_excluded(name, project.settings.exclude)]
