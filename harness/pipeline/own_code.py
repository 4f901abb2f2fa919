"""Finds code that the earlier revision would run, but that is not its own."""

import ast
import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote

from harness.evidence.copies import is_environment
from harness.evidence.revisions import repository_of, unversioned
from harness.machine.launch import Launch
from harness.model.records import Run
from harness.model.results import Finding
from harness.model.verdicts import Stage, Verdict
from harness.pipeline.job import Job, Origin
from harness.pipeline.setup import python_of
from harness.readers.python_source import calls_of, imports_in, parse_python, spelled_in
from harness.readers.shell import shell_words
from harness.stages.building.builders import builder_for
from harness.stages.building.include_scan import source_text
from harness.stages.building.mirror import BUILD_SCRIPT
from harness.text import lazy_regex

_BUILT = lazy_regex(r"\.(?:so[.\d]*|a|o|cubin|fatbin|ptx|jar)$")
_EXTENSION = lazy_regex(r"\.(?:cpython-[\w-]+|abi3)\.so$")
# No program is compiled from these, unless it bears the same name.
_NOT_COMPILED = lazy_regex(
    r"^(?!setup\.py|CMakeLists\.txt)(?:\.git\w+|LICENSE|.*\.(?:py|sh|ipynb|ya?ml|json|csv|txt|log|md|rst|png|jpg|svg))$"
)
_NO_MODULE = lazy_regex(r"No module named '(\w+)'")
_STARTS_PROGRAM = ("run", "call", "check_call", "check_output", "Popen", "system")
_REMEDY = "give the case `setup` commands that build or install it, so that each side gets its own"


def suspects(origin: Origin, launch: Launch) -> dict[Path, str]:
    """Files that the earlier side must not open, each with the reason."""
    top, copy, changed = Path(origin.top), repository_of(launch.root), list(map(Path, origin.changed))
    found = {
        each: f"it would run the working tree's {path.relative_to(top)}; name it by a relative path, or {_REMEDY}"
        for path in origin.foreign_to(copy)
        for each in (path, *path.parent.glob(f"__pycache__/{path.stem}.*.pyc"))
    }
    case = launch.cell.case
    named = [
        Path(os.path.normpath(launch.command.cwd / word)) for word in launch.command.argv if not word.startswith("/")
    ]
    # What `setup` did not build again is someone else's, unless it is the very thing that the case runs.
    lent = (path for path in unversioned(copy) if not case.setup or _EXTENSION.search(path.name))
    programs = [path for path in (*named, *lent) if is_shared(path, copy, top)]
    for path in (*programs, *_installed(launch, top)):
        if source := next((each for each in changed if _may_be_source(each, path)), None):
            name = os.path.relpath(path, copy) if path in programs else path.name
            found[path] = _both_run(name, source.relative_to(top))
            # A script may name the original by its absolute path.
            found |= {top / name: found[path]} if path in programs else {}
    return found


def shared_inputs(before: Job, revision: str | None, *, is_watched: bool = True) -> list[Finding]:
    """Ignored files that it builds with, though their source changed. Unless its runs are watched, its programs too."""
    assert before.origin and before.root
    root, top, changed = Path(before.root), Path(before.origin.top), list(map(Path, before.origin.changed))
    read = before.built.build.inputs.files if before.built.build else {}
    for name in (name for name in read if _is_lent(root / name, repository_of(root), top)):
        if source := next((each for each in changed if _may_generate(each, Path(name))), None):
            message = f"both sides would compile {name}, which is not in git, though {source.name} differs"
            remedy = "delete it, and let a `build` generate it for each side"
            return [Finding(stage=Stage.BUILD, verdict=Verdict.INCOMPLETE, message=f"{message}; {remedy}")]
    linked = [name for name in read if _BUILT.search(name)]
    named = [] if before.cell.case.setup or (is_watched and not before.program) else before.data
    for name in (name for name in (*linked, *named) if is_shared(root / name, repository_of(root), top)):
        for source in (path for path in changed if _may_be_source(path, root / name)):
            if not before.built.build or b"\0%s\0" % os.fsencode(source.name) in (root / name).read_bytes():
                remedy = "have a `build` make it" if before.built.build else _REMEDY
                return [_not_compared(revision, _both_run(name, source.relative_to(top), remedy))]
    for module in (path for path in changed if named and path.suffix == ".py"):
        if _is_imported_from_elsewhere(repository_of(root) / module.relative_to(top), before):
            cause = f"the far machine would import its own copy of {module.relative_to(top)}"
            return [_not_compared(revision, f"{cause}; name it in `data`, and its folder in PYTHONPATH or `setup`")]
    return []


