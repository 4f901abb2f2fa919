"""Every rule, against real compilers on both sides of its break."""

import functools
import tempfile
from pathlib import Path

import pytest

from harness.model.records import Diagnostic
from harness.readers.diagnostics import read_diagnostics
from harness.release.breaks import Blame, known_breaks
from harness.release.diagnosis import diagnose
from tests.machine.toolkits.compilers import compiler

pytestmark = pytest.mark.compiler

PREAMBLE = """\
#include <cudaTypedefs.h>
#include <cuda_runtime.h>
#define PREFETCH(p) cudaMemPrefetchAsync(p, 4, device, stream)
void f(float *p, int device, cudaStream_t stream, cudaDeviceProp prop, cudaGraph_t graph, cudaGraphNode_t *nodes,
       size_t n, CUcontext context, CUdeviceptr address, int value, cudaEvent_t event, double real) {
"""
FIELDS = {
    "clockRate": "cudaDevAttrClockRate",
    "memoryClockRate": "cudaDevAttrMemoryClockRate",
    "computeMode": "cudaDevAttrComputeMode",
    "deviceOverlap": "cudaDevAttrGpuOverlap",
    "kernelExecTimeoutEnabled": "cudaDevAttrKernelExecTimeout",
    "maxTexture1DLinear": "cudaDevAttrMaxTexture1DLinearWidth",
    "singleToDoublePrecisionPerfRatio": "cudaDevAttrSingleToDoublePrecisionPerfRatio",
}
# A statement that 12.6 takes and 13.0 refuses, its rule, and words of its replacement.
STATEMENTS = [
    ("cudaMemPrefetchAsync(p, 4, device, stream);", "prefetch-location", "cudaMemLocationTypeDevice, device}, 0"),
    ("cudaMemPrefetchAsync(p, 4, device);", "prefetch-location", "cudaMemLocation"),
    ("cudaMemAdvise(p, 4, // one;\n cudaMemAdviseSetReadMostly,\n device);", "advise-location", "cudaMemLocation"),
    ("cuMemAdvise(address, 4, CU_MEM_ADVISE_SET_READ_MOSTLY, device);", "driver-location", "cuMemAdvise_v2"),
    ("cuMemPrefetchAsync(address, 4, device, stream);", "driver-location", "flags 0"),
    *((f"value = prop.{field};", "device-property", attribute) for field, attribute in FIELDS.items()),
    ("value = prop.cooperativeMultiDeviceLaunch;", "device-property", "were removed"),
    ("cudaThreadSynchronize();", "thread-functions", "cudaDeviceSynchronize"),
    ("cudaThreadExit();", "thread-functions", "cudaDeviceReset"),
    ("cudaThreadGetLimit(&n, cudaLimitStackSize);", "thread-functions", "cudaDeviceGetLimit"),
    ("cudaThreadSetLimit(cudaLimitStackSize, n);", "thread-functions", "cudaDeviceSetLimit"),
    ("cudaThreadGetCacheConfig(nullptr);", "thread-functions", "cudaDeviceGetCacheConfig"),
    ("cudaThreadSetCacheConfig(cudaFuncCachePreferL1);", "thread-functions", "cudaDeviceSetCacheConfig"),
    ("cudaLaunchCooperativeKernelMultiDevice(nullptr, 2);", "multi-device-launch", "cudaLaunchCooperativeKernel"),
    ("cudaSetDoubleForDevice(&real);", "set-double", "delete"),
    ("cudaMemAdvise_v2(p, 4, cudaMemAdviseSetReadMostly, cudaMemLocation{});", "suffixed-names", "with cudaMemAdvise"),
    ("cudaGraphGetEdges_v2(graph, nodes, nodes, nullptr, &n);", "suffixed-names", "cudaGraphGetEdges_v2"),
    ("cudaGraphAddNode(nodes, graph, nodes, 0, nullptr);", "graph-edge-data", "cudaGraphAddNode"),
    ("cudaGraphAddDependencies(graph, nodes, nodes, 1);", "graph-edge-data", "cudaGraphAddDependencies"),
    ("cudaGraphRemoveDependencies(graph, nodes, nodes, n);", "graph-edge-data", "cudaGraphRemoveDependencies"),
    ("cudaGraphGetEdges(graph, nodes, nodes, &n);", "graph-edge-data", "cudaGraphGetEdges"),
    ("cudaGraphNodeGetDependencies(*nodes, nodes, &n);", "graph-edge-data", "cudaGraphNodeGetDependencies"),
    ("cudaGraphNodeGetDependentNodes(*nodes, nullptr, &n);", "graph-edge-data", "cudaGraphNodeGetDependentNodes"),
    ("cudaStreamGetCaptureInfo(stream, nullptr, nullptr, &graph, nullptr, &n);", "graph-edge-data", "CaptureInfo"),
    ("cudaStreamUpdateCaptureDependencies(stream, nodes, 1, 0);", "graph-edge-data", "CaptureDependencies"),
    ("value = cudaDevAttrMaxTimelineSemaphoreInteropSupported;", "renamed-constants", "cudaDevAttrTimelineSem"),
    ("PFN_cuInit initialise;", "driver-typedefs", "PFN_cuMemAlloc_v3020"),
    ("cuCtxCreate(&context, 0, device);", "context-create", "nullptr, flags"),
    ("cuCtxCreate(&context,\n CU_CTX_SCHED_AUTO,\n device\n);", "context-create", "nullptr, flags"),
]
BROKEN = PREAMBLE + "\n".join(statement for statement, _, _ in STATEMENTS) + "\n}\n"
MENDED = (
    PREAMBLE
    + "cudaMemPrefetchAsync(p, 4, cudaMemLocation{cudaMemLocationTypeDevice, device}, 0, stream);\n"
    + "cudaMemAdvise(p, 4, cudaMemAdviseSetReadMostly, cudaMemLocation{cudaMemLocationTypeDevice, device});\n"
    + "cudaMemPrefetchAsync(p, 4, cudaMemLocation{cudaMemLocationTypeHost, 0}, 0, stream);\n"
    + "cuMemAdvise_v2(address, 4, CU_MEM_ADVISE_SET_READ_MOSTLY, CUmemLocation{CU_MEM_LOCATION_TYPE_HOST, 0});\n"
    + "PFN_cuMemAlloc_v3020 allocate = nullptr; (void)allocate;\n"
    + "cuMemPrefetchAsync_v2(address, 4, CUmemLocation{CU_MEM_LOCATION_TYPE_DEVICE, device}, 0, stream);\n"
    + "".join(f"cudaDeviceGetAttribute(&value, {attribute}, device);\n" for attribute in FIELDS.values())
    + "#if CUDART_VERSION >= 13000\n"
    + "cudaGraphAddDependencies(graph, nodes, nodes, nullptr, 1); cuCtxCreate(&context, nullptr, 0, device);\n"
    + "#endif\n}\n"
)
# The front end alone finds most breaks, in a third of the time.
FRONT_END = ("--cuda",)
KERNEL = "__global__ void k() {}"
STUB_FROM_CPP = {
    "main.cpp": "template <class T> void k(T);\nvoid *launched = (void *)&k<int>;\nint main() {}",
    "kernel.cu": "template <class T> __global__ void k(T) {}\ntemplate __global__ void k<int>(int);",
}
OPERATOR_TRAIT = "thrust/type_traits/is_operator_plus_function_object.h"
RESULT_TYPE = "#include <thrust/functional.h>\nthrust::square<int>::result_type x;"
RESOURCE = "#include <cuda/memory_resource>\nusing cuda::mr::cuda_memory_resource;"
EXPERIMENTAL = "-DLIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE"


