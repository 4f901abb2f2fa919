import pytest
from msgspec.structs import replace

from harness.errors import Unavailable
from harness.judge.device_code import compare_device_code, listing_diff
from harness.machine.runners.base import Completed
from harness.machine.toolkits.cuda.device_code import inspect_program
from harness.model.records import Inspect
from harness.readers.kernel_names import short_name
from harness.readers.listings import UNREACHED
from harness.release.toolkit_changes import resource_changes
from tests.judging import changes_in
from tests.machine.toolkits.compilers import compiler, embed

SOURCE = r"""
#include <cassert>
#include <cstdio>
__constant__ float weights[4] = {1, 2, 3, 4};
__constant__ float offsets[4] = {5, 6, 7, 8};
__device__ int table[3] = {7, 8, 9};
__device__ int for_the_host[2] = {11, 12};
__device__ __noinline__ float scale(float x) { return x * 3.0f; }
__device__ int checked(const int *p, int i) { assert(i >= 0); assert(p[i] != 77); return p[i]; }

namespace {
template <int Pad> __global__ void tiled(const float *in, float *out) {
    __shared__ float tile[32][32 + Pad];
    tile[threadIdx.y][threadIdx.x] = in[threadIdx.x];
    __syncthreads();
    assert(in[0] > 0);
    out[threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}
}
static __global__ void calls(float *out) { *out = scale(*out); }
__global__ void weigh(float *out) { *out *= weights[2]; }
__global__ void weigh(double *out) { *out = *out * 1.2345678901 + offsets[1]; }
__global__ void look_up(int *out) { *out = table[*out]; }
__global__ void greet(int n) { printf("hello from %s: %d\n", __FILE__, n); }
__global__ void guarded(int *out, int n) {
    for (int i = 0; i < n; ++i) out[i] += checked(out, out[i + 1]);
    if (n & 1) { assert(out[3] > 5); out[1] = 40; } else { assert(out[4] > 6); out[2] = 41; }
}
extern "C" __global__ void __launch_bounds__(256) bounded(int *out) { *out = 1; }
__global__ void __launch_bounds__(1024, 1) crowded(float *out) {
    float kept[96];
    #pragma unroll
    for (int i = 0; i < 96; ++i) kept[i] = ((volatile float *)out)[i];
    #pragma unroll
    for (int i = 0; i < 96; ++i) ((volatile float *)out)[i] = kept[95 - i];
}
template <class F> __global__ void apply(F f, float *out) { *out = f(*out); }
static void launch() { apply<<<1, 1>>>([] __device__(float x) { return x + 1; }, nullptr); }
int main() {
    tiled<0><<<1, 1>>>(0, 0); tiled<1><<<1, 1>>>(0, 0); calls<<<1, 1>>>(0); launch();
    weigh<<<1, 1>>>((float *)0); weigh<<<1, 1>>>((double *)0); look_up<<<1, 1>>>(0); greet<<<1, 1>>>(0);
    guarded<<<1, 1>>>(0, 0); bounded<<<1, 1>>>(0); crowded<<<1, 1>>>(0);
}
"""
MOVED = "// a comment\n" * 300 + SOURCE.replace("{ assert", "{\n\n assert").replace("; assert", ";\n assert")
NAMES = [
    UNREACHED,
    "apply<launch()::{lambda(float)#1}>(launch()::{lambda(float)#1}, float *)",
    "bounded",
    "calls(float *)",
    "crowded(float *)",
    "greet(int)",
    "guarded(int *, int)",
    "look_up(int *)",
    "tiled<0>(const float *, float *)",
    "tiled<1>(const float *, float *)",
    "weigh(double *)",
    "weigh(float *)",
]
CODES = {"12.6": ["sm_75", "sm_90a", "compute_80"], "13.0": ["sm_75", "sm_120f", "compute_80"]}
FLAGS = ("--extended-lambda", "-Xptxas", "-v")
# What is edited, and the kernel that must be named for it.
EDITS = {
    ("32 + Pad", "32"): "tiled<1>",
    ("x * 3.0f", "x * 5.0f"): "calls",
    ("{1, 2, 3, 4}", "{1, 2, 9, 4}"): "weigh(float *)",
    ("1.2345678901", "1.2345678902"): "weigh(double *)",
    ("{7, 8, 9}", "{7, 8, 10}"): "look_up",
    ("{11, 12}", "{11, 13}"): UNREACHED,
    ("hello", "howdy"): "greet",
    ("= 41", "= 42"): "guarded",
    ("(256)", "(128)"): "bounded",
}
SECOND_FILE = """
    #include <cassert>
    static __global__ void calls(float *out) { assert(out); *out = 2; }
    template <int N> __global__ void fill(int *out) { *out = N; }
    void second() { calls<<<1, 1>>>(0); fill<1><<<1, 1>>>(0); }
"""
FIRST_FILE = SECOND_FILE.replace("void second", "int main").replace("= 2", "= 1")


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    return {
        version: compiler(version).build(tmp_path_factory.mktemp("first"), {"main.cu": SOURCE}, *FLAGS, *embed(*codes))
        for version, codes in CODES.items()
    }


