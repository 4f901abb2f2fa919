"""What the kernels computed with each toolkit, against the oldest one's."""

import pytest

from harness.judge.cell import judge_cell
from harness.judge.observation import Observation
from harness.model.records import Build, Evidence
from harness.model.results import Results, exit_status
from harness.release.summary import Release, release_document, release_text
from harness.release.toolkit_changes import changes_between_toolkits, with_changes
from tests.reports.cells import cell, run_of

pytestmark = pytest.mark.compiler

PROGRAM = """
    a = Buffer("f", int(os.environ["COUNT"]))
    launch(BLUR, a, a, output=(x * float(os.environ["FACTOR"]) for x in range(100)))
    a.to_host()
    """


def released(doubles, *factors, last_count=100, strict=False):
    cells = []
    for version, factor, count in zip(("12.6", "13.0", "13.2"), factors, (100, 100, last_count), strict=True):
        buffers = doubles.record(PROGRAM, FACTOR=str(factor), COUNT=str(count))
        observed = Evidence(build=Build(), run=run_of("done"), buffers=buffers)
        cells.append(judge_cell(Observation(cell=cell(toolkit=version), observed=observed)))
    changes = changes_between_toolkits(cells)
    release = Release(Results(command="release", cells=with_changes(cells, changes, strict=strict)), {}, changes)
    return exit_status(release.results, strict=strict), release


def test_a_wrong_result_fails_each_toolkit_that_has_it(doubles):
    status, release = released(doubles, 1, 1.5, 1.5)
    assert (status, release_document(release)["grid"]["demo"]) == (
        1,
        {"12.6": "ran", "13.0": "changed", "13.2": "changed"},
    )
    assert {each["against"] for each in release_document(release)["differing_results"]} == {"12.6"}
    assert "demo: first wrong: blur, launch 1" in release_text(release, verbose=False)


def test_rounding_is_listed_and_passes_even_if_strict(doubles):
    status, release = released(doubles, 1, 1, 1.0000003, strict=True)
    assert status == 0 and "Results that differ, 12.6 → 13.2\n  demo: rounding" in release_text(release, verbose=False)


def test_results_that_do_not_line_up_fail_only_if_strict(doubles):
    assert [released(doubles, 1, 1, 1, last_count=200, strict=strict)[0] for strict in (False, True)] == [0, 1]
