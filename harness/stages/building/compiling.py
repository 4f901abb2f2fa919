"""Carrying out compilations: from the cache where it holds, and otherwise with the compiler."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from harness.errors import HarnessError, Unavailable
from harness.files import sha256_file, write_atomically
from harness.machine.runners.base import Completed, Sandbox
from harness.machine.toolkits.compiler import short_hash
from harness.machine.toolkits.toolkit import Toolkit
from harness.model.records import Build, Inspect
from harness.stages.building.builder import Compilation, scratch_folder
from harness.stages.building.builders import builder_for
from harness.stages.building.cache import BuildCache, CacheEntry, FileHashes
from harness.stages.building.mirror import digest_of_names, project_files
from harness.stages.building.outcome import entry_of

_TRIES = 3


@dataclass(kw_only=True)
class Built:
    """What came of a compilation."""

    build: Build
    # None where the build failed, or inspection was not asked for.
    inspect: Inspect | HarnessError | None
    # The project's files that went in, named from its root.
    files: list[str]
    # None where the build failed. It is the command's own copy, and cells of one compilation share it.
    program: Path | None
    # The libraries and files that the build made to lie beside the program.
    companions: list[str]
    toolkit: Toolkit
    cached: bool


@dataclass(kw_only=True)
class CachingCompiler:
    root: Path
    work: Path
    cache: BuildCache
    use_cache: bool
    inspect: bool
    # Those of each compilation's cells, by its key.
    baselines: Mapping[str, Sequence[Inspect]]

    def __post_init__(self) -> None:
        self._disk = FileHashes(self.root)
        self._made_together: dict[str, CacheEntry] = {}

    def from_cache(self, compilation: Compilation) -> Built | None:
        """None where something has to be run."""
        entry = self._cached(compilation)
        if entry is None or self._lacks_inspection(compilation, entry):
            return None
        with _disk_faults():
            return self._install(compilation, entry, cached=True)

    def make_together(self, group: Sequence[Compilation], sandbox: Sandbox, jobs: int) -> None:
        """One build for those that can share it. `make` then finds them done, and builds the rest alone."""
        if len(wanted := [each for each in group if not self._cached(each)]) < 2:
            return
        with _disk_faults(), scratch_folder(self.work) as scratch:
            attempts = builder_for(wanted[0].case).build_together(wanted, sandbox, scratch, jobs)
            for each in wanted:
                if (attempt := attempts.get(each.key)) and not attempt.disturbed:
                    self._made_together[each.key] = entry_of(attempt, each, scratch)

    def make(self, compilation: Compilation, sandbox: Sandbox) -> Built:
        with _disk_faults():
            cached = self._cached(compilation)
            entry = cached or self._made_together.pop(compilation.key, None) or self._compile(compilation, sandbox)
            built = self._install(compilation, entry, cached=cached is not None)
            if (program := built.program) and self._lacks_inspection(compilation, entry):
                try:
                    with scratch_folder(self.work) as scratch:
                        run = partial(self._inspect_with, compilation, sandbox, scratch)
                        loaded = [program.with_name(name) for name in entry.loaded]
                        known = self.baselines.get(compilation.key, ())
                        entry.inspect = compilation.toolchain.inspect(program, entry.log, scratch, run, loaded, known)
                    built.inspect, entry.from_baseline = entry.inspect, self._matches_a_baseline(compilation, entry)
                    entry.log = entry.log if entry.from_baseline else ""
                except HarnessError as error:
                    built.inspect = error
            if entry.watch:
                self.cache.store(compilation.key, entry)
            return built

    def _cached(self, compilation: Compilation) -> CacheEntry | None:
        entry = self.cache.load(compilation.key) if self.use_cache else None
        if not (entry and entry.watch and self._disk.satisfies(entry.watch)):
            return None
        if entry.from_baseline and not self._matches_a_baseline(compilation, entry):
            entry.inspect, entry.from_baseline = None, False
        return entry if entry.watch.tree is None or entry.watch.tree == self._tree else None

    def _matches_a_baseline(self, compilation: Compilation, entry: CacheEntry) -> bool:
        digests = {each.digest for each in self.baselines.get(compilation.key, ()) if each.digest}
        return entry.inspect is not None and entry.inspect.digest in digests

    @cached_property
    def _tree(self) -> str:
        return digest_of_names(project_files(self.root, self.work))

    def _lacks_inspection(self, compilation: Compilation, entry: CacheEntry) -> bool:
        return bool(entry.binaries) and entry.inspect is None and (self.inspect or compilation.chooses_own_code)

    def _compile(self, compilation: Compilation, sandbox: Sandbox) -> CacheEntry:
        for _ in range(_TRIES):
            with scratch_folder(self.work) as scratch:
                attempt = builder_for(compilation.case).build(compilation, sandbox, scratch)
                if not attempt.disturbed:
                    return entry_of(attempt, compilation, scratch)
        raise Unavailable("the sources kept changing during the build", "run again when nothing is editing them")

    def _inspect_with(
        self, compilation: Compilation, sandbox: Sandbox, scratch: Path, argv: Sequence[str]
    ) -> Completed:
        """Code is disassembled once a command, however many programs or revisions hold it."""
        if argv[0] != compilation.toolchain.disassembler:
            return compilation.run(argv, sandbox=sandbox, scratch=scratch)
        listing = self.work / "listings" / short_hash(compilation.toolkit.identity, sha256_file(Path(argv[-1])))
        if listing.is_file():
            return Completed(exit=0, stdout=listing.read_bytes())
        done = compilation.run(argv, sandbox=sandbox, scratch=scratch)
        if done.exit == 0:
            write_atomically(listing, done.stdout)
        return done

    def _install(self, compilation: Compilation, entry: CacheEntry, *, cached: bool) -> Built:
        folder = Path(tempfile.mkdtemp(prefix="program-", dir=self.work))
        for name, data in entry.binaries.items():
            (folder / name).write_bytes(data)
            (folder / name).chmod(0o755)
        return Built(
            build=entry.build,
            inspect=entry.inspect,
            files=entry.files,
            program=next((folder / name for name in entry.binaries), None),
            companions=sorted(list(entry.binaries)[1:]),
            toolkit=compilation.toolkit,
            cached=cached,
        )


@contextmanager
def _disk_faults() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = f"the build could not use {error.filename or 'its folder'}: {error.strerror}"
        raise Unavailable(
            cause, "check the free space and permissions, or point CUDA_EVIDENCE_CACHE elsewhere"
        ) from error
