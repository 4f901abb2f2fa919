"""A Jupyter notebook's programs: the files that its cells write, and the lines that build and run them."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from itertools import pairwise

import msgspec
from msgspec import Struct, field

from harness.errors import UsageError
from harness.model.settings import CellFile
from harness.readers.shell import (
    ASSIGNMENT,
    NO_PROGRAM_OPTION,
    SOURCE_SUFFIXES,
    compiler_options,
    joined_lines,
    shell_words,
    simple_commands,
    without_redirections,
)
from harness.text import has_conflict_markers, lazy_regex

# Colab allows comments, such as its `#@title`, before a cell's magic.
_MAGIC = lazy_regex(r"(?P<before>(?:[ \t]*(?:#.*)?\n)*+)[ \t]*%%(?P<name>\w+)(?P<words>.*)\n?")
_SHELL_MAGICS = ("bash", "sh", "shell", "script", "system")
_ESCAPE = lazy_regex(r"\s*(?:!+|%(?=cd\b)|%system\b)")
# Where Colab and Kaggle start a notebook.
_HOSTED_FOLDER = lazy_regex(r"^/(?:content|kaggle/working)(?:/|$)")
# IPython and the shell fill these in as the notebook runs.
_VARIABLE = lazy_regex(r"\$|\{\w.*\}|`")
_CELL_NAME = lazy_regex(r"(.+\.ipynb):cell (\d{1,9})")
_SHARED_GROUP = "shared"


class RunLine(Struct, frozen=True):
    args: tuple[str, ...] = ()
    env: tuple[tuple[str, str], ...] = ()
    stdin: str | None = None


class NotebookProgram(Struct, kw_only=True):
    """`nth` counts the programs of one name, from 1. Paths are named from the notebook's folder."""

    name: str
    nth: int = 1
    # Where its compiler command stands.
    cell: int
    line: int
    sources: list[str]
    options: list[tuple[str, str]] = field(default_factory=list)
    # What cells had written, by then, of the files that it names.
    files: list[CellFile] = field(default_factory=list)
    # False for an object, a library or bare device code, and for a file that no line compiles.
    links: bool = True
    runs: list[RunLine] = field(default_factory=list)


class _Cell(Struct):
    cell_type: str
    source: str | list[str] = ""


class _Notebook(Struct):
    cells: list[_Cell]


def cell_name(notebook: str, cell: int) -> str:
    """How messages name a cell, in place of a file name. Cells of every kind are counted, from 1."""
    return f"{notebook}:cell {cell}"


def split_cell_name(name: str) -> tuple[str, int | None]:
    """The file, and the cell if the name is that of one."""
    match = _CELL_NAME.fullmatch(name)
    return (match[1], int(match[2])) if match else (name, None)


def code_cells(text: str) -> dict[int, str]:
    """The text of each code cell, by its number."""
    try:
        cells = msgspec.json.decode(text, type=_Notebook).cells
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        if has_conflict_markers(text):
            raise UsageError("it holds merge-conflict markers", "finish the merge") from error
        raise UsageError(f"it is not a notebook of format 4 ({error})", "open it in Jupyter and save it") from error
    return {
        number: "".join(cell.source).replace("\r\n", "\n")
        for number, cell in enumerate(cells, 1)
        if cell.cell_type == "code"
    }


def place_in_cell(files: Iterable[CellFile], name: str, line: int) -> tuple[int, int] | None:
    """The cell, and the line in it, that a line of a written file came from."""
    pieces = [piece for piece in files if piece.name == name]
    for piece in pieces:
        if line <= (length := piece.text.count("\n")) or piece is pieces[-1]:
            return piece.cell, piece.line + line - 1
        line -= length
    return None


def texts_of(files: Iterable[CellFile]) -> dict[str, str]:
    """Each written file, whole."""
    texts: dict[str, str] = {}
    for piece in files:
        texts[piece.name] = texts.get(piece.name, "") + piece.text
    return texts


