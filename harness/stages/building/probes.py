"""Questions for a cell's toolkit that need no build: what its programs say, and what Make or CMake would ask of it."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from harness.files import cache_folder
from harness.machine.runners.base import Completed
from harness.machine.toolkits.compiler import short_hash
from harness.machine.toolkits.toolkit import Toolkit
from harness.model.cell import Cell
from harness.model.records import Build
from harness.stages.building.batch import Toolkits, sandboxes_for
from harness.stages.building.builder import log_of, scratch_folder
from harness.stages.building.cache import BuildCache, CacheEntry, FileHashes
from harness.stages.building.dry_run import DryRun, dry_run
from harness.stages.building.mirror import digest_of_names, project_files
from harness.stages.building.project_copy import ProjectCopy


class ToolkitProbe:
    """Raises HarnessError if the toolkit is unavailable."""

    def __init__(self, toolkits: Toolkits, work: Path, *, use_cache: bool = True) -> None:
        self.work = work
        self._toolkits = toolkits
        self._use_cache = use_cache
        self._refusals: dict[object, str | None] = {}
        self._dry_runs: dict[str, DryRun] = {}

    def toolkit(self, cell: Cell) -> Toolkit:
        return self._toolkits.for_cell(cell).toolkit

    def run(self, cell: Cell, argv: Sequence[str], env: Mapping[str, str] | None = None) -> Completed:
        compilation = self._toolkits.for_cell(cell)
        [sandbox] = sandboxes_for([compilation], self.work).values()
        return compilation.run(argv, env=env, sandbox=sandbox, scratch=self.work)

    def refusal(self, cell: Cell, options: Sequence[str]) -> str | None:
        """The compiler's error, if it rejects the options."""
        if (key := (cell.toolkit, tuple(options))) not in self._refusals:
            compilation = self._toolkits.for_cell(cell)
            argv = compilation.toolchain.dry_run_command(compilation.toolkit, options)
            done = self.run(cell, argv) if argv else None
            errors = compilation.toolchain.diagnostics(log_of(done))[0] if done and done.exit else []
            self._refusals[key] = errors[0].message if errors else None
        return self._refusals[key]

    def dry_run(self, cell: Cell, edited: Mapping[str, str] | None = None, *, with_hip: bool = False) -> DryRun:
        """Of a Make or CMake case. If the cell has no target, the build is left to choose its architectures."""
        compilation = self._toolkits.for_cell(cell)
        key = short_hash(compilation.key, cell.target is None, edited, with_hip)
        if key in self._dry_runs:
            return self._dry_runs[key]
        # Entries are trimmed with those of the builds.
        cache, root = BuildCache(cache_folder() / "builds", 0), compilation.root
        entry = cache.load(key) if self._use_cache else None
        watch = entry.watch if entry else None
        holds = watch and watch.tree == digest_of_names(project_files(root, self.work))
        if entry and watch and holds and FileHashes(root).satisfies(watch):
            return self._dry_runs.setdefault(key, msgspec.json.decode(entry.log, type=DryRun))
        [sandbox] = sandboxes_for([compilation], self.work).values()
        with scratch_folder(self.work) as scratch:
            copy = ProjectCopy(compilation, sandbox, scratch)
            for name in () if cell.target else copy.overrides.architecture_variables:
                del copy.overrides.env[name]
            found, watch = dry_run(copy, edited or {}, with_hip=with_hip)
        if watch:
            cache.store(key, CacheEntry(build=Build(), files=[], watch=watch, log=msgspec.json.encode(found).decode()))
        return self._dry_runs.setdefault(key, found)
