"""Adding the cases of new programs to a harness.toml, and changing nothing that is in it."""

import posixpath
import re
from pathlib import PurePosixPath

from harness.adopt.proposal import ProposedCase, ProposedProject, case_blocks, copied_lines, unique
from harness.errors import UsageError
from harness.files import PROJECT_FILE, read_bytes, write_atomically
from harness.pipeline.coverage import is_excluded, recorded_builds
from harness.project.load import Project, load_project
from harness.stages.building.builders import builder_for


def new_cases(project: Project, proposal: ProposedProject) -> ProposedProject:
    """The proposed cases whose main source is in no existing case, each with an unused name."""
    builders = [builder_for(case) for case in project.cases.values()]
    taken = {name for builder in builders for name in builder.source_files()}
    taken.update(*(build.inputs.files for build in recorded_builds(project, list(project.cases)).values()))
    in_notebooks = {builder.notebook_program() for builder in builders}
    # What Make or CMake compiles is not known until it has been recorded, so there the program's name decides.
    built = [(builder.program_name(), builder.source_folders()) for builder in builders if builder.tools]

    def is_new(case: ProposedCase) -> bool:
        if is_excluded(case.source, project.settings.exclude):
            return False
        if case.notebook_program:
            return case.notebook_program not in in_notebooks
        above = {parent.as_posix() for parent in PurePosixPath(case.source).parents}
        is_built = any(
            folders & above and (name in case.outputs or posixpath.dirname(case.source) in folders - {"."})
            for name, folders in built
            if name in case.outputs or not case.settings.get("build")
        )
        return case.source not in taken and not is_built

    cases = list(filter(is_new, proposal.cases))
    existing = list({name.partition("@")[0].lower(): None for name in project.cases})
    for case, name in zip(cases, unique([*existing, *(case.name for case in cases)])[len(existing) :], strict=True):
        case.name = name
    left_out = {
        path: reason
        for path, reason in proposal.left_out.items()
        if path not in taken and not is_excluded(path, project.settings.exclude)
    }
    return ProposedProject(cases, left_out, proposal.unsure, proposal.seen)


def append_cases(project: Project, proposal: ProposedProject) -> None:
    """The file is put back as it was if the result does not load."""
    path = project.root / PROJECT_FILE
    before = read_bytes(path)
    newline = b"\r\n" if b"\r\n" in before else b"\n"

    def encoded(lines: list[str]) -> bytes:
        return b"".join(line.encode() + newline for line in lines)

    text = before + (newline if before and not before.endswith(b"\n") else b"")
    blocks = case_blocks(proposal.cases, project.settings.defaults)
    copied = copied_lines(proposal.cases, known=project.settings.copied)
    if table := re.search(rb"^\[copied\][^\n]*\n", text, re.MULTILINE):
        text = text[: table.end()] + encoded(copied) + text[table.end() :]
    elif copied:
        blocks.append(["[copied]", *copied])
    write_atomically(path, text + b"".join(encoded(["", *block]) for block in blocks))
    try:
        load_project(project.root)
    except UsageError as error:
        write_atomically(path, before)
        raise UsageError(
            f"{PROJECT_FILE} would not load with the new cases, so it was not changed: {error.cause}",
            "copy them from `cuda-evidence init --print`",
        ) from error