def case(rule, files, flags, works, breaks, *, full=False):
    files = {"main.cu": files} if isinstance(files, str) else files
    heavy = full or not {works, breaks} <= {"12.6", "13.0"}
    return pytest.param(rule, files, flags, works, breaks, id=rule, marks=[pytest.mark.full] if heavy else [])


CASES = [
    case("memory-location", PREAMBLE + "PREFETCH(p);\n}", FRONT_END, "12.6", "13.0"),
    case("vector-alignment", "double4 d;", ("-c", "-Xcompiler=-Werror"), "12.6", "13.0", full=True),
    case("cccl-dialect", "#include <thrust/swap.h>", ("-E", "-o", "out", "-std=c++14"), "12.6", "13.0"),
    case("dropped-maxwell-pascal-volta", KERNEL, ("--dryrun", "-arch=sm_70"), "12.6", "13.0"),
    case("dropped-maxwell-pascal-volta", KERNEL, ("--dryrun", "-gencode=arch=compute_52,code=sm_52"), "12.6", "13.0"),
    case("architecture-too-new", KERNEL, ("--dryrun", "-arch=sm_120"), "13.0", "12.6"),
    case("renamed-thor", KERNEL, ("--dryrun", "-arch=sm_101"), "12.9", "13.0"),
    case("missing-include", "#include <string>\n#include <memory>\nuint32_t x;", FRONT_END, "12.6", "13.0"),
    case("runtime-headers", "#include <surface_functions.h>", ("-E", "-o", "out"), "12.6", "13.0"),
    case("thrust-async", "#include <thrust/async/copy.h>", ("-E", "-o", "out"), "12.6", "13.0", full=True),
    case("cccl-macros", "#include <cub/config.cuh>\nint x = CUB_HOST_COMPILER;", FRONT_END, "12.6", "13.0", full=True),
    case("cccl-too-new", "#include <cuda/functional>\nusing cuda::maximum;", FRONT_END, "13.0", "12.6", full=True),
    case("split-flags", "#include <cuda.h>\nCUdevSmResourceSplit_flags flags;", FRONT_END, "13.0", "13.2"),
    case("ptx-cache-variants", "#include <cuda/ptx>\nusing cuda::ptx::ld_L2_64B;", FRONT_END, "13.0", "13.2"),
    case("libcudacxx-host-functions", "#include <cuda/std/ctime>\nusing cuda::std::mktime;", FRONT_END, "13.0", "13.2"),
    case("nvfunctional", "#include <nvfunctional>", ("-E", "-o", "out"), "13.1", "13.2"),
    case("operator-traits", f"#include <{OPERATOR_TRAIT}>", ("-E", "-o", "out"), "13.2", "13.3"),
    case("function-typedefs", RESULT_TYPE, FRONT_END, "12.6", "13.0", full=True),
    case("cccl-memory-resources", RESOURCE, (*FRONT_END, EXPERIMENTAL), "12.6", "13.0", full=True),
    case("template-kernel-linkage", STUB_FROM_CPP, (), "12.6", "13.0", full=True),
    case(
        "batch-copy",
        "void f(size_t *n, void **p) { cudaMemcpyBatchAsync(p, p, n, 1, (cudaMemcpyAttributes *)0, n, 1, n, 0); }",
        FRONT_END,
        "12.8",
        "13.0",
    ),
    case(
        "template-kernel-linkage",
        {
            "main.cu": "template <class T> __global__ void k(T);\nint main() { k<<<1, 1>>>(1); }",
            "kernel.cu": "template <class T> __global__ void k(T) {}\ntemplate __global__ void k<int>(int);",
        },
        (),
        "12.6",
        "13.0",
        full=True,
    ),
]


