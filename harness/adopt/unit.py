"""A source file as nvcc's preprocessor gives it: includes followed, dead branches gone, and macros unexpanded."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from pathlib import Path

from harness.adopt.recipe import Recipe
from harness.adopt.tree import Tree, is_file, joined, nearest
from harness.errors import HarnessError, Unavailable, caught
from harness.files import cache_folder
from harness.machine.runners.base import Completed
from harness.model.cell import Cell, ToolkitSpec
from harness.model.settings import Case, ToolchainName
from harness.project.libraries import library_of
from harness.project.packages import package_of
from harness.readers.diagnostics import read_diagnostics
from harness.readers.source import without_comments, without_literals
from harness.stages.building.builder import scratch_folder
from harness.stages.building.probes import ToolkitProbe
from harness.text import decode_output, last_line, lazy_regex

_OPTIONS: dict[ToolchainName, tuple[str, ...]] = {
    "cuda": ("-x=cu", "-arch=sm_75"),
    "hip": ("-x=c++", "-U__NVCC__", "-D__HIP__", "-D__HIPCC__", "-D__HIP_PLATFORM_AMD__"),
}
_PLAIN = Case(name="init")
_LINE_MARKER = lazy_regex(r'^# \d+ "(.*)"[ \d]*\n', re.MULTILINE)
_INCLUDE = lazy_regex(r'^#include (["<])(.+)[">]', re.MULTILINE)
_DEFINITION = lazy_regex(r"^#define (\w+)(?:\([^)]*\))? ?(.*)", re.MULTILINE)
_DIRECTIVE = lazy_regex(r"^#(?:include|define|undef) .*", re.MULTILINE)
_NOT_FOUND = lazy_regex(r"fatal error: (.+): No such file or directory")
_TEST = lazy_regex(r"^[ \t]*(?:TYPED_)?TEST(?:_[FP])?\s*\(", re.MULTILINE)
_MAIN = lazy_regex(r"(?:^|\b(?:int|void|auto)\s+)main\s*\([^;{}]*\)[^;{}]*\{", re.MULTILINE)
_CPP20_HEADERS = {"barrier", "bit", "concepts", "format", "latch", "numbers", "ranges", "source_location", "span"}
# Only some toolkits have some of these, and their loss is what a release check is for.
_OF_CUDA = lazy_regex(r"(cooperative_groups|crt|cub|cuda|nv|thrust)/.+|cuda_fp\d+\.h")
# The C library has these too, but in quotes they mean a repository's own.
_OFTEN_OWN = {"err.h", "error.h", "features.h", "link.h", "memory.h", "search.h", "values.h"}


@dataclass
class TranslationUnit:
    """`code` has what is compiled from each of the repository's files, and `headers` all that those include."""

    source: Path
    code: dict[Path, str]
    macros: dict[str, str] = field(default_factory=dict)
    headers: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    # Each #error that is reached, after the text of its file up to there.
    errors: list[tuple[str, str]] = field(default_factory=list)
    include_dirs: list[Path] = field(default_factory=list)
    # Compiles it, which is slow, and gives the first error of each line.
    compile_errors: Callable[[], list[str]] = field(default=list, compare=False)

    @cached_property
    def text(self) -> str:
        """All code, with the bodies of macros."""
        return "\n".join([*self.code.values(), *self.macros.values()])

    @cached_property
    def has_main(self) -> bool:
        return bool(_MAIN.search(without_literals(self.text)))

    @cached_property
    def starts(self) -> bool:
        """Whether it has a `main`, or tests for GoogleTest's."""
        return self.has_main or ("gtest" in map(library_of, self.headers) and bool(_TEST.search(self.text)))

    @property
    def needs_cpp20(self) -> bool:
        return not _CPP20_HEADERS.isdisjoint(self.headers)


