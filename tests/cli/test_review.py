"""The review of kernels through the commands, with real nvcc."""

import html

import pytest

from tests.repositories import commit

PROJECT = 'toolkits = ["13.0"]\ntargets = ["rtx4090"]\n[case.k]\nsources = ["src/k.cu"]\nrun = false\n'
HEADER = """\
// <b>Scaling</b>
__device__ inline float scaled(float x) { return x * FACTOR; }
"""
SOURCE = """\
#include <cstdio>
#include "../my scale.h"
struct ALIGNED Slot { int a, b, c, d; };
__global__ void scale(float* p) { p[threadIdx.x] = scaled(p[threadIdx.x]); }
__global__ void bump(const Slot* in, Slot* out, const int* by) {
  int step = by[0] + by[3] + by[5] + by[7] + by[9] + by[11];
  Slot s = in[threadIdx.x];
  s.a += step;
  out[threadIdx.x] = s;
}
__global__ void twice(float* p) {
#if __CUDA_ARCH__ >= NEEDED
  p[threadIdx.x] *= 2;
#endif
}
__global__ void product(float* p, const unsigned* a) {
#if __CUDA_ARCH__ >= NEEDED
  asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
      : "+f"(p[0]), "+f"(p[1]), "+f"(p[2]), "+f"(p[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]));
#else
  p[0] = p[1] * p[2] + p[3] * a[0] * a[1] * a[2];
#endif
}
__global__ void tally(int* p) {
  COUNT;
}
__global__ void wave(float* p) { p[threadIdx.x] = WAVE; }
"""
GOOD = {"FACTOR": "0.3f", "ALIGNED": "alignas(16)", "NEEDED": "800", "COUNT": "*p = 1", "WAVE": "*p"}
BAD = {"FACTOR": "0.3", "ALIGNED": "", "NEEDED": "900", "COUNT": "atomicAdd(p, 2)", "WAVE": "sinf(*p)"}
FOUND = {
    "fp64": ("my scale.h", 2),
    "narrow-loads": ("src/k.cu", 7),
    "narrow-stores": ("src/k.cu", 9),
    "no-stores": ("src/k.cu", 11),
    "tensor": ("src/k.cu", 16),
    "atomics": ("src/k.cu", 25),
}
WGMMA = """\
#include <assert.h>
__global__ void __launch_bounds__(128) gemm(const unsigned long long* desc, float* out, int n) {
  float a = 0, b = 0, c = 0, d = 0;
  asm volatile("wgmma.fence.sync.aligned;");
  for (int i = 0; i < 4; i++) {
    // CHECK
    asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0,%1,%2,%3}, %4, %5, 1, 1, 1, 0, 0;"
                 : "+f"(a), "+f"(b), "+f"(c), "+f"(d) : "l"(desc[0] + i), "l"(desc[1] + i));
  }
  asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" ::: "memory");
  out[threadIdx.x] = a + b + c + d;
}
"""


def write(project, words):
    for name, text in (("my scale.h", HEADER), ("src/k.cu", SOURCE)):
        for word, value in words.items():
            text = text.replace(word, value)
        project.write(name, text)


def verify(project, *args, **options):
    return project.run("verify", "--runner=host", "--json", "-", *args, **options)


def places(outcome):
    found = outcome.cell["findings"]
    return {
        each["quantity"]: (each["file"], each["line"])
        for each in found
        if each["line"] and "wave" not in each["kernel"]
    }


def test_each_finding_has_its_line_in_every_report(project):
    project.write("harness.toml", PROJECT)
    write(project, GOOD)
    commit(project.root)
    write(project, BAD)
    env = {"GITHUB_ACTIONS": "true", "GITHUB_WORKSPACE": str(project.root)}
    outcome = verify(project, "--against=HEAD", "--html=report.html", env=env)
    assert (outcome.status, places(outcome)) == (1, FOUND)
    said = {each["quantity"]: each for each in outcome.cell["findings"]}
    assert said["fp64"]["message"] == (
        "my scale.h:2: scale now computes in double precision (DMUL 0 → 1), 64× slower than float on this GPU [fp64]"
    )
    assert [each["kernel"] for each in outcome.cell["findings"] if each["quantity"] == "fp64"] == ["scale(float *)"]
    assert (said["atomics"]["verdict"], "128-bit 1 → 0" in said["narrow-loads"]["message"]) == (None, True)
    assert "::error file=my scale.h,line=2," in outcome.text
    page = (project.root / "report.html").read_text(encoding="utf-8")
    beside = page.partition("return x * 0.3; }</code><code>")[2].partition("</code>")[0]
    assert ("DMUL" in beside, html.escape("<b>Scaling</b>") in page, "<b>Scaling" in page) == (True, True, False)


def test_lines_are_built_only_when_there_is_something_to_explain(project):
    project.write("harness.toml", PROJECT)
    project.write("src/k.cu", "__global__ void k(float* p) {\n  *p = *p * 0.3f;\n}\n")
    assert project.run("record", "--runner=host").status == 0
    recorded = project.evidence()
    project.replace("src/k.cu", "0.3f", "0.4f")
    plain = verify(project, "--debug")
    assert (plain.status, "nvdisasm" in plain.stderr, "-gi" in plain.stderr, places(plain)) == (1, True, False, {})
    project.replace("src/k.cu", "0.4f", "0.4")
    worse = verify(project, "--debug")
    assert (places(worse), "-gi" in worse.stderr) == ({"fp64": ("src/k.cu", 2)}, True)
    assert (worse.cell["stages"]["inspect"]["reason"].split(": ")[0], project.evidence()) == ("src/k.cu:2", recorded)


@pytest.mark.full
def test_a_makefile_that_gains_debugging_and_a_note_from_ptxas(project):
    case = 'build = { system = "make", program = "k.cubin" }\nrun = false\ncode = ["sm_90a"]\n'
    project.write("harness.toml", f'toolkits = ["13.0"]\ntargets = ["h100"]\n[case.k]\n{case}')
    project.write("Makefile", "k.cubin: src/k.cu\n\tcd src && nvcc -arch=sm_90a -cubin k.cu -o ../k.cubin\n")
    project.write("src/k.cu", WGMMA)
    commit(project.root)
    project.replace("src/k.cu", "// CHECK", "assert(n > i);")
    noted = verify(project, "--against=HEAD")
    assert (noted.status, places(noted)) == (1, {"ptxas": ("src/k.cu", 8), "calls": ("src/k.cu", 6)})
    assert "wgmma.mma_async instructions are serialized" in noted.stderr
    commit(project.root)
    project.replace("Makefile", "-cubin", "-G -cubin")
    debug = verify(project, "--against=HEAD")
    assert (debug.status, places(debug)) == (1, {"debug": ("src/k.cu", 2)})


@pytest.mark.full
def test_a_release_check_explains_what_a_toolkit_changed(project):
    project.write("harness.toml", PROJECT.replace('["13.0"]', '["12.6", "13.0"]'))
    source = "__global__ void k(float* p) {\n#if __CUDACC_VER_MAJOR__ > 12\n*p *= 0.3;\n#else\n*p *= 0.3f;\n#endif\n}\n"
    project.write("src/k.cu", source)
    outcome = project.run("release", "--runner=host")
    assert (outcome.status, "k: src/k.cu:3: k (sm_89) now computes in double precision" in outcome.text) == (0, True)
