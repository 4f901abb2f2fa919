"""The names of kernels that a command loaded."""

from harness.readers.trace_log import read_trace_logs
from harness.readers.variants import Variants

# As Numba mangles `inc` for an array of floats, with its options cut short.
SYMBOL = "_ZN8__main__3incB2v{}B8cw51cXTLE5ArrayIfLi1E1C7mutable7alignedE"


def names(count, *, by_code):
    symbol = SYMBOL.format(count)
    log = f"start\ncode\t{symbol}\tab\norigin\tab\t0\t\nkernel\t{symbol}\t1\t32\t1\t900\nend\t1\t0\n"
    return [each.name for each in read_trace_logs([log], Variants([log], by_code=by_code)).kernels()]


def test_a_numba_kernel_keeps_its_name_when_another_is_compiled_first():
    assert names(1, by_code=True) == names(2, by_code=True) == ["__main__::inc(Array<float, 1, C, mutable, aligned>)"]
    assert "[abi:v1]" in names(1, by_code=False)[0]
