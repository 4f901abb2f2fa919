from harness.model.records import Evidence, Provenance, Run, Trace
from harness.model.results import Detail, Section, SectionItem
from harness.reports.views.cell import provenance
from tests.reports.cells import render, results
from tests.reports.recorded import timed_against


def test_stages_that_ran_on_different_machines_are_told_apart():
    now = Evidence(
        run=Run(provenance=Provenance(driver="580", compiler="nvcc")),
        trace=Trace(runs=1, processes=1, provenance=Provenance(driver="595", compiler="nvcc")),
    )
    rows = {row.name: row.now for row in provenance(Evidence(), now, now.records())}
    assert rows == {"compiler": "nvcc", "driver (run)": "580", "driver (trace)": "595"}


def test_another_version_of_a_framework_is_shown():
    old, new = (Evidence(run=Run(provenance=Provenance(frameworks={"triton": each}))) for each in ("3.5", "3.6"))
    assert provenance(old, new, new.records()) == [("triton", "3.5", "3.6")]


def test_an_interval_states_its_confidence_and_threshold():
    page = render(results(timed_against("slower")), strict=False)
    assert "99.8% interval" in page
    assert "threshold 2.0%" in page


def test_backticks_become_code_except_in_a_tools_output():
    found = results(timed_against("slower"))
    found.sections = [Section("Fixes", [SectionItem("run `fix <a>`", [], [Detail("output", "no `x` here")])])]
    page = render(found, strict=False)
    assert "run <code>fix &lt;a&gt;</code>" in page
    assert "no `x` here" in page
