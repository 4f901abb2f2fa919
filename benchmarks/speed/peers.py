"""The harness's own nvcc commands, handed to xargs and to ReFrame."""

import json
import shlex
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from benchmarks.speed.timing import CORES, Call, installed
from harness.machine.runners.host import HostRunner
from harness.machine.toolkits.provide import provide
from harness.model.results import Results
from harness.progress import Progress

_REFRAME_CHECKS = """\
import json
import pathlib

import reframe as rfm

CELLS = json.loads(pathlib.Path(__file__).with_name("cells.json").read_text())


@rfm.simple_test
class Build(rfm.CompileOnlyRegressionTest):
    cell = parameter(range(len(CELLS)))
    valid_systems = ["*"]
    valid_prog_environs = ["*"]
    build_system = "CustomBuild"

    @run_before("compile")
    def choose_command(self):
        self.sourcesdir, script = CELLS[self.cell]
        self.build_system.commands = [script]
"""


class Compilation(NamedTuple):
    folder: Path
    # The toolkit's environment, and the command up to its -o.
    words: tuple[str, ...]
    fails: bool
    # The project's files that it reads.
    files: frozenset[str]

    def script(self, program: str) -> str:
        """A line of shell that succeeds if the compiler ends as it did for the harness."""
        command = shlex.join([*self.words, "-o", program])
        return f"if {command}; then false; fi" if self.fails else command


def compilations_of(results: Results, root: Path) -> list[Compilation]:
    """One for each cell that was built, so some are equal."""
    compilations = []
    with closing(HostRunner()) as runner:
        for result in results.cells:
            case, spec = result.cell.case, result.cell.toolkit
            if spec and (build := result.observed.build):
                env = provide(spec, case.libraries, runner, root, Progress()).env
                words = ("env", *(f"{name}={value}" for name, value in env.items()))
                words += tuple(shlex.split(build.provenance.commands[0])[:-2])
                files = frozenset(build.inputs.files)
                compilations.append(Compilation(root / case.folder, words, build.exit != 0, files))
    return compilations


def xargs(compilations: Sequence[Compilation], folder: Path) -> Call:
    """Each distinct command runs once, as it does in the harness."""
    folder.mkdir()
    scripts = (
        f"cd {shlex.quote(str(each.folder))} && {each.script(f'{folder}/{n}')}"
        for n, each in enumerate(dict.fromkeys(compilations))
    )
    (folder / "commands").write_text("\0".join(scripts))
    return Call(["xargs", "-0", "-a", "commands", "-n", "1", "-P", str(CORES), "sh", "-c"], folder)


def reframe(compilations: Sequence[Compilation], folder: Path) -> Call:
    """One compile-only test for each cell."""
    folder.mkdir()
    (folder / "checks.py").write_text(_REFRAME_CHECKS)
    (folder / "cells.json").write_text(
        json.dumps([(str(each.folder), each.script("program")) for each in compilations])
    )
    partition = {"name": "default", "scheduler": "local", "launcher": "local", "environs": ["builtin"]}
    system = {"name": "here", "hostnames": [".*"], "max_local_jobs": CORES, "partitions": [partition]}
    (folder / "settings.json").write_text(json.dumps({"systems": [system]}))
    argv = [installed("reframe"), "--config-file=settings.json", "--checkpath=checks.py", "--run"]
    # It keeps reports and a description of the machine in the home folder.
    return Call(argv, folder, {"HOME": str(folder)}, prints=f"Ran {len(compilations)}/{len(compilations)} test case")