@pytest.fixture(scope="module")
def inspected(programs):
    return {version: compiler(version).inspect(*built) for version, built in programs.items()}


def kernel(record, name, arch="sm_75"):
    [found] = [each for each in record.kernels if name in (each.name, short_name(each.name)) and each.arch == arch]
    return found


@pytest.mark.parametrize(("version", "ptx"), [("12.6", "8.5"), ("13.0", "9.0")])
def test_embedded_code_and_kernels(inspected, version, ptx):
    record = inspected[version]
    assert (record.embedded, record.ptx_version) == (CODES[version], ptx)
    assert [(each.name, each.arch) for each in record.kernels] == [(n, arch) for n in NAMES for arch in CODES[version]]


@pytest.mark.parametrize("version", CODES)
def test_resources_and_mix(inspected, version):
    padded = kernel(inspected[version], "tiled<1>")
    assert padded.resources["shared"] == 32 * 33 * 4
    assert (padded.mix["LDS"], padded.mix["STS"], padded.mix["BAR"]) == (1, 1, 1)
    assert "NOP" not in padded.mix
    assert "c[0x3][weights+0x8]" in "".join(kernel(inspected[version], "weigh(float *)").listing)
    assert kernel(inspected[version], "tiled<1>", "compute_80").mix["ld.shared"] == 1
    crowded = kernel(inspected[version], "crowded").resources
    assert crowded["registers"] == 64
    assert min(crowded["spill_stores"], crowded["spill_loads"], crowded["stack"]) > 0


def test_without_a_log_spills_are_left_out_unless_there_can_be_none(programs, inspected):
    record = compiler("13.0").inspect(programs["13.0"][0])
    assert "spill_stores" not in kernel(record, "crowded").resources
    assert kernel(record, "bounded").resources["spill_stores"] == 0
    assert changes_in(compare_device_code(inspected["13.0"], record, same_inputs=False)) == []


@pytest.mark.parametrize("version", [pytest.param("12.6", marks=pytest.mark.full), "13.0"])
def test_folder_comments_and_lineinfo_do_not_matter(inspected, tmp_path, version):
    flags = (*FLAGS, *embed(*CODES[version]), "-lineinfo")
    moved = compiler(version).inspect_build(tmp_path / "another folder" / "é", {"main.cu": MOVED}, *flags)
    assert listing_diff(inspected[version], moved) == []
    assert moved == inspected[version]


