from harness.errors import Unavailable
from harness.machine.gpu import nvidia
from harness.machine.gpu.device import Gpu
from harness.model.scope import FEATURES


def test_gpus_are_described(with_driver):
    card, instance = with_driver("find_gpus()")
    assert card == Gpu(
        uuid="GPU-0a0a0a0a-0a0a-0a0a-0a0a-0a0a0a0a0a0a",
        product="Tesla T4",
        arch="sm_75",
        multiprocessors=40,
        driver="560.35.05",
        driver_api="12.6",
        features=frozenset({"managed-memory"}),
    )
    assert instance.uuid == "MIG-b0b0b0b0-b0b0-b0b0-b0b0-b0b0b0b0b0b0"
    assert (instance.arch, instance.features) == ("sm_90", {"managed-memory", "cluster-launch"})


def test_a_driver_with_no_device_is_no_fault(with_driver):
    assert with_driver("find_gpus()", init_status=100) == []


def test_a_broken_driver_is_explained(with_driver):
    error = with_driver("find_gpus()", init_status=803)
    assert isinstance(error, Unavailable)
    assert "different versions (CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, 803)" in error.cause


def test_every_feature_is_probed():
    assert set(nvidia._FEATURE_ATTRIBUTES) == set(FEATURES)
