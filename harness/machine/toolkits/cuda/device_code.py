"""Inspect the device code in a built CUDA program: two cheap calls of cuobjdump, and one of nvdisasm a cubin."""

import hashlib
import os
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from harness.errors import Unavailable
from harness.machine.toolkits.compiler import short_hash
from harness.machine.toolkits.toolkit import RunTool, reading_device_code, tool_output
from harness.model.compatibility import architecture_order, capability
from harness.model.records import Inspect, Kernel
from harness.model.versions import parse_version
from harness.readers.cubin import Cubin, read_cubin
from harness.readers.cuobjdump import (
    EmbeddedModule,
    read_cubin_entry,
    read_entries,
    read_extracted,
    read_performance_notes,
    read_ptx_header,
    read_spills,
    without_identifiers,
)
from harness.readers.device_symbols import Definition, SymbolKind, readable_name, source_file
from harness.readers.kernel_names import without_tags
from harness.readers.listings import ListedModule, abridged, is_own, list_kernel, program_kernels
from harness.readers.ptx import read_ptx, without_debug_lines
from harness.readers.sass import OwnPlace, PlacedKernels, read_sass, read_source_lines
from harness.text import decode_output, lazy_regex

_NO_DEVICE_CODE = b"does not contain device code"
# Of an archive, cuobjdump speaks for each member.
_ANY_CODE = b"Fatbin "
_PTX_HEADER_BYTES = 4096
# An autotuned kernel may have hundreds.
_VARIANTS_LISTED = 4
_REMEDY = "check that the toolkit's cuobjdump and nvdisasm work and are as new as its nvcc"

_DEBUG_SECTION = lazy_regex(r"(?:\.rela?)?(?:\.nv\.merc)?(?:\.rela?)?\.(?:nv_)?debug_")
# Only -G leaves these.
_DEBUGGER_SECTION, _DEBUG_PTX = ".nv_debug_info_reg_sass", lazy_regex(r"(?m)^\.target .*\bdebug\b")
# Names with a hash of the build folder, and absolute source paths.
_BUILD_FOLDER = lazy_regex(rb"_GLOBAL__N_|_INTERNAL_|__nv_static_|(?<![^\0])/[^\0]{1,4096}\.(?:cuh?|h|hpp|inl)\0")

_Spills = dict[tuple[str, str], dict[str, int]]


class _ExtractedModule(Struct):
    """A cubin, or the text of a PTX module. It has `definitions` once it has been disassembled."""

    entry: EmbeddedModule
    file: Path
    content: Cubin | str
    definitions: list[Definition] = []


class LoadedKernel(NamedTuple):
    """One that a program launched. `kernel` has only its name and who launched it."""

    kernel: Kernel
    symbol: str
    cubin: Path


def inspect_program(
    program: Path, log: str, scratch: Path, run: RunTool, loaded: Sequence[Path] = (), known: Sequence[Inspect] = ()
) -> Inspect:
    """`run` runs a toolkit's program in the folder `scratch`; `log` is the compiler's output.

    Where one of the `known` records was read from this very code, its kernels are returned and nothing is disassembled.
    """
    spills, notes, code = read_spills(log), read_performance_notes(log), _modules_in([program, *loaded], scratch, run)
    code_hash = _hash_of(code, spills)
    if same := next((each for each in known if code_hash and each.digest == _digest(code_hash, each)), None):
        return Inspect(embedded=same.embedded, ptx_version=same.ptx_version, kernels=same.kernels, digest=same.digest)
    with reading_device_code(program, _REMEDY):
        for module in code:
            module.definitions = _definitions(module, run)
    # Linking adds an empty cubin, which may be for nvcc's default architecture and not the program's.
    modules = [module for module in code if any(map(is_own, module.definitions))]
    versions = [module.entry.version for module in modules if module.entry.is_ptx]
    kernels = program_kernels([_listed(module, spills, notes) for module in _worth_listing(modules)])
    record = Inspect(
        embedded=sorted({module.entry.arch for module in modules}, key=architecture_order),
        ptx_version=max(versions, key=parse_version, default=None),
        kernels=sorted(kernels, key=lambda kernel: (kernel.name, architecture_order(kernel.arch))),
    )
    if code_hash and modules:
        record.digest = _digest(code_hash, record)
    return record


