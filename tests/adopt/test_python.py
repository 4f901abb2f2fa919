"""`init` on repositories whose kernels are launched from Python."""

import json

from harness.adopt.python import PythonFiles
from harness.adopt.tree import Tree

TRITON = "import triton\n\n@triton.jit\ndef add(x): ...\n"
HELPER = """
import cupy as cp
def load(file, options=()):
    return cp.RawModule(code=open(file + ".cu").read(), options=("-std=c++17", *options))
"""
SETUP = """
setup(ext_modules=[CUDAExtension("ops._C", ["ops/k.cu"], extra_compile_args={
    "cxx": ["-g"],
    "nvcc": ["-O3" if not debug else "-O0", "-gencode", "arch=compute_80,code=sm_80", "-DFAST"] + more})])
"""


def files(project, texts):
    for name, text in texts.items():
        project.write(name, text)
    return PythonFiles(Tree(project.root))


def test_tests_and_scripts_that_reach_kernels_are_cases(project):
    texts = {
        "src/lib/__init__.py": "",
        "src/lib/add.py": TRITON + "if __name__ == '__main__': ...",
        "tests/test_add.py": "from lib.add import add\ndef test_add(): ...",
        "tests/test_text.py": "import json\ndef test_text(): ...",
        "day 1/softmax.py": "\ufeff" + TRITON + "add[(1,)](0)\r\n",
        "day 2/kernels.py": TRITON,
        "day 2/run.py": "import kernels\nprint(kernels)",
        "module.py": "with open('k.cu') as file:\n    k = cp.RawKernel(file.read(), 'k')",
        "train.py": "import lib\nprint(lib)",
        "broken.py": "print 'old'\nprint(",
    }
    found = {str(path.relative_to(project.root)): each for path, each in files(project, texts).commands()}
    assert list(found) == ["day 1/softmax.py", "day 2/run.py", "tests/test_add.py"]
    test = found["tests/test_add.py"]
    assert (test["command"][2], test["env"], test["data"]) == ("pytest", {"PYTHONPATH": "src"}, ["src/lib/**/*.py"])
    assert found["day 2/run.py"]["data"] == ["day 2/kernels.py"]


def test_a_kernel_file_gets_the_options_of_the_calls_that_compile_it(project):
    use = 'load("blur", options=("--maxrregcount=32",))\ncupy.RawKernel(open("plain.cu").read(), "k", backend="nvcc")'
    python = files(project, {"helper.py": HELPER, "use.py": use})
    assert python.compiled_as(project.root / "blur.cu")["flags"][:2] == ["-std=c++17", "--maxrregcount=32"]
    assert python.compiled_as(project.root / "plain.cu") == python.compiled_as(project.root / "other.cu") == {}


def test_options_are_followed_through_variables_positions_and_comprehensions(project):
    use = """
BLOCK = 256
options = ["--use_fast_math"]
options += [f"-DBLOCK={BLOCK}", "-I" + here(), f"-DWIDTH={width()}"]
if debug:
    options += ["-G"]
scale = cp.RawKernel(Path("scale.cu").read_text(), "scale", ("--maxrregcount=32",))
with open("fill.cu") as file:
    code = file.read()
names = [f"fill<{kind}>" for kind in ("float", "int")]
fill = cp.RawModule(code=code, options=tuple(options), name_expressions=names)
"""
    python = files(project, {"use.py": use})
    assert python.compiled_as(project.root / "scale.cu")["flags"][:-2] == ["--maxrregcount=32"]
    names = ["--name-expression=fill<float>", "--name-expression=fill<int>"]
    assert python.compiled_as(project.root / "fill.cu")["flags"][:-2] == ["--use_fast_math", "-DBLOCK=256", *names]


def test_a_test_reaches_kernels_through_another_module_and_depends_on_their_files(project):
    texts = {
        "test_api.py": "import api\ndef test_api(): ...",
        "api.py": "import raw",
        "raw.py": "import api\nk = cp.RawKernel(open('k.cu').read(), 'k')",
        "k.cu": "",
    }
    [(_, settings)] = files(project, texts).commands()
    assert settings["data"] == ["api.py", "raw.py", "k.cu"]


