import subprocess

import pytest

from harness.machine.toolkits.cuda.toolchain import nvcc_overrides
from harness.machine.toolkits.toolkit import Toolkit
from harness.model.cell import ToolkitSpec


@pytest.fixture
def steering(tmp_path):
    """With `echo` for a compiler, the shim prints what it would pass on."""
    toolkit = Toolkit(
        spec=ToolkitSpec(name="any", kind="system"),
        identity="",
        compiler="echo",
        version="13.0",
        compiler_version="",
        host_compiler_version="",
        architectures=frozenset({"sm_75", "sm_80", "sm_90", "sm_90a"}),
        env={"PATH": "/usr/bin:/bin", "CUDA_HOME": "/home/of/cuda"},
    )
    return nvcc_overrides(toolkit, ["sm_90"], ["CELL"], [], tmp_path)


def code(number):
    return f"-gencode=arch=compute_{number},code=sm_{number}"


@pytest.mark.parametrize(
    ("given", "passed"),
    [
        ("-c a.cu", "CELL -c a.cu"),
        ("-arch native -ccbin g++-9 a.cu", "CELL a.cu"),
        ("-arch=all-major a.cu", "CELL a.cu"),
        ("-arch sm_75 a.cu", "-arch=sm_75 a.cu"),
        (f"{code(75)} {code(80)}", f"{code(75)} {code(80)}"),
        (f"{code(75)} -gencode arch=compute_90a,code=sm_90a {code(120)}", code("90a")),
        (f"{code(52)} {code(75)} {code(90)}", f"{code(52)} {code(90)}"),
        ("--generate-code=arch=compute_90,code=[compute_90,sm_90]",) * 2,
    ],
)
def test_architectures_are_narrowed_and_never_corrected(steering, tmp_path, given, passed):
    [script] = steering.scripts.values()
    said = subprocess.run(["sh", "-c", script, "nvcc", *given.split()], capture_output=True, text=True, check=True)
    assert said.stdout == f"-ccbin {tmp_path}/g++ {passed}\n"
    assert ("sm_120" in said.stderr) == ("sm_120" in given)
    assert steering.mark.exists()


@pytest.mark.parametrize(
    ("written", "used"),
    [
        ("NVCC=/usr/local/cuda-11.2/bin/nvcc -O3", "NVCC=SHIM -O3"),
        ("\t@$(CUDA)/bin/nvcc -I/usr/local/cuda/include", "\t@SHIM -I/home/of/cuda/include"),
        ('set(CMAKE_CUDA_COMPILER "$ENV{ROOT}/bin/nvcc")', 'set(CMAKE_CUDA_COMPILER "SHIM")'),
        ("include mk/nvcc.mk tools/nvcc/flags /usr/local/cuda-samples",) * 2,
    ],
)
def test_hard_coded_paths_are_redirected(steering, tmp_path, written, used):
    assert steering.redirect(written.encode()).decode() == used.replace("SHIM", f"{tmp_path}/nvcc")
