"""A notebook's case takes its sources, flags and arguments from the notebook, each time that the project is read."""

import os
import posixpath
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

from msgspec.structs import replace

from harness.errors import UsageError, perhaps
from harness.files import read_text
from harness.model.settings import DEFAULT_FLAGS, Case, NotebookSettings
from harness.project.libraries import libraries_linked
from harness.project.tables import located
from harness.readers.notebook import NotebookProgram, RunLine, read_notebook, texts_of
from harness.readers.shell import ARCHITECTURE_OPTION
from harness.text import count, lazy_regex

# These options are dropped: the toolkit brings the host compiler, and the harness starts the program itself.
_REPLACED = lazy_regex(r"--?(ccbin|compiler-bindir|run|run-args)")
# An architecture such as sm_90a has instructions that no other has.
_SPECIFIC = lazy_regex(r"\bsm_\d+[af]\b")
_read = lru_cache(maxsize=8)(read_notebook)


def programs_in(path: Path) -> list[NotebookProgram]:
    return _read(read_text(path))


def copies_of_cells(notebook: Path, programs: Iterable[NotebookProgram]) -> set[Path]:
    """The files that running a notebook left beside it. A file with the same name but other text is not a copy."""
    texts = (entry for program in programs for entry in texts_of(program.files).items())
    files = ((Path(os.path.normpath(notebook.parent / name)), text) for name, text in texts)
    return {path for path, text in files if os.path.isfile(path) and read_text(path).strip() == text.strip()}  # noqa: PTH113


def program_of(settings: NotebookSettings, folder: Path) -> NotebookProgram:
    """`folder` is that of the file that holds the settings."""
    with located(settings.file):
        programs = programs_in(folder / settings.file)
        namesakes = [program for program in programs if program.name == settings.program]
        if not namesakes:
            names = {program.name for program in programs}
            raise UsageError(f"no cell builds {settings.program!r}", perhaps(settings.program, names))
        if settings.nth > len(namesakes):
            built = f"it builds {settings.program!r} {count(len(namesakes), 'time')}"
            raise UsageError(f"{built}, and notebook.nth is {settings.nth}", "lower notebook.nth, or remove the case")
        return next(program for program in namesakes if program.nth == settings.nth)


def filled_from_notebook(case: Case, root: Path) -> Case:
    """The case's own flags follow the notebook's; its `args`, `stdin` and `code` replace them."""
    assert case.notebook
    program, folder = program_of(case.notebook, root / case.folder), posixpath.dirname(case.notebook.file)
    runs = program.runs or [RunLine()]
    if case.notebook.run_line > len(runs):
        raise UsageError(
            f"{case.notebook.file} runs {program.name!r} in {count(len(runs), 'way')}",
            "lower notebook.run_line, or remove the case",
        )
    run, flags = runs[case.notebook.run_line - 1], tuple(flags_of(program))
    written = {piece.name for piece in program.files}
    architectures = " ".join(value for option, value in program.options if ARCHITECTURE_OPTION.fullmatch(option))
    return replace(
        case,
        sources=tuple(program.sources),
        cell_files=tuple(program.files),
        flags=(*flags, *(() if case.flags == DEFAULT_FLAGS else case.flags)),
        libraries=tuple(dict.fromkeys([*case.libraries, *libraries_linked(flags)])),
        code=case.code or tuple(dict.fromkeys(_SPECIFIC.findall(architectures))),
        run=case.run if program.links else False,
        args=case.args or run.args,
        env=dict(run.env) | case.env,
        stdin=case.stdin or (posixpath.join(folder, run.stdin) if run.stdin and run.stdin not in written else None),
        workdir=(folder or ".") if case.workdir == "." else case.workdir,
    )


def flags_of(program: NotebookProgram) -> Iterator[str]:
    for option, value in program.options:
        if not (ARCHITECTURE_OPTION.fullmatch(option) or _REPLACED.fullmatch(option)):
            yield from [f"-l{value}"] if option == "-l" else filter(None, (option, value))
