from dataclasses import replace

import pytest
from msgspec import structs

from harness.errors import Unavailable
from harness.machine.runners.base import Mount
from harness.machine.toolkits.cuda import tools as nvidia_tools
from harness.machine.toolkits.cuda.tools import find_tool, mismatch
from tests.stages.profile.replay import H100, Replay, launch_in

OLD_DRIVER = replace(H100, driver="560.35", driver_api="12.6")


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A machine whose only tools are in first/ on PATH, and in home/ as CUDA_HOME."""
    monkeypatch.setattr(nvidia_tools, "_USUAL_PLACES", {"ncu": (), "compute-sanitizer": ()})
    launch = launch_in(tmp_path)
    for name in ("CUDA_EVIDENCE_NCU", "CUDA_EVIDENCE_SANITIZER", "CUDA_PATH"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("CUDA_EVIDENCE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", str(tmp_path / "first"))
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "home"))
    return lambda gpu=H100: structs.replace(launch, sandbox=structs.replace(launch.sandbox, gpu=gpu))


@pytest.mark.parametrize(
    ("release", "gpu", "said"),
    [
        ((2025, 3), H100, None),
        ((2024, 3), H100, None),
        ((2024, 3), OLD_DRIVER, None),
        ((2025, 3), OLD_DRIVER, "needs a CUDA 13 driver"),
        ((2021, 1), H100, "too old"),
        ((2024, 3), replace(H100, arch="sm_120"), "too old: sm_120 needs 2025.1"),
        ((2026, 1), replace(H100, arch="sm_70"), "no longer supports sm_70"),
    ],
)
def test_releases_that_suit(release, gpu, said):
    reason = mismatch(release, gpu)
    assert said in reason if said else reason is None


def test_the_first_that_suits_the_driver_is_taken(machine, tmp_path):
    Replay(tmp_path / "first/ncu", version="2025.3.1")
    Replay(tmp_path / "home/bin/ncu", version="2024.3.2")
    assert find_tool("ncu", machine()).title == "ncu 2025.3.1"
    assert find_tool("ncu", machine(OLD_DRIVER)).title == "ncu 2024.3.2"


def test_none_suits(machine, tmp_path):
    Replay(tmp_path / "first/ncu", version="2025.3.1")
    with pytest.raises(Unavailable, match=r"ncu 2025\.3\.1 is too new.*install the ncu of CUDA 12\.6"):
        find_tool("ncu", machine(OLD_DRIVER))


def test_none_is_installed(machine):
    with pytest.raises(Unavailable, match=r"ncu is not installed.*CUDA_EVIDENCE_NCU"):
        find_tool("ncu", machine())


def test_a_wrong_override_is_not_passed_over(machine, tmp_path, monkeypatch):
    Replay(tmp_path / "first/ncu")
    monkeypatch.setenv("CUDA_EVIDENCE_NCU", str(tmp_path / "absent"))
    with pytest.raises(Unavailable, match="which is not a program"):
        find_tool("ncu", machine())


def test_the_installation_behind_a_toolkits_script_is_mounted(machine, tmp_path):
    Replay(tmp_path / "home/bin/ncu")
    real = Replay(tmp_path / "home/nsight-compute-2025.3.1/ncu").path
    (real.parent / "sections").mkdir()
    tool = find_tool("ncu", machine())
    assert (tool.program, tool.mounts) == (str(real), (Mount(real.parent),))