def inspect_loaded(launched: Sequence[LoadedKernel], scratch: Path, run: RunTool, known: Inspect | None) -> Inspect:
    """A kernel whose cubin is missing keeps an empty `code`."""
    from concurrent.futures import ThreadPoolExecutor

    code = _modules_in(list(dict.fromkeys(each.cubin for each in launched if each.cubin.exists())), scratch, run)
    # Names may hold a JIT compiler's temporary folder. Another nvdisasm would spell the same code differently.
    images = (each.content.sections.items() for each in code if isinstance(each.content, Cubin))
    parts = [
        [data for name, data in image if not (_DEBUG_SECTION.match(name) or name.endswith("strtab"))]
        for image in images
    ]
    code_hash = short_hash(parts, [each.kernel for each in launched])
    if known and known.digest == _digest(code_hash, known):
        return Inspect(embedded=known.embedded, kernels=known.kernels, digest=known.digest)
    listed, kernels, counts = dict[tuple[str, Path], Kernel](), [], Counter[str]()
    with reading_device_code(Path("a module"), _REMEDY), ThreadPoolExecutor(os.cpu_count()) as pool:
        for module, definitions in zip(code, pool.map(lambda each: _definitions(each, run), code), strict=True):
            module.definitions = definitions
            listed |= {(each.symbol, module.file): kernel for each, kernel in _listed(module, {}, ()).kernels}
    for unread, symbol, cubin in launched:
        kernel = replace(listed.get((symbol, cubin), unread), name=unread.name, launched_by=unread.launched_by)
        counts[symbol] += 1
        kernels.append(kernel if counts[symbol] <= _VARIANTS_LISTED else abridged(kernel))
    record = Inspect(embedded=sorted({each.entry.arch for each in code}, key=architecture_order), kernels=kernels)
    return replace(record, digest=_digest(code_hash, record))


def placed_instructions(
    files: Sequence[Path], scratch: Path, run: RunTool, wanted: Collection[tuple[str, str]], own: OwnPlace
) -> PlacedKernels:
    """The `wanted` kernels, by name and architecture, in programs or cubins that have line information."""
    found: PlacedKernels = {}
    for module in _modules_in(files, scratch, run):
        symbols = () if isinstance(module.content, str) else module.content.symbols
        keys = {
            each.name: (without_tags(readable_name(each.name)), module.entry.arch) for each in symbols if each.is_kernel
        }
        if names := [name for name, key in keys.items() if key in wanted and key not in found]:
            listing = tool_output("nvdisasm", run(["nvdisasm", "-c", "-gi", str(module.file)]), _REMEDY)
            found |= {keys[name]: each for name, each in read_source_lines(listing, names, own).items()}
    return found


def _modules_in(files: Sequence[Path], scratch: Path, run: RunTool) -> list[_ExtractedModule]:
    code: list[_ExtractedModule] = []
    for file in files:
        with reading_device_code(file, _REMEDY):
            code += _code_in(file, scratch, run, prefix=f"inspected{len(code)}")
    return code


def _hash_of(code: Sequence[_ExtractedModule], spills: _Spills) -> str:
    """Of all that kernels are read from. Empty for code that depends on the build folder, as evidence must not."""
    parts: list[object] = [sorted(spills.items())]
    for each in code:
        if isinstance(each.content, str):
            sections = {"ptx": without_debug_lines(each.content).encode("utf-8", "backslashreplace")}
        else:
            sections = {name: data for name, data in each.content.sections.items() if not _DEBUG_SECTION.match(name)}
        if any(map(_BUILD_FOLDER.search, sections.values())):
            return ""
        parts += [each.entry, sections]
    return hashlib.sha256(msgspec.msgpack.encode(parts)).hexdigest()


def _digest(code_hash: str, record: Inspect) -> str:
    """It covers the kernels too, so that a record which was edited or merged never stands for the code."""
    parts = (code_hash, record.embedded, record.ptx_version, record.kernels)
    return hashlib.sha256(msgspec.msgpack.encode(parts, order="deterministic")).hexdigest()[:32]


