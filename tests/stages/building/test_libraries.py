"""Cases that are not programs, and device code that lies beside a program."""

import pytest

SCALE = 'extern "C" __global__ void scale(float *x) { *x *= 2; }\n'
MAKEFILE = """
    libk.a: k.cu
    \tnvcc -c k.cu && cc -c host.c && ar rcs $@ host.o k.o
    k.%: k.cu
    \tnvcc -$* k.cu -o $@
    loader: k.fatbin
    \tcc loader.c -o $@
    libk.so: k.cu
    \tnvcc -shared -Xcompiler -fPIC k.cu -o $@
    linked: libk.so
    \tcc host.c -Wl,--no-as-needed -L. -lk -o $@
"""


@pytest.fixture
def library(project):
    project.write("k.cu", SCALE)
    project.write("other/k.cu", SCALE.replace("scale", "shift"))
    project.write("host.c", "int main(void) { return 0; }\n")
    project.write("loader.c", '#include <stdio.h>\nint main(void) { return !fopen("k.fatbin", "r"); }\n')
    project.write("Makefile", MAKEFILE)
    return project


def made(name):
    return f'build = {{ system = "make", target = "{name}", program = "{name}" }}'


def check(project, command, *options):
    return project.run(command, "--runner", "host", "--json", "-", *options)


@pytest.mark.parametrize(
    ("keys", "kernels"),
    [
        ('sources = ["k.cu"]\nrun = false', ["scale"]),
        ('sources = ["k.cu", "other/k.cu"]\nrun = false\nflags = ["-lineinfo"]', ["scale", "shift"]),
        ('sources = ["k.cu"]\nflags = ["-ptx"]', ["scale"]),
        (made("k.cubin"), ["scale"]),
        (made("libk.a"), ["scale"]),
    ],
)
def test_what_is_no_program_is_built_and_inspected(library, keys, kernels):
    library.write("harness.toml", f"[case.k]\n{keys}\n")
    recorded = check(library, "record")
    assert (recorded.status, list(recorded.cell["stages"])) == (0, ["build", "inspect"]), recorded
    inspected = library.evidence()["k/none/cuda-13.0/inspect.json"].decode()
    assert [name for name in ("scale", "shift") if f'"{name}"' in inspected] == kernels


@pytest.mark.parametrize("program", ["loader", pytest.param("linked", marks=pytest.mark.full)])
def test_a_change_in_the_code_that_a_program_loads_is_seen(library, program):
    library.write("harness.toml", f"[case.k]\n{made(program)}\n")
    assert check(library, "record", "--build-only").status == 0
    library.replace("k.cu", "*x *= 2", "*x = sinf(x[1])")
    assert check(library, "verify", "--build-only").cell["stages"]["inspect"]["verdict"] in ("changed", "drift")


def test_a_case_with_no_device_code_says_so(library):
    library.write("harness.toml", '[case.k]\nsources = ["host.c"]\n')
    assert check(library, "record", "--build-only").cell["unchecked"] == [
        "device code: what was built holds none to inspect"
    ]


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ("int f(void) { return 0; }", "run = false"),
        ("#include <glm/glm.hpp>", 'packages = ["glm"]'),
        ("#include <gtest/gtest.h>", '"gtest" to the case\'s libraries'),
    ],
)
def test_a_failure_names_the_setting_that_is_lacking(project, text, remedy):
    project.write("a.cpp", text + "\n")
    project.write("harness.toml", '[case.a]\nsources = ["a.cpp"]\n')
    assert remedy in check(project, "verify").cell["stages"]["build"]["reason"]
