"""Where the NVIDIA driver's libraries and device nodes lie on this machine."""

import os
from contextlib import suppress
from pathlib import Path

_DRIVER = "libcuda.so.1"
_SYSTEM_FOLDERS = (
    "/usr/lib/wsl/lib",
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib/aarch64-linux-gnu",
    "/usr/lib64",
    "/usr/lib",
    "/usr/local/nvidia/lib64",
    "/usr/lib64-nvidia",
    "/run/opengl-driver/lib",
)
_LIBRARIES = ("libcuda.so*", "libcudadebugger.so*", "libnvidia-*.so*", "libnvcuvid.so*", "libdxcore.so")
_NODES = ("nvidia*", "nvidia-caps/*", "dxg")
_PARAMETERS = Path("/proc/driver/nvidia/params")


def library_search_path() -> list[Path]:
    """The folder of the caller's LD_LIBRARY_PATH that supplies the driver, if one does."""
    folders = (Path(entry).absolute() for entry in os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep) if entry)
    return [folder for folder in folders if folder.name != "stubs" and _holds_driver(folder)][:1]


def driver_libraries() -> dict[str, Path]:
    """Each name that the loader may ask for, with its real file. A folder would bring the host's libc along."""
    libraries: dict[str, Path] = {}
    # A forward-compatibility folder holds only part of the driver, and the system's folder has the rest.
    system = [folder for folder in map(Path, _SYSTEM_FOLDERS) if _holds_driver(folder)][:1]
    for folder in (*system, *library_search_path()):
        for pattern in _LIBRARIES:
            libraries |= {path.name: path.resolve() for path in sorted(folder.glob(pattern)) if path.is_file()}
    return libraries


def device_nodes() -> list[Path]:
    return sorted(path for pattern in _NODES for path in Path("/dev").glob(pattern) if path.is_char_device())


def counters_are_open() -> bool:
    with suppress(OSError):
        return b"RmProfilingAdminOnly: 0" in _PARAMETERS.read_bytes()
    return False


def _holds_driver(folder: Path) -> bool:
    return os.access(folder / _DRIVER, os.R_OK)
