"""Why a source with a `main` would not build as it stands."""

import re
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from harness.adopt.symbols import without_literals
from harness.adopt.unit import Unit
from harness.model.settings import ToolchainName
from harness.project.libraries import LIBRARIES
from harness.text import shorten

_PLACEHOLDER = re.compile(r"\b(FIX_?ME|TO_?DO|XXX+|FILL_?(ME_?)?IN|YOUR[ _]CODE\w*|_{3,})\b|\?\?+")
# What is left where a comment or an ellipsis stands for code.
_GAP = re.compile(
    r"""
      [^=!<>\s] \s* = \s* (\.\.\.\s*)? (; | <\w)     # i = /* here */;
    | \s [-+/%] \s* ;                                # i = 1 + /* here */;
    | (?<=[;{}]) \s* \w+  \[ \s* \] \s* = \s* [\w(]  # a[/* here */] = b[i];
    | <<< \s* (\.\.\.\s*)? (, | >>>)                 # kernel<<<...>>>
    | \b (if|while) \s* \( \s* (\.\.\.\s*)? \)
    | [a-z] \( \s* , | , \s* , | ,\s*>>>             # copy(/* here */, b)
    | (?<=[;{}]) \s* \.\.\. \s* [;}\n]
    """,
    re.VERBOSE,
)
_GPU_CODE = re.compile(r"<<<|\b(__global__|(cuda|hip|cu|nvrtc)[A-Z]\w+|thrust|cub)\b")
_C = """
    assert complex ctype errno fenv float inttypes iso646 limits locale math omp setjmp signal stdalign stdarg stdatomic
    stdbool stddef stdint stdio stdlib stdnoreturn string tgmath time uchar wchar wctype
"""
_POSIX = """
    aio alloca byteswap cpuid cxxabi dirent dlfcn elf endian err error execinfo fcntl features fnmatch ftw getopt glob
    grp iconv ifaddrs langinfo libgen link malloc memory mqueue netdb poll pthread pwd regex sched search semaphore
    spawn strings syscall sysexits syslog termios threads ucontext unistd utime values wait wordexp [a-z0-9]+intrin
"""
_STANDARD = re.compile(rf"[a-z_]+|({'|'.join(_C.split())})\.h")
_SYSTEM = re.compile(
    rf"({'|'.join(_POSIX.split())})\.h|(arpa|asm|bits|experimental|ext|linux|net|netinet|parallel|sys|tr1)/.+"
)
# Headers that only some toolkits have are here too: their loss is what a release check is for.
_TOOLKIT: dict[ToolchainName, re.Pattern[str]] = {
    "cuda": re.compile(
        r"(cooperative_groups|crt|cub|cuda|nv|thrust)/.+"
        r"|(builtin_types|channel_descriptor|common_functions|cooperative_groups|cuComplex|cuda|cudaTypedefs"
        r"|cuda_(awbarrier\w*|bf16|device_runtime_api|fp\d+|occupancy|pipeline\w*|runtime|runtime_api|stdint)"
        r"|cuda_(surface|texture)_types|device_(atomic_functions|double_functions|functions|launch_parameters|types)"
        r"|driver_(functions|types)|host_(config|defines)|library_types|math_(constants|functions)|mma|sm_\d+_\w+"
        r"|(surface|texture|vector)_(\w*functions|types))\.h(pp)?"
    ),
    "hip": re.compile(r"hip/.+"),
}
# Libraries with more headers than are worth listing.
_FAMILIES = {
    "nvtx": re.compile(r"nvtx3/.+|nvToolsExt\w*\.h"),
    "curand": re.compile(r"curand_\w+\.h"),
    "cusolver": re.compile(r"cusolver[A-Z]\w+\.h"),
}


def obstacle(units: Sequence[Unit], generated: str) -> str | None:
    """`generated` is the text of a build file, which may make the headers that it names."""
    for unit in units:
        if gap := _gap(unit):
            return f"an exercise to fill in: {gap}"
        if absent := [header for header in unit.missing if Path(header).name not in generated]:
            return f"needs {absent[0]}, which is neither in the repository nor in a toolkit"
        if unit.errors:
            return f"stops at #error {shorten(unit.errors[0], 80)}"
    return None


def uses_gpu(units: Sequence[Unit], toolchain: ToolchainName) -> bool:
    headers = (header for unit in units for header in unit.provided)
    return any(is_from_toolkit(header, toolchain) for header in headers) or any(
        _GPU_CODE.search(without_literals(unit.text)) for unit in units
    )


def _gap(unit: Unit) -> str | None:
    code = without_literals(unit.code[unit.source])
    marks = (mark for mark in _PLACEHOLDER.finditer(code) if not _is_declared(mark[0], unit, code))
    # A branch for other toolkits or GPUs may never be compiled.
    mark = next((mark for mark in chain(marks, _GAP.finditer(code)) if mark[0] in without_literals(unit.certain)), None)
    if not mark:
        return None
    start = mark.end() - len(mark[0].lstrip())
    line = code[code.rfind("\n", 0, start) + 1 :].partition("\n")[0]
    return shorten(" ".join(line.split()).replace('""', '"…"'), 60)


def _is_declared(word: str, unit: Unit, code: str) -> bool:
    """A placeholder that is a macro, a constant or an enumerator compiles."""
    name = re.escape(word)
    return word in unit.macros or bool(re.search(rf"\benum\b[^;]*\b{name}\b|\b(int|auto)\s+{name}\s*=\s*\d", code))


def library_of(header: str) -> str | None:
    """The toolkit library that a header belongs to."""
    listed = (name for name, library in LIBRARIES.items() if header in library.headers)
    related = (name for name, family in _FAMILIES.items() if family.fullmatch(header))
    return next(listed, None) or next(related, None)


def is_from_toolkit(header: str, toolchain: ToolchainName) -> bool:
    if _TOOLKIT[toolchain].fullmatch(header):
        return True
    return toolchain == "cuda" and not _STANDARD.fullmatch(header) and library_of(header) is not None


def is_reserved(header: str, toolchain: ToolchainName) -> bool:
    """Whether the name means the compiler's header even in quotes, as "math.h" does and "error.h" does not."""
    return bool(_STANDARD.fullmatch(header)) or is_from_toolkit(header, toolchain)


def is_provided(header: str, toolchain: ToolchainName) -> bool:
    return bool(_SYSTEM.fullmatch(header)) or is_reserved(header, toolchain)
