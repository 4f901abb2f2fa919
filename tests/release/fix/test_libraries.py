"""`fix` on what Thrust, CUB, cuFFT and NVTX lost, and on linkage, with real compilers on both sides."""

import pytest

from harness.release.breaks import known_breaks
from harness.release.fix.proposals import ARCHITECTURE, OPTION_EDITS, SOURCE_EDITS
from tests.machine.toolkits.compilers import compiler

pytestmark = pytest.mark.compiler

REDUCTION = """\
#include <cub/warp/warp_reduce.cuh>
__global__ void k(int *p) {
  using W = cub::WarpReduce<int>;
  __shared__ W::TempStorage t;
  p[0] = W(t).Reduce(p[0], cub::Max());
  p[1] = cub::LaneId();
}
int main() {}
"""
# A use of each name that the table replaces, as a statement of a kernel.
USES = {
    **{f"cub::{name}": f"*p = cub::{name}()(p[1], p[2]);" for name in ["Sum", "Difference", "Division", "Max", "Min"]},
    **{f"cub::{name}": f"*p = cub::{name}()(p[1], p[2]);" for name in ("Equality", "Inequality")},
    **{f"cub::{name}": f"*p = cub::{name}();" for name in ["LaneId", "WarpId", "LaneMaskGe", "LaneMaskGt"]},
    **{f"cub::{name}": f"*p = cub::{name}();" for name in ("LaneMaskLe", "LaneMaskLt")},
    **{f"cub::{name}": f"cub::{name}(*p);" for name in ("CTA_SYNC_AND", "CTA_SYNC_OR", "WARP_SYNC")},
    "cub::CTA_SYNC": "cub::CTA_SYNC();",
    "cub::Swap": "cub::Swap(p[0], p[1]);",
    "cub::DivideAndRoundUp": "*p = cub::DivideAndRoundUp(p[1], 32);",
    "cub::Int2Type": "*p = cub::Int2Type<3>::VALUE;",
    "cub::CountingInputIterator": "*p = cub::CountingInputIterator<int>(3)[p[1]];",
    "cub::ConstantInputIterator": "*p = cub::ConstantInputIterator<int>(3)[p[1]];",
    "cub::DiscardOutputIterator": "cub::DiscardOutputIterator<> nowhere; *nowhere = 1;",
    "cub::TransformInputIterator": "*p = cub::TransformInputIterator<int, Twice, int *>(p, Twice())[1];",
    "thrust::identity": "*p = thrust::identity<bool>()(p[1]);",
    "thrust::optional": "*p = thrust::optional<int>(1).value_or(2);",
    "thrust::make_optional": "*p = *thrust::make_optional(1);",
    "thrust::nullopt": "(void)sizeof(thrust::nullopt);",
    "thrust::nullopt_t": "(void)sizeof(thrust::nullopt_t);",
    "thrust::numeric_limits": "*p = thrust::numeric_limits<int>::digits;",
    "thrust::remove_cvref_t": "*p = sizeof(thrust::remove_cvref_t<const int &>);",
    "thrust::void_t": "*p = sizeof(thrust::void_t<int> *);",
    "CUB_MAX": "*p = CUB_MAX(p[1], 2u);",
    "CUB_MIN": "*p = CUB_MIN(p[1], 2);",
}
RULES = {rule.id: rule for rule in known_breaks().rules}


def fix(project, files, case='sources = ["a.cu"]', toolkits=("12.6", "13.0"), target="t4"):
    for name, text in files.items():
        project.write(name, text)
    project.write("harness.toml", f'toolkits = {list(toolkits)}\ntargets = ["{target}"]\n[case.a]\n{case}\n')
    outcome = project.run("fix", "--apply", "--runner", "host", "--json", "-")
    assert outcome.status == 0, outcome
    assert "the patched tree builds: " + "; ".join(f"a with {each}" for each in toolkits) in outcome.json["proven"]
    return outcome.json, {name: (project.root / name).read_text() for name in files}


@pytest.mark.full
def test_a_spelling_that_changes_the_device_code_gives_way_to_a_guard(project):
    """From sm_80 on, CUB 2 has one instruction for cub::Max of a warp, and for no other maximum."""
    said, files = fix(project, {"a.cu": REDUCTION}, target="h100")
    assert "Reduce(p[0], COMPAT_cub_Max());" in files["a.cu"] and "#define COMPAT_cub_Max cub::Max" in files["a.cu"]
    assert "p[1] = cuda::ptx::get_sreg_laneid();" in files["a.cu"]
    assert "the device code is the original's: a with 12.6" in said["proven"]


