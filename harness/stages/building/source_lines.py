"""Source lines for a program's instructions, from a second build with -lineinfo that is never run or kept."""

import dataclasses
from collections.abc import Collection
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from harness.errors import Unavailable
from harness.machine.toolkits.cuda.device_code import placed_instructions
from harness.model.records import Place
from harness.readers.sass import PlacedKernels
from harness.stages.building.batch import sandboxes_for
from harness.stages.building.builder import LOADABLE, Compilation, scratch_folder
from harness.stages.building.builders import builder_for
from harness.stages.building.outcome import in_project

_FLAGS = "NVCC_APPEND_FLAGS"


def build_with_lines(compilation: Compilation, work: Path, wanted: Collection[tuple[str, str]]) -> PlacedKernels:
    """Only the project's own places are left, named from its root."""
    case, env = compilation.case, compilation.case.build_env
    # Make and CMake take no flags, and NVRTC reads no variable.
    case = replace(case, flags=(*case.flags, "-lineinfo"), build_env=env | {_FLAGS: f"{env.get(_FLAGS, '')} -lineinfo"})
    compilation = dataclasses.replace(compilation, case=case)
    sandbox = sandboxes_for([compilation], work)[compilation.toolkit.image]
    with scratch_folder(work) as scratch:
        attempt = builder_for(case).build(compilation, sandbox, scratch)
        if attempt.completed.exit != 0 or attempt.disturbed:
            raise Unavailable("the build with -lineinfo failed, or its sources changed under it")
        beside = [path for path in (*attempt.own_libraries.values(), *attempt.side_files) if LOADABLE.search(path.name)]
        run = partial(compilation.run, sandbox=sandbox, scratch=scratch)

        def own(place: Place) -> Place | None:
            file, line = in_project(place.file, place.line, attempt)
            return None if file.startswith("<") else Place(file, line)

        return placed_instructions([attempt.program, *beside], scratch, run, wanted, own)
