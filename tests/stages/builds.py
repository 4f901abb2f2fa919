"""Real builds of miniature projects, without the command line."""

import tempfile
from pathlib import Path

from harness.machine.runners.host import HostRunner
from harness.model.cell import Cell, Target, ToolkitSpec
from harness.model.settings import Case, Limits
from harness.progress import Progress
from harness.stages.building.batch import build_cells

KERNEL = """
    __global__ void fill(int *out) { *out = 1; }
    int main() { return 0; }
"""


def cell(name="demo", *, toolkit="13.0", arch="sm_75", **settings):
    if "build" not in settings:
        settings.setdefault("sources", ("main.cu",))
    spec = ToolkitSpec(name=toolkit, kind="locked", version=toolkit)
    return Cell(Case(name=name, **settings), spec, Target(name=arch, arch=arch, gpu=arch))


class WatchedRunner(HostRunner):
    """The host runner, with a note of every compiler that it starts and a hook for when one has ended."""

    def __init__(self):
        super().__init__()
        self.commands = []
        self.after_compiling = lambda: None

    def run(self, command, sandbox):
        completed = super().run(command, sandbox)
        self.commands.append(command.argv)
        if "-o" in command.argv:
            self.after_compiling()
        return completed

    @property
    def compilations(self):
        return sum("-o" in argv for argv in self.commands)


class Builder:
    def __init__(self, scratch):
        self.scratch = scratch
        self.runner = WatchedRunner()

    def all(self, root, cells, *, runner=None, inspect=False, use_cache=True):
        results = build_cells(
            cells,
            root=root,
            runner_for=lambda cell: runner or self.runner,
            work=Path(tempfile.mkdtemp(dir=self.scratch)),
            jobs=2,
            use_cache=use_cache,
            inspect=inspect,
            limits=Limits(),
            progress=Progress(),
        )
        return [results[each.key] for each in cells]

    def one(self, root, only, **options):
        return self.all(root, [only], **options)[0]
