"""A source file as the compiler would see it: its includes followed or known as the toolkit's, and no dead branch."""

import functools
import re
from dataclasses import dataclass, field
from pathlib import Path

from harness.adopt.conditions import PREDEFINED, Branch, holds
from harness.adopt.recipe import Recipe
from harness.adopt.tree import Tree, joined, nearest
from harness.model.settings import ToolchainName
from harness.project.libraries import library_of
from harness.readers.source import without_comments
from harness.text import lazy_regex

_DIRECTIVE = lazy_regex(r"^[ \t]*#[ \t]*(\w+)[ \t]*(.*)$", re.MULTILINE)
_HEADER = lazy_regex(r'"([^"]+)"|<([^>]+)>')
_DEFINITION = lazy_regex(r"(\w+)(\([^)]*\))?\s*(.*)")
_CONDITIONS = {
    "if": "{}",
    "ifdef": "defined {}",
    "ifndef": "!defined {}",
    "elif": "{}",
    "elifdef": "defined {}",
    "elifndef": "!defined {}",
    "else": "1",
}
_DEEPEST_INCLUDE = 100
_C = """
    assert complex ctype errno fenv float inttypes iso646 limits locale math omp setjmp signal stdalign stdarg stdatomic
    stdbool stddef stdint stdio stdlib stdnoreturn string tgmath time uchar wchar wctype
"""
_POSIX = """
    aio alloca byteswap cpuid cxxabi dirent dlfcn elf endian err error execinfo fcntl features fnmatch ftw getopt glob
    grp iconv ifaddrs langinfo libgen link malloc memory mqueue netdb poll pthread pwd regex sched search semaphore
    spawn strings syscall sysexits syslog termios threads ucontext unistd utime values wait wordexp [a-z0-9]+intrin
"""
_STANDARD = lazy_regex(rf"[a-z_]+|({'|'.join(_C.split())})\.h")
_SYSTEM = lazy_regex(
    rf"({'|'.join(_POSIX.split())})\.h|(arpa|asm|bits|experimental|ext|linux|net|netinet|parallel|sys|tr1)/.+"
)
# Headers that only some toolkits have are here too: their loss is what a release check is for.
_TOOLKIT: dict[ToolchainName, re.Pattern[str]] = {
    "cuda": lazy_regex(
        r"(cooperative_groups|crt|cub|cuda|nv|thrust)/.+"
        r"|(builtin_types|channel_descriptor|common_functions|cooperative_groups|cuComplex|cuda|cudaTypedefs"
        r"|cuda_(awbarrier\w*|bf16|device_runtime_api|fp\d+|occupancy|pipeline\w*|runtime|runtime_api|stdint)"
        r"|cuda_(surface|texture)_types|device_(atomic_functions|double_functions|functions|launch_parameters|types)"
        r"|driver_(functions|types)|host_(config|defines)|library_types|math_(constants|functions)|mma|sm_\d+_\w+"
        r"|(surface|texture|vector)_(\w*functions|types))\.h(pp)?"
    ),
    "hip": lazy_regex(r"hip/.+"),
}


@dataclass
class TranslationUnit:
    """`code` has what is compiled from each file; `certain` leaves out what only some toolkits or GPUs compile."""

    source: Path
    macros: dict[str, str | None]
    code: dict[Path, str] = field(default_factory=dict)
    certain: str = ""
    pragmas: list[str] = field(default_factory=list)
    provided: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    # The undefined macros that conditions ask after, and those of which one would avert an #error.
    tested: list[str] = field(default_factory=list)
    choices: list[str] = field(default_factory=list)
    include_dirs: list[Path] = field(default_factory=list)

    @functools.cached_property
    def text(self) -> str:
        """All code, with the bodies of macros."""
        return "\n".join([*self.code.values(), *filter(None, self.macros.values())])


def read_unit(tree: Tree, source: Path, recipe: Recipe, toolchain: ToolchainName) -> TranslationUnit:
    unit = TranslationUnit(source, {**PREDEFINED[toolchain], **recipe.macros})
    _Preprocessor(tree, unit, recipe.include_dirs, toolchain).read(source, certain=True, depth=0)
    return unit


@functools.lru_cache(maxsize=4096)
def _pieces(text: str) -> list[tuple[str, str]]:
    """Each directive with its argument, and between them each stretch of code under the directive ""."""
    code, *rest = _DIRECTIVE.split(without_comments(text.replace("\\\n", " ")))
    pieces = [("", code)]
    for directive, argument, following in zip(rest[0::3], rest[1::3], rest[2::3], strict=True):
        pieces += [(directive, argument.strip()), ("", following)]
    return pieces


