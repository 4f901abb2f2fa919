"""Adding the cases of new programs to a harness.toml, and moving cases to the build that their flags came from."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePosixPath

from harness.adopt.proposal import ProposedCase, ProposedProject, case_blocks, copied_lines, setting_lines, unique
from harness.errors import UsageError
from harness.files import PROJECT_FILE, read_bytes, write_atomically
from harness.model.settings import DEFAULT_FLAGS
from harness.pipeline.coverage import is_excluded, recorded_builds
from harness.project.load import Project, load_project
from harness.readers.shell import shell_words
from harness.stages.building.builders import builder_for
from harness.text import lazy_regex

_BY_HAND = "copy the cases from `cuda-evidence init --print`"
_ADDED_BY_INIT = {*DEFAULT_FLAGS, "-std=c++20", "-rdc=true", "--extended-lambda", "-x=cu"}
_BUILDING_KEY = lazy_regex(
    r"""^[ \t]*(?:sources|flags|include_dirs|code)[ \t]*=[ \t]*"""
    r"""(?:\[(?:"(?:[^"\\]|\\.)*"|'[^']*'|#.*|[^\]"'#])*+\])?.*\n""",
    re.MULTILINE,
)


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
    return replace(proposal, cases=cases, left_out=left_out)


def movable_cases(project: Project, proposal: ProposedProject) -> dict[str, ProposedCase]:
    """Each case that compiles what Make or CMake builds, with that build's case. One with options of its own stays."""
    moves = {}
    for name, case in project.cases.items():
        source = builder_for(case).source_files()[0] if case.sources and not case.notebook else ""
        copied = " ".join(project.settings.copied.get(source, {}).values())
        known, options = {*_ADDED_BY_INIT, *shell_words(copied.replace("; ", " "))}, {*case.flags, *case.code}
        built = [each for each in proposal.cases if each.source == source and "build" in each.settings]
        fitting = [each for each in built if options - known <= each.built_with]
        if fitting and case.file == PROJECT_FILE and "@" not in name and (own := _likest(name, options, fitting)):
            moves[name] = own
    return moves


def _likest(name: str, options: set[str], cases: list[ProposedCase]) -> ProposedCase | None:
    """Of the builds of one source, that which has most of a case's options, or else its name. None for a tie."""
    ranks = [(len(options & each.built_with), each.name == name) for each in cases]
    best, *others = (each for each, rank in zip(cases, ranks, strict=True) if rank == max(ranks))
    return best if all(each.settings["build"] == best.settings["build"] for each in others) else None


def _moved(text: str, name: str, case: ProposedCase) -> str:
    """The text with a case's building keys replaced, and all else as it was."""
    heading = rf"""^\[case\.["']?{re.escape(name)}["']?\].*\n"""
    if not (table := re.search(rf"({heading})((?:(?!\[).*\n)*)", text, re.MULTILINE)):
        raise UsageError(f"{PROJECT_FILE} has no table [case.{name}], so it was not changed", _BY_HAND)
    kept = _BUILDING_KEY.sub("", table[2])
    wanted = (key for key in ("build", "libraries", "packages", "needs") if not re.search(rf"(?m)^{key}\b", kept))
    lines = setting_lines({key: case.settings[key] for key in wanted if key in case.settings})
    newline = "\r\n" if "\r\n" in text else "\n"
    return text[: table.end(1)] + "".join(line + newline for line in lines) + kept + text[table.end() :]


def update_cases(project: Project, proposal: ProposedProject, moves: Mapping[str, ProposedCase]) -> None:
    """The file is put back as it was if the result does not load."""
    path = project.root / PROJECT_FILE
    before = read_bytes(path)
    newline = b"\r\n" if b"\r\n" in before else b"\n"

    def encoded(lines: list[str]) -> bytes:
        return b"".join(line.encode() + newline for line in lines)

    text = before + (newline if before and not before.endswith(b"\n") else b"")
    for name, case in moves.items():
        text = _moved(text.decode(), name, case).encode()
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
            _BY_HAND,
        ) from error
