import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

from harness.machine.runners.host import HostRunner
from harness.machine.toolkits.provide import provide
from harness.model.cell import ToolkitSpec
from harness.progress import Progress

_PROGRAM = """
import pickle, sys
from harness.machine.gpu.nvml import read_conditions
from harness.machine.gpu.probe import find_gpus
try:
    answer = {}
except Exception as error:
    answer = error
pickle.dump(answer, sys.stdout.buffer)
"""


@pytest.fixture(scope="session")
def with_driver(tmp_path_factory):
    """Gives the value or error of an expression, in a process that has loaded the stand-in driver."""
    folder = tmp_path_factory.mktemp("driver")
    toolkit = provide(ToolkitSpec(name="12.6", kind="locked", version="12.6"), (), HostRunner(), folder, Progress())
    source = Path(__file__).with_name("driver_double.c")
    for name in ("libcuda.so.1", "libnvidia-ml.so.1"):
        options = ["-xc", "-shared", "-fPIC", f"-Wl,-soname,{name}"]
        subprocess.run([toolkit.host_compiler, *options, source, "-o", folder / name], check=True)

    def evaluate(expression, init_status=0):
        env = {**os.environ, "LD_LIBRARY_PATH": str(folder), "INIT_STATUS": str(init_status)}
        return pickle.loads(subprocess.check_output([sys.executable, "-c", _PROGRAM.format(expression)], env=env))

    return evaluate
