import os

from msgspec.structs import replace

from harness.machine.runners.base import Completed, Sandbox
from harness.machine.runners.host import HostRunner
from tests.engines import eventually
from tests.machine.runners.commands import GPU, Sleeper, shell


def test_a_daemon_is_ended():
    sleeper = Sleeper()
    assert shell(HostRunner(), f"setsid {sleeper} >/dev/null 2>&1 & sleep 0.3").exit == 0
    assert eventually(sleeper.is_gone)


def test_it_works_without_pidfd(monkeypatch):
    monkeypatch.delattr(os, "pidfd_open", raising=False)
    assert shell(HostRunner(), "sleep 300 & echo done") == Completed(exit=0, stdout=b"done\n")


def test_no_descriptor_is_left_open(tmp_path):
    runner = HostRunner()
    before = set(os.listdir("/proc/self/fd"))  # noqa: PTH208
    shell(runner, "true")
    shell(runner, "sleep 9", timeout=0.01)
    assert shell(runner, "true", cwd=tmp_path / "missing").exit == 127
    assert set(os.listdir("/proc/self/fd")) <= before  # noqa: PTH208


def test_only_the_drivers_folder_is_taken_from_the_callers_library_path(tmp_path, monkeypatch):
    for folder in ("other", "stubs", "driver"):
        (tmp_path / folder).mkdir()
    (tmp_path / "stubs/libcuda.so.1").touch()
    (tmp_path / "driver/libcuda.so.1").touch()
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{tmp_path}/other:{tmp_path}/stubs:{tmp_path}/driver")
    script, env, sandbox = "echo $CUDA_VISIBLE_DEVICES $LD_LIBRARY_PATH", {"LD_LIBRARY_PATH": "/own"}, Sandbox(gpu=GPU)
    assert shell(HostRunner(), script, sandbox, env=env).stdout.decode() == f"GPU-0123 /own:{tmp_path}/driver\n"
    assert shell(HostRunner(), script, replace(sandbox, gpu=None), env=env).stdout == b"/own\n"