def _code_in(file: Path, scratch: Path, run: RunTool, prefix: str) -> list[_ExtractedModule]:
    """The modules of a program, a library, an object or a fat binary; or the one that a cubin or PTX file is."""
    with file.open("rb") as stream:
        start = stream.read(_PTX_HEADER_BYTES)
    if b"\0" not in start and (entry := read_ptx_header(decode_output(start))):
        return [_read_code(entry, file)]
    usage = run(["cuobjdump", "-res-usage", str(file)])
    if _NO_DEVICE_CODE in usage.stderr + usage.stdout and _ANY_CODE not in usage.stdout:
        return []
    listing = tool_output("cuobjdump", usage, _REMEDY)
    if not listing.strip():
        raise Unavailable(f"cuobjdump listed no code for {file.name}", _REMEDY)
    if entries := read_entries(listing):
        files = _extract(file, entries, scratch / prefix, run)
    elif start.startswith(b"!<arch>"):
        return []
    else:
        files, names = [file], tool_output("cuobjdump", run(["cuobjdump", "-lelf", str(file)]), _REMEDY)
        if not (entries := read_cubin_entry(names, listing)):
            raise Unavailable(f"cuobjdump listed no code for {file.name}", _REMEDY)
    return [_read_code(entry, each) for entry, each in zip(entries, files, strict=True)]


def _extract(program: Path, entries: list[EmbeddedModule], unnamed: Path, run: RunTool) -> list[Path]:
    """cuobjdump names the modules after `unnamed`, which is written as a copy of the program."""
    unnamed.write_bytes(without_identifiers(program.read_bytes()))
    extracted = run(["cuobjdump", "-xelf", "all", "-xptx", "all", str(unnamed)])
    names = read_extracted(tool_output("cuobjdump", extracted, _REMEDY))
    if [name.endswith(".ptx") for name in names] != [entry.is_ptx for entry in entries]:
        raise ValueError(f"cuobjdump listed {len(entries)} modules and extracted {len(names)}")
    if len(set(names)) < len(names):
        raise ValueError("cuobjdump extracted two modules under one name")
    return [unnamed.with_name(name) for name in names]


def _read_code(entry: EmbeddedModule, file: Path) -> _ExtractedModule:
    return _ExtractedModule(
        entry, file, decode_output(file.read_bytes()) if entry.is_ptx else read_cubin(file.read_bytes())
    )


def _definitions(code: _ExtractedModule, run: RunTool) -> list[Definition]:
    if isinstance(code.content, str):
        return read_ptx(code.content)
    # nvdisasm takes 0.4 s to start, whatever it is given.
    has_code = any(section.startswith(".text.") for section in code.content.sections)
    # A fifth of that is dataflow analysis, which since sm_70 only names the targets of indirect branches.
    needs_dataflow = (capability(code.entry.arch) or ()) < (7, 0) or code.content.may_branch_indirectly()
    argv = ["nvdisasm", "-c", *([] if needs_dataflow else ["--no-dataflow"]), str(code.file)]
    return read_sass(code.content, tool_output("nvdisasm", run(argv), _REMEDY) if has_code else "")


def _worth_listing(modules: list[_ExtractedModule]) -> Iterator[_ExtractedModule]:
    """PTX says nothing new beside the machine code that was made from it."""
    symbols = {(module.entry.arch, definition.symbol) for module in modules for definition in module.definitions}
    for module in modules:
        machine = module.entry.arch.replace("compute_", "sm_")
        kernels = [definition.symbol for definition in module.definitions if definition.kind is SymbolKind.KERNEL]
        compiled = any(arch == machine for arch, _ in symbols) and all((machine, name) in symbols for name in kernels)
        if not (module.entry.is_ptx and compiled):
            yield module


def _listed(module: _ExtractedModule, spills: _Spills, notes: Sequence[tuple[str, str]]) -> ListedModule:
    arch, kernels, content = module.entry.arch, [], module.content
    is_debug = bool(_DEBUG_PTX.search(content)) if isinstance(content, str) else _DEBUGGER_SECTION in content.sections
    for definition in module.definitions:
        if definition.kind is SymbolKind.KERNEL and is_own(definition):
            resources = module.entry.resources.get(definition.symbol, {}) | spills.get((definition.symbol, arch), {})
            kernel = list_kernel(definition, arch, resources)
            kernel.debug = is_debug
            # The notes name no architecture, but are all about instructions that only sm_90a and its like have.
            kernel.notes = [text for text, name in notes if name in ("", definition.symbol) and arch[-1] in "af"]
            if not module.entry.is_ptx and not {"STL", "LDL"} & kernel.mix.keys():
                # With no use of local memory there is no spill, whether or not the log says so.
                kernel.resources |= {"spill_stores": 0, "spill_loads": 0}
            kernels.append((definition, kernel))
    # The order within a cubin may follow the mangled names, and so the build folder.
    kernels.sort(key=lambda pair: (source_file(pair[0].symbol), pair[1].code))
    return ListedModule(arch, module.definitions, kernels)