def test_an_extension_is_built_against_torch_s_headers_and_set_up_for_its_tests(project):
    kernel = "#include <torch/extension.h>\n#include <ATen/cuda/CUDAContext.h>\n__global__ void k() {}\n"
    files(project, {"setup.py": SETUP, "ops/k.cu": kernel, "test/test_ops.py": "def test_k(): ..."})
    built, test = project.run("init", "--json", "-").json["cases"]
    assert (built["libraries"], built["flags"]) == (["cusolver", "torch"], ["-std=c++17", "-O3", "-DFAST"])
    assert test["setup"][0][-2:] == ["-e", "./"] and "needs a GPU" in test["remark"]
    assert project.run("init", "--check").status == 0


EXTENSIONS = """
here = os.path.dirname(os.path.abspath(__file__))
TILE = 32
macros = [("TILE", TILE)]
if sys.platform == "win32":
    macros += [("EXPORTS", None)]
if torch.cuda.is_available():
    Extension = CUDAExtension
    macros.append(("WITH_CUDA", None))
else:
    macros = []
setup(ext_modules=[
    CUDAExtension("other", ["ops/other.cu"], extra_compile_args={"nvcc": ["-DOTHER"]}),
    Extension("k", ["ops/k.cu"], define_macros=macros, undef_macros=["SLOW"], extra_compile_args=["-O2", "-DBOTH"],
              include_dirs=[Path(here) / "shipped" / "include", numpy.get_include()])])
"""


def test_an_extension_s_case_compiles_what_setup_py_does(project):
    kernel = """#include "config.h"
#include "extra.h"
#if defined(WITH_CUDA) && defined(BOTH) && SHIPPED
__global__ void shipped(int *a) { *a = TILE; }
#else
__global__ void fallback() {}
#endif
"""
    headers = {"shipped/include/config.h": "#define SHIPPED 1\n", "ops/old/config.h": "", "lib/extra.h": ""}
    files(project, {"setup.py": EXTENSIONS, "ops/k.cu": kernel, **headers})
    [case] = project.run("init", "--json", "-").json["cases"]
    assert case["flags"] == ["-std=c++17", "-DTILE=32", "-DWITH_CUDA", "-USLOW", "-O2", "-DBOTH"]
    assert project.run("record", "--runner=host", "--toolkit=13.0", "--target=h100").status == 0
    [inspected] = [text for name, text in project.evidence().items() if name.endswith("inspect.json")]
    assert [each["name"] for each in json.loads(inspected)["kernels"]] == ["shipped(int *)"]


def test_names_that_are_chosen_at_run_time_are_taken_from_where_they_are_spelled(project):
    use = """
NAMES = {"f4": "ops::fill<float>", "i4": "ops::fill<int>", "other": "vector<int>", "any": "ops::fill<{}>"}
def fill(kind):
    return cp.RawModule(path="fill.cu", name_expressions=[NAMES[kind]])
"""
    python = files(
        project, {"use.py": use, "fill.cu": "namespace ops { template <class T> __global__ void fill() {} }"}
    )
    names = ["--name-expression=ops::fill<float>", "--name-expression=ops::fill<int>"]
    assert python.compiled_as(project.root / "fill.cu")["flags"][:-2] == names


def test_an_extension_keeps_flags_that_pass_through_a_helper_and_its_tests_get_its_headers(project):
    setup = """
base = ["--use_fast_math", "-I", os.getenv("GLM"), "-arch", "sm_80", "--generate-code=arch=compute_80,code=sm_80"]
CUDAExtension("k", ["csrc/k.cu"], extra_compile_args={"nvcc": with_threads(base + ["-t", "2"] + gencodes(["80"]))})
"""
    kernel = '#include <THC/THCAtomics.cuh>\n#include "k.h"\n__global__ void k() {}\n'
    files(project, {"setup.py": setup, "csrc/k.cu": kernel, "csrc/k.h": "", "test_k.py": "def test_k(): pass"})
    built, test = project.run("init", "--json", "-").json["cases"]
    assert (built["flags"], built["libraries"]) == (["-std=c++17", "--use_fast_math", "-t", "2"], ["torch"])
    assert test["data"] == ["csrc/*.cu", "csrc/*.h"]
