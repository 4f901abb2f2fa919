"""Programs for an injected library to be loaded into, and the steps that player.c plays against the CUPTI double."""

import shutil
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

from tests.machine.toolkits.compilers import compiler

HERE = Path(__file__).parent
# CUPTI's kinds of memory.
PAGEABLE, PINNED, DEVICE = 1, 2, 3
# Each API numbers its functions from 1, so a number alone does not name one.
_IDS = defaultdict(dict)


def gcc(folder, output, *arguments):
    """With no optimisation, so that every call leaves its frame on the stack."""
    argv = ["gcc", "-O0", "-Wall", "-Werror", "-fPIC", *arguments, "-ldl", "-lpthread", "-o", output]
    done = compiler("13.0").run(argv, folder)
    assert done.exit == 0, done.stderr.decode()
    return folder / output


class Player:
    """`library` is as the product built it. It finds the double where it expects `cupti`: beside itself."""

    def __init__(self, folder, library, cupti):
        self.folder = folder
        self._library = shutil.copy(library, folder)
        (folder / "builtin_types.h").touch()
        headers = ["-I", cupti.parent.parent / "include", "-I."]
        named = f"-Wl,-soname,{cupti.name},--default-symver"
        gcc(folder, cupti.name, HERE / "cupti_double.c", *headers, "-shared", named)
        gcc(folder, "relay.so", HERE / "relay.c", "-shared")
        gcc(folder, "player", HERE / "player.c", *headers, cupti.name, "-Wl,-rpath,$ORIGIN")

    def library_named(self, name):
        """A path for `call` to come through."""
        shutil.copy(self.folder / "relay.so", self.folder / name)
        return f"./{name}"

    def run(self, *steps, env):
        argv, env = [self.folder / "player", *_flat(steps)], {"CUDA_INJECTION64_PATH": self._library, **env}
        return subprocess.run(argv, cwd=self.folder, env=env, capture_output=True, text=True)

    def logs(self, *steps, variable, status=0):
        """The files that the library writes in the folder that `variable` names."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        done = self.run(*steps, env={variable: str(folder)})
        assert (done.returncode, done.stdout, done.stderr) == (status, "", "")
        return [path.read_text(encoding="utf-8") for path in folder.iterdir()]


def _flat(steps):
    return [each for step in steps for each in ([step] if isinstance(step, str) else _flat(step))]


def call(function, *inside, status=0, symbol="null", through=(), id=None):
    """`inside` are the steps between entering and leaving. `through` are the calling libraries, innermost first."""
    ids = _IDS["cuda" in function]
    number = id or ids.setdefault(function, len(ids) + 1)
    return [f"enter {function} {number} {symbol}", *inside, " ".join(["leave", str(status), *through])]


def kernel(symbol, grid=(1, 1, 1), block=(32, 1, 1), start=1000, end=1100, dynamic=0):
    return " ".join(map(str, ["kernel", symbol, *grid, *block, start, end, dynamic]))


def launch(symbol, **record):
    """As the runtime does it: through the driver."""
    return call("cudaLaunchKernel_v7000", call("cuLaunchKernel", kernel(symbol, **record)), symbol=symbol)


def threads(count, times, *steps):
    return [f"threads {count} {times} {len(_flat(steps))}", *steps]
