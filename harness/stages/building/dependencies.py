"""Makes the preprocessor and the linker list the files that they read, directly or under Make and CMake."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from msgspec import Struct

from harness.machine.toolkits.toolkit import Toolkit, shim_script
from harness.text import decode_output, lazy_regex, split_lines

# Every program refers to it, so its absence from a trace means that the linker was not traced.
_ALWAYS_REFERENCED = "main"
_REFERENCE = lazy_regex(r"^(.*): reference to (\w+)$", re.MULTILINE)
# NVIDIA's own libraries name everything that they could ever use.
_VENDOR_LIBRARY = lazy_regex(
    r"/lib(?:cu(?:da|dart|dadevrt)(?:_static)?|(?:cu(?:blas|fft|rand|solver|sparse)|npp|nvrtc)\w*)\.(?:a\(|so)"
)
_RULE_WORD = lazy_regex(r"(?:\\[ #]|[^\s])+")
# An option that has Make tell each command of a rule what its target is.
EXPORTING_TARGETS = "--eval=export CUDA_EVIDENCE_TARGET=$$@"
_REAL_NAMES = {"cc": "gcc", "gcc": "gcc", "c++": "g++", "g++": "g++"}


def header_tracing(listing: Path) -> tuple[list[str], dict[str, str]]:
    """A prefix for a command, and the environment in which gcc and clang append the headers they read to a file."""
    prefix, name = [], str(listing)
    if " " in name:
        # gcc ends the file's name at the first space, so it is handed the file already open.
        prefix, name = ["sh", "-c", 'exec "$@" 9>>"$0"', name], "/dev/fd/9"
    return prefix, {"SUNPRO_DEPENDENCIES": name, "CC_PRINT_HEADERS": "1", "CC_PRINT_HEADERS_FILE": f"{listing}.clang"}


def traced_headers(listing: Path) -> set[str] | None:
    """None where no compiler wrote the list."""
    by_clang = Path(f"{listing}.clang")
    headers = prerequisites(listing) if listing.is_file() else set()
    if by_clang.is_file():
        headers.update(split_lines(os.fsdecode(by_clang.read_bytes())))
    return headers or None


def prerequisites(rules: Path) -> set[str]:
    """The right-hand sides of a file of Make rules."""
    words = set(_RULE_WORD.findall(os.fsdecode(rules.read_bytes()))) - {"\\"}
    return {re.sub(r"\\([ #])|\$(\$)", r"\1\2", word) for word in words if not word.endswith(":")}


def linker_options(symbols: Iterable[str]) -> list[str]:
    return ["--trace", *(f"--trace-symbol={symbol}" for symbol in (_ALWAYS_REFERENCED, *symbols))]


def linked_files(log: str) -> set[str]:
    """The objects and libraries in a linker's trace. Older linkers write `-lm (path)` and `(archive)member`."""
    pattern = r"^(?:-l\S+ )?\(?([^\s(][^():\n]*\.(?:o|a|so[.\d]*))(?:\).*|\(.*\))?$"
    return set(re.findall(pattern, log, re.MULTILINE))


def used_symbols(log: str, symbols: Iterable[str]) -> frozenset[str] | None:
    """Which traced symbols the program's own code names; None where there is no trace."""
    mentions = _REFERENCE.findall(log)
    if all(symbol != _ALWAYS_REFERENCED for _, symbol in mentions):
        return None
    return frozenset(symbol for file, symbol in mentions if not _VENDOR_LIBRARY.search(file)) & frozenset(symbols)


class Call(Struct, frozen=True):
    """A call of the host compiler, by the build or by nvcc. `target` is that of its Make rule, if it has one."""

    folder: Path
    target: str
    # Every word that may be a file that it read.
    files: frozenset[str]


class Command(Struct, frozen=True):
    """A Make rule's call of any compiler, as the rule spelled it. `name` is that of its note."""

    name: str
    folder: Path
    compiler: str
    target: str
    # The variables from which compilers take options and search paths.
    environment: str
    words: list[str]
    log: str


def command_shim(shims: Path, *, dry: bool) -> str:
    return shim_script(Path(__file__).with_name("command_shim.sh"), {"calls": str(shims), "dry": "yes" * dry})


def read_commands(shims: Path) -> Iterator[Command]:
    for note in sorted(shims.glob("*.command"), key=lambda path: path.stat().st_mtime_ns):
        folder, compiler, target, env, *words = os.fsdecode(note.read_bytes()).removesuffix("\n").split("\n")
        streams = filter(Path.is_file, (Path(f"{note}.out"), Path(f"{note}.err")))
        log = decode_output(b"\n".join(path.read_bytes() for path in streams))
        yield Command(note.name, Path(folder), compiler, target, env, words, log)


def host_shims(toolkit: Toolkit, shims: Path, mirror: Path, linker_options: Sequence[str]) -> dict[Path, str]:
    """Shell scripts by their paths."""
    settings = {
        "PATH": toolkit.env.get("PATH", ""),
        "calls": str(shims),
        "mirror": str(mirror),
        "tracing": ",".join(["-Wl", *linker_options]),
    }
    script = shim_script(Path(__file__).with_name("host_shim.sh"), settings)
    return {shims / name: f"real={real}\n{script}" for name, real in _REAL_NAMES.items()}


def read_calls(shims: Path) -> list[Call]:
    calls = []
    for note in shims.glob("*.call"):
        folder, target, *words = os.fsdecode(note.read_bytes()).split("\0")
        lists = [note.with_suffix(".d"), *(Path(folder, name) for name in _own_header_lists(words))]
        headers = [header for path in lists if path.is_file() for header in prerequisites(path)]
        calls.append(Call(Path(folder), target, frozenset([*words, *headers]) - {""}))
    return calls


def _own_header_lists(words: list[str]) -> list[str]:
    """Given -MD, gcc writes its list where the build wants it, and nowhere else."""
    if "-MD" not in words and "-MMD" not in words:
        return []
    values = dict(pairwise(words))
    outputs = [values["-o"]] if "-o" in values else [Path(word).name for word in words if "." in word[1:]]
    return [values["-MF"]] if "-MF" in values else [f"{name.rpartition('.')[0] or name}.d" for name in outputs]
