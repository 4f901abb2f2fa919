"""The types of the buffers of a kernel that has no signature."""

import pytest

from harness.model.records import Kernel
from harness.readers.buffers_log import read_buffers_logs
from harness.readers.element_types import opcodes_of_variants

PROGRAM = """
import struct
random.seed(1)
data = struct.pack("2000" + os.environ["CODE"], *(random.gauss(0, 1) for _ in range(2000)))
result = Buffer("B", len(data))
launch("scale", result, output=data)
result.to_host()
"""


@pytest.mark.parametrize(("code", "expected"), [("e", "half"), ("f", "float"), ("d", "double")])
def test_one_variant_that_rounds_to_half_lets_each_buffer_be_read_as_what_it_holds(doubles, code, expected):
    variants = [Kernel(name="scale", arch="sm_90"), Kernel(name="scale#2", arch="sm_90", listing=["F2FP.F16.F32 R0"])]
    [result] = read_buffers_logs(doubles.logs(PROGRAM, CODE=code), opcodes_of_variants(variants)).record.results
    assert result.contents.type == expected
