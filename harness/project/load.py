"""Finding and reading a project."""

import functools
import posixpath
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from harness.errors import UsageError
from harness.files import PROJECT_FILE
from harness.model.cell import NO_AXIS, Target, ToolkitSpec
from harness.model.settings import Case, CaseSettings, ProjectSettings, Table
from harness.project.axes import find_target, find_toolkit
from harness.project.cases import check_name, expand, expand_case_shorthands, overlay, rebased
from harness.project.checks import Names, checked, expand_glob
from harness.project.tables import RawTable, convert, expand_shorthands, located, read_toml
from harness.readers.notebook import code_cells, split_cell_name
from harness.text import decode_file, split_lines


class IncludedFile(Table, frozen=True, kw_only=True):
    defaults: dict[str, Any] = field(default_factory=dict)
    case: dict[str, Any] = field(default_factory=dict)


class Project(Struct, frozen=True):
    root: Path
    settings: ProjectSettings
    toolkits: tuple[ToolkitSpec, ...]
    targets: tuple[Target, ...]
    cases: dict[str, Case]


def find_root(start: Path | None = None) -> Path:
    """The nearest folder, from here upwards, that holds harness.toml."""
    here = (start or Path.cwd()).resolve()
    for folder in (here, *here.parents):
        if (folder / PROJECT_FILE).is_file():
            return folder
    raise UsageError(f"there is no {PROJECT_FILE} in {here} or above it", "write one with `cuda-evidence init`")


def root_or_here() -> Path:
    """For a command that works with no project too."""
    try:
        return find_root()
    except UsageError:
        return Path.cwd().resolve()


def load_project(start: Path | None = None) -> Project:
    root = find_root(start)
    with located(PROJECT_FILE):
        raw = expand_shorthands(read_toml(root / PROJECT_FILE))
        if isinstance(declared := raw.get("toolkit"), dict):
            raw["toolkit"] = {name: expand_shorthands(t) if isinstance(t, dict) else t for name, t in declared.items()}
            raw.setdefault("toolkits", [])
        settings = convert(raw, ProjectSettings)
        toolkits, targets = _toolkits(settings, root), _targets(settings)
    names = Names(
        target=lambda text: find_target(text, settings.target).name,
        toolkit=lambda text: find_toolkit(text, settings.toolkit, root).name,
    )
    cases: dict[str, Case] = {}
    for case in _read_cases(root, settings):
        with located(f"{case.file}: case {case.name}"):
            # On a case-insensitive file system, the two would share an evidence folder.
            if twin := cases.get(case.name.casefold()):
                raise UsageError(f"{twin.file} already has a case named {twin.name}", "rename one of them")
            cases[case.name.casefold()] = checked(case, root, names)
    return Project(root, settings, toolkits, targets, {case.name: case for case in cases.values()})


def _toolkits(settings: ProjectSettings, root: Path) -> tuple[ToolkitSpec, ...]:
    for name in settings.toolkit:
        check_name(name)
    specs = dict.fromkeys(
        find_toolkit(text, settings.toolkit, root) for text in (*settings.toolkits, *settings.toolkit)
    )
    if len({spec.folder for spec in specs}) < len(specs):
        raise UsageError("two toolkits would share one evidence folder", "declare each as [toolkit.NAME]")
    return tuple(specs)


def _targets(settings: ProjectSettings) -> tuple[Target, ...]:
    for name in settings.target:
        check_name(name)
        if name == NO_AXIS:
            raise UsageError(f"[target.{name}] would share its evidence with cases that have no target", "rename it")
    return tuple(dict.fromkeys(find_target(text, settings.target) for text in (*settings.targets, *settings.target)))


def _read_cases(root: Path, settings: ProjectSettings) -> Iterator[Case]:
    shared = _defaults(settings.defaults, PROJECT_FILE)
    yield from _cases_of(settings.case, shared, PROJECT_FILE, settings.limits.cells)
    with located(f"{PROJECT_FILE}: include"):
        paths = dict.fromkeys(path for pattern in settings.include for path in expand_glob(root, pattern))
    for path in paths:
        file = path.relative_to(root).as_posix()
        with located(file):
            included = convert(read_toml(path), IncludedFile)
        defaults = overlay(rebased(shared, posixpath.dirname(file) or "."), _defaults(included.defaults, file))
        yield from _cases_of(included.case, defaults, file, settings.limits.cells)


def _defaults(table: RawTable, file: str) -> RawTable:
    with located(f"{file}: defaults"):
        defaults = expand_case_shorthands(table)
        # A default `build` may be partial, so it is checked with each case instead.
        partial = isinstance(defaults.get("build"), dict)
        convert(defaults | {"build": None} if partial else defaults, CaseSettings)
        return defaults


def _cases_of(tables: RawTable, defaults: RawTable, file: str, limit: int) -> Iterator[Case]:
    for name, table in tables.items():
        with located(f"{file}: case {name}"):
            cases = expand(name, overlay(defaults, expand_case_shorthands(table)), file, limit)
        yield from cases


def source_reader(root: Path) -> Callable[[str, int], str | None]:
    @functools.cache
    def lines_of(name: str) -> list[str]:
        file, cell = split_cell_name(name)
        try:
            text = decode_file((root / file).read_bytes())
            return split_lines(code_cells(text).get(cell, "") if cell else text)
        except (OSError, UsageError):  # a header of the toolkit, or a file that the build made
            return []

    def source_line(name: str, number: int) -> str | None:
        lines = lines_of(name)
        return lines[number - 1] if 0 < number <= len(lines) else None

    return source_line
