"""Python programs that run against doubles of the driver and CUPTI, with the real digest library."""

import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
from functools import reduce
from pathlib import Path

import pytest

from harness.judge.buffers.runs import merge_buffers
from harness.machine.injected.libraries import BUFFERS, buffers_libraries
from harness.progress import Progress
from harness.readers.buffers_log import read_buffers_logs
from tests.machine.injected.players import HERE, gcc
from tests.machine.toolkits.compilers import compiler
from tests.projects import REPOSITORY

# Mangled, as a driver gives them.
SCALE, BLUR, SHIFT = "_Z5scalePKfPf", "_Z4blurPKfPf", "_Z5shiftPKfPf"
PRELUDE = f"""
import os, random, sys
sys.path.insert(0, os.environ["DOUBLES"])
from driver_double import *
SCALE, BLUR, SHIFT = {SCALE!r}, {BLUR!r}, {SHIFT!r}
"""


class Doubles:
    def __init__(self, folder, major):
        self.folder, built = folder, compiler("13.0")
        library, cupti, *_ = buffers_libraries(major, "sm_90", Progress(), built.toolkit, built.runner)
        shutil.copy(library, folder)
        shutil.copy(HERE / "driver_double.py", folder)
        (folder / "builtin_types.h").touch()
        headers = ["-I", cupti.parent.parent / "include", "-I.", "-I", REPOSITORY / "harness/machine/injected/buffers"]
        gcc(
            folder,
            cupti.name,
            HERE / "cupti_double.c",
            *headers,
            "-shared",
            f"-Wl,-soname,{cupti.name},--default-symver",
        )
        linked = (cupti.name, "-Wl,-soname,libcuda.so.1,-rpath,$ORIGIN")
        gcc(
            folder,
            "libcuda.so.1",
            HERE / "driver_double.c",
            *headers,
            "-O2",
            "-fno-strict-aliasing",
            "-shared",
            *linked,
        )

    def logs(self, program, fill="0", **env):
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        ours = {
            "CUDA_INJECTION64_PATH": self.folder / BUFFERS,
            "CUDA_EVIDENCE_BUFFERS": folder,
            "CUDA_EVIDENCE_FILL": fill,
        }
        done = subprocess.run(
            [sys.executable, "-S", "-c", PRELUDE + textwrap.dedent(program)],
            env={**os.environ, "PYTEST_CURRENT_TEST": "", "DOUBLES": self.folder, **ours, **env},
            capture_output=True,
            text=True,
        )
        assert (done.returncode, done.stderr) == (0, "")
        return {path.name: path.read_text(encoding="utf-8") for path in folder.iterdir()}

    def run(self, program, fill="0", **env):
        return read_buffers_logs(self.logs(program, fill, **env), {})

    def record(self, program, runs=1, fill="0", **env):
        """Each run finds its number, from 0, in RUN."""
        found = [self.run(program, fill, RUN=str(number), **env) for number in range(runs)]
        assert [run.gap for run in found] == [None] * runs
        return reduce(merge_buffers, (run.record for run in found))


@pytest.fixture(scope="session")
def doubles(tmp_path_factory):
    return Doubles(tmp_path_factory.mktemp("doubles"), 13)
