"""The runs of a case in a file that its author kept by hand."""

import re
import shlex
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from harness.adopt.recipe import Recipe, read_arguments, recipes_in
from harness.errors import UsageError
from harness.files import read_bytes
from harness.judge.output.saved_output import CommandOutput, is_ellipsis, output_blocks, read_steps
from harness.model.records import Sample
from harness.model.settings import Case
from harness.pages.page import MARKDOWN_SUFFIXES
from harness.readers.shell import ASSIGNMENT, simple_commands, without_redirections
from harness.stages.building.builders import builder_for
from harness.text import decode_file, has_conflict_markers, in_words, shorten, split_lines

_FILTERS = ("head", "tail", "grep", "sort", "uniq", "cut", "awk", "sed")
_NO_TRANSCRIPTS = (".cu", ".cuh", ".hip", ".cpp", ".ipynb", ".rtf", ".html")


class KeptFile(NamedTuple):
    """`text` is all of the file, and `left_out` counts the lines with any text that are no output."""

    name: str
    text: list[str]
    samples: list[Sample]
    left_out: int


class _Start(NamedTuple):
    """A command that starts a program. Where it is one such as `make run`, no part is known."""

    program: str | None = None
    args: tuple[str, ...] | None = None
    # The last command before it that compiled the program.
    build: Recipe | None = None


def read_kept_file(argument: str, case: Case, cases: Collection[Case] = ()) -> KeptFile:
    """`argument` is FILE, or FILE:LINE for the block or command at that line. `cases` are all of the project's."""
    placed = None if Path(argument).exists() else re.fullmatch(r"(.+):(\d+)", argument)
    name, line = (placed[1], int(placed[2])) if placed else (argument, None)
    text = _read_lines(name)
    sources = builder_for(case).source_files()
    twins = (each for each in cases if (each.flags, each.code) != (case.flags, case.code) and not line)
    builds = [case, *(each for each in twins if builder_for(each).source_files() == sources)]
    steps = _runs(_steps(name, text, line), case, builds, name)
    samples = [Sample(stdout=step.lines) for step in steps]
    left_out = sum(map(bool, map(str.strip, text))) - sum(bool(each.strip()) for step in steps for each in step.lines)
    return KeptFile(name, text, samples, left_out)


def _read_lines(name: str) -> list[str]:
    if Path(name).suffix.lower() in _NO_TRANSCRIPTS:
        raise UsageError(f"{name} is not a transcript", "save the program's output as plain text, and name that file")
    remedy = "save it as UTF-8, or as UTF-16 with a byte order mark"
    try:
        text = decode_file(read_bytes(Path(name)), "strict")
    except UnicodeDecodeError as error:
        raise UsageError(f"{name} is not UTF-8: it has the byte {error.object[error.start]:#x}", remedy) from error
    if "\0" in text:
        raise UsageError(f"{name} is not text", remedy)
    if has_conflict_markers(text):
        raise UsageError(f"{name} holds merge-conflict markers", "resolve the conflict first")
    # DOS ends a file with Ctrl-Z, and old editors end lines with a carriage return.
    text = text.removesuffix("\x1a")
    return [line.rstrip() for line in split_lines(text if "\n" in text else text.replace("\r", "\n"))]


def _steps(name: str, text: Sequence[str], line: int | None) -> list[CommandOutput]:
    """With `start` counted in the whole file."""
    is_markdown = Path(name).suffix.lower() in MARKDOWN_SUFFIXES
    has_fence = any(each.lstrip().startswith("```") for each in text)
    if not (has_fence or is_markdown):
        steps = read_steps(text)
        return steps if line is None else [step for step in steps if step.start <= line][-1:]
    blocks = [each for each in output_blocks("\n".join(text)) if each.fenced or is_markdown]
    if not blocks:
        raise UsageError(f"{name} has no code block with a program's output", "fence the output with ```text and ```")
    if line is not None and not (blocks := [block for block in blocks if block.start < line <= block.end]):
        raise UsageError(f"{name} has no block of output at line {line}", "give a line inside the block")
    blocks = [block for block in blocks if block.announced] or blocks
    return [
        step._replace(start=step.start + block.start + block.fenced)
        for block in blocks
        for step in read_steps(block.lines)
    ]


