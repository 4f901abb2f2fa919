"""Questions for a cell's toolkit that need no build: whether it takes an option, and what CMake would have it do."""

from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import Struct

from harness.machine.runners.base import Runner
from harness.machine.toolkits.toolkit import BuildOverrides, Toolkit
from harness.model.cell import Cell
from harness.progress import Progress
from harness.readers.cmake_api import CMakeTarget, read_targets
from harness.stages.building.batch import Toolkits, sandboxes_for
from harness.stages.building.builder import log_of, scratch_folder
from harness.stages.building.project_build import CMakeBuilder


class Configured(Struct, frozen=True):
    """With no targets, CMake failed and the log says why."""

    targets: list[CMakeTarget]
    log: str


class _Configuring(CMakeBuilder):
    """Configures as its author would, with no architecture of the harness's."""

    def commands(self, folder: str, out: Path, args: list[str], targets: list[str]) -> list[list[str]]:
        query = out / ".cmake" / "api" / "v1" / "query"
        query.mkdir(parents=True)
        (query / "codemodel-v2").touch()
        return super().commands(folder, out, args, targets)[:1]

    def environment(self, overrides: BuildOverrides) -> dict[str, str]:
        return {"CUDAARCHS": ""}


class FlagProbe:
    """Raises HarnessError if the toolkit is unavailable."""

    def __init__(self, root: Path, runner_for: Callable[[Cell], Runner], work: Path, progress: Progress) -> None:
        self._toolkits = Toolkits(root, runner_for, progress)
        self._work = work
        self._refusals: dict[object, str | None] = {}
        self._configured: dict[object, Configured] = {}

    def toolkit(self, cell: Cell) -> Toolkit:
        return self._toolkits.for_cell(cell).toolkit

    def refusal(self, cell: Cell, options: Sequence[str]) -> str | None:
        """The compiler's error, if it rejects the options."""
        if (key := (cell.toolkit, tuple(options))) not in self._refusals:
            compilation = self._toolkits.for_cell(cell)
            [sandbox] = sandboxes_for([compilation], self._work).values()
            argv = compilation.toolchain.dry_run_command(compilation.toolkit, options)
            done = compilation.run(argv, sandbox=sandbox, scratch=self._work) if argv else None
            errors = compilation.toolchain.diagnostics(log_of(done))[0] if done and done.exit else []
            self._refusals[key] = errors[0].message if errors else None
        return self._refusals[key]

    def configure(self, cell: Cell) -> Configured:
        """Runs CMake's configure step for a cell whose case is a CMake build, on a copy of the project."""
        builder = _Configuring(cell.case)
        key = (cell.toolkit, cell.case.folder, builder.settings.folder, builder.settings.args)
        if key in self._configured:
            return self._configured[key]
        compilation = self._toolkits.for_cell(cell)
        [sandbox] = sandboxes_for([compilation], self._work).values()
        with scratch_folder(self._work) as scratch:
            attempt = builder.build(compilation, sandbox, scratch)
            copy, root = str(scratch.resolve() / "project"), str(compilation.root)
            replies = scratch.glob("out/.cmake/api/v1/reply/*.json") if attempt.completed.exit == 0 else ()
            texts = {path.name: path.read_text(encoding="utf-8").replace(copy, root) for path in replies}
            self._configured[key] = Configured(read_targets(texts), attempt.log.replace(f"{copy}/", ""))
        return self._configured[key]
