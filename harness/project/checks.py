"""Validates a case beyond its types: its keys must be consistent, and the names in it must be known."""

import os
import posixpath
import re
import signal
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from harness.errors import UsageError, perhaps
from harness.judge.expressions import Expression
from harness.judge.values import check_values
from harness.model.compatibility import normalize_arch
from harness.model.scope import normalize_need
from harness.model.settings import DEFAULT_FLAGS, Case, Claim, Expectation, Scoped
from harness.model.verdicts import RUN_STAGES, Stage
from harness.model.versions import is_range, plain_version
from harness.project.libraries import LIBRARIES
from harness.project.notebooks import filled_from_notebook
from harness.project.packages import checked_spec
from harness.project.tables import located
from harness.readers.shell import NO_PROGRAM_FILE, leaves_no_program
from harness.text import decode_output, is_utf_8

S = TypeVar("S", bound=Scoped)


class Names(Struct, frozen=True):
    """Each gives the project's own spelling of a name, or raises UsageError."""

    target: Callable[[str], str]
    toolkit: Callable[[str], str]


def checked(case: Case, root: Path, names: Names) -> Case:
    """The case with its names normalised, and its sources' globs expanded."""
    _check_kind(case)
    _check_paths(case)
    _check_words(case)
    case.compare.validate()
    check_values(case.values, case.outputs)
    if case.profile is not None:
        case.profile.validate()
    sources = tuple(dict.fromkeys(name for text in case.sources for name in _sources(root / case.folder, text)))
    if case.notebook:
        case = filled_from_notebook(case, root)
        sources = case.sources
        _check_words(case)
    if case.compiler == "nvrtc":
        case = _for_nvrtc(case, sources)
    if case.run is None and _leaves_no_program(case):
        case = replace(case, run=False)
    if sources:
        _check_shell_safety(case.flags, (*sources, *case.include_dirs))
    return replace(
        _scoped(case, names),
        sources=sources,
        code=tuple(map(_code, case.code)),
        libraries=tuple(map(_library, case.libraries)),
        packages=tuple(map(checked_spec, case.packages)),
        needs=tuple(map(normalize_need, case.needs)),
        claims={sentence: _claim(sentence, claim, case, names) for sentence, claim in case.claims.items()},
        expect=tuple(_expectation(expectation, case, names) for expectation in case.expect),
    )


def _check_kind(case: Case) -> None:
    if [bool(case.sources), case.build is not None, case.notebook is not None, bool(case.command)].count(True) != 1:
        raise UsageError(
            "a case needs exactly one of sources, build, notebook and command", 'for example sources = ["main.cu"]'
        )
    if case.command and not case.runs:
        raise UsageError("a command is only run, so run = false leaves nothing to check", "remove run = false")
    if case.setup and not case.command:
        raise UsageError(
            "setup prepares a command, and this case has none", "remove it, or set setup = [] in this case"
        )
    if case.command and case.packages and not case.toolkits:
        raise UsageError("packages are installed with a toolkit, and this command has none", 'add toolkits = [">=12"]')
    if case.waived == 0:
        raise UsageError(
            "waived = 0 would skip every run that succeeds",
            "give the exit status with which the program says that it cannot run here",
        )
    if not case.gpu and (case.profile is not None or case.sanitize):
        raise UsageError(
            "profile and sanitize need a GPU, but gpu = false",
            "remove them, or turn defaults off with profile = false and sanitize = []",
        )


def _for_nvrtc(case: Case, sources: tuple[str, ...]) -> Case:
    if len(sources) != 1 or len(case.code) > 1 or case.run or case.notebook or case.toolchain != "cuda":
        raise UsageError(
            "NVRTC compiles one CUDA file in sources for one architecture, and makes no program",
            "give each file a case of its own, with no run = true and at most one name in code",
        )
    flags = () if case.flags == DEFAULT_FLAGS else case.flags
    return replace(case, run=False, flags=flags, libraries=tuple(dict.fromkeys((*case.libraries, "nvrtc"))))


def _leaves_no_program(case: Case) -> bool:
    if case.build:
        return bool(NO_PROGRAM_FILE.search(case.build.program))
    return case.compiled and leaves_no_program(case.flags)


def _check_paths(case: Case) -> None:
    optional = (case.stdin, case.notebook.file if case.notebook else None)
    for path in (*case.sources, *case.data, *case.outputs, case.workdir, *(p for p in optional if p is not None)):
        if not path or posixpath.isabs(path) or "\\" in path:
            raise UsageError(f"the path {path!r} would not work in another checkout", "write a relative path, with /")
    for path in case.outputs:
        if ".." in path.split("/"):
            raise UsageError(f"the output {path!r} lies outside the working folder", "name a file inside it")


def _check_words(case: Case) -> None:
    variables = {**case.env, **case.build_env}
    for name in (*variables, *case.pass_env):
        if not name or "=" in name:
            raise UsageError(f"{name!r} is not the name of an environment variable", "give a name that has no = in it")
    words = (*case.command, *case.args, *case.flags, *case.pass_env, *variables, *variables.values())
    words += (*case.sources, *case.include_dirs, *case.data, *case.outputs, case.workdir, case.stdin or "")
    words += tuple(word for argv in case.setup for word in argv)
    if any("\0" in word for word in words):
        raise UsageError("a setting contains a NUL character, which cannot be passed to a program", "remove it")


