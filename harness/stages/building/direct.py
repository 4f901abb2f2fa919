"""Building a case's sources with one compiler command."""

import os
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from harness.stages.building import traces
from harness.stages.building.attempt import Attempt, Bench, log_of
from harness.stages.building.recipe import Recipe
from harness.stages.building.survey import Survey, source_text, survey, tidy
from harness.stages.building.watch import Disk, Watch, last_change

_HAS_INCLUDE = re.compile(r'__has_include\w*\s*\(\s*[<"]([^<>"\n]+)')
_ABSOLUTE_PATH = re.compile(r"(?:^|[\s,=:@]|-[IL]|-isystem)(/[^\s,:]+)")
_SYSTEM_FOLDERS = ("/usr/include", "/usr/local/include", "/usr/local/lib")


def survey_sources(recipe: Recipe) -> Survey:
    case = recipe.case
    return survey(recipe.folder, case.sources, case.include_dirs, [*case.flags, *case.build_env.values()])


def compile_sources(bench: Bench) -> Attempt:
    recipe, toolchain = bench.recipe, bench.recipe.toolchain
    program = bench.scratch / "out" / Path(recipe.case.sources[0]).stem
    program.parent.mkdir()
    listing = bench.scratch / "headers"
    argv = toolchain.compile_command(recipe.case, recipe.code, recipe.toolkit, program)
    prefix, tracing = traces.header_tracing(listing)
    env = {**recipe.toolkit.env, **recipe.case.build_env, **tracing}
    env = toolchain.with_linker_options(env, traces.linker_options(toolchain.traced_symbols()))

    found = survey_sources(recipe)
    before = {path: last_change(path) for path in found.files}
    started = last_change(program.parent)
    completed = bench.run([*prefix, *argv], recipe.folder, env)
    log = log_of(completed)

    headers = traces.traced_headers(listing)
    spellings = (headers or set()) | traces.linked_files(log)
    reading = _Reading(recipe, found, (name for name in spellings if not name.startswith(str(bench.scratch))))
    # A failure may have cut the compiler's list short, and parallel passes may have garbled it.
    exact = completed.exit == 0 and headers is not None and all(map(os.path.isfile, reading.own))
    own = set(filter(os.path.isfile, reading.own)) | (found.named if exact else found.files)
    watch = reading.watch(own) if exact or (found.complete and recipe.sealed) else None
    seen = own | {tidy(recipe.root / name) for name in (watch.found if watch else ())}
    return Attempt(
        commands=[argv],
        completed=completed,
        log=log,
        program=program,
        files={name for path in own if not (name := reading.name(path)).startswith("/")},
        watch=watch,
        disturbed=any(last_change(path) != moment for path, moment in before.items() if path in own)
        or any(last_change(path) > started for path in seen - before.keys()),
        name_of=reading.project_name,
        placeholders={program: program.name},
    )


class _Reading:
    """The files that a compiler read, parted into the project's and the machine's."""

    def __init__(self, recipe: Recipe, found: Survey, spellings: Iterable[str]) -> None:
        self._recipe = recipe
        self._found = found
        # gcc may spell the headers under -isystem by their real paths.
        self._surveyed = {os.path.realpath(path): path for path in found.files}
        case = recipe.case
        self._named_folders = tuple(f"{os.path.normpath(name)}/" for name in case.include_dirs if name.startswith("/"))
        words = _ABSOLUTE_PATH.findall(" ".join([*case.flags, *case.build_env.values()]))
        # What the case names by absolute path belongs to this machine, and does not move with a checkout.
        self._fixed = tuple(os.path.normpath(name) for name in (*words, *case.include_dirs, *case.sources))
        paths = {spelled: self._own_path(spelled) for spelled in spellings}
        self.own = set(filter(None, paths.values()))
        self._foreign = {spelled for spelled, path in paths.items() if path is None}

    def name(self, path: Path) -> str:
        fixed = str(path).startswith(self._fixed) and not path.is_relative_to(self._recipe.root)
        return str(path) if fixed else self._recipe.name(str(path))

    def project_name(self, spelled: str) -> str | None:
        path = self._own_path(spelled)
        return self.name(path) if path else None

    def watch(self, own: set[Path]) -> Watch:
        recipe, found = self._recipe, self._found
        found.follow(own, ())
        names = found.names | {part for path in (*self._foreign, *map(self.name, own)) for part in path.split("/")}
        # In an image, the compiler's own headers cannot be seen from here.
        visible = [path for path in self._foreign if recipe.image_id is None or recipe.in_toolkit(path)]
        names |= {part for path in visible for part in _optional_headers(path)}
        foreign = filter(recipe.may_change, self._foreign)
        folders = {*map(self.name, found.folders), *(() if recipe.sealed else _SYSTEM_FOLDERS)}
        return Disk(recipe.root).watch(own=map(self.name, own), foreign=foreign, folders=folders, names=names)

    def _own_path(self, spelled: str) -> Path | None:
        recipe = self._recipe
        if recipe.in_toolkit(spelled):
            return None
        if not spelled.startswith("/") or spelled.startswith((f"{recipe.root}/", *self._named_folders)):
            return tidy(recipe.folder / spelled)
        return self._surveyed.get(spelled)


@cache
def _optional_headers(path: str) -> frozenset[str]:
    """The path components that one of the machine's headers asks after with `__has_include`."""
    return frozenset(part for name in _HAS_INCLUDE.findall(source_text(Path(path))) for part in name.split("/"))
