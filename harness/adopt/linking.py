"""Which other sources a loose program needs, by the symbols that nm lists in their compiled objects."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from msgspec import Struct

from harness.adopt.recipe import Recipe
from harness.adopt.tree import nearest
from harness.adopt.unit import Preprocessor, TranslationUnit
from harness.project.packages import package_of
from harness.readers.source import without_literals
from harness.stages.building.builder import scratch_folder
from harness.text import decode_output, lazy_regex

_COMPILING = ("-arch=compute_90", "--expt-relaxed-constexpr", "-w", "--keep")
_IN_PTX = lazy_regex(
    r"^\.(extern|visible|weak) \.(?:func(?:\s*\([^)]*\))?|entry|(?:global|const)(?: [.\d]\w*)*)\s+(\w+)", re.M
)
_BUILT_IN = {"vprintf", "malloc", "free", "__assertfail"}
_PROTOTYPE = lazy_regex(r"\b(?!return\b|else\b)\w+[\s*&>]+(\w+)\s*\([^;{}]*\)\s*;")
# These two only save compiling what cannot matter.
_MAY_DEFINE = lazy_regex(r"\b(?!(?:if|for|while|switch|catch)\b)(\w+)\s*\((?:[^;{}()]|\([^()]*\))*+\)[^;{}():]*[{:]")
_MAY_LAUNCH = lazy_regex(r"__(?:global|device)__[^;{]*\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*+\})*?(?:\{[^}]*)?<<<")


class _Symbols(Struct, frozen=True):
    defined: set[str]
    wanted: set[str]
    wanted_on_device: set[str]


class Linker:
    def __init__(self, preprocessor: Preprocessor) -> None:
        self._preprocessor = preprocessor
        self._known: dict[object, _Symbols | None] = {}

    def companion(
        self, units: Sequence[TranslationUnit], recipe: Recipe, candidates: Iterable[TranslationUnit]
    ) -> tuple[Path, bool] | None:
        """The nearest candidate that defines something which the units lack, and whether nm confirmed that."""
        text = "\n".join(unit.text for unit in units)
        words, variables = _words(text), _words(" ".join(re.findall(r'\bextern\b[^;(){"]*;', text)))
        offers = [(each, _functions(each.text) & words | _words(each.text) & variables) for each in candidates]
        if not (offers := [(each, names) for each, names in offers if names]):
            return None
        # Only what nvcc cannot compile, such as HIP, is matched by the names in its text.
        own = [self._symbols(unit, recipe) for unit in units]
        compiled = list(filter(None, own))
        lacking = set().union(*(each.wanted for each in compiled)).difference(*(each.defined for each in compiled))
        assumed = set().union(*(_functions(unit.text) for unit, each in zip(units, own, strict=True) if not each))
        supplied, declared, guessed = {}, set(_PROTOTYPE.findall(text)), set()
        for each, offered in offers:
            likely = _named_in(lacking, _words(each.text)) if own[0] else declared
            names = offered & likely - assumed
            if names and own[0] and (symbols := self._symbols(each, recipe)):
                supplied[each.source] = len(symbols.defined & lacking)
            elif each.errors or not own[0]:
                supplied[each.source] = len(names)
                guessed.add(each.source)
        if not (useful := [source for source, number in supplied.items() if number]):
            return None
        chosen = nearest(useful, units[0].source, supplied)
        return chosen, chosen not in guessed

    def needs_device_linking(self, units: Sequence[TranslationUnit], recipe: Recipe) -> bool:
        for unit in units:
            launches = bool(_MAY_LAUNCH.search(unit.text)) or "cudaLaunchDevice" in unit.text
            if launches or (len(units) > 1 and re.search(r"__(device|constant|managed)__", unit.text)):
                symbols = self._symbols(unit, recipe)
                if symbols.wanted_on_device if symbols else launches:
                    return True
        return False

    def _symbols(self, unit: TranslationUnit, recipe: Recipe) -> _Symbols | None:
        options = [flag for flag in recipe.flags if flag.startswith(("-D", "-U", "-std="))]
        if (key := (unit.source, *options)) not in self._known:
            options += ["-x=cu"] * ("__global__" in unit.text) + ["-std=c++20"] * unit.needs_cpp20
            is_hip = any(header.startswith("hip/") for header in unit.headers)
            is_hopeless = is_hip or unit.errors or not all(map(package_of, unit.missing))
            self._known[key] = None if is_hopeless else self._compile(unit, options)
        return self._known[key]

    def _compile(self, unit: TranslationUnit, options: list[str]) -> _Symbols | None:
        with scratch_folder(self._preprocessor.probe.work) as scratch:
            main, output = scratch / f"main{unit.source.suffix}", str(scratch / "main.o")
            done = self._preprocessor.compile(unit, [*_COMPILING, f"--keep-dir={scratch}", *options], main)
            if not done or done.exit != 0:
                return None
            listing = decode_output(self._preprocessor.run(["nm", "--extern-only", "--portability", output], ()).stdout)
            in_ptx = [pair for path in scratch.glob("*.ptx") for pair in _IN_PTX.findall(path.read_text("latin-1"))]
        on_host = re.findall(r"^(\S+) (\w)", listing, re.MULTILINE)
        on_device = {name for kind, name in in_ptx if kind == "extern"} - _BUILT_IN
        defined = {name for name, kind in on_host if kind != "U"} | {name for kind, name in in_ptx if kind != "extern"}
        return _Symbols(defined, {name for name, kind in on_host if kind == "U"} | on_device, on_device)


def _named_in(symbols: Iterable[str], words: set[str]) -> set[str]:
    """The identifiers of those symbols whose outermost name is among the words, and is not the standard library's."""
    names = set()
    for symbol in symbols:
        parts = [symbol[each.end() :][: int(each[0])] for each in re.finditer(r"\d+", symbol)]
        parts = parts if symbol.startswith("_Z") else [symbol]
        if parts and parts[0] in words and not re.match(r"_Z[A-Z]*S[a-z]", symbol):
            names.update(parts)
    return names


@cache
def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", without_literals(text))) - {"extern", "const", "int", "float", "__shared__"}


@cache
def _functions(text: str) -> set[str]:
    return set(_MAY_DEFINE.findall(without_literals(text)))
