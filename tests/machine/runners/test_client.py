"""Podman and Apptainer for an ordinary user, as shared sites run them."""

import os
import pwd
import subprocess
import sys

import pytest

from harness.files import cache_folder
from harness.machine.runners.podman import qualified
from tests.engines import podman_settings, short_folder

# Python and the cache may lie in root's home, so all is loaded before the change of user.
PROGRAM = """
import filelock, os, sys
from harness.machine.runners import apptainer, base_image, container, podman
from harness.machine.runners.base import Mount
from harness.machine.runners.choose import open_runner
from tests.machine.runners.commands import Path, Progress, Sandbox, shell

name, folder, uid, gid = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4])
files = base_image.root_file_system(Progress())
base_image.root_file_system = apptainer.root_file_system = lambda _: files
os.environ["CUDA_EVIDENCE_CACHE"] = str(folder / "cache")
os.chdir(folder)
os.setgroups([]), os.setgid(gid), os.setuid(uid)
runner = open_runner(name, Progress())
done = shell(runner, "echo made >file; kill -SEGV $$", Sandbox(mounts=(Mount(folder / "out", True),)), folder / "out")
runner.close()
print(done.signal, done.stderr)
"""


@pytest.mark.full
@pytest.mark.parametrize("name", ["podman", "apptainer"])
def test_an_ordinary_user_owns_the_outputs(request, name):
    if os.getuid() != 0:
        pytest.skip("needs root, to become another user")
    user, path = pwd.getpwnam("nobody"), request.getfixturevalue(f"{name}_engine")["PATH"]
    with short_folder() as folder:
        env = {**podman_settings(folder, path), "APPTAINER_CONFIGDIR": str(folder / "apptainer")}
        (folder / "out").mkdir()
        for entry in (folder, *folder.rglob("*")):
            os.chown(entry, user.pw_uid, user.pw_gid)
        argv = [sys.executable, "-c", PROGRAM, name, folder, str(user.pw_uid), str(user.pw_gid)]
        env |= {"CUDA_EVIDENCE_CACHE": str(cache_folder()), "PYTHONPATH": str(request.config.rootpath)}
        try:
            assert subprocess.check_output(argv, env=env) == b"SIGSEGV b''\n"
            assert (folder / "out/file").stat().st_uid == user.pw_uid
        finally:
            # Rootless Podman keeps its user namespace alive with a process.
            for pause in folder.rglob("pause.pid"):
                os.kill(int(pause.read_text()), 9)


@pytest.mark.parametrize(
    ("image", "full_name"),
    [
        ("nvidia/cuda:13.0.1-devel-ubuntu24.04", "docker.io/nvidia/cuda:13.0.1-devel-ubuntu24.04"),
        ("ubuntu:24.04", "docker.io/ubuntu:24.04"),
        ("registry.example/cuda", "registry.example/cuda"),
        ("localhost/mine", "localhost/mine"),
    ],
)
def test_short_image_names_mean_what_they_do_to_docker(image, full_name):
    assert qualified(image) == full_name
