"""Kernel files that Python has compiled: by NVRTC, or against a package's headers."""

import json
import subprocess
import sys

import pytest

from tests.repositories import commit, git

# nvcc's host pass refuses this.
KERNEL = """#include "factor.h"
__device__ inline float twice(float x) { return FACTOR * x; }
__host__ __device__ inline float bound(float x) { return twice(x); }
template <class T> __global__ void top(T *a) { a[0] = bound(a[1]); }
"""
PROJECT = """
toolkits = ["13.0"]
targets = ["h100"]
[case.top]
sources = ["kernels/top.cu"]
"""


def test_nvrtc_compiles_a_file_and_an_edit_of_its_header_is_seen(project):
    project.write("kernels/top.cu", KERNEL)
    project.write("kernels/factor.h", "#define FACTOR 3.0f\n")
    project.write("harness.toml", PROJECT + 'compiler = "nvrtc"\nflags = ["--name-expression=top<float>"]')
    assert project.run("record", "--runner=host").status == 0
    [kernel] = json.loads(project.evidence()["top/h100/cuda-13.0/inspect.json"])["kernels"]
    assert (kernel["name"], kernel["resources"]["spill_stores"]) == ("top<float>(float *)", 0)
    project.write("kernels/factor.h", "#define FACTOR 0.1\n")
    assert "kernels/top.cu:2: " in project.run("verify", "--runner=host").text
    project.write("kernels/factor.h", "#define FACTOR missing\n")
    outcome = project.run("verify", "--runner=host")
    assert outcome.status == 1 and 'kernels/top.cu:2: identifier "missing" is undefined' in outcome.text


def test_a_template_that_is_never_instantiated_is_no_pass(project):
    project.write("kernels/top.cu", "template <class T> __global__ void top(T *a) { a->nope(); }")
    project.write("harness.toml", PROJECT + 'compiler = "nvrtc"')
    outcome = project.run("release", "--runner=host")
    assert outcome.status == 3 and "--name-expression" in outcome.text


def test_nvrtc_takes_one_file(project):
    project.write("harness.toml", PROJECT.replace('.cu"]', '.cu", "b.cu"]') + 'compiler = "nvrtc"')
    outcome = project.run("list")
    assert outcome.status == 2 and "NVRTC compiles one CUDA file" in outcome.text


@pytest.mark.full
def test_headers_come_from_the_project_s_own_environment_and_an_upgrade_is_the_cause(project):
    project.write("kernels/top.cu", "#include <torch/library.h>\n__global__ void top(int *a) { *a = VERSION; }\n")
    project.write("harness.toml", PROJECT + 'libraries = ["torch"]\nrun = false')
    assert "come with its Python package" in project.run("record", "--runner=host").text
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", project.root / ".venv"], check=True)
    [site] = project.root.glob(".venv/lib/*/site-packages")
    for command, version in (("record", 1), ("verify", 2)):
        project.write(f"{site}/torch/include/torch/library.h", f"#define VERSION {version}\n")
        project.write(f"{site}/torch/include/torch/csrc/api/include/torch/all.h", "")
        project.write(f"{site}/torch.dist-info/METADATA", f"Name: torch\nVersion: {version}.0\n")
        outcome = project.run(command, "--runner=host")
    assert outcome.status == 1 and "torch 1.0 → 2.0" in outcome.text


@pytest.mark.full
def test_copies_of_the_checkout_find_the_headers_in_its_environment(project):
    host = "int rate(cudaDeviceProp *p) { return p->clockRate; }\n"
    project.write("kernels/top.cu", "#include <torch/library.h>\n__global__ void top(int *a) { *a = 1; }\n" + host)
    project.write("harness.toml", PROJECT.replace('"13.0"', '"12.6", "13.0"') + 'libraries = ["torch"]\nrun = false')
    project.write(".gitignore", ".venv")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", project.root / ".venv"], check=True)
    [site] = project.root.glob(".venv/lib/*/site-packages")
    project.write(f"{site}/torch/include/torch/library.h", "")
    project.write(f"{site}/torch/include/torch/csrc/api/include/torch/all.h", "")
    git(project.root, "init")
    commit(project.root)
    assert project.run("verify", "--against=HEAD", "--force", "--build-only", "--toolkit=12.6").status == 0
    assert "cudaDevAttrClockRate, deviceNumberOf" in project.run("fix").stdout


