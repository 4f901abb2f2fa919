"""Leading a Make or CMake project to one nvcc and one architecture, however it spells them."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from harness.machine.toolkits.toolchain import Steering
from harness.machine.toolkits.toolkit import Toolkit
from harness.text import lazy_regex

_HOME_VARIABLES = ("CUDA_DIR", "CUDA_HOME", "CUDA_INSTALL_PATH", "CUDA_PATH", "CUDA_ROOT")
_NVCC_BY_PATH = lazy_regex(rb"(?:\$(?:ENV)?[({]\w+[)}]|[\w./+])(?:\$[({]\w+[)}]|[\w./+-])*/nvcc(?![\w./-])")
_USUAL_HOME = lazy_regex(rb"/(?:usr/local|opt)/cuda(?:-[\d.]+)?(?![\w.-])")


def steer(toolkit: Toolkit, code: Sequence[str], options: Sequence[str], extra: Sequence[str], shims: Path) -> Steering:
    """`options` embed `code`, for a build that names no architecture; `extra` goes into every call."""
    shim, mark = shims / "nvcc", shims / "nvcc.used"
    known = sorted({_number(name) for name in toolkit.architectures})
    wanted = list(dict.fromkeys(map(_number, code)))
    settings = {
        "PATH": toolkit.env.get("PATH", ""),
        "real": toolkit.compiler,
        "host": str(shims / "g++"),
        "mark": str(mark),
        "code": " ".join(options),
        "extra": " ".join(extra),
        "wanted": f" {' '.join(map(str, wanted))} ",
        "known": f" {' '.join(map(str, known))} ",
        "newest": str(known[-1]),
    }
    header = "".join(f"{name}={shlex.quote(value)}\n" for name, value in settings.items())
    home = toolkit.env.get("CUDA_HOME")

    def redirect(script: bytes) -> bytes:
        script = _NVCC_BY_PATH.sub(lambda _: bytes(shim), script)
        return _USUAL_HOME.sub(lambda _: bytes(Path(home)), script) if home else script

    env = dict.fromkeys(("NVCC", "CUDACXX", "CUDA_NVCC_EXECUTABLE"), str(shim)) | {
        "CUDAHOSTCXX": settings["host"],
        "CUDAARCHS": ";".join(_as_cmake_spells(name) for name in code),
        "SMS": " ".join(map(str, wanted)),
    }
    return Steering(
        scripts={shim: header + Path(__file__).with_name("nvcc_shim.sh").read_text(encoding="utf-8")},
        env=env | ({"CUDAToolkit_ROOT": home} if home else {}),
        make_variables=dict.fromkeys(_HOME_VARIABLES, home) if home else {},
        redirect=redirect,
        mark=mark,
        device_section=b".nv_fatbin",
    )


def _number(name: str) -> int:
    return int(re.sub(r"\D", "", name))


def _as_cmake_spells(name: str) -> str:
    kind, _, capability = name.partition("_")
    return f"{capability}-real" if kind == "sm" else f"{capability}-virtual"