def _not_compared(revision: str | None, reason: str) -> Finding:
    return Finding(stage=Stage.RUN, verdict=Verdict.INCOMPLETE, message=f"{revision} was not compared: {reason}")


def _may_generate(source: Path, file: Path) -> bool:
    """As config.h.in does config.h. A script that names a file may write it, where Make sees no need to."""
    is_script = (BUILD_SCRIPT.search(source.name) or source.suffix in (".py", ".sh")) and source.is_file()
    named = rb"(?<![\w.-])%s(?![\w.-])" % re.escape(os.fsencode(file.name))
    return source.stem == file.name or bool(is_script and re.search(named, source.read_bytes()))


def _is_imported_from_elsewhere(module: Path, job: Job) -> bool:
    """Whether a bundle's scripts import a module that the bundle lacks, or holds where Python does not look."""
    root, case = Path(job.root or ""), job.cell.case
    package = next(each for each in (module, *module.parents) if not each.with_name("__init__.py").exists())
    sent = [Path(os.path.normpath(root / name)) for name in job.data if name.endswith(".py")]
    texts = {path: source_text(path) for path in sent if not path.is_relative_to(package)}
    scripts = list(map(parse_python, texts.values()))
    calls = ((call, each) for each in scripts for call in calls_of(each, _STARTS_PROGRAM))
    argv = [*builder_for(case).argv(job.program), *case.args, *(word for call in calls for word in spelled_in(*call))]
    words = [word for each in argv for word in shell_words(each)]
    scripts += [parse_python(code) for each in (argv, words) for option, code in pairwise(each) if option == "-c"]
    names = [name for each in scripts for name in imports_in(each)]
    names += [name for option, name in pairwise(words) if option == "-m"]
    # A script for a newer Python than this one may import anything that it names.
    names += [package.stem for text in texts.values() if package.stem in text and not parse_python(text).body]
    # A package needs no __init__.py, so the name may start in any folder above it.
    dotted = {base: ".".join(package.with_suffix("").relative_to(base).parts) for base in package.parents}
    bases = {base for base, start in dotted.items() if any(f"{name}.".startswith(f"{start}.") for name in names)}
    is_found = bases <= {root / case.start_folder, *(path.parent for path in texts)} or "PYTHONPATH" in case.env
    is_found |= any("sys.path" in ast.unparse(each) for each in scripts)
    return bool(bases) and module.exists() and not (module in sent and is_found)


def _both_run(name: str, source: Path, remedy: str = _REMEDY) -> str:
    return f"both sides would run {name}, which is not in git, though {source} differs; {remedy}"


def is_shared(path: Path, copy: Path, top: Path) -> bool:
    """Whether a file of the copy is a program or library that is still as the working tree lent it."""
    return bool(_BUILT.search(path.name) or os.access(path, os.X_OK)) and _is_lent(path, copy, top)


def _is_lent(path: Path, copy: Path, top: Path) -> bool:
    with suppress(OSError):
        if path.is_file():
            a, b = path.stat(), (top / os.path.relpath(path, copy)).stat()
            return (a.st_size, a.st_mtime_ns) == (b.st_size, b.st_mtime_ns) and not is_environment(path.parent.parent)
    return False


def _may_be_source(source: Path, program: Path) -> bool:
    if source.name.partition(".")[0] == program.name.partition(".")[0] != "" and source.suffix != ".md":
        return True
    return program.suffix not in (".py", ".pyc") and not _NOT_COMPILED.match(source.name)


def misplaced_module(run: Run | None, root: Path) -> str | None:
    """An editable install knows only where today's packages lie, so it does not find one that was moved since."""
    lines = (line for sample in (run.samples if run else ()) for line in (*sample.stdout, *sample.stderr))
    for name in {match[1] for line in lines if (match := _NO_MODULE.search(line))}:
        if any(next(root.rglob(pattern), None) for pattern in (f"{name}.py", f"{name}/__init__.py")):
            return f"it has the module {name}, but not where Python looks; {_REMEDY}"
    return None


def _installed(launch: Launch, top: Path) -> Iterator[Path]:
    """The code that pip copied from this checkout into the case's interpreter."""
    python = python_of(launch)
    for note in python.parent.parent.glob("lib/python*/*-packages/*.dist-info/direct_url.json") if python else ():
        with suppress(OSError, ValueError, KeyError):
            if Path(unquote(json.loads(note.read_bytes())["url"]).removeprefix("file://")).is_relative_to(top):
                names = (line.rsplit(",", 2)[0] for line in note.with_name("RECORD").read_text("utf-8").splitlines())
                yield from (note.parents[1] / name for name in names if name.endswith((".py", ".pyc", ".so")))