def build(version, files, flags, *libraries, host_compiler=None):
    """The exit status, and the diagnoses of a compile."""
    with tempfile.TemporaryDirectory() as name:
        status, log = compiler(version, *libraries).nvcc(Path(name), files, *flags, host_compiler=host_compiler)
    return status, diagnose(read_diagnostics(log.replace(f"{name}/", ""))[0], version, lines_of(files), files=files)


def lines_of(files):
    def source_line(file, number):
        lines = files[file].split("\n") if file in files else []
        return lines[number - 1] if number <= len(lines) else None

    return source_line


def rules(diagnoses):
    return [diagnosis.rule for diagnosis in diagnoses]


@functools.cache
def broken_on_13(name):
    return build("13.0", {name: BROKEN}, ("-c",))[1]


def test_the_statements_compile_before_the_break():
    assert build("12.6", {"main.cu": BROKEN}, FRONT_END) == (0, [])


@pytest.mark.parametrize("name", ["main.cu", "main.cpp"])
def test_each_statement_gets_one_diagnosis(name):
    assert rules(broken_on_13(name)) == [rule for _, rule, _ in STATEMENTS]
    first = PREAMBLE.count("\n") + 1
    for diagnosis, (statement, _, words) in zip(broken_on_13(name), STATEMENTS, strict=True):
        assert (diagnosis.file, diagnosis.since, diagnosis.blame) == (name, "13.0", Blame.CUDA)
        assert first <= diagnosis.line <= first + statement.count("\n")
        assert words in diagnosis.replacement
        first += statement.count("\n") + 1


