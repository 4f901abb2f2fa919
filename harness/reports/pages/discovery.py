"""Which files may hold markers."""

import os
from collections.abc import Iterator
from pathlib import Path

from harness.evidence.store import EvidenceStore
from harness.locations import EVIDENCE_FOLDER, PROJECT_FILE
from harness.model.verdicts import Stage
from harness.project.checks import expand_glob
from harness.project.load import Project
from harness.project.tables import located
from harness.reports.pages.page import MARKDOWN_SUFFIXES
from harness.stages.building.builders import builder_for
from harness.stages.registry import stages_of

# A folder that holds one of these is an environment, a build tree, a cache or another project.
_FOREIGN_SIGNS = ("pyvenv.cfg", "conda-meta", "CMakeCache.txt", "CACHEDIR.TAG", PROJECT_FILE)


def page_names(project: Project) -> list[str]:
    """Named from the project's root, each file once."""
    root = project.root
    if patterns := project.settings.pages:
        with located(f"{PROJECT_FILE}: pages"):
            paths = {path.resolve() for pattern in patterns for path in expand_glob(root, pattern)}
    else:
        sources = [name for case in project.cases.values() for name in builder_for(case).source_files()]
        found = [*_markdown_files(root), *(root / name for name in (*sources, *_built_files(project)))]
        paths = {path.resolve() for path in found if os.path.isfile(path)}  # noqa: PTH113 - a word may be no path at all
        paths = {path for path in paths if path.is_relative_to(root)}
    return sorted(Path(os.path.relpath(path, root)).as_posix() for path in paths)


def _built_files(project: Project) -> set[str]:
    """Only a recorded build knows the headers, and the sources of Make and CMake."""
    store = EvidenceStore(project.root)
    compiled = {name for name, case in project.cases.items() if Stage.BUILD in stages_of(case)}
    one_of_each = {case: key for key in store.keys() if (case := key.partition("/")[0]) in compiled}  # noqa: SIM118
    builds = (store.read(key).build for key in one_of_each.values())
    return {name for build in builds if build for name in build.inputs.files}


def _markdown_files(root: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(root):
        folders[:] = [name for name in folders if not _is_foreign(Path(parent, name), root)]
        yield from (Path(parent, name) for name in files if Path(name).suffix.lower() in MARKDOWN_SUFFIXES)


def _is_foreign(folder: Path, root: Path) -> bool:
    if folder.name.startswith(".") or folder.name == "node_modules" or folder == root / EVIDENCE_FOLDER:
        return True
    return any(os.path.lexists(folder / sign) for sign in _FOREIGN_SIGNS)
