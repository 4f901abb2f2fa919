"""Which cells a change cannot have touched. In doubt, a cell is checked."""

import re
from functools import cache, cached_property
from pathlib import Path

from harness.errors import UsageError
from harness.evidence.revisions import differing_files, files_naming, top_of
from harness.files import EVIDENCE_FOLDER, PROJECT_FILE
from harness.model.cell import Cell
from harness.model.settings import Case
from harness.pipeline.job import Job
from harness.project.load import Project
from harness.readers.source import without_comments
from harness.stages.building.builders import builder_for
from harness.stages.building.include_scan import source_text
from harness.stages.inputs import build_inputs, data_files
from harness.text import lazy_regex

_PROSE = (".md", ".markdown", ".rst")
_DIRECTIVE = lazy_regex(r"(?:^[ \t]*(?:#|%:)[ \t]*(?:include|import|embed)|__has_include\w*\s*\(\s*\w).*", re.MULTILINE)
_PLAIN_DIRECTIVE = lazy_regex(r'#[ \t]*\w+[ \t]*[<"][^<>"\\]+[>"]')
_SEARCH_OPTION = lazy_regex(r"-(?!lineinfo)[ILilBX]|--(?:inc|lib|link|sys|pre|opt|comp)|-optf|-Wl|@")


class Changes:
    def __init__(self, project: Project, earlier: Project, commit: str) -> None:
        self._project, self._earlier, self._top = project, earlier, top_of(project.root)
        self.files = differing_files(self._top, commit)
        then = top_of(earlier.root)
        self._in_both = self.files | {then / path.relative_to(self._top) for path in self.files}
        # A change of config.h.in is one of config.h, which git may ignore.
        self._templates = {path.stem for path in self.files}
        self._scans: dict[str, set[Path] | None] = {}
        # The cells of a case ask about the same files.
        self._differs = cache(self._is_changed)

    @cached_property
    def sources(self) -> set[Path]:
        """The changed files that a build or a script could read without its case naming them."""
        project = self._project
        settings = {project.root / name for name in (PROJECT_FILE, *(case.file for case in project.cases.values()))}
        files = {path for path in self.files - settings if not path.is_relative_to(project.root / EVIDENCE_FOLDER)}
        prose = {path for path in files if path.suffix in _PROSE}
        folders = {path.parent.name for path in prose if path.parent != self._top}
        readers = files_naming(self._top, folders.union(*((path.name, f"*{path.suffix}") for path in prose)))
        return files if any(path.suffix not in _PROSE for path in readers) else files - prose

    def may_touch(self, cell: Cell, twin: Cell) -> bool:
        """Told with no build. A cell that this leaves in doubt is built, and `has_same_inputs` then decides."""
        roots = (self._project.root, self._earlier.root)
        try:
            data = [root / name for root in roots for name in data_files(root, cell.case)]
            if cell != twin or build_inputs(roots[0], cell, ()) != build_inputs(roots[1], twin, ()):
                return True
        except UsageError:
            return True
        if any(map(self._differs, data)) or self._has_changed_link:
            return True
        if (scanned := self._scan(cell.case)) is None:
            return bool(self.sources)
        if any(self._differs(path) or path.name in self._templates for path in scanned):
            return True
        return any(_may_find(cell.case, roots[0], path) for path in self._strays)

    def has_same_inputs(self, job: Job) -> bool:
        """By the compiler's and the linker's own lists. Those of a Make or CMake build lack its scripts."""
        before, case = job.before, job.cell.case
        if not (before and before.cell == job.cell and builder_for(case).required_files()) or self._has_changed_link:
            return False
        if not all(each.built.build and each.built.build.exit == 0 for each in (job, before)):
            return False
        files = {self._project.root / name for inputs in job.inputs.values() for name in inputs.files}
        if job.inputs != before.inputs or any(map(self._differs, files)):
            return False
        # Neither list has a file whose presence alone was tested.
        return all(map(Path.exists, self._in_both)) or not any("__has_include" in source_text(path) for path in files)

    def _is_changed(self, path: Path) -> bool:
        real = path.resolve()
        return not self._in_both.isdisjoint((path, real, *path.parents, *real.parents))

    @cached_property
    def _has_changed_link(self) -> bool:
        """Any path may lead through it."""
        return any(path.is_symlink() for path in self._in_both)

    def _scan(self, case: Case) -> set[Path] | None:
        """What its sources include under any `#if`; None unless every directive is one that the scan can read."""
        if case.name not in self._scans:
            today, then = (builder_for(case).all_inputs(each.root) for each in (self._project, self._earlier))
            found = None if today is None or then is None else today | then
            self._scans[case.name] = found if found and all(map(_has_plain_includes, found)) else None
        return self._scans[case.name]

    @cached_property
    def _strays(self) -> set[Path]:
        """Changed files that no case compiles: libraries, perhaps, or headers that a toolkit's own may include."""
        root, cases = self._project.root, self._project.cases.values()
        own = {root / name for case in cases if case.sources for name in builder_for(case).source_files()}
        return {path for path in self.sources if not (path.suffix in _PROSE or (path in own and source_text(path)))}


def _may_find(case: Case, root: Path, path: Path) -> bool:
    """Whether a search path could offer the compiler or the linker a file that the case's sources do not name."""
    folders = ((root / case.folder / name).resolve() for name in case.include_dirs)
    return bool(case.build_env) or any(map(_SEARCH_OPTION.match, case.flags)) or any(map(path.is_relative_to, folders))


def _has_plain_includes(path: Path) -> bool:
    text = source_text(path)
    directives = _DIRECTIVE.findall(without_comments(re.sub(r"\\\s*?\n", "", text)))
    return all(_PLAIN_DIRECTIVE.fullmatch(each) and each in text for each in map(str.strip, directives))
