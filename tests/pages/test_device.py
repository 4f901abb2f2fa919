"""Machine code and sanitizer reports, as an H100 gave them."""

import shutil

import pytest
from msgspec.structs import replace

from harness.errors import UsageError
from harness.evidence.store import EvidenceStore
from harness.model.records import SanitizerError, SanitizerReport
from harness.model.verdicts import Stage
from harness.pipeline.error_lines import error_lines
from tests.pages.sites import shown
from tests.projects import REPOSITORY

PAGE = "cuda/transpose/README.md"


@pytest.fixture
def transpose(project):
    for name in ("cuda/transpose", "evidence/transpose"):
        shutil.copytree(REPOSITORY / name, project.root / name)
    shutil.copy(REPOSITORY / "harness.toml", project.root)
    return project


def test_sass_is_of_one_kernel(transpose):
    text = shown(transpose, "sass target=h100 toolkit=13.0 kernels=tiled<1> from=BAR.SYNC to=LDS", PAGE)
    assert text.startswith("```text\nBAR.SYNC")
    assert text.endswith("*As built: part of `tiled<1>` for sm_90, with CUDA 13.0.*")
    with pytest.raises(UsageError, match="finds `tiled<0>` for sm_90, `tiled<1>` for sm_90"):
        shown(transpose, "sass target=h100 kernels=tiled", PAGE)


def test_a_sanitizers_error_is_outdated_once_its_line_moves(transpose):
    assert "memcheck: ERROR SUMMARY: 0 errors\nracecheck: " in shown(transpose, "sanitizer", PAGE)
    store, key = EvidenceStore(transpose.root), "transpose/h100/cuda-13.0"
    source = transpose.root / "cuda/transpose/transpose.cu"
    line = source.read_text().split("__syncthreads")[0].count("\n") + 1
    error = SanitizerError(message="Invalid read", kernel="naive()", file="cuda/transpose/transpose.cu", line=line)
    reports = {"memcheck": SanitizerReport(clean=False, summary="ERROR SUMMARY: 1 error", errors=[error])}
    record = replace(store.read(key).sanitize, reports=reports)
    with store.writing():
        store.update(key, {Stage.SANITIZE: replace(record, error_lines=error_lines(transpose.root, record))})
    assert f"Invalid read, in naive at {error.file}:{line}\n" in shown(transpose, "sanitizer toolkit=13.0", PAGE)
    assert transpose.run("docs", "--check").status == 0
    source.write_text(f"// Week 2.\n{source.read_text()}")
    outcome = transpose.run("docs", "--check")
    assert (outcome.status, "an error whose line has moved" in outcome.stdout) == (1, True)
