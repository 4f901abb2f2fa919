from harness.readers.cuobjdump import read_spills


def compiled(kernel, arch, stores):
    return (
        f"ptxas info    : Compiling entry function '{kernel}' for '{arch}'\n"
        f"ptxas info    : Function properties for {kernel}\n"
        f"    16 bytes stack frame, {stores} bytes spill stores, 4 bytes spill loads\n"
        "ptxas info    : Used 24 registers, used 0 barriers, 364 bytes cmem[0]\n"
        "ptxas info    : Function properties for _Z6helperf\n"
        "    0 bytes stack frame, 99 bytes spill stores, 99 bytes spill loads\n"
    )


def test_spills_belong_to_a_kernel_and_an_architecture():
    assert read_spills(compiled("k", "sm_75", 8) + compiled("k", "sm_90a", 12)) == {
        ("k", "sm_75"): {"spill_stores": 8, "spill_loads": 4},
        ("k", "sm_90a"): {"spill_stores": 12, "spill_loads": 4},
    }


def test_namesakes_that_disagree_are_not_guessed_at():
    assert read_spills(compiled("k", "sm_75", 8) + compiled("k", "sm_75", 12)) == {}
