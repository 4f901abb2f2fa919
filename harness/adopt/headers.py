"""Which headers a toolkit and its host compiler bring with them."""

import re

from harness.model.settings import ToolchainName
from harness.project.libraries import LIBRARIES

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