def _check_shell_safety(flags: Iterable[str], paths: Iterable[str]) -> None:
    """nvcc and hipcc start their own steps through a shell, with each word in double quotes at best."""
    for flag in flags:
        if re.search(r"`|\$\(", flag):
            raise UsageError(f"the compiler's shell would run a command in the flag {flag!r}", "write out its value")
    for path in paths:
        if re.search("[`$]", path):
            raise UsageError(f"the compiler's shell would alter the path {path!r}", "use a name with no ` or $")


def _sources(folder: Path, text: str) -> list[str]:
    if not any(mark in text for mark in "*?[") or os.path.exists(folder / text):  # noqa: PTH110
        return [text]
    return [path.relative_to(folder).as_posix() for path in expand_glob(folder, text)]


def expand_glob(folder: Path, pattern: str) -> list[Path]:
    """The files that a pattern matches, of which there must be some."""
    return files_among(glob_paths(folder, pattern), folder, pattern)


def glob_paths(folder: Path, pattern: str) -> list[Path]:
    try:
        return list(folder.glob(pattern))
    except (ValueError, NotImplementedError, IndexError, AttributeError, OSError) as error:
        raise UsageError(f"cannot use the pattern {pattern!r}", "write a relative one, like src/**/*.cu") from error


def files_among(paths: Iterable[Path], folder: Path, pattern: str) -> list[Path]:
    """The paths that are files. Raises UsageError if there are none, or if a name is not UTF-8."""
    files = sorted(path for path in paths if path.is_file())
    if not files:
        raise UsageError(f"no file matches {pattern!r}", "paths are relative to the file that names them")
    for path in files:
        if not is_utf_8(name := path.relative_to(folder).as_posix()):
            raise UsageError(f"the name of {decode_output(os.fsencode(name))} is not UTF-8", "rename the file")
    return files


def _code(text: str) -> str:
    if arch := normalize_arch(text):
        return arch
    raise UsageError(
        f"{text!r} in code is not an architecture", 'write machine code like "sm_90" and PTX like "compute_90"'
    )


def _library(text: str) -> str:
    if text.lower() not in LIBRARIES:
        raise UsageError(
            f"there is no library {text!r}",
            f"{perhaps(text, LIBRARIES)}; for other libraries, use packages or link them with flags",
        )
    return text.lower()


def _scoped(scoped: S, names: Names) -> S:
    toolkits = tuple(text if is_range(text) else plain_version(text) or names.toolkit(text) for text in scoped.toolkits)
    return replace(scoped, targets=tuple(map(names.target, scoped.targets)), toolkits=toolkits)


def _never_checked(reason: str, remedy: str) -> UsageError:
    return UsageError(f"{reason}, so it would never be checked", remedy)


def _check_axes(scoped: Scoped, case: Case) -> None:
    if scoped.toolkits and not case.compiled and not case.toolkits:
        raise _never_checked("it names toolkits, but this command has none", "add toolkits to the case too")
    if scoped.targets and not case.compiled and not case.gpu:
        raise _never_checked("it names targets, but a command with gpu = false has none", "remove targets")


def _claim(sentence: str, claim: Claim, case: Case, names: Names) -> Claim:
    with located(f"claim {sentence!r}"):
        _check_axes(claim, case)
        stages = Expression(claim.check, case.values).stages
        if Stage.PROFILE in stages and case.profile is None:
            raise _never_checked("it reads a metric, but nothing is profiled", "add profile = true to the case")
        if Stage.TRACE in stages and not case.traced:
            raise _never_checked("it reads a trace, but the case is not traced", "remove the claim")
        if not case.runs and any(stage in RUN_STAGES for stage in stages):
            raise _never_checked("it needs a run, but the case has run = false", "remove the claim")
        if Stage.INSPECT in stages and not (case.compiled or case.inspects_loaded_code):
            raise UsageError("it reads a resource, but this command's kernels are not inspected", "remove the claim")
        return replace(_scoped(claim, names), needs=tuple(map(normalize_need, claim.needs)))


def _expectation(expectation: Expectation, case: Case, names: Names) -> Expectation:
    stages = {"build": case.compiled, "run": case.runs, "trace": case.traced, "sanitize": case.runs and case.sanitize}
    if not stages[expectation.stage]:
        raise UsageError(
            f"expect names the {expectation.stage} stage, which this case does not have", "name another stage"
        )
    if expectation.error is not None and not expectation.error.strip():
        raise UsageError(
            "expect.error is empty, so any failure would match it", "give some text from the error message"
        )
    if expectation.stage == "trace" and (expectation.exit is not None or expectation.signal):
        raise UsageError(
            "expect for the trace stage cannot have exit or signal", 'name the CUDA error, like error = "InvalidValue"'
        )
    with located("expect"):
        _check_axes(expectation, case)
    name = None if expectation.signal is None else _signal(expectation.signal)
    return replace(_scoped(expectation, names), signal=name)


def _signal(text: str) -> str:
    for known in signal.Signals:
        if text.upper() in (known.name, known.name.removeprefix("SIG"), str(known.value)):
            return known.name
    raise UsageError(f"there is no signal {text!r}", 'name one like "SIGSEGV" or "SIGABRT"')
