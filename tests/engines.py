"""Real container engines. Each fixture gives the environment variables that lead the harness to its engine."""

import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness.errors import Unavailable
from harness.files import cache_folder
from harness.machine.runners.docker import find_docker
from harness.progress import Progress


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


def docker_answers(address):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DOCKER_HOST", address)
        try:
            return bool(find_docker())
        except Unavailable:
            return False


@contextmanager
def short_folder():
    """A socket's path may be 107 bytes at most, which pytest's own folders can pass."""
    folder = Path(tempfile.mkdtemp(prefix="engine-", dir="/tmp"))
    folder.chmod(0o755)
    try:
        yield folder
    finally:
        mounts = [line.split()[1] for line in Path("/proc/mounts").read_text().splitlines()]
        for mount in sorted((mount for mount in mounts if mount.startswith(f"{folder}/")), reverse=True):
            subprocess.run(["umount", "--lazy", mount], check=False)
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def private_docker():
    """The address and process of a new engine, which touches neither bridges nor the firewall."""
    path = f"{os.environ['PATH']}:/usr/sbin:/sbin"
    if os.getuid() != 0 or not shutil.which("dockerd", path=path):
        pytest.skip("needs root and dockerd, to start a Docker engine")
    with short_folder() as folder, (folder / "log").open("wb") as log:
        address = f"unix://{folder}/docker.sock"
        (folder / "daemon.json").write_text("{}")
        argv = ["dockerd", "--bridge=none", "--iptables=false", "--ip-forward=false", "--ip-masq=false"]
        argv += [f"--config-file={folder}/daemon.json", f"--host={address}", f"--pidfile={folder}/pid"]
        argv += [f"--data-root={folder}/data", f"--exec-root={folder}/exec"]
        with subprocess.Popen(argv, env={"PATH": path}, stdout=log, stderr=log) as daemon:
            try:
                eventually(lambda: daemon.poll() is not None or docker_answers(address))
                if not docker_answers(address):
                    pytest.skip(f"dockerd did not start: {(folder / 'log').read_text()[-500:]}")
                yield address, daemon
            finally:
                daemon.terminate()


def path_with(program, folder):
    """PATH, with conda-forge's build of a program added where the machine has none."""
    from harness.machine.packages import conda, install

    if shutil.which(program):
        return os.environ["PATH"]
    packages = conda.solve([program])
    with pytest.MonkeyPatch.context() as patch:
        # Root's own cache is closed to the ordinary user that some tests become.
        patch.setenv("CUDA_EVIDENCE_CACHE", str(folder / "programs"))
        prefix = install.install(program, packages, Progress(), title=program)
    return f"{os.environ['PATH']}:{prefix}/bin"


def podman_settings(folder, path):
    """A Podman that keeps everything in `folder`, and needs neither systemd nor cgroups."""
    settings = folder / ".config" / "containers"
    settings.mkdir(parents=True)
    (folder / "run").mkdir(mode=0o700)
    (settings / "policy.json").write_text('{"default": [{"type": "insecureAcceptAnything"}]}')
    (settings / "storage.conf").write_text(
        f'[storage]\ndriver = "vfs"\ngraphroot = "{folder}/data"\nrunroot = "{folder}/run/storage"\n'
    )
    (settings / "containers.conf").write_text(
        '[containers]\ndefault_ulimits = []\ndefault_sysctls = []\n[engine]\ncgroup_manager = "cgroupfs"\n'
        f'events_logger = "none"\nlock_type = "file"\ntmp_dir = "{folder}/run/libpod"\n'
    )
    return {
        "PATH": path,
        "HOME": str(folder),
        "XDG_RUNTIME_DIR": str(folder / "run"),
        "CONTAINERS_CONF": str(settings / "containers.conf"),
        "CONTAINERS_STORAGE_CONF": str(settings / "storage.conf"),
    }


@pytest.fixture(scope="session")
def docker_engine():
    if (address := os.environ.get("DOCKER_HOST")) and docker_answers(address):
        yield {"DOCKER_HOST": address}
    else:
        with private_docker() as (address, _):
            yield {"DOCKER_HOST": address}


@pytest.fixture(scope="session")
def podman_engine():
    with short_folder() as folder:
        yield {**podman_settings(folder, path_with("podman", folder)), "CUDA_EVIDENCE_CACHE": str(cache_folder())}


@pytest.fixture(scope="session")
def apptainer_engine():
    with short_folder() as folder:
        yield {"PATH": path_with("apptainer", folder)}
