from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.adopt.recipe import recipes_in

README = Path("/repository/docs/README.md")


def recipe(line):
    [found] = recipes_in(line, README, "cuda")
    return found


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ("-arch=sm_75", ()),
        ("-arch sm_80", ()),
        ("-arch=native", ()),
        ("-gencode arch=compute_86,code=[sm_86,compute_86]", ()),
        ("-gencode arch=compute_75,code=sm_75 -gencode=arch=compute_90,code=compute_90", ("sm_75", "compute_90")),
        ("--generate-code arch=compute_70,code=sm_70 --generate-code arch=compute_80,code=sm_80", ("sm_70", "sm_80")),
        ("-gencode arch=compute_35,code=sm_35 -gencode arch=compute_60,code=sm_60", ()),
        ("-arch=sm_90a", ("sm_90a",)),
    ],
)
def test_only_a_list_of_architectures_is_kept(options, code):
    found = recipe(f"nvcc {options} a.cu")
    assert (found.code, found.flags) == (code, ())


def test_options_that_name_a_machine_or_start_a_program_are_dropped():
    found = recipe(
        '/usr/local/cuda/bin/nvcc -ccbin ./mine --run -L/opt/lib -lpng -I/opt/x -I ../inc -Xcompiler "/wd4819" '
        '-Xcompiler "-Wall -fPIC" -D N=4 -DM=$SIZE --relocatable-device-code true "my file.cu" -o bin/app | tee log'
    )
    assert found.flags == ("-Xcompiler=-Wall,-fPIC", "-DN=4", "-rdc=true")
    assert found.include_dirs == (Path("/repository/inc"),)
    assert (found.inputs, found.output) == (("my file.cu",), "app")


@given(
    st.lists(st.sampled_from(["nvcc ", " ", "-I", "-o", "-D", "-arch", "=", "'", '"', "''", "\\", "\n", "a.cu", "<"]))
)
def test_any_text_gives_only_options_as_flags(pieces):
    for found in recipes_in("".join(pieces), README, "cuda"):
        assert all(flag.startswith("-") and len(flag) > 2 for flag in found.flags)
