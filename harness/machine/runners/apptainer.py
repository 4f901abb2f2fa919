"""Apptainer, through its command line. It has no store of images, so they are kept in the cache."""

import hashlib
import io
import os
import re
import shutil
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import ClassVar

from harness.errors import Unavailable
from harness.files import cache_folder
from harness.machine.runners.base_image import root_file_system
from harness.machine.runners.engine import (
    PROFILING_CAPABILITIES,
    Bind,
    CommandLineEngine,
    Connection,
    ContainerSpec,
    GpuRoute,
    mount_option,
)
from harness.text import lazy_regex

_OPTIONS = (
    "--containall",
    "--no-init",
    "--no-eval",
    "--no-privs",
    "--no-home",
    "--no-mount=bind-paths,hostfs,cwd",
    "--net",
    "--network=none",
    "--pwd=/",
)
# Even with --containall, these would add variables or mounts to the container.
_LEAKS = lazy_regex(r"(APPTAINER|SINGULARITY)(ENV_.*|_BIND.*|_MOUNT)|.*_proxy|TERM", re.IGNORECASE)
# The header and descriptors of a SIF file, which hold a UUID that is new with each build.
_SIF_HEADER = 1 << 15


class Apptainer(CommandLineEngine):
    name = "apptainer"
    # Not --rocm, which would put this machine's ROCm libraries before the image's.
    gpu_routes: ClassVar = {"nvidia": (GpuRoute.NATIVE,), "amd": (GpuRoute.NODES,)}
    native_driver_folder = "/.singularity.d/libs"

    def find_image(self, image: str) -> str | None:
        path = _location(image)
        if not path.is_file():
            return image if path.is_dir() else None
        with path.open("rb") as file:
            return f"sif:{hashlib.sha256(file.read(_SIF_HEADER)).hexdigest()}"

    def pull(self, image: str) -> None:
        if image.endswith(".sif"):
            raise Unavailable(f"there is no image file {image}", "give its whole path")
        source = image if "://" in image else f"docker://{image}"
        _store(image, lambda draft: self.call(["pull", str(draft), source], f"pull {image}"))

    def build_base(self, tag: str) -> None:
        """A plain folder, which needs neither FUSE nor a loop device."""
        with tarfile.open(fileobj=io.BytesIO(root_file_system(self._progress))) as archive:
            archive.extraction_filter = lambda entry, _: entry
            _store(tag, archive.extractall)

    def start(self, spec: ContainerSpec) -> Connection:
        # Without a folder for it, the container's /tmp is held to 64 MB, which one compilation can fill.
        work = tempfile.TemporaryDirectory(prefix="cuda-evidence-", ignore_cleanup_errors=True)
        env = {name: value for name, value in os.environ.items() if not _LEAKS.fullmatch(name)}
        return self.connect(exec_arguments(spec, Path(work.name)), env, afterwards=work.cleanup)


def exec_arguments(spec: ContainerSpec, work: Path) -> list[str]:
    arguments = ["--silent", "--nocolor", "exec", *_OPTIONS, f"--workdir={work}"]
    if spec.privileged:
        arguments.append(f"--add-caps={','.join(PROFILING_CAPABILITIES)}")
    if spec.route is GpuRoute.NATIVE:
        arguments.append("--nv")
    nodes = (Bind(source=node, target=node, writable=True) for node in spec.devices)
    arguments += [mount_option(bind, read_only="ro") for bind in (*spec.binds, *nodes)]
    return [*arguments, str(_location(spec.image)), *spec.argv]


def _location(image: str) -> Path:
    if image.endswith(".sif") and "://" not in image:
        return Path(image).absolute()
    return cache_folder() / "images" / hashlib.sha256(image.encode()).hexdigest()[:16]


def _store(image: str, make: Callable[[Path], object]) -> None:
    """An image appears whole or not at all, and a killed attempt is cleared by the next."""
    import filelock

    path = _location(image)
    drafts = path.with_suffix(".draft")
    path.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(path.with_suffix(".lock")):
        if not path.exists():
            shutil.rmtree(drafts, ignore_errors=True)
            drafts.mkdir()
            make(drafts / "image")
            (drafts / "image").rename(path)
            drafts.rmdir()
