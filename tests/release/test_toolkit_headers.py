"""Diagnoses from the toolkits' own headers, and whether every name that they lose gets an answer."""

import re
from itertools import pairwise

import pytest

from harness.machine.packages.install import install
from harness.machine.toolkits.locked import folder_name
from harness.model.records import Diagnostic
from harness.progress import Progress
from harness.project.locks import CUDA_TREE, locked_versions, toolkit_lock
from harness.release.breaks import Breaks, known_breaks
from harness.release.diagnosis import diagnose
from harness.release.toolkit_headers import (
    declarations,
    header_lookup,
    header_to_include,
    headers_in,
)
from tests.machine.toolkits.compilers import compiler
from tests.projects import REPOSITORY

pytestmark = pytest.mark.compiler

HEADER_PACKAGES = r"cccl|cudart-dev_|cuda-runtime$|crt-dev|cuda-crt$|nvtx-dev|nvidia-nvtx|cufft-dev|nvidia-cufft"
PRIVATE_HEADER = r"(?:^|/)(?:detail|crt|nvtxDetail|agent|dispatch|specializations|__\w+)(?:/|$)"
# The namespaces that programs use, and the members of the C structures. A class's private members look like the rest.
PUBLIC_NAME = (
    r"(?:cub::|thrust::(?:async::|cuda::|mr::)?|cuda::(?:std::|mr::|ptx::)?|nvtx3::|(?:cuda[A-Z]|CU)\w+::)?[A-Za-z]\w*"
)
# Include guards, padding, a library's own macros and helpers, and what the reader mistakes for a name.
NO_INTERFACE = (
    r".*(?:_H_|::reserved\d*|_DETAIL_.*|_ptsz|_st|_v1|_MUTEX|_ABI_.*|_TYPE_MAX|::\w+_MACRO_SUBSTITUTION|\bvoid)"
    r"|THRUST_(?:OPTIONAL|DEFINE|\w+_FUNCTOR_VOID)_\w+|CUB_(?:CAT_|COMP_DEPR_\w+|TE?MP_\w+)|NVTX_V2_\w+|WIN32_\w+"
    r"|cub::(?:(?:Make)?BinaryFlip|EmptyKernel|IterateThreadStore|ValueCache|va_printf)"
    r"|disable_sized_sentinel_for|proclaims_copyable_arguments|ATOMIC_\w+|(?:cuda::std::)?\w+_semaphore"
    r"|cuda::std::(?:iter_move|man[hl]?|sign|release|(?:try_)?acquire\w*)|(?:\w+_(?:st|v1)|cudaLaunchParams)::\w+"
)


def error_for(name):
    scope, _, word = name.rpartition("::")
    if name.startswith("<"):
        return Diagnostic(message=f"{name[1:-1]}: No such file or directory")
    return Diagnostic(
        message=f'namespace "{scope}" has no member "{word}"' if scope else f'identifier "{word}" is undefined'
    )


def diagnosis_of(name, version, lookup):
    [diagnosis] = diagnose([error_for(name)], version, lambda file, line: None, lookup)
    return diagnosis


@pytest.fixture
def without_rules(monkeypatch):
    """The real headers of 12.6 and 13.0, and no table of known breaks."""
    monkeypatch.setattr("harness.release.diagnosis.known_breaks", lambda: Breaks([], known_breaks().headers))
    compiler("12.6"), compiler("13.0")
    installed = header_lookup(REPOSITORY)

    def lookup(name):
        return {version: found for version, found in installed(name).items() if version in ("12.6", "13.0")}

    return lambda name, version: diagnosis_of(name, version, lookup)


def test_a_lost_name_gets_its_last_version_and_its_deprecation(without_rules):
    found = without_rules("cudaThreadExit", "13.0")
    assert found.rule == "lost-name" and "#if CUDART_VERSION >= 13000" in found.replacement
    assert "CUDA 12.6 is the last that has cudaThreadExit" in found.history and "cudaDeviceReset" in found.history


@pytest.mark.parametrize("name", ["<cub/grid/grid_barrier.cuh>", "cudaDeviceProp::clockRate", "thrust::identity"])
def test_headers_fields_and_templates_are_found_too(without_rules, name):
    assert without_rules(name, "13.0").title == f"{name} was removed"


def test_a_name_that_is_still_there_gets_its_header(without_rules):
    assert (
        without_rules("thrust::distance", "13.0").replacement == "add #include <thrust/distance.h> for thrust::distance"
    )
    assert "<cuda/functional>" in without_rules("cuda::maximum", "13.0").replacement


def test_a_name_of_a_later_toolkit_gets_a_guard(without_rules):
    assert "only under #if CUDART_VERSION >= 13000" in without_rules("cuda::maximum", "12.6").replacement


@pytest.mark.parametrize("name", ["cudaNothing", "count", "cub::Nothing", "<own.h>", "<cuda_runtime.h>"])
def test_the_headers_do_not_explain_a_mistake_away(without_rules, name):
    assert without_rules(name, "13.0").rule is None


def include_folder(version):
    """The packages with headers alone, which are a hundredth of a toolkit."""
    lock = toolkit_lock(version, None)
    packages = [each for each in (*lock["core"], *lock["cufft"]) if re.search(HEADER_PACKAGES, each.name)]
    return install(folder_name(version, "headers"), packages, Progress(), title=version) / CUDA_TREE / "include"


def names_in(folder):
    """All that it declares, with the words of each deprecation, and the part of that which is public."""
    declared, public = {}, set()
    for header, path in headers_in(folder).items():
        names = declarations(header, path.read_bytes())
        declared |= {name: words for name, words in {f"<{header}>": "", **names}.items() if not declared.get(name)}
        if not re.search(PRIVATE_HEADER, shown := header_to_include(folder, header)):
            public |= {f"<{shown}>", *(name for name in names if re.fullmatch(PUBLIC_NAME, name))}
    return declared, {name for name in public if not re.fullmatch(NO_INTERFACE, name)}


@pytest.mark.full
def test_every_name_that_a_locked_toolkit_loses_gets_an_answer():
    """An answer is a rule of breaks.toml, or the words of the name's own deprecation."""
    folders = {version: include_folder(version) for version in locked_versions()}
    names = {version: names_in(folder) for version, folder in folders.items()}
    lost = {(name, old, new) for old, new in pairwise(folders) for name in names[old][1].difference(names[new][0])}
    assert {
        ("cub::Max", "12.9", "13.0"),
        ("CUFFT_PARSE_ERROR", "12.9", "13.0"),
        ("<nvToolsExt.h>", "12.8", "12.9"),
    } < lost
    unanswered = [
        f"{name} in {new}"
        for name, old, new in sorted(lost)
        if not diagnosis_of(name, new, lambda name: {}).rule and not names[old][0][name]
    ]
    print(f"{len(lost)} names were lost")
    assert not unanswered, "\n".join(unanswered)