def read_notebook(text: str) -> list[NotebookProgram]:
    """The programs that a notebook builds when its cells are run from top to bottom."""
    notebook = _NotebookRun()
    for number, source in code_cells(text).items():
        notebook.run_cell(number, source)
    return notebook.finish()


class _NotebookRun:
    def __init__(self) -> None:
        self._folder = "."
        self._written: dict[str, list[CellFile]] = {}
        self._every_version: list[NotebookProgram] = []
        self._programs: list[NotebookProgram] = []
        self._outputs: dict[str, NotebookProgram] = {}

    def run_cell(self, cell: int, source: str) -> None:
        magic = _MAGIC.match(source)
        if not magic:
            self._run_lines(cell, source, 1, escaped=True)
            return
        name, words, body = magic["name"], shell_words(magic["words"]), source[magic.end() :]
        line = magic["before"].count("\n") + 2
        if name in ("writefile", "file") and (paths := [word for word in words if not word.startswith("-")]):
            self._write(self._path(paths[0]), body, cell, line, append=bool({"-a", "--append"} & set(words)))
        elif name in ("cuda", "cu", "cuda_group_save", "cuda_group_run"):
            self._run_plugin(name, words, body, cell, line)
        else:
            self._run_lines(cell, body, line, escaped=name not in _SHELL_MAGICS)

    def finish(self) -> list[NotebookProgram]:
        """A CUDA file that no line compiles is a program too, so that it is not passed over."""
        compiled = {piece for program in self._programs for piece in program.files}
        unused = [each for each in self._every_version if self._own_piece(each) not in compiled]
        included = {piece for each in unused for piece in each.files if piece.name != each.sources[0]}
        unused = [each for each in unused if self._own_piece(each) not in included]
        programs = [*self._programs, *unused]
        seen: dict[str, int] = {}
        for program in programs:
            program.nth = seen[program.name] = seen.get(program.name, 0) + 1
        return sorted(programs, key=lambda program: (program.cell, program.line))

    @staticmethod
    def _own_piece(program: NotebookProgram) -> CellFile:
        return next(piece for piece in program.files if piece.name == program.sources[0])

    def _path(self, spelled: str) -> str:
        return posixpath.normpath(_HOSTED_FOLDER.sub("./", posixpath.join(self._folder, spelled)))

    def _write(self, name: str, text: str, cell: int, line: int, *, append: bool = False) -> None:
        earlier = self._written.get(name, []) if append else []
        self._written[name] = [*earlier, CellFile(name, text.removesuffix("\n") + "\n", cell, line)]
        if name.endswith(".cu"):
            if earlier:
                self._every_version = [each for each in self._every_version if earlier[0] not in each.files]
            files = self._files_named([name], [])
            self._every_version.append(
                NotebookProgram(name=_stem(name), cell=cell, line=line - 1, sources=[name], files=files, links=False)
            )

    def _run_plugin(self, magic: str, words: list[str], body: str, cell: int, line: int) -> None:
        """The magics of nvcc4jupyter, which compile and run by themselves."""
        spelled = [part for word in words for part in (word.split("=", 1) if word.startswith("--") else [word])]
        values = dict(pairwise(spelled))
        name, group = values.get("--name") or values.get("-n"), values.get("--group") or values.get("-g") or "src"
        if name:
            self._write(f"{group}/{name}", body, cell, line)
            return
        options = shell_words(values.get("--compiler-args") or values.get("-c") or "")
        if magic == "cuda_group_run":
            groups = (f"{group}/", f"{_SHARED_GROUP}/")
            sources = [path for path in self._written if path.startswith(groups) and path.endswith(".cu")]
        else:
            group, sources = "cuda", ["single_file.cu"]
            self._write(sources[0], body, cell, line)
            sources += [path for path in self._written if path.startswith(f"{_SHARED_GROUP}/") and path.endswith(".cu")]
        folder, self._folder = self._folder, "."
        self._compile([*options, *sources, "-o", group], cell, line - 1)
        self._folder = folder

    def _run_lines(self, cell: int, text: str, first: int, *, escaped: bool) -> None:
        folder = self._folder
        for number, line in joined_lines(text, first):
            escape = _ESCAPE.match(line)
            if escaped and not escape:
                continue
            for words in simple_commands(line[escape.end() :] if escape else line):
                self._run_command(words, cell, number)
            # Only `%cd` outlasts its shell.
            if escape and escape[0].endswith("%"):
                folder = self._folder
            elif escaped:
                self._folder = folder
        self._folder = folder

    def _run_command(self, command: list[str], cell: int, line: int) -> None:
        words, stdin = without_redirections(command)
        start = next((index for index, word in enumerate(words) if not ASSIGNMENT.fullmatch(word)), None)
        if start is None:
            return
        env = tuple((name, value) for name, _, value in (word.partition("=") for word in words[:start]))
        program, *args = words[start + (words[start] == "time" and start + 1 < len(words)) :]
        if program == "cd" and args:
            self._folder = self._path(args[0])
        elif posixpath.basename(program) == "nvcc":
            self._compile(args, cell, line)
        elif "/" in program and (built := self._outputs.get(self._path(program))):
            run = RunLine(tuple(args), env, stdin and self._path(stdin))
            if run not in built.runs and not _VARIABLE.search(" ".join(command)):
                built.runs.append(run)
                known = {piece.name for piece in built.files}
                built.files += [piece for piece in self._files_named([], command) if piece.name not in known]

    def _compile(self, words: Sequence[str], cell: int, line: int) -> None:
        program, output = NotebookProgram(name="", cell=cell, line=line, sources=[]), None
        for option, value in compiler_options(words):
            if _VARIABLE.search(option + value):
                continue
            if option in ("-o", "--output-file"):
                output = value
            elif not option and value.endswith(SOURCE_SUFFIXES):
                program.sources.append(self._path(value))
            elif not option and (part := self._outputs.get(self._path(value))):
                self._absorb(program, part)
            else:
                program.links &= not NO_PROGRAM_OPTION.fullmatch(option)
                program.options.append((option, self._path(value) if option == "-I" else value))
        if not program.sources:
            return
        program.sources = list(dict.fromkeys(program.sources))
        program.name = _stem(program.sources[0]) if output in (None, "a.out") else _stem(output or "")
        program.files = self._files_named(program.sources, words)
        same = (each for each in self._programs if _essentials(each) == _essentials(program))
        if (program := next(same, program)) not in self._programs:
            self._programs.append(program)
        implied = ["a.out"] if program.links else [f"{_stem(source)}.o" for source in program.sources]
        self._outputs |= {self._path(name): program for name in ([output] if output else implied)}

    def _absorb(self, program: NotebookProgram, part: NotebookProgram) -> None:
        """An object that is linked is built along with its program."""
        program.sources += part.sources
        for option, value in part.options:
            kept = ("-rdc", "true") if option in ("-dc", "--device-c") else (option, value)
            if not NO_PROGRAM_OPTION.fullmatch(kept[0]) and kept not in program.options:
                program.options.append(kept)
        self._programs = [each for each in self._programs if each is not part]

    def _files_named(self, sources: Sequence[str], words: Sequence[str]) -> list[CellFile]:
        """The sources, and each written file that they or the words name, in an include or any other string."""
        names = [name for name in sources if name in self._written]
        texts = [f'"{word}"' for word in words if not word.endswith(SOURCE_SUFFIXES)]
        texts += [piece.text for name in names for piece in self._written[name]]
        while texts:
            text = texts.pop(0)
            for name, pieces in self._written.items():
                if name not in names and re.search(rf'["</=]{re.escape(posixpath.basename(name))}[">]', text):
                    names.append(name)
                    texts += [piece.text for piece in pieces]
        return [piece for name in names for piece in self._written[name]]


def _essentials(program: NotebookProgram) -> object:
    return program.name, program.sources, program.options, program.files


def _stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]