@pytest.mark.parametrize("version", [pytest.param("12.2", marks=pytest.mark.full), "12.6", "13.0"])
def test_the_replacements_compile(version):
    assert build(version, {"main.cu": MENDED}, FRONT_END) == (0, [])


@pytest.mark.parametrize(("rule", "files", "flags", "works", "breaks"), CASES)
def test_both_sides_of_a_break(rule, files, flags, works, breaks):
    assert build(works, files, flags) == (0, [])
    assert rules(build(breaks, files, flags)[1]) == [rule]


@pytest.mark.full
def test_nvtx_went_in_12_9():
    files = {"main.cu": "#include <nvToolsExt.h>\nint main() {}"}
    assert build("12.8", files, FRONT_END, "nvtx") == (0, [])
    [diagnosis] = build("12.9", files, FRONT_END, "nvtx")[1]
    assert (diagnosis.rule, diagnosis.since, diagnosis.line) == ("nvtx-library", "12.9", 1)
    assert rules(build("12.9", {"main.cu": "int main() {}"}, ("-lnvToolsExt",))[1]) == ["nvtx-library"]


@pytest.mark.full
def test_names_that_thrust_and_cub_lost():
    tables = [rule for rule in known_breaks().rules if rule.id in ("cccl-removed", "function-bases", "cccl-by-hand")]
    lost = {name: rule.id for rule in tables for name in (*rule.names, *rule.details) if "::" in name}
    headers = "cub/cub.cuh cub/grid/grid_barrier.cuh cub/host/mutex.cuh thrust/functional.h thrust/optional.h"
    headers += " thrust/limits.h thrust/type_traits/void_t.h thrust/type_traits/remove_cvref.h"
    lines = [f"#if __has_include(<{header}>)\n#include <{header}>\n#endif" for header in headers.split()]
    files = {"main.cu": "\n".join([*lines, *(f"using {name};" for name in lost)])}
    assert build("12.6", files, FRONT_END) == (0, [])
    assert {each.name: each.rule for each in build("13.0", files, FRONT_END)[1]} == lost


def test_the_host_compiler_alone_no_longer_finds_thrust(tmp_path):
    (tmp_path / "main.cpp").write_text("#include <thrust/version.h>\n")

    def preprocess(version):
        toolkit = compiler(version).toolkit
        [include] = Path(toolkit.compiler).parent.parent.glob("targets/*/include")
        completed = compiler(version).run([toolkit.host_compiler, "-E", f"-I{include}", "main.cpp"], tmp_path)
        return rules(diagnose(read_diagnostics(completed.stderr.decode())[0], version, lines_of({})))

    assert (preprocess("12.6"), preprocess("13.0")) == ([], ["cccl-location"])


