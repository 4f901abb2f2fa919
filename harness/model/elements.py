"""The types that a buffer's elements can have."""

from typing import Literal, NamedTuple


class ElementType(NamedTuple):
    noun: str
    size: int
    # As numpy has it. A bfloat16 is the upper half of a float.
    dtype: str
    # The relative error that counts as rounding; None for what must match exactly.
    tolerance: float | None = None


ElementName = Literal[
    "half",
    "bfloat16",
    "float",
    "double",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "bytes",
]
ELEMENT_TYPES = {
    "half": ElementType("half", 2, "<f2", 4e-3),
    "bfloat16": ElementType("bfloat16", 2, "<u2", 3e-2),
    "float": ElementType("float", 4, "<f4", 1e-5),
    "double": ElementType("double", 8, "<f8", 1e-11),
    **{f"int{8 * size}": ElementType("integer", size, f"<i{size}") for size in (1, 2, 4, 8)},
    **{f"uint{8 * size}": ElementType("integer", size, f"<u{size}") for size in (1, 2, 4, 8)},
    "bytes": ElementType("byte", 1, "u1"),
}
# In the order that the digest kernel has them.
FLOAT_TYPES: list[ElementName] = ["half", "bfloat16", "float", "double"]
