"""A repository's targets as CMake itself gives them, after configuring a copy."""

import os
from collections.abc import Sequence

from harness.adopt.cmake import BuildTarget, CMakeProjects, libraries_in, project_folders
from harness.adopt.cmake_script import LISTS, statements
from harness.adopt.tree import Tree, joined
from harness.errors import Unavailable
from harness.model.cell import Cell, ToolkitSpec
from harness.model.settings import Case, ExternalBuild
from harness.readers.diagnostics import read_diagnostics
from harness.stages.building.probes import FlagProbe
from harness.text import lazy_regex

_KINDS = ("EXECUTABLE", "STATIC_LIBRARY", "SHARED_LIBRARY", "MODULE_LIBRARY")
_ARCHITECTURE = lazy_regex(r"\b(?:sm|compute)_(\d+)")


def ask_cmake(tree: Tree, probe: FlagProbe, toolkit: ToolkitSpec, args: Sequence[str]) -> CMakeProjects:
    """Each outermost project is configured once."""
    folders, found = project_folders(tree), CMakeProjects()
    for folder in (each for each in folders if not set(each.parents) & set(folders)):
        scripts = [lists for lists in tree.ending_in(LISTS) if lists.is_relative_to(folder)]
        linked = (each for lists in scripts for each in statements(tree, lists) if each.name == "target_link_libraries")
        libraries = list(dict.fromkeys(name for each in linked for name in libraries_in(each.text.split())))
        build = ExternalBuild(system="cmake", folder=tree.name(folder), program="none", args=tuple(args))
        answer = probe.configure(Cell(Case(name="cmake", build=build, libraries=tuple(libraries)), toolkit, None))
        if not answer.targets and (errors := read_diagnostics(answer.log)[0]):
            raise Unavailable(
                f"CMake cannot configure {tree.name(folder / LISTS)}: {errors[0].message}",
                "pass the missing settings, like --cmake-arg=-DNAME=VALUE, or leave out --ask-cmake",
            )
        is_fixed = not any(mark in arg for arg in args for mark in ("{arch}", "{cc}"))
        for each in (target for target in answer.targets if target.kind in _KINDS):
            options = [word for words in each.sources.values() for word in words]
            found.targets.append(
                BuildTarget(
                    each.name,
                    folder / LISTS,
                    folder,
                    drivable=True,
                    program=os.path.relpath(each.artifact, folder) if each.artifact[:1] == "/" else each.artifact,
                    is_library=each.kind != "EXECUTABLE",
                    sources=[joined(folder, name) for name in each.sources],
                    options=list(dict.fromkeys(word for word in options if word.startswith(("-D", "-std")))),
                    include_dirs=[joined(folder, name) for name in each.include_dirs],
                    libraries=libraries,
                    oldest=min(map(int, _ARCHITECTURE.findall(" ".join(options))), default=0) if is_fixed else 0,
                    args=tuple(args),
                )
            )
    return found