@pytest.mark.full
def test_every_name_and_header_in_the_table_is_edited(project):
    names = RULES["cccl-removed"].names
    assert set(USES) == {name for name in names if not name.startswith("<")}
    lines = [
        *(f"#include {name}" for name in names if name.startswith("<")),
        "#include <cub/thread/thread_operators.cuh>\n#include <cub/thread/thread_sort.cuh>",
        "#include <cub/util_math.cuh>\n#include <cub/util_ptx.cuh>\n#include <thrust/functional.h>",
        "struct Twice : thrust::unary_function<int, int> { __device__ int operator()(int x) const { return 2 * x; } };",
        "struct Other {};\nstruct Both : Other, public thrust::binary_function<int, int, int> {};",
        "inline __device__ void f(int *p) {",
        *USES.values(),
        "}\nint main() {}",
    ]
    said, files = fix(project, {"a.cu": "\n".join(lines)})
    edited = " ".join(edit["title"] for edit in said["edits"])
    assert [name for name in USES if f"({name})" not in edited] == []
    assert "struct Twice {" in files["a.cu"] and "thrust::maximum<>()(p[1], p[2])" in files["a.cu"]


@pytest.mark.full
def test_the_advice_for_each_name_builds_on_both_sides(tmp_path):
    renames = {name: to for name, to in RULES["cccl-removed"].names.items() if to.both and name in USES}
    lines = [f"#include <{to.header}>" for to in renames.values() if to.header]
    lines += ["__device__ void f(int *p) {", *(USES[name].replace(name, to.both) for name, to in renames.items()), "}"]
    for version in ("12.6", "13.0"):
        status, log = compiler(version).nvcc(tmp_path, {"a.cu": "\n".join(lines)}, "--cuda")
        assert status == 0, log


@pytest.mark.full
def test_a_name_that_is_too_new_for_the_older_toolkit(project):
    source = "#include <cuda/functional>\n__global__ void k(int *p) { *p = cuda::maximum<>()(p[1], 2); }\nint main() {}"
    said, files = fix(project, {"a.cu": source})
    assert "thrust::maximum<>()(p[1], 2)" in files["a.cu"]
    assert "the device code is the original's: a with 13.0" in said["proven"]


@pytest.mark.full
def test_a_kernel_of_a_shared_library_is_exported(project):
    files = {
        "a.cu": "__global__ void k(int *p);\n__global__ void own() {}\nint main() { k<<<1, 1>>>(0); }\n",
        "lib.cu": "__global__ void k(int *p) { *p = 1; }\n",
        "Makefile": "app: libk.so\n\tnvcc a.cu -L. -lk -cudart shared -o app\n"
        "libk.so:\n\tnvcc -shared -Xcompiler -fPIC -cudart shared lib.cu -o libk.so\n",
    }
    _, files = fix(project, files, 'build = { system = "make", program = "app" }')
    assert files["lib.cu"].startswith('__global__ __attribute__((visibility("default"))) void k(')


@pytest.mark.full
def test_the_constants_of_cufft_and_vectors_whose_deprecation_is_an_error(project):
    source = """
        #include <cufft.h>
        int name(cufftResult result) {
          switch (result) {
            case CUFFT_INCOMPLETE_PARAMETER_LIST: case CUFFT_PARSE_ERROR: case CUFFT_LICENSE_ERROR: return 1;
            default: return 0;
          }
        }
        int main() { double4 wide = make_double4(0, 1, 2, 3); return wide.x; }
    """
    case = 'sources = ["a.cu"]\nlibraries = ["cufft"]\nflags = ["-Xcompiler=-Werror"]'
    said, _ = fix(project, {"a.cu": source}, case)
    assert {edit["rule"] for edit in said["edits"]} == {"renamed-constants", "vector-alignment"}


@pytest.mark.full
def test_errors_behind_errors_in_a_makefile_and_its_source(project):
    """The architecture hides the header, that hides the standard, that the names, and those the library."""
    files = {
        "a.cu": "#include <nvToolsExt.h>\n#include <cuda/std/cstddef>\n"
        "__global__ void k() {}\nint main() { cudaThreadSynchronize(); }\n",
        "Makefile": "# once -arch=sm_60\napp:\n\tnvcc -arch=sm_60 -std=c++14 a.cu -lnvToolsExt -o app\n",
        "README.md": "A GTX 1080 is sm_60.\n\n    $ nvcc -arch=sm_60 -std=c++14 a.cu -lnvToolsExt\n",
    }
    said, files = fix(project, files, 'build = { system = "make", program = "app" }')
    assert files["Makefile"] == "# once -arch=sm_60\napp:\n\tnvcc -arch=sm_75 -std=c++17 a.cu -ldl -o app\n"
    # No build needs the other edits there, so nothing could prove them.
    assert files["README.md"] == "A GTX 1080 is sm_60.\n\n    $ nvcc -arch=sm_75 -std=c++14 a.cu -lnvToolsExt\n"
    assert files["a.cu"].startswith("#include <nvtx3/nvToolsExt.h>\n") and "cudaDeviceSynchronize" in files["a.cu"]
    assert "that the commands in README.md work, since no case runs them" in said["not_proven"]


def test_every_edit_that_a_rule_names_exists():
    assert {rule.edit for rule in RULES.values()} - {None} | {"include"} == {*SOURCE_EDITS, *OPTION_EDITS, ARCHITECTURE}
