"""What a kernel's signature, name or code says of the elements in a buffer that it was given."""

import re
from collections.abc import Collection, Iterable

from harness.model.elements import ElementName
from harness.model.records import Kernel
from harness.readers.kernel_names import parameter_types, short_name, without_number
from harness.text import lazy_regex

_SCALARS: dict[ElementName, str] = {
    "float": "float[1-4]?",
    "double": r"double[1-4]?(?:_\d+a)?",
    "half": "__half2?|c10::Half|_Float16",
    "bfloat16": "__nv_bfloat162?|c10::BFloat16",
    "int8": "(?:signed )?char[1-4]?|bool",
    "uint8": "unsigned char|uchar[1-4]",
    "int16": "short[1-4]?",
    "uint16": "unsigned short|ushort[1-4]",
    "int32": "int[1-4]?",
    "uint32": "unsigned(?: int)?|uint[1-4]",
    "int64": "long(?: ?long)?[1-4]?",
    "uint64": "unsigned long(?: long)?|ulong(?:long)?[1-4]",
}
_POINTER = r"(?:(?:const|volatile) )*(?:{})(?: (?:const|volatile))* ?(?:\*|\(\*\) ?(?:\[\d+\])+)(?: ?\w+)*"
# Narrower types come first. Read as a wider one, errors in some of the elements would pass for rounding.
_MENTIONS: dict[ElementName, re.Pattern[str]] = {
    "float": lazy_regex(r"float(?!16)|[sc]gemm|f32|fp32"),
    "bfloat16": lazy_regex(r"[bB][fF]loat16|bf16"),
    "half": lazy_regex(r"__half|Half|half_t|hgemm|(?<!b)fp?16"),
    "double": lazy_regex(r"double|[dz]gemm|f64|fp64"),
}
_INTEGER_TEMPLATE = lazy_regex(r"[<, ](?:bool|char|short|int|long)\b")
_OPCODES = {"float": {"FADD", "FMUL", "FFMA", "HMMA"}, "double": {"DADD", "DMUL", "DFMA", "DMMA"}}
_NARROWING: dict[ElementName, re.Pattern[str]] = {
    "half": lazy_regex(r"F2FP?\.F16"),
    "bfloat16": lazy_regex(r"F2FP?\.BF16"),
}


def opcodes_of_variants(kernels: Iterable[Kernel]) -> dict[str, set[str]]:
    """For a command's kernels that round to 16 bits: those types' names, which are tried first, and then any float."""
    found: dict[str, set[str]] = {}
    for kernel in kernels:
        if narrow := {name for name, opcode in _NARROWING.items() if any(map(opcode.search, kernel.listing))}:
            found.setdefault(without_number(kernel.name), {"FADD", "DADD"}).update(narrow)
    return found


def declared_type(kernel: str, position: int) -> ElementName | None:
    """Where the parameter, counted from 1, points to a type that is known."""
    parameters = parameter_types(kernel)
    if not 0 < position <= len(parameters):
        return None
    found = (name for name, words in _SCALARS.items() if re.fullmatch(_POINTER.format(words), parameters[position - 1]))
    return next(found, None)


def possible_types(kernel: str, opcodes: Collection[str] | None) -> list[ElementName]:
    """The floating-point types that it may have written. `opcodes` is None where its code was not inspected."""
    found = [name for name in _NARROWING if name in (opcodes or ())]
    found += [
        name
        for name, words in _MENTIONS.items()
        if words.search(kernel) or _OPCODES.get(name, set()) & {*(opcodes or ())}
    ]
    return found or (
        ["float", "double"] if opcodes is None and not _INTEGER_TEMPLATE.search(short_name(kernel)) else []
    )


def is_vector(kernel: str, position: int) -> bool:
    """The fourth member of a `float4`, say, often holds an index."""
    return bool(re.search(r"(?:float|double)[234]", parameter_types(kernel)[position - 1]))


def is_read_only(kernel: str, position: int) -> bool:
    parameters = parameter_types(kernel)
    return 0 < position <= len(parameters) and bool(re.match(r"const [^<(]*\*", parameters[position - 1]))