@pytest.mark.full
@pytest.mark.parametrize(
    ("version", "flags"),
    [
        ("12.0", embed("sm_70", "sm_75", "sm_90", "compute_80")),
        ("12.6", embed("sm_52", "sm_61", "sm_80", "sm_86", "sm_89")),
        ("12.6", [*embed("sm_75", "sm_90"), "-rdc=true"]),
        ("13.0", embed("sm_80", "sm_86", "sm_89", "sm_90", "sm_100", "sm_110", "compute_120")),
        ("13.0", [*embed("sm_90", "sm_120"), "-rdc=true"]),
        ("13.0", [*embed("sm_75", "sm_90", "compute_80"), "-G"]),
        ("13.2", embed("sm_75", "sm_90", "sm_120", "compute_100")),
    ],
)
def test_folder_and_comments_do_not_matter_anywhere(tmp_path, version, flags):
    first = compiler(version).inspect_build(tmp_path / "a", {"main.cu": SOURCE}, *FLAGS, *flags)
    moved = compiler(version).inspect_build(tmp_path / "another folder", {"main.cu": MOVED}, *FLAGS, *flags)
    assert {each.name for each in first.kernels} == set(NAMES)
    assert listing_diff(first, moved) == []
    assert moved == first


def test_each_edit_names_its_kernel_and_no_other(inspected, tmp_path):
    source = MOVED
    for old, new in EDITS:
        assert old in source
        source = source.replace(old, new)
    edited = compiler("13.0").inspect_build(tmp_path, {"main.cu": source}, *FLAGS, *embed(*CODES["13.0"]))
    changes = changes_in(compare_device_code(inspected["13.0"], edited, same_inputs=False))
    said = dict(change.split(": ", 1) for change in changes)
    assert set(said) == {f"{name} ({arch})" for name in EDITS.values() for arch in CODES["13.0"]}
    assert said["tiled<1> (sm_75)"].startswith("shared bytes 4,224 → 4,096; ")
    assert said["look_up (sm_75)"] == "data changed: table"
    assert said["bounded (sm_75)"] == "1 line changed: .maxntid 256, 1, 1 → .maxntid 128, 1, 1"


def test_a_moved_line_macro_is_no_change_only_for_the_same_inputs(tmp_path):
    source = r"""
        #include <cstdio>
        __global__ void report(int *out) {
            if (*out) printf("failed at line %d\n", __LINE__);
            if (out[1]) atomicMax(out + 2, __LINE__);
            out[3] = out[4] ? __LINE__ : 0;
        }
        int main() {}
    """
    flags = embed("sm_75", "sm_120", "compute_90")
    before = compiler("13.0").inspect_build(tmp_path, {"main.cu": source}, *flags)
    after = compiler("13.0").inspect_build(tmp_path, {"main.cu": "\n" * 1000 + source}, *flags)
    assert changes_in(compare_device_code(before, after, same_inputs=True)) == [], "\n".join(
        listing_diff(before, after)
    )
    assert len(changes_in(compare_device_code(before, after, same_inputs=False))) == 3


@pytest.mark.parametrize("flag", ["-lineinfo", pytest.param("-rdc=true", marks=pytest.mark.full)])
def test_namesakes_in_two_files_stay_apart(tmp_path, flag):
    files = {"a/main.cu": FIRST_FILE, "b/main.cu" if flag == "-lineinfo" else "other.cu": SECOND_FILE}
    record = compiler("12.6").inspect_build(tmp_path, files, "-arch=sm_75", flag)
    assert [each.name for each in record.kernels] == ["calls#2(float *)", "calls(float *)", "fill<1>(int *)"]
    assert "0x3f800000" in "".join(kernel(record, "calls").listing)
    assert "0x40000000" in "".join(kernel(record, "calls#2").listing)


@pytest.mark.full
def test_the_device_runtime_and_the_stub_of_the_link_are_left_out(tmp_path):
    source = "__global__ void child() {}\n__global__ void parent() { child<<<1, 1>>>(); }\nint main() {}"
    record = compiler("12.6").inspect_build(tmp_path, {"main.cu": source}, *embed("sm_90"), "-rdc=true")
    assert [each.name for each in record.kernels] == ["child()", "parent()"]

    assert compiler("12.6").nvcc(tmp_path, {"main.cu": FIRST_FILE}, "-c", *embed("sm_90"))[0] == 0
    assert compiler("12.6").inspect_build(tmp_path, {}, "main.o").embedded == ["sm_90"]