MIXED = """extern "C" __global__ void plain(float *a) { a[0] = 1; }
// template <class T> __global__ void old(T *a) {}
namespace ops {
template <class T, int N = (2 > 1)>
__global__ void __launch_bounds__(128) top(T *a) { if (N) { printf("}"); } a[0] = a[1]; }
}
#ifdef USE_ROCM
template <class T> __global__ void wave(T *a) {}
#endif
"""


def test_a_plain_kernel_does_not_hide_a_template_that_nvrtc_was_not_asked_for(project):
    project.write("kernels/top.cu", MIXED)
    project.write("harness.toml", PROJECT + 'compiler = "nvrtc"\n')
    outcome = project.run("release", "--runner=host")
    assert outcome.status == 3 and "template top in kernels/top.cu was not compiled" in outcome.text
    commit(project.root)
    project.replace("kernels/top.cu", "a[0] = a[1]", "a->nope()")
    assert project.run("verify", "--against=HEAD", "--approved", "--runner=host").status == 3
    project.write("kernels/top.cu", MIXED)
    project.write("harness.toml", PROJECT + 'compiler = "nvrtc"\nflags = ["--name-expression=ops::top<float>"]')
    outcome = project.run("release", "--runner=host", "--json", "-")
    [unchecked] = outcome.json["cells"][0]["unchecked"]
    assert outcome.status == 0 and "--name-expression=wave<float>" in unchecked


@pytest.mark.full
def test_a_library_s_uninstantiated_template_is_unchecked_and_an_edit_of_it_is_no_pass(project):
    def check(*options):
        outcome = project.run("verify", "--against=HEAD", "--runner=host", "--json", "-", *options)
        return outcome.status, " ".join(outcome.json["cells"][0]["unchecked"]), outcome.text

    project.write("kernels/top.cuh", "#include <cstdio>\n" + MIXED)
    project.write("kernels/top.cu", '#include "top.cuh"\n')
    project.write("harness.toml", PROJECT + "run = false\n")
    commit(project.root)
    project.write("kernels/top.cuh", "#include <cstdio>\n" + MIXED.replace("= 1;", "= 2;").replace("} a", "}/**/\na"))
    status, unchecked, _ = check()
    assert status == 0 and "template top in" in unchecked and "template old" not in unchecked
    project.replace("kernels/top.cuh", "= a[1]", "= a[2]")
    status, _, text = check()
    assert status == 1 and "top in kernels/top.cuh differs from HEAD's, and was not compiled" in text
    assert check("--approved")[0] == 0
    project.write("kernels/use.cu", '#include "top.cuh"\ntemplate __global__ void ops::top<float>(float *);\n')
    project.write("harness.toml", PROJECT + 'run = false\n[case.use]\nsources = ["kernels/use.cu"]\nrun = false\n')
    status, unchecked, _ = check()
    assert status == 0 and "template top in" not in unchecked


def test_an_include_guard_or_a_braced_default_does_not_hide_a_template(project):
    kernel = "template <class T> __global__ void top(T *a, T b = T{}) { a->nope(); }"
    project.write("kernels/top.cu", f"// A.\n#ifndef TOP\n#define TOP\n{MIXED.splitlines()[0]}\n{kernel}\n#endif\n")
    project.write("harness.toml", PROJECT + 'compiler = "nvrtc"\n')
    outcome = project.run("release", "--runner=host")
    assert outcome.status == 3 and "template top in kernels/top.cu was not compiled" in outcome.text
