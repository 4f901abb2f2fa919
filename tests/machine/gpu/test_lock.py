import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from harness.errors import Unavailable
from harness.machine.gpu.lock import hold_gpu
from tests.engines import eventually
from tests.machine.runners.commands import GPU, Notes

HOLDER = """
from harness.machine.gpu.lock import hold_gpu
from tests.machine.runners.commands import GPU, Notes
with hold_gpu(GPU, Notes()):
    input("held\\n")
"""


@pytest.fixture(autouse=True)
def private_locks(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_EVIDENCE_LOCKS", str(tmp_path))


def take(gpu, notes):
    with hold_gpu(gpu, notes):
        return notes.lines


def test_a_second_run_waits_until_the_holder_dies():
    notes, pipes = Notes(), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    root = Path(__file__).parents[3]
    with ThreadPoolExecutor(1) as pool, subprocess.Popen([sys.executable, "-c", HOLDER], cwd=root, **pipes) as holder:
        assert holder.stdout.readline() == b"held\n"
        waiting = pool.submit(take, GPU, notes)
        assert eventually(lambda: notes.lines)
        assert not waiting.done()
        holder.kill()
        assert waiting.result() == ["waiting for the Tesla T4, which another run is using"]


def test_each_gpu_has_its_own_lock_which_all_users_can_open(tmp_path):
    with hold_gpu(GPU, Notes()):
        assert take(replace(GPU, uuid="GPU-4567"), Notes()) == []
    assert take(GPU, Notes()) == []
    assert [path.stat().st_mode & 0o444 for path in tmp_path.iterdir()] == [0o444, 0o444]


def test_a_missing_folder_comes_with_a_remedy(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_EVIDENCE_LOCKS", str(tmp_path / "absent"))
    with pytest.raises(Unavailable, match="set CUDA_EVIDENCE_LOCKS"):
        take(GPU, Notes())
