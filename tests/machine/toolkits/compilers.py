"""The locked compilers, called directly."""

import functools
import tempfile
import textwrap
from pathlib import Path

from harness.machine.runners.base import Command, Sandbox
from harness.machine.runners.host import HostRunner
from harness.machine.toolkits.cuda.device_code import inspect_program
from harness.machine.toolkits.provide import provide
from harness.model.cell import ToolkitSpec
from harness.progress import Progress
from tests.projects import REPOSITORY


class Compiler:
    def __init__(self, version, libraries):
        self.runner = HostRunner()
        spec = ToolkitSpec(name=version, kind="locked", version=version)
        self.toolkit = provide(spec, libraries, self.runner, REPOSITORY, Progress())

    def run(self, argv, folder):
        command = Command(
            argv=tuple(map(str, argv)), cwd=folder, env=self.toolkit.env, timeout=600, output_limit=1 << 28
        )
        return self.runner.run(command, Sandbox())

    def nvcc(self, folder, files, *flags, host_compiler=None):
        """Write the files and compile them by their absolute paths, as CMake does. Gives the exit status and log."""
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(textwrap.dedent(text), encoding="utf-8")
        argv = [self.toolkit.compiler, "-ccbin", host_compiler or self.toolkit.host_compiler]
        argv += [f"-I{path}" for path in self.toolkit.include_dirs]
        completed = self.run([*argv, *(folder / name for name in files), *flags], folder)
        return completed.exit, (completed.stdout + completed.stderr).decode()

    def build(self, folder, files, *flags):
        status, log = self.nvcc(folder, files, "-O3", "-o", "program", *flags)
        assert status == 0, log
        return folder / "program", log

    def inspect(self, program, log=""):
        scratch = Path(tempfile.mkdtemp(dir=program.parent))
        return inspect_program(program, log, scratch, lambda argv: self.run(argv, scratch))

    def inspect_build(self, folder, files, *flags):
        return self.inspect(*self.build(folder, files, *flags))


@functools.cache
def compiler(version, *libraries):
    return Compiler(version, libraries)


def embed(*codes):
    return [f"-gencode=arch=compute_{code.partition('_')[2]},code={code}" for code in codes]
