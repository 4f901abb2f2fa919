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
    "half": lazy_regex(r"__half|Half|half_t|hgemm|(?<!b)f(?:p|loat)?16"),
    "double": lazy_regex(r"double|[dz]gemm|f64|fp64"),
}
_INTEGER_TEMPLATE = lazy_regex(r"[<, ](?:bool|char|short|int|long)\b|^cupy_\w+_u?int\d+$")
_OPCODES = {"float": {"FADD", "FMUL", "FFMA", "HMMA"}, "double": {"DADD", "DMUL", "DFMA", "DMMA"}}
_NARROWING: dict[ElementName, re.Pattern[str]] = {
    "half": lazy_regex(r"F2FP?\.F16|\bH(?:ADD|MUL|FMA)2(?:\.MMA)? R\d+, (?!-RZ)"),
    "bfloat16": lazy_regex(r"F2FP?\.BF16|\bH(?:ADD|MUL|FMA)2\S*\.BF16"),
}
_INSTRUCTION = lazy_regex(r"(?:@\S+ )?(\S+) (?:PT, )?((?:R|\[|desc).*)")
# HFMA2 with -RZ, IMAD.MOV and IMAD.U32 only move a value.
_MAKES = {
    "float": lazy_regex(r"[FDH](?!.*-RZ, RZ)|QGMMA|MUFU|I2F|(?:RED|ATOM)\S*\.B?F\d"),
    "integer": lazy_regex(r"V?I(?:ADD|MNMX|ABS|DP)|IMAD(?!\.MOV|\.U32)|LOP|LEA|SHF\b|PRMT|POPC|(?:RED|ATOM)\S*\.ADD"),
}


def opcodes_of_variants(kernels: Iterable[Kernel]) -> dict[str, set[str]]:
    """Nothing for kernels that store only integers. For those of 16 bits: that type's name, and then any float."""
    found, others = dict[str, set[str]](), set[str]()
    for kernel in kernels:
        name = without_number(kernel.name)
        # A listing that has `work` is cut short.
        if not (parameter_types(name) or kernel.work) and _stored_kinds(kernel.listing) == {"integer"}:
            found.setdefault(name, set())
        elif narrow := {each for each, opcode in _NARROWING.items() if any(map(opcode.search, kernel.listing))}:
            found.setdefault(name, set()).update({"FADD", "DADD"}, narrow)
        else:
            others.add(name)
    return {name: opcodes for name, opcodes in found.items() if opcodes or name not in others}


def _stored_kinds(listing: Iterable[str]) -> set[str]:
    """Whether the values that it stores come from integer or float arithmetic. Those that it only moves are neither."""
    kinds, stored = dict[int, str](), set[str]()
    for opcode, operands in (match.groups() for match in map(_INSTRUCTION.match, listing) if match):
        registers = [int(each) for each in re.findall(r"\bR(\d+)", re.sub(r"\[.*\]", "", operands))]
        made = [kind for kind, words in _MAKES.items() if words.match(f"{opcode} {operands}")]
        if re.match(r"ST[GS]?\b|RED(?!UX)|ATOM", opcode):
            stored.update(made[:1] or [kinds.get(each, "") for each in registers[-1:]])
        elif registers:
            # Integer instructions also set a float's sign or exponent, so "float" outranks "integer".
            kind = min(filter(None, (*made, *map(kinds.get, registers[1:]))), default="")
            for offset in range(4 if ".128" in opcode else 2 if ".64" in opcode else 1):
                kinds[registers[0] + offset] = "integer" if opcode.startswith("F2I") else kind
    return stored - {""}


def declared_type(kernel: str, position: int) -> ElementName | None:
    """Where the parameter, counted from 1, points to a type that is known."""
    parameters = parameter_types(kernel)
    if not 0 < position <= len(parameters):
        return None
    found = (name for name, words in _SCALARS.items() if re.fullmatch(_POINTER.format(words), parameters[position - 1]))
    return next(found, None)


def possible_types(kernel: str, opcodes: Collection[str] | None) -> list[ElementName]:
    """The floating-point types that it may have written. `opcodes` is None where its code was not inspected."""
    if opcodes == set():
        return []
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