@dataclass
class _Preprocessor:
    tree: Tree
    unit: TranslationUnit
    search: tuple[Path, ...]
    toolchain: ToolchainName

    def read(self, path: Path, *, certain: bool, depth: int) -> None:
        if path in self.unit.code or depth > _DEEPEST_INCLUDE:
            return
        self.unit.code[path] = ""
        branches: list[Branch] = []
        code, certain_code = [], []
        for directive, argument in _pieces(self.tree.text(path)):
            if directive in _CONDITIONS or directive == "endif":
                self._branch(branches, directive, argument)
                continue
            states = {branch.compiled for branch in branches}
            if False in states:
                continue
            surely = certain and None not in states
            if directive == "include":
                self._include(argument, path, certain=surely, depth=depth)
            elif directive:
                if directive == "error" and surely and branches and len(branches[-1].tested) > 1:
                    self.unit.choices += branches[-1].tested
                self._apply(directive, argument, certain=surely)
            else:
                code.append(argument)
                certain_code.append(argument if surely else "")
        self.unit.code[path] = "".join(code)
        self.unit.certain += "".join(certain_code)

    def _branch(self, branches: list[Branch], directive: str, argument: str) -> None:
        if directive.startswith("if"):
            branches.append(Branch())
        if branches and directive == "endif":
            branches.pop()
        elif branches:
            condition = _CONDITIONS[directive].format(argument)
            branches[-1].enter(holds(condition, self.unit.macros))
            names = re.findall(r"\b(?!defined\b)[A-Za-z]\w*", condition)
            tested = [name for name in names if name not in self.unit.macros]
            branches[-1].tested += tested
            self.unit.tested += tested

    def _apply(self, directive: str, argument: str, *, certain: bool) -> None:
        if directive == "define" and (definition := _DEFINITION.match(argument)):
            self.unit.macros[definition[1]] = definition[3] if certain else None
        elif directive == "undef":
            self.unit.macros.pop(argument, None)
        elif directive == "pragma":
            self.unit.pragmas.append(argument)
        elif directive == "error" and certain:
            self.unit.errors.append(argument)

    def _include(self, argument: str, includer: Path, *, certain: bool, depth: int) -> None:
        spelled = _HEADER.match(self.unit.macros.get(argument) or argument)
        if not spelled:
            return
        header = spelled[1] or spelled[2]
        if spelled[1] and self.tree.has(beside := joined(includer.parent, header)):
            self.read(beside, certain=certain, depth=depth + 1)
        elif folder := self._folder_with(header, includer, quoted=bool(spelled[1])):
            if folder not in self.unit.include_dirs:
                self.unit.include_dirs.append(folder)
            self.read(joined(folder, header), certain=certain, depth=depth + 1)
        elif is_provided(header, self.toolchain) or library_of(header):
            self.unit.provided.append(header)
        elif certain:
            self.unit.missing.append(header)

    def _folder_with(self, header: str, includer: Path, *, quoted: bool) -> Path | None:
        """An include folder that the repository names, or else the nearest that would do."""
        named = [folder for folder in self.search if self.tree.has(joined(folder, header))]
        if library_of(header) == "gtest":
            # A copy in the repository would need its sources built too.
            return None
        if named or (is_reserved if quoted else is_provided)(header, self.toolchain):
            return next(iter(named), None)
        matches = self.tree.ending_in(header)
        folder = nearest(matches, includer).parents[len(Path(header).parts) - 1] if matches else None
        return folder if folder and folder.is_relative_to(self.tree.root) else None


def is_from_toolkit(header: str, toolchain: ToolchainName) -> bool:
    if _TOOLKIT[toolchain].fullmatch(header):
        return True
    return toolchain == "cuda" and not _STANDARD.fullmatch(header) and library_of(header) not in (None, "gtest")


def is_reserved(header: str, toolchain: ToolchainName) -> bool:
    """Whether the name means the compiler's header even in quotes, as "math.h" does and "error.h" does not."""
    return bool(_STANDARD.fullmatch(header)) or is_from_toolkit(header, toolchain)


def is_provided(header: str, toolchain: ToolchainName) -> bool:
    return bool(_SYSTEM.fullmatch(header)) or is_reserved(header, toolchain)