class Preprocessor:
    def __init__(self, tree: Tree, probe: ToolkitProbe, toolkit: ToolkitSpec) -> None:
        self.tree, self.probe, self.toolkit = tree, probe, toolkit
        self._units: dict[object, TranslationUnit] = {}

    def run(self, argv: Sequence[str], folders: Sequence[Path], case: Case = _PLAIN) -> Completed:
        """nvcc hands its options to a shell and splits them at commas, so include `folders` go by the environment."""
        cell = Cell(case, self.toolkit, None)
        searched = [*map(str, folders), self.probe.toolkit(cell).env.get("CPATH")]
        return self.probe.run(cell, argv, {"CPATH": ":".join(filter(None, searched))})

    def read(self, source: Path, recipe: Recipe, toolchain: ToolchainName) -> TranslationUnit:
        options = (*_OPTIONS[toolchain], *(flag for flag in recipe.flags if flag.startswith(("-D", "-U", "-std="))))
        if (key := (source, options, recipe.include_dirs)) not in self._units:
            with scratch_folder(self.probe.work) as scratch:
                # So deep that a name which starts with `..` stays inside.
                unit = self._read(source, options, list(recipe.include_dirs), scratch.joinpath(*"abcdef"))
            unit.missing = [name for name in unit.missing if not (toolchain == "hip" and name.startswith("hip/"))]
            if toolchain == "cuda":
                unit.compile_errors = cache(partial(self._compile_errors, unit, options))
            self._units[key] = unit
        return self._units[key]

    def compile(self, unit: TranslationUnit, options: Sequence[str], main: Path) -> Completed | None:
        """Into an object beside `main`, a scratch file that includes the unit. None where a library cannot be had."""
        libraries = sorted(set(filter(None, map(library_of, unit.headers))))
        packages = sorted(set(filter(None, map(package_of, unit.missing))))
        main.write_text(f"#include <{unit.source}>\n", encoding="utf-8")
        argv = ["nvcc", "-dc", "--extended-lambda", *options, str(main), "-o", str(main.with_suffix(".o"))]
        case = Case(name="init", libraries=tuple(libraries), packages=tuple(packages))
        done = caught(self.run, argv, unit.include_dirs, case)
        return None if isinstance(done, HarnessError) else done

    def _compile_errors(self, unit: TranslationUnit, options: Sequence[str]) -> list[str]:
        with scratch_folder(self.probe.work) as scratch:
            done = self.compile(replace(unit, missing=[]), options, scratch / "main.cu")
        log = decode_output(done.stderr) if done else ""
        errors = {(each.file, each.line): each.message for each in reversed(read_diagnostics(log)[0]) if each.line}
        return [] if _NOT_FOUND.search(log) else sorted({text.partition("\n")[0] for text in errors.values()})

    def _read(self, source: Path, options: Sequence[str], folders: list[Path], empty: Path) -> TranslationUnit:
        """A header that is not found is looked for in the repository, or else stood in for by an empty file."""
        absent: list[str] = []
        empty.mkdir(parents=True)
        (main := empty.parent / "main.cu").write_text(f"#include <{source}>\n" * is_file(source), encoding="utf-8")
        while True:
            done = self.run(["nvcc", "-E", "-Xcompiler=-fdirectives-only,-dI", *options, str(main)], [*folders, empty])
            log = decode_output(done.stderr)
            if done.exit is None or not (done.stdout or read_diagnostics(log)[0]):
                raise Unavailable(f"nvcc could not read {self.tree.name(source)}: {last_line(log)}", "see `doctor`")
            unit = self._unit(source, decode_output(done.stdout), log, folders)
            header = match[1] if (match := _NOT_FOUND.search(log)) else ""
            wanted = [header, *_OFTEN_OWN.intersection(name for name in unit.headers if self._is_quoted(name, unit))]
            if more := [each for name in wanted if (each := self._folder_with(name, source)) and each not in folders]:
                folders += more
            elif header and header not in absent and joined(empty, header).is_relative_to(empty.parents[5]):
                absent.append(header)
                joined(empty, header).parent.mkdir(parents=True, exist_ok=True)
                joined(empty, header).touch()
            else:
                if header or not done.stdout:
                    unit.code[source] = without_comments(self.tree.text(source))
                names = dict.fromkeys(filter(None, [*absent, header]))
                unit.missing = [name for name in names if not (library_of(name) or _OF_CUDA.fullmatch(name))]
                return unit

    def _is_quoted(self, header: str, unit: TranslationUnit) -> bool:
        return header in _OFTEN_OWN and any(f'"{header}"' in self.tree.text(path) for path in unit.code)

    def _folder_with(self, header: str, source: Path) -> Path | None:
        matches = self.tree.ending_in(header) if header and not library_of(header) else []
        folder = nearest(matches, source).parents[len(Path(header).parts) - 1] if matches else None
        return folder if folder and folder.is_relative_to(self.tree.root) else None

    def _unit(self, source: Path, text: str, log: str, folders: list[Path]) -> TranslationUnit:
        toolkit = str(cache_folder() / "toolkits")

        @cache
        def own_path(spelled: str) -> Path | None:
            path = joined(self.tree.root, spelled.replace('\\"', '"'))
            is_own = any(map(path.is_relative_to, [source.parent, *folders])) or path in self.tree.ending_in(path.name)
            return path if is_own and is_file(path) and not spelled.startswith(toolkit) else None

        texts = {source: ""}
        _, *pieces = _LINE_MARKER.split(text)
        for spelled, piece in zip(pieces[::2], pieces[1::2], strict=True):
            if path := own_path(spelled):
                texts[path] = texts.get(path, "") + piece
        unit = TranslationUnit(source, {})
        for path, written in texts.items():
            code = without_comments(written)
            unit.code[path] = _DIRECTIVE.sub("", code)
            unit.macros |= _DEFINITION.findall(code)
            for opening, header in _INCLUDE.findall(code):
                unit.headers.append(header)
                if opening == "<" or not is_file(joined(path.parent, header)):
                    unit.include_dirs += [each for each in folders if joined(each, header) in texts][:1]
        for error in read_diagnostics(log)[0]:
            if error.message.startswith("#error") and (path := own_path(error.file or "")):
                before = self.tree.text(path).split("\n")[: error.line]
                unit.errors.append(("\n".join(before), error.message))
        return unit
