"""Inspect the device code in a built HIP program: one call of llvm-objdump a code object."""

from collections.abc import Iterator
from pathlib import Path

from harness.errors import Unavailable
from harness.evidence.records import Inspect, Kernel
from harness.readers.amd_assembly import read_assembly
from harness.readers.code_object import CodeObject, read_code_object
from harness.readers.device_symbols import Definition, Kind
from harness.readers.listings import list_kernel, list_unreached, named_apart
from harness.readers.offload_bundle import bundled_images
from harness.text import decode_output
from harness.toolchains.base import RunTool, tool_output
from harness.toolkits.hipcc import ANY_ARCHITECTURE, PROGRAM

_REMEDY = "check that the llvm-objdump beside hipcc's clang works"

_Module = tuple[CodeObject, list[Definition]]


def inspect_program(program: Path, scratch: Path, run: RunTool) -> Inspect:
    """`run` runs a toolkit's program in the folder `scratch`."""
    by_arch: dict[str, list[_Module]] = {}
    try:
        images = bundled_images(program.read_bytes())
        disassembler = _disassembler(run) if images else ""
        for target, image in images:
            file, code = scratch / "inspected", read_code_object(target, image)
            file.write_bytes(image)
            assembly = tool_output("llvm-objdump", run([disassembler, "-d", "-z", str(file)]), _REMEDY)
            by_arch.setdefault(code.arch, []).append((code, read_assembly(code, assembly)))
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise Unavailable(f"the device code of {program.name} could not be read: {reason}", _REMEDY) from error
    kernels: list[Kernel] = []
    for arch, modules in by_arch.items():
        kernels += named_apart(_distinct_kernels(modules))
        if unreached := list_unreached((definitions for _, definitions in modules), arch):
            kernels.append(unreached)
    return Inspect(embedded=sorted(by_arch), kernels=sorted(kernels, key=lambda kernel: (kernel.name, kernel.arch)))


def _disassembler(run: RunTool) -> str:
    """The one of clang's own release. The first on PATH may be too old for the chip."""
    neighbour = run([PROGRAM, ANY_ARCHITECTURE, "-print-prog-name=clang-offload-bundler"])
    return str(Path(decode_output(neighbour.stdout).strip()).parent / "llvm-objdump")


def _distinct_kernels(modules: list[_Module]) -> Iterator[Kernel]:
    """In link order. A template's instance is compiled in every file that launches it, but is one kernel."""
    shared: set[tuple[str, str]] = set()
    for code, definitions in modules:
        for definition in definitions:
            if definition.kind is Kind.KERNEL:
                kernel = list_kernel(definition, code.arch, code.kernels[definition.symbol].resources)
                if definition.local or (definition.symbol, kernel.code) not in shared:
                    shared.add((definition.symbol, kernel.code))
                    yield kernel
