from harness.model.records import Conditions


def test_what_nvml_can_tell_is_kept_and_an_unknown_gpu_has_none(with_driver):
    assert with_driver("[read_conditions(gpu) for gpu in find_gpus()]") == [
        Conditions(sm_clock_mhz=1590, memory_clock_mhz=5001, throttled=["power cap"], other_processes=2),
        None,
    ]
