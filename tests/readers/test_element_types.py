"""The types of the buffers of a kernel that has no signature."""

import pytest

from harness.model.records import Kernel
from harness.readers.buffers_log import read_buffers_logs
from harness.readers.element_types import opcodes_of_variants, possible_types
from tests.machine.toolkits.compilers import compiler, embed

PROGRAM = """
import struct
random.seed(1)
code = os.environ["CODE"]
data = struct.pack("2000" + code, *(random.randrange(999) if code == "i" else random.gauss(0, 1) for _ in range(2000)))
result = Buffer("B", len(data))
launch("scale", result, output=data)
result.to_host()
"""


@pytest.mark.parametrize(("code", "expected"), [("e", "half"), ("f", "float"), ("d", "double"), ("i", "bytes")])
def test_one_variant_that_rounds_to_half_lets_each_buffer_be_read_as_what_it_holds(doubles, code, expected):
    variants = [Kernel(name="scale", arch="sm_90"), Kernel(name="scale#2", arch="sm_90", listing=["F2FP.F16.F32 R0"])]
    [result] = read_buffers_logs(doubles.logs(PROGRAM, CODE=code), opcodes_of_variants(variants)).record.results
    assert result.contents.type == expected


BODIES = {
    "float_to_rgba": "u[i] = unsigned(f[i] * 255) | unsigned(f[i + 1] * 255) << 8 | 0x40 << 24",
    "prefix": "u[i] += u[i + n]",
    "escapes": "int k = 0; for (float z = f[i]; z < 4 && k < n; z = z * z + 1) ++k; u[i] = k * 0x10101",
    "count": "atomicAdd(u, u[i] / n)",
    "add_pairs": "((__half2*)u)[i] = __hadd2(((__half2*)f)[i], ((__half2*)f)[i + n])",
    "narrow": "((__half*)u)[i] = __float2half(f[i] * 3)",
    "widen": "f[i] = __half2float(((__half*)u)[i]) * 3",
    "wave": "f[i] = sinf(f[i])",
    "signs": "f[i] = copysignf(erff(f[i]), f[i + n])",
    "lookup": "f[i] = f[int(f[i] * n)]",
    "total": "atomicAdd(f, f[i])",
    "both": "f[i] *= 3, u[i] = i",
    "unzip": "float4 v = ((float4*)u)[i]; f[i] = v.y, f[i + n] = v.w, f[i + 2 * n] = v.x, f[i + 3 * n] = v.z",
}


@pytest.mark.compiler
def test_the_code_of_a_kernel_with_no_signature_tells_integers_and_halves_from_floats(tmp_path):
    source = "#include <cuda_fp16.h>\n" + "".join(
        f'extern "C" __global__ void {name}(float* f, unsigned* u, int n) {{ int i = threadIdx.x; {body}; }}\n'
        for name, body in BODIES.items()
    )
    kernels = compiler("13.0").inspect_build(tmp_path, {"a.cu": source}, "-c", *embed("sm_75", "sm_90")).kernels
    for arch in ("sm_75", "sm_90"):
        opcodes = opcodes_of_variants(each for each in kernels if each.arch == arch)
        first = [next(iter(possible_types(name, opcodes.get(name))), None) for name in BODIES]
        assert first == [None] * 4 + ["half"] * 2 + ["float"] * 7


@pytest.mark.parametrize(
    ("name", "expected"), [("cupy_add__float16_float16_float16", ["half"]), ("cupy_add__int32_int32_int32", [])]
)
def test_cupy_names_the_types_of_its_own_kernels(name, expected):
    assert possible_types(name, None) == expected
