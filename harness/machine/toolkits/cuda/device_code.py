"""Inspect the device code in a built CUDA program: two cheap calls of cuobjdump, and one of nvdisasm a cubin."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from harness.errors import Unavailable
from harness.machine.toolkits.toolkit import RunTool, tool_output
from harness.model.compatibility import architecture_order
from harness.model.records import Inspect, Kernel
from harness.model.versions import parse_version
from harness.readers.cubin import read_cubin
from harness.readers.cuobjdump import (
    Entry,
    read_cubin_entry,
    read_entries,
    read_extracted,
    read_ptx_header,
    read_spills,
    without_identifiers,
)
from harness.readers.device_symbols import Definition, Kind, source_file
from harness.readers.listings import is_own, list_kernel, list_unreached, named_apart
from harness.readers.ptx import read_ptx
from harness.readers.sass import read_sass
from harness.text import decode_output

_NO_DEVICE_CODE = b"does not contain device code"
# Of an archive, cuobjdump speaks for each member.
_ANY_CODE = b"Fatbin "
_PTX_HEADER_BYTES = 4096
_REMEDY = "check that the toolkit's cuobjdump and nvdisasm work and are as new as its nvcc"


class _Module(Struct, frozen=True):
    entry: Entry
    definitions: list[Definition]


def inspect_program(program: Path, log: str, scratch: Path, run: RunTool, loaded: Sequence[Path] = ()) -> Inspect:
    """`run` runs a toolkit's program in the folder `scratch`; `log` is the compiler's output."""
    modules: list[_Module] = []
    for file in (program, *loaded):
        try:
            # Linking adds an empty cubin, which may be for nvcc's default architecture and not the program's.
            modules += (each for each in _modules(file, scratch, run) if any(map(is_own, each.definitions)))
        except (OSError, ValueError) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            raise Unavailable(f"the device code of {file.name} could not be read: {reason}", _REMEDY) from error
    versions = [module.entry.version for module in modules if module.entry.is_ptx]
    return Inspect(
        embedded=sorted({module.entry.arch for module in modules}, key=architecture_order),
        ptx_version=max(versions, key=parse_version, default=None),
        kernels=_kernels(modules, log),
    )


def _modules(file: Path, scratch: Path, run: RunTool) -> list[_Module]:
    """Those of a program, a library, an object or a fat binary; or the one that a cubin or PTX file is."""
    with file.open("rb") as stream:
        start = stream.read(_PTX_HEADER_BYTES)
    if b"\0" not in start and (entry := read_ptx_header(decode_output(start))):
        return [_Module(entry, _read_module(entry, file, run))]
    usage = run(["cuobjdump", "-res-usage", str(file)])
    if _NO_DEVICE_CODE in usage.stderr + usage.stdout and _ANY_CODE not in usage.stdout:
        return []
    listing = tool_output("cuobjdump", usage, _REMEDY)
    if not listing.strip():
        raise Unavailable(f"cuobjdump listed no code for {file.name}", _REMEDY)
    if entries := read_entries(listing):
        files = _extract(file, entries, scratch, run)
    elif start.startswith(b"!<arch>"):
        return []
    else:
        files, names = [file], tool_output("cuobjdump", run(["cuobjdump", "-lelf", str(file)]), _REMEDY)
        if not (entries := read_cubin_entry(names, listing)):
            raise Unavailable(f"cuobjdump listed no code for {file.name}", _REMEDY)
    return [_Module(entry, _read_module(entry, each, run)) for entry, each in zip(entries, files, strict=True)]


def _extract(program: Path, entries: list[Entry], scratch: Path, run: RunTool) -> list[Path]:
    unnamed = scratch / "inspected"
    unnamed.write_bytes(without_identifiers(program.read_bytes()))
    extracted = run(["cuobjdump", "-xelf", "all", "-xptx", "all", str(unnamed)])
    names = read_extracted(tool_output("cuobjdump", extracted, _REMEDY))
    if [name.endswith(".ptx") for name in names] != [entry.is_ptx for entry in entries]:
        raise ValueError(f"cuobjdump listed {len(entries)} modules and extracted {len(names)}")
    if len(set(names)) < len(names):
        raise ValueError("cuobjdump extracted two modules under one name")
    return [scratch / name for name in names]


def _read_module(entry: Entry, file: Path, run: RunTool) -> list[Definition]:
    if entry.is_ptx:
        return read_ptx(decode_output(file.read_bytes()))
    cubin = read_cubin(file.read_bytes())
    # nvdisasm takes 0.4 s to start, whatever it is given.
    has_code = any(section.startswith(".text.") for section in cubin.sections)
    return read_sass(cubin, tool_output("nvdisasm", run(["nvdisasm", "-c", str(file)]), _REMEDY) if has_code else "")


def _kernels(modules: list[_Module], log: str) -> list[Kernel]:
    spills = read_spills(log)
    by_arch: defaultdict[str, list[_Module]] = defaultdict(list)
    for module in _worth_listing(modules):
        by_arch[module.entry.arch].append(module)
    kernels: list[Kernel] = []
    for arch, group in by_arch.items():
        kernels += named_apart(_distinct_kernels(group, spills))
        if unreached := list_unreached((module.definitions for module in group), arch):
            kernels.append(unreached)
    return sorted(kernels, key=lambda kernel: (kernel.name, architecture_order(kernel.arch)))


def _worth_listing(modules: list[_Module]) -> Iterator[_Module]:
    """PTX says nothing new beside the machine code that was made from it."""
    symbols = {(module.entry.arch, definition.symbol) for module in modules for definition in module.definitions}
    for module in modules:
        machine = module.entry.arch.replace("compute_", "sm_")
        kernels = [definition.symbol for definition in module.definitions if definition.kind is Kind.KERNEL]
        compiled = any(arch == machine for arch, _ in symbols) and all((machine, name) in symbols for name in kernels)
        if not (module.entry.is_ptx and compiled):
            yield module


def _distinct_kernels(modules: list[_Module], spills: dict[tuple[str, str], dict[str, int]]) -> Iterator[Kernel]:
    """In link order. A template's instance is compiled in every file that launches it, but is one kernel."""
    shared: set[tuple[str, str]] = set()
    for module in modules:
        arch, found = module.entry.arch, []
        for definition in module.definitions:
            if definition.kind is not Kind.KERNEL or not is_own(definition):
                continue
            resources = module.entry.resources.get(definition.symbol, {}) | spills.get((definition.symbol, arch), {})
            kernel = list_kernel(definition, arch, resources)
            if not module.entry.is_ptx and not {"STL", "LDL"} & kernel.mix.keys():
                # With no use of local memory there is no spill, whether or not the log says so.
                kernel.resources |= {"spill_stores": 0, "spill_loads": 0}
            if definition.local or (definition.symbol, kernel.code) not in shared:
                shared.add((definition.symbol, kernel.code))
                found.append((source_file(definition.symbol), kernel))
        # The order within a cubin may follow the mangled names, and so the build folder.
        yield from (kernel for _, kernel in sorted(found, key=lambda pair: (pair[0], pair[1].code)))
