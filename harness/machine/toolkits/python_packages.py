"""What the user has installed. Their Python is asked, and none of its packages is imported."""

import os
import shutil
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from harness.errors import Unavailable
from harness.machine.runners.base import Mount
from harness.machine.toolkits.compiler import short_hash
from harness.machine.toolkits.toolkit import Toolkit
from harness.project.libraries import Library

_QUESTION = "import sys, sysconfig; print(sysconfig.get_path('include'), *sys.path, sep='\\n')"


def cuda_homes() -> list[Path]:
    """The folders in which this machine may have a CUDA of its own."""
    beside = [Path(found).resolve().parents[1] for found in map(shutil.which, ("nvcc", "nvdisasm")) if found]
    named = filter(None, (os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda"))
    return list(dict.fromkeys([*beside, *map(Path, named)]))


def installed(root: Path, pattern: str) -> list[Path]:
    """What matches in the packages of the Python on PATH, and then of the project's virtual environment."""
    return [path for _, *folders in _interpreters(root) for each in folders for path in sorted(each.glob(pattern))]


@cache
def _interpreters(root: Path) -> list[list[Path]]:
    """For each, the folder of Python.h and then its search path."""
    import subprocess

    found = []
    for python in filter(None, map(shutil.which, ("python3", f"{root}/.venv/bin/python", f"{root}/venv/bin/python"))):
        with suppress(OSError, subprocess.SubprocessError):
            said = subprocess.run([python, "-I", "-c", _QUESTION], capture_output=True, check=True, timeout=60)
            # In a copy of the checkout the environment is a link, which a container could not follow.
            found.append([Path(line).resolve() for line in os.fsdecode(said.stdout).splitlines()])
    return found


def with_python_package(toolkit: Toolkit, name: str, library: Library, root: Path) -> Toolkit:
    from importlib.metadata import distributions

    header = f"{library.package_folders[0]}/{library.headers[0]}"
    found = [(own, site) for own, *path in _interpreters(root) for site in path if (site / header).is_file()]
    if not found:
        raise Unavailable(
            f"the headers of {name} come with its Python package, which the python3 on PATH lacks",
            "activate the project's environment, or install the package; that needs no GPU",
        )
    own, site = found[0]
    folders = [site / each for each in library.package_folders] + [own] * own.is_dir()
    # Debian keeps pyconfig.h apart, where a locked compiler does not look.
    apart = list(own.parent.glob(f"*-linux-gnu/{own.name}"))
    # CuPy's package is named after its CUDA, as in cupy-cuda12x.
    packages = (each for each in distributions(path=[str(site)]) if (each.name or "").split("-")[0] == name)
    version = next((each.version for each in packages), "unknown")
    return replace(
        toolkit,
        identity=f"{toolkit.identity}+{short_hash(version, str(site), (site / header).stat().st_ctime_ns)}",
        mounts=(*toolkit.mounts, *map(Mount, [*folders, *apart])),
        include_dirs=(*toolkit.include_dirs, *folders),
        compile_flags=(*toolkit.compile_flags, *[f"-Xcompiler=-idirafter,{own.parent}"] * bool(apart)),
        frameworks={**toolkit.frameworks, name: version},
    )
