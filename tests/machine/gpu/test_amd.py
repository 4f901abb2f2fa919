"""The folders here are written to the kernel's documented layout; none was copied from a machine with an AMD GPU."""

import msgspec
import pytest

from harness.errors import Unavailable
from harness.machine.gpu.amd import find_gpus
from harness.machine.gpu.device import Gpu
from harness.project.axes import undeclared_target

MI210 = {"gfx_target_version": 90010, "device_id": 0x740F, "simd_count": 416, "simd_per_cu": 4, "num_gws": 64}
MI300X = {"gfx_target_version": 90402, "device_id": 0x74A1, "simd_count": 1216, "simd_per_cu": 4}
RX7900 = {"gfx_target_version": 110000, "device_id": 0x744C, "simd_count": 192, "simd_per_cu": 2}


@pytest.fixture
def machine(project, monkeypatch):
    for name in ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)

    def with_cards(*cards):
        project.write("dev/kfd", "")
        project.write("sys/class/kfd/kfd/topology/nodes/0/properties", "cpu_cores_count 16\ngfx_target_version 0\n")
        for number, card in enumerate(cards):
            properties = {"vendor_id": 4098, "drm_render_minor": 128 + number, **card}
            text = "".join(f"{name} {value}\n" for name, value in properties.items())
            project.write(f"sys/class/kfd/kfd/topology/nodes/{9 + number}/properties", text)
            project.write(f"dev/dri/renderD{128 + number}", "")
        return project.root

    return with_cards


def test_a_gpu_is_described(machine, project):
    project.write("sys/module/amdgpu/version", "6.10.5\n")
    root = machine({**MI210, "unique_id": 0xABC})
    [gpu] = find_gpus(root)
    assert (gpu.product, gpu.arch, gpu.multiprocessors, gpu.driver) == ("AMD Instinct MI210", "gfx90a", 104, "6.10.5")
    assert gpu.selection == {"ROCR_VISIBLE_DEVICES": "GPU-0000000000000abc"}
    assert gpu.device_nodes() == [root / "dev/kfd", root / "dev/dri/renderD128"]
    assert "cooperative-launch" in gpu.features
    assert msgspec.json.decode(msgspec.json.encode(gpu), type=Gpu).identity == gpu.identity


def test_the_built_in_targets_know_their_cards(machine):
    gpus = find_gpus(machine(MI210, MI300X, RX7900))
    assert [undeclared_target(gpu.product, gpu.arch).name for gpu in gpus] == ["mi210", "mi300x", "rx7900"]


def test_libdrm_names_the_exact_variant(machine, project):
    project.write(
        "usr/share/libdrm/amdgpu.ids", "744C,\tC8,\tAMD Radeon RX 7900 XTX\n744C,\tCC,\tAMD Radeon RX 7900 XT\n"
    )
    project.write("sys/class/drm/renderD128/device/revision", "0xcc\n")
    gpus = find_gpus(machine(RX7900, {**RX7900, "device_id": 1}))
    assert [gpu.product for gpu in gpus] == ["AMD Radeon RX 7900 XT", "AMD gfx1100 device 0001"]


def test_partitions_that_share_a_serial_number_are_chosen_by_index(machine):
    first, second = find_gpus(machine({**MI300X, "unique_id": 7}, {**MI300X, "unique_id": 7}))
    assert (first.selector, second.selector) == ("0", "1")
    assert first.identity != second.identity


@pytest.mark.parametrize(
    ("variables", "architectures"),
    [
        ({"ROCR_VISIBLE_DEVICES": "2,GPU-0000000000000ABC"}, ["gfx1100", "gfx90a"]),
        ({"ROCR_VISIBLE_DEVICES": "1,7,0"}, ["gfx942"]),
        ({"ROCR_VISIBLE_DEVICES": ""}, []),
        ({"ROCR_VISIBLE_DEVICES": "1,2", "HIP_VISIBLE_DEVICES": "1"}, ["gfx1100"]),
    ],
)
def test_the_callers_selection_is_honoured(machine, monkeypatch, variables, architectures):
    root = machine({**MI210, "unique_id": 0xABC}, MI300X, RX7900)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert [gpu.arch for gpu in find_gpus(root)] == architectures


def test_only_gpus_with_device_nodes_count(machine):
    root = machine(MI210, MI300X, {**RX7900, "vendor_id": 0x10DE})
    (root / "dev/dri/renderD128").unlink()
    assert [(gpu.arch, gpu.selector) for gpu in find_gpus(root)] == [("gfx942", "0")]
    (root / "dev/kfd").unlink()
    assert find_gpus(root) == []


def test_a_forbidden_gpu_is_a_fault_only_for_a_program_that_wants_it(machine, monkeypatch):
    root = machine(MI210)
    monkeypatch.setattr("os.access", lambda path, mode: path.name != "kfd")
    [gpu] = find_gpus(root)
    with pytest.raises(Unavailable, match=r"may not open .*kfd"):
        _ = gpu.selection