def _runs(steps: Sequence[CommandOutput], case: Case, cases: Collection[Case], name: str) -> list[CommandOutput]:
    """The one output, or those of one command that was run several times. `cases` build the same sources."""
    starts = list(_starts(steps, case))
    steps = [step for step in steps if any(line and not is_ellipsis(line) for line in step.lines)]
    started = [(step, start) for step, start in starts if step in steps]
    if not started:
        bare = [step for step in steps if step.command is None]
        if len(bare) > 1:
            raise _several(name, bare)
        if not bare:
            commands = in_words([f"`{shorten(step.command or '', 60)}`" for step in steps[:3]])
            cause = f"{name} holds only the output of {commands}" if steps else f"{name} holds no output"
            raise UsageError(cause, "save what the program prints in it")
        return bare
    # Those that another case fits better are its own.
    own = [each for each in started if _fit(each[1], case) == max(_fit(each[1], other) for other in cases)]
    if not own:
        step, start = started[0]
        raise UsageError(
            f"{name}:{step.start}: this runs the program of case {max(cases, key=partial(_fit, start)).name}",
            f"if it is that of {case.name}, name the output as {name}:{step.start + 1}",
        )
    best = max(_fit(start, case) for _, start in own)
    started = [(step, start) for step, start in own if _fit(start, case) == best]
    fitting = [(step, start) for step, start in started if start.args in (None, case.args)]
    if not fitting:
        step, start = started[0]
        raise UsageError(
            f"{name}:{step.start}: the program is run with {_spelled(start.args)}, "
            f"but case {case.name} runs it with {_spelled(case.args)}",
            "give the case the same `args`, or take the command's line out of the file",
        )
    if len({start for _, start in fitting}) > 1:
        raise _several(name, [step for step, _ in fitting])
    for step, _ in fitting:
        if cut := next((words[0] for words in simple_commands(step.command or "") if words[0] in _FILTERS), None):
            raise UsageError(f"{name}:{step.start}: the output went through `{cut}`", "save all of it, unfiltered")
    return [step for step, _ in fitting]


def _starts(steps: Sequence[CommandOutput], case: Case) -> Iterator[tuple[CommandOutput, _Start]]:
    builds: dict[str | None, Recipe] = {}
    for step in steps:
        for recipe in recipes_in(step.command or "", Path(), case.toolchain):
            builds[PureWindowsPath(recipe.output or "a").stem] = recipe
        if step.command and (start := _start_of(step.command, case)):
            yield step, start._replace(build=builds.get(start.program))


def _fit(start: _Start, case: Case) -> tuple[object, ...]:
    """How well a program fits a case: by its sources, its macros, its code, its other flags and then its name."""
    builder, build = builder_for(case), start.build
    sources = {Path(name).stem for name in builder.required_files()}
    program, title = (re.sub(r"[\W_]", "", name).lower() for name in (start.program or "", case.name.partition("@")[0]))
    is_named = program == title or start.program in (*sources, builder.program_name())
    names = program == title, is_named
    if build is None or not case.sources:
        return is_named, 0, True, True, 0, *names
    own = read_arguments(case.flags, Path())
    return (
        any(PureWindowsPath(name).stem in sources for name in build.inputs),
        -len(build.macros.items() ^ own.macros.items()),
        _is_ptx(build.architectures) == _is_ptx(case.code),
        build.code == case.code,
        len(set(build.flags) & set(own.flags)) - len(set(build.flags) - set(own.flags)),
        *names,
    )


def _is_ptx(code: Sequence[str]) -> bool:
    return {name.partition("_")[0] for name in code} == {"compute"}


def _start_of(command: str, case: Case) -> _Start | None:
    builder = builder_for(case)
    own = builder.argv(builder.program_name())
    for words in simple_commands(command.replace("\\", "/")):
        words, _ = without_redirections(words)
        while words and (words[0] in ("time", "sudo", "srun") or ASSIGNMENT.fullmatch(words[0])):
            words = words[1:]
        if tuple(words[: len(own)]) == own:
            return _Start(case.name, tuple(words[len(own) :]))
        if not words or Path(words[0]).name in ("nvcc", "hipcc", "make", "cmake", "nvidia-smi", "configure"):
            if {"run", "-run", "--run"}.intersection(words):
                return _Start()
        elif "/" in words[0] or words[0].endswith(".exe"):
            return _Start(PureWindowsPath(words[0]).stem, tuple(words[1:]))
    return None


def _several(name: str, steps: Sequence[CommandOutput]) -> UsageError:
    places = "\n".join(f"{name}:{step.start + 1}  {shorten(step.lines[0].strip(), 60)}" for step in steps[:10])
    return UsageError(f"{name} holds {len(steps)} outputs", f"name the one to import, as one of:\n{places}")


def _spelled(args: Sequence[str] | None) -> str:
    return f"`{shlex.join(args)}`" if args else "no arguments"
