"""`init` on repositories whose kernels are launched from Python."""

import json

import pytest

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
    assert test["setup"][0][-2:] == ["-e", "./"]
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


def commands(project, texts):
    return {path.name: settings for path, settings in files(project, texts).commands()}


TEST = "\ndef test_it(): ..."


@pytest.mark.parametrize(
    ("kernels", "test", "search"),
    [
        (["src/lib/__init__.py", "src/lib/add.py"], "tests/lib/test_add.py", "src"),
        (["src/lib/add.py"], "tests/lib/test_add.py", "src"),
        (["python/lib/src/lib/__init__.py"], "python/lib/tests/test_add.py", "python/lib/src"),
        (["parts/a/setup.py", "parts/a/src/lib/__init__.py"], "tests/lib/test_add.py", "parts/a/src"),
    ],
)
def test_a_package_is_found_in_each_layout_and_no_folder_of_its_name_hides_it(project, kernels, test, search):
    found = commands(project, dict.fromkeys(kernels, TRITON) | {test: "import lib\nfrom lib.add import add" + TEST})
    assert found["test_add.py"]["env"] == {"PYTHONPATH": search}
    assert found["test_add.py"]["data"] == [f"{search}/lib/**/*.py"]


def test_the_search_path_hides_nothing_that_is_installed(project):
    texts = {
        "lib/__init__.py": "",
        "lib/skimage/__init__.py": TRITON,
        "lib/tests/test_a.py": "import skimage, native" + TEST,
        "other/setup.py": "setup(ext_modules=[core])",
        "other/native/__init__.py": "",
    }
    settings = commands(project, texts)["test_a.py"]
    assert "env" not in settings
    assert {"lib/skimage/**/*.py", "other/native/**/*.py"} <= set(settings["data"])


def test_kernels_are_reached_through_other_packages_fixtures_and_inherited_tests(project):
    texts = {
        "ops/__init__.py": "from ops.add import add",
        "ops/add.py": TRITON,
        "layers/__init__.py": "",
        "layers/linear.py": "import ops",
        "train.py": "import ops\nprint(ops)",
        "test_layers.py": "import layers\nclass Layers(Shared, unittest.TestCase): ...",
        "gpu/conftest.py": "import ops",
        "gpu/test_fixture.py": TEST,
        "ops/tests/test_inside.py": "from .. import add" + TEST,
        "conftest.py": "",
        "pyproject.toml": "[tool.pytest.ini_options]",
        "setup.cfg": "[metadata]",
    }
    found = commands(project, texts)
    assert set(found) == {"test_layers.py", "test_fixture.py", "test_inside.py"}
    assert found["test_layers.py"]["data"] == ["conftest.py", "pyproject.toml", "layers/**/*.py", "ops/**/*.py"]
    assert found["test_fixture.py"]["data"] == ["gpu/conftest.py", "conftest.py", "pyproject.toml", "ops/**/*.py"]


def test_init_lists_the_tests_that_it_leaves_out_and_says_where_to_record(project):
    files(project, {"ops.py": TRITON, "test_ops.py": "import ops" + TEST, "test_cli.py": "import subprocess" + TEST})
    said = project.run("init").stdout
    assert "test_cli.py: shows no test that imports a kernel" in said
    assert "Python cases need a GPU" in said and "test_ops" not in said
    assert said.endswith("next, where there is a GPU: cuda-evidence record\n")


def test_a_library_that_is_not_installed_does_not_stop_the_rest(project):
    texts = {
        "main.cu": "void helper();\nint main() { helper(); }\n",
        "helper.cu": "#include <ATen/ATen.h>\nvoid helper() {}\n",
        "start.cu": "#include <ATen/ATen.h>\n__global__ void k() { int i = FIXME; }\n",
        "test_ops.py": TRITON + TEST,
    }
    files(project, texts)
    cases = project.run("init", "--json", "-").json["cases"]
    assert {"main.cu", "start.cu", "test_ops.py"} <= {case["source"] for case in cases}


@pytest.mark.full
def test_only_a_lock_that_stays_in_the_project_is_to_be_committed(project):
    main = "#include <glm/glm.hpp>\nvoid helper();\nint main() { helper(); }\n"
    files(project, {"main.cu": main, "helper.cu": "void helper() {}\n"})
    assert "commit it" not in project.run("init").stderr
    assert "commit it" in project.run("release", "--runner=host", "--toolkit=12.6", "--target=t4").stderr
