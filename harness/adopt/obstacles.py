"""Why a source would not build as it stands."""

import re
from collections.abc import Sequence
from pathlib import Path

from harness.adopt.unit import TranslationUnit
from harness.project.libraries import library_of
from harness.project.packages import package_of
from harness.readers.source import without_literals
from harness.text import lazy_regex, shorten

_PLACEHOLDER = lazy_regex(r"\b(FIX_?ME|TO_?DO|XXX+|FILL_?(ME_?)?IN|YOUR[ _]CODE\w*|_{3,})\b|\?\?+")
# What is left where a comment or an ellipsis stands for code.
_GAP = lazy_regex(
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
_ADVICE = {
    ("pybind11/", "Python.h"): "; build it with a command case that names toolkits",
    ("mpi.h",): '; write its case by hand, with packages = ["openmpi"]',
}
_GPU_HEADER = lazy_regex(r"(cooperative_groups|cub|cuda|hip|thrust)/.+|(cuda(_runtime\w*|_[bf][fp]\d+)?|cuComplex)\.h")
_GPU_CODE = lazy_regex(r"<<<|\b(__global__|(cuda|hip|cu|cudnn|nccl|nvrtc)[A-Z]\w+|thrust|cub|cute|cutlass)\b")


def obstacle(units: Sequence[TranslationUnit], generated: str, *, with_packages: bool) -> str | None:
    """`generated` is the text of a build file, which may make the headers that it names."""
    for unit in units:
        absent = [header for header in unit.missing if Path(header).name not in generated]
        of_torch = [header for header in unit.headers if library_of(header) == "torch"]
        if of_torch and unit.has_main:
            return f"links libtorch for {of_torch[0]}; build it with a command case that names toolkits"
        absent = [header for header in absent if not (of_torch and header.startswith(("pybind11/", "Python.h")))]
        if absent := [header for header in absent if not (with_packages and package_of(header))]:
            advice = next((text for start, text in _ADVICE.items() if absent[0].startswith(start)), "")
            return f"needs {absent[0]}, which is neither in the repository nor in a toolkit{advice}"
        if unit.errors:
            return f"stops at {shorten(unit.errors[0][1], 87)}"
    return None


def uses_gpu(units: Sequence[TranslationUnit]) -> bool:
    headers = [header for unit in units for header in unit.headers]
    if any(map(_GPU_HEADER.fullmatch, headers)) or set(map(library_of, headers)) - {None, "gtest", "openmp"}:
        return True
    return any(_GPU_CODE.search(without_literals(unit.text)) for unit in units)


def expected_gap(units: Sequence[TranslationUnit]) -> list[dict[str, str]]:
    """For an exercise to fill in, the `expect` of its case. It names the errors, where nvcc can give them here."""
    errors = [unit.compile_errors() for unit in units if _has_gap(unit)]
    named = [{"stage": "build", "error": error} for error in sorted(set().union(*errors))]
    return named if all(errors) else [{"stage": "build"}]


def _has_gap(unit: TranslationUnit) -> bool:
    code = without_literals(unit.code[unit.source])
    return bool(_GAP.search(code)) or not all(_is_declared(mark[0], unit, code) for mark in _PLACEHOLDER.finditer(code))


def _is_declared(word: str, unit: TranslationUnit, code: str) -> bool:
    """A placeholder that is a macro, a constant or an enumerator compiles."""
    name = re.escape(word)
    return word in unit.macros or bool(re.search(rf"\benum\b[^;]*\b{name}\b|\b(int|auto)\s+{name}\s*=\s*\d", code))