def test_a_gcc_that_is_too_new_is_not_blamed_on_cuda():
    newer = compiler("13.0").toolkit.host_compiler
    [diagnosis] = build("12.6", {"main.cu": KERNEL}, FRONT_END, host_compiler=newer)[1]
    assert (diagnosis.rule, diagnosis.blame, diagnosis.since) == ("gcc-too-new", Blame.HOST_COMPILER, None)
    assert "gcc 13 or older" in diagnosis.replacement


@pytest.mark.parametrize(
    ("rule", "minor", "function", "breaks", "works"),
    [
        ("glibc-sinpi", 41, "cospi", "12.6", "13.0"),
        pytest.param("glibc-rsqrt", 42, "rsqrt", "13.0", "13.2", marks=pytest.mark.full),
    ],
)
def test_a_glibc_that_is_too_new(tmp_path, rule, minor, function, breaks, works):
    """No locked toolkit has a glibc so new, so its macros and its declaration are laid over an older one."""
    (tmp_path / "features.h").write_text(
        f"#include_next <features.h>\n#undef __GLIBC_MINOR__\n"
        f"#define __GLIBC_MINOR__ {minor}\n#define __GLIBC_USE_ISOC23 1\n"
    )
    files, flags = {"main.cu": f'extern "C" double {function}(double) noexcept(true);'}, (*FRONT_END, f"-I{tmp_path}")
    assert build(works, files, flags) == (0, [])
    assert [(each.rule, each.blame) for each in build(breaks, files, flags)[1]] == [(rule, Blame.GLIBC)]


def test_a_clang_that_is_too_new():
    """nvcc's headers know clang by its macros."""
    flags = ("-E", "-o", "out", "-D__clang__", "-D__clang_major__=30", "-D__clang_minor__=0")
    [diagnosis] = build("12.6", {"main.cu": KERNEL}, flags)[1]
    assert (diagnosis.rule, diagnosis.blame) == ("clang-too-new", Blame.HOST_COMPILER)


def test_what_went_in_12_0():
    """No toolkit before 12.0 is locked, so only the broken side is seen."""
    assert rules(build("12.6", {"main.cu": KERNEL}, ("--dryrun", "-arch=sm_35"))[1]) == ["dropped-kepler"]
    assert rules(build("12.6", {"main.cu": "texture<float, 1> t;"}, FRONT_END)[1]) == ["texture-references"]


@pytest.mark.parametrize("name", ["main.cu", "main.cpp"])
def test_a_missing_include_names_its_header(name):
    calls = {
        "std::sort(v.begin(), v.end());": "algorithm",
        "std::max({1, 2, 3});": "algorithm",
        "std::find(v.begin(), v.end(), 1);": "algorithm",
        "std::remove(v.begin(), v.end(), 1);": "algorithm",
        "reverse(v.begin(), v.end());": "algorithm",
        "std::accumulate(v.begin(), v.end(), 0);": "numeric",
        "std::stringstream stream;": "sstream",
        "std::array<int, 2> pair;": "array",
    }
    lines = ["#include <iostream>", "#include <vector>", "using namespace std;", "void f(vector<int> v) {", *calls, "}"]
    diagnoses = build("13.0", {name: "\n".join(lines)}, ("-c",))[1]
    assert [(each.line, each.blame, each.since) for each in diagnoses] == [
        (line, Blame.HOST_COMPILER, None) for line in range(5, 5 + len(calls))
    ]
    assert [each.replacement.split()[2] for each in diagnoses] == [f"<{header}>" for header in calls.values()]


