"""Whether a program uses managed memory. It is a best effort that errs towards yes."""

import re
from collections.abc import Iterable

from harness.text import lazy_regex

SYMBOLS = ("cudaMallocManaged", "cuMemAllocManaged", "__cudaRegisterManagedVar")

_LITERAL = lazy_regex(r'R"([^\s(]{0,16})\(.*?\)\1"|"(?:\\.|[^"\\\n])*"|\'(?:\\.|[^\'\\\n])\'', re.DOTALL)
# The linker sees these, and knows better than a scan what `#if` left out.
_LINKED = lazy_regex(
    r"\b(?:(?:cuda|hip)MallocManaged|cuMemAllocManaged|__managed__|universal_(?:vector|allocator|memory_resource)"
    r"|managed_memory_resource)\b"
)
# A managed pool is made by the same calls as any other.
_POOL = lazy_regex(r"\b(?:(?:cuda|hip)MemAllocationTypeManaged|CU_MEM_ALLOCATION_TYPE_MANAGED)\b")
# Where code is found or compiled as the program runs, a name inside a string counts too.
_LATE_BINDING = lazy_regex(
    r"\b(?:dlv?sym|(?:cu|hip)GetProcAddress\w*|cudaGetDriverEntryPoint\w*|(?:nv|hip)rtcCreateProgram)\b"
)


def uses_managed_memory(symbols: frozenset[str] | None, sources: Iterable[str]) -> bool:
    """`sources` are the project's own files, less their comments."""
    if symbols:
        return True
    text = "\n".join(sources)
    if "managed" not in text.lower() and "universal_" not in text:
        return False
    code = _LITERAL.sub('""', text)
    if _POOL.search(code) or (_LATE_BINDING.search(code) and _LINKED.search(text)):
        return True
    return symbols is None and bool(_LINKED.search(code))
