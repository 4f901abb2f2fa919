"""The CUDA driver's calls, for small Python programs that run against driver_double.c. A kernel is a Python function.

This is imported by those programs, from the folder that the doubles were built in.
"""

import ctypes
import os
import struct
from contextlib import contextmanager
from pathlib import Path

_HERE = Path(__file__).parent
_driver, _libc = ctypes.CDLL(str(_HERE / "libcuda.so.1")), ctypes.CDLL(None)
_libc.malloc.restype = _word = ctypes.c_uint64
_ids = {}
HOST, DEVICE = 1, 2
# What memory holds before anything writes it.
LEFTOVER = 0x11

if "CUDA_INJECTION64_PATH" in os.environ:
    ctypes.CDLL(os.environ["CUDA_INJECTION64_PATH"]).InitializeInjection()


def _lasting(data):
    """The library's exit handler runs after Python has freed its own memory."""
    address = _libc.malloc(_word(len(data) + 1))
    ctypes.memmove(address, data + b"\0", len(data) + 1)
    return address


def _words(*values):
    return _lasting(struct.pack(f"{len(values)}Q", *values))


@contextmanager
def call(name, *parameters, symbol=None):
    block, number = _word(_words(*parameters)), _ids.setdefault(name, len(_ids) + 1)
    _driver.double_call(name.encode(), number, 0, block, symbol)
    yield
    _driver.double_call(name.encode(), number, 1, block, symbol)


class Buffer:
    """`code` is as the struct module has it. `items` are the elements, which kernels and the host both may use."""

    def __init__(self, code, count, function="cuMemAlloc_v2", stream=0):
        self.size = struct.calcsize(code) * count
        self.address = _lasting(bytes([LEFTOVER]) * self.size)
        self.items = memoryview((ctypes.c_char * self.size).from_address(self.address)).cast("B").cast(code)
        memory = HOST if "Host" in (function or "") else DEVICE
        if function is None:
            _driver.double_add(_word(self.address), _word(self.size), memory)
            return
        with call(function, _words(self.address), self.size, stream):
            _driver.double_add(_word(self.address), _word(self.size), memory)

    def free(self, function="cuMemFree_v2", stream=0):
        with call(function, self.address, stream):
            _driver.double_remove(_word(self.address))

    def to_host(self, function="cuMemcpyDtoH_v2", start=0, size=None, stream=0):
        with call(function, _lasting(b""), self.address + start, size or self.size - start, stream):
            return self.items


def _kernel(symbol, arguments):
    """A list of buffers is one structure that holds their pointers."""
    groups = [each if isinstance(each, list) else [each] for each in arguments]
    function = _words(_lasting(symbol.encode()), len(groups), *(8 * len(group) for group in groups))
    return function, _words(*(_words(*(each.address for each in group)) for group in groups))


def load(path):
    """Gives the module's handle."""
    cubin, module = Path(path).read_bytes(), _words(0)
    with call("cuModuleLoadData", _words(module), 0):
        _driver.double_load(cubin, _word(len(cubin)))
    return module


def launch(symbol, *arguments, output=None, stream=0, module=None, threads=32, nanoseconds=50_000):
    """`output` gives the elements of the last buffer."""
    function, parameters = _kernel(symbol, arguments)
    if module:
        with call("cuModuleGetFunction", _words(function), module, 0):
            pass
    with call("cuLaunchKernel", function, 0, 0, 0, 0, stream, parameters, 0, symbol=symbol.encode()):
        _driver.double_kernel(_word(_lasting(symbol.encode())), threads, nanoseconds)
        last = arguments[-1][-1] if isinstance(arguments[-1], list) else arguments[-1]
        for index, value in enumerate(list(output or ())):
            last.items[index] = value


def synchronize():
    with call("cuCtxSynchronize"):
        pass


def copy_description(source, width, height=1, depth=1, *, pitch=0, rows=0, at=(0, 0, 0), destination=0):
    """A CUDA_MEMCPY3D from the device to the host."""
    source_side = (*at, 0, DEVICE, 0, source.address, 0, 0, pitch, rows)
    return _words(*source_side, 0, 0, 0, 0, HOST, destination, 0, 0, 0, width, height, width, height, depth)


def copy_2d(source, width, height, pitch, at=(0, 0)):
    description = _words(*at, DEVICE, 0, source.address, 0, pitch, 0, 0, HOST, 0, 0, 0, width, width, height)
    with call("cuMemcpy2D_v2", description):
        pass


@contextmanager
def capture(stream):
    with call("cuStreamBeginCapture_v2", stream, 0):
        _driver.double_capture(_word(stream))
    yield
    with call("cuStreamEndCapture", stream, 0):
        _driver.double_capture(_word(0))


def graph(symbol, arguments, copy):
    """A kernel and then a copy. Gives its executable."""
    nodes = _words(2, 0, 0, *_kernel(symbol, arguments), 1, copy, 0, 0)
    with call("cuGraphInstantiateWithFlags", _words(nodes), nodes, 0):
        return nodes


def update(executable, how, symbol, arguments, copy):
    """Gives both nodes of a `graph` new parameters."""
    function, parameters = _kernel(symbol, arguments)
    kernel, nodes = (function, 0, 0, 0, 0, parameters, 0, 0, 0), (executable + 8, executable + 40)
    copied = struct.unpack("25Q", ctypes.string_at(copy, 200))
    for name, *given in {
        "whole": [("cuGraphExecUpdate_v2", _words(2, 0, 0, function, parameters, 1, copy, 0, 0))],
        "typed": [
            ("cuGraphExecKernelNodeSetParams_v2", nodes[0], _words(*kernel)),
            ("cuGraphExecMemcpyNodeSetParams", nodes[1], copy),
        ],
        "generic": [
            ("cuGraphExecNodeSetParams", nodes[0], _words(0, 0, *kernel)),
            ("cuGraphExecNodeSetParams", nodes[1], _words(1, 0, 0, 0, *copied)),
        ],
        "no copy": [("cuGraphNodeSetEnabled", nodes[1], 0)],
    }[how]:
        with call(name, executable, *given):
            pass


def destroy_context():
    _driver.double_destroy_context()


def fault():
    _driver.double_break(700)