def test_mistakes_that_look_like_breaks_are_not_explained_away():
    mistakes = [
        "value = prop.clockSpeed;",
        "cudaThreadWait();",
        "cudaMemPrefetchAsync(nowhere, 4, cudaMemLocation{}, 0, stream);",
        "std::max(1, 2.0);",
        "value = count;",
        "std::optional<int> maybe;",
    ]
    files = {"main.cu": "\n".join(["#include <optional>", "#include <vector>", PREAMBLE, *mistakes, "}"])}
    diagnoses = build("13.0", files, (*FRONT_END, "-std=c++14"))[1]
    assert [(each.line, each.rule, each.blame, each.replacement) for each in diagnoses] == [
        (line, None, Blame.SOURCE, "") for line in range(9, 9 + len(mistakes))
    ]
    assert str(diagnoses[0]) == 'main.cu:9: class "cudaDeviceProp" has no member "clockSpeed"'


def test_no_rule_fires_before_its_break():
    error = Diagnostic(message='identifier "cudaThreadSynchronize" is undefined', file="a.cu", line=1, tool="cudafe")
    found = {version: rules(diagnose([error], version, lines_of({}))) for version in ("12.9", "13.0", "13.10")}
    assert found == {"12.9": [None], "13.0": ["thread-functions"], "13.10": ["thread-functions"]}


def test_an_unknown_error_is_shown_beside_a_known_one():
    messages = ["‘cudaThreadExit’ was not declared in this scope", "expected ';'", "expected '}'"]
    errors = [Diagnostic(message=message, file="a.cpp", line=line) for line, message in enumerate(messages, 1)]
    known, unknown = diagnose(errors, "13.0", lines_of({}))
    assert str(known).startswith(
        "a.cpp:1: cudaThreadSynchronize and the other cudaThread functions were removed (since"
    )
    assert (unknown.rule, unknown.title) == (None, "expected ';'")


@pytest.mark.parametrize(
    ("defined", "rule"), [(KERNEL, "hidden-kernel"), ("void k() {}", None), (f"// {KERNEL}", None)]
)
def test_an_undefined_reference_is_a_matter_of_linkage_only_for_a_kernel(defined, rule):
    error, files = Diagnostic(message="undefined reference to `k()'", tool="linker"), {"lib.cu": defined}
    assert rules(diagnose([error], "13.0", lines_of(files), files=files)) == [rule]


def test_what_a_failed_statement_was_to_declare_is_no_error_of_its_own():
    source = "int f() {\n  Unknown x;\n  int y = x;\n  return other;\n}"
    assert [each.line for each in build("13.0", {"main.cpp": source}, ("-c",))[1]] == [2, 4]


def test_the_reason_of_a_cmake_error_is_shown():
    log = "CMake Error at CMakeLists.txt:3 (find_package):\n  Found package configuration file:\n\n    a.cmake\n\n"
    [diagnosis] = diagnose(read_diagnostics(log + "  no static variant\n")[0], "13.0", lines_of({}))
    assert diagnosis.title == "Found package configuration file: a.cmake no static variant"


def test_what_cufft_lost_before_12_6():
    """The comparison of the headers finds these; no cuFFT so old is installed to compile against."""
    error = Diagnostic(message='identifier "cufftBox3d" is undefined')
    assert [rules(diagnose([error], each, lines_of({}))) for each in ("12.0", "12.1")] == [[None], ["cufft-previews"]]


@pytest.mark.full
@pytest.mark.parametrize(
    ("version", "flag"), [("12.6", "-rdc=true"), ("13.0", "-rdc=true"), ("13.0", "-static-global-template-stub=false")]
)
def test_the_advice_for_a_template_kernel_builds(version, flag):
    assert build(version, STUB_FROM_CPP, (flag,)) == (0, [])


def test_every_rule_is_tested():
    text = Path(__file__).read_text(encoding="utf-8")
    assert [rule.id for rule in known_breaks().rules if f'"{rule.id}"' not in text] == []