@pytest.mark.parametrize("name", ["main.cu", "main.c"])
def test_a_program_with_no_kernel_gives_an_empty_record(tmp_path, name):
    flags = ["--no-device-link"] if name == "main.c" else []
    assert compiler("13.0").inspect_build(tmp_path, {name: "int main() { return 0; }"}, *flags) == Inspect()


@pytest.mark.parametrize(
    ("tool", "fault", "words"),
    [
        ("nvdisasm", Completed(exit=127, stderr=b"nvdisasm: not found"), "nvdisasm failed: nvdisasm: not found"),
        ("nvdisasm", Completed(exit=0), "no instructions for"),
        ("nvdisasm", Completed(exit=None, overflowed=True), "printed too much"),
        ("-res-usage", Completed(exit=0), "listed no code"),
        ("-res-usage", Completed(exit=None, signal="SIGSEGV"), "SIGSEGV"),
        ("-xelf", Completed(exit=0), "extracted 0"),
    ],
)
def test_a_tool_that_fails_or_says_nothing_is_no_evidence(programs, tmp_path, tool, fault, words):
    def run(argv):
        return fault if tool in argv else compiler("13.0").run(argv, tmp_path)

    with pytest.raises(Unavailable, match=words):
        inspect_program(*programs["13.0"], tmp_path, run)


def test_a_disassembly_that_stops_early_is_no_evidence(programs, tmp_path):
    def run(argv):
        completed = compiler("13.0").run(argv, tmp_path)
        return replace(completed, stdout=completed.stdout[:5000]) if "nvdisasm" in argv else completed

    with pytest.raises(Unavailable, match="no instructions for"):
        inspect_program(*programs["13.0"], tmp_path, run)


def test_kernels_are_matched_across_toolkits_and_targets(inspected):
    diff = listing_diff(inspected["12.6"], inspected["13.0"])
    at = diff.index("--- tiled<0>(const float *, float *) (sm_90a)")
    assert diff[at + 1] == "+++ tiled<0>(const float *, float *) (sm_120f)"
    assert not [line for line in diff if line.endswith("(absent)")]


@pytest.mark.full
def test_library_kernels_are_capped_and_matched_across_toolkits(tmp_path):
    source = """
        #include <thrust/device_vector.h>
        #include <thrust/reduce.h>
        int main() { thrust::device_vector<int> v(100); return thrust::reduce(v.begin(), v.end()); }
    """
    old, new = (compiler(version).inspect_build(tmp_path, {"main.cu": source}, "-arch=sm_90") for version in CODES)
    assert not [each.name for each in old.kernels + new.kernels if "_900" in each.name or "__4::" in each.name]
    largest = max(new.kernels, key=lambda each: sum(each.mix.values()))
    assert len(largest.listing) == 201 < sum(largest.mix.values())
    assert not [line for line in listing_diff(old, new) if line.endswith("(absent)")]
    assert all(change.old != change.new for change in resource_changes(old, new))


def test_leaving_out_dataflow_analysis_changes_no_listing(programs, tmp_path):
    asked = []

    def run(argv):
        asked.extend(argv)
        return compiler("13.0").run([word for word in argv if word != "--no-dataflow"], tmp_path)

    quick = inspect_program(*programs["13.0"], tmp_path, lambda argv: compiler("13.0").run(argv, tmp_path))
    assert inspect_program(*programs["13.0"], tmp_path, run) == quick
    assert "--no-dataflow" in asked


def test_a_jump_table_is_listed_with_its_targets(tmp_path):
    cases = " ".join(f"case {n}: p[{n}] = {name}f(*p); break;" for n, name in enumerate(["exp", "log", "sqrt"] * 3))
    source = f"__global__ void pick(float *p, int n) {{ switch (n) {{ {cases} }} }}\nint main() {{}}"
    [kernel] = compiler("13.0").inspect_build(tmp_path, {"main.cu": source}).kernels
    assert any("BRANCH_TARGETS" in line for line in kernel.listing)
