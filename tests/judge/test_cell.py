from copy import deepcopy

from harness.judge.cell import judge_cell
from harness.judge.observation import Observation
from harness.model.cell import Cell, ToolkitSpec
from harness.model.records import Build, Diagnostic, Evidence, Run, Sample
from harness.model.settings import Case, Expectation
from harness.release.causes import with_diagnoses
from harness.release.toolkit_changes import changes_between_toolkits, with_changes


def observation(version, observed, **settings):
    toolkit = ToolkitSpec(name=version, kind="locked", version=version)
    cell = Cell(Case(name="demo", sources=("a.cu",), **settings), toolkit, None)
    return Observation(cell=cell, observed=observed)


def test_a_met_expectation_is_in_the_result_and_not_in_what_was_observed():
    seen = observation(
        "13.0", Evidence(build=Build(), run=Run(samples=[Sample(exit=3)])), expect=(Expectation(exit=3),)
    )
    before = deepcopy(seen)
    assert judge_cell(seen).observed.run.expected == "exit status 3"
    assert seen == before


def test_a_diagnosis_leaves_the_result_that_it_was_given():
    error = Diagnostic(message='identifier "cudaThreadSynchronize" is undefined', file="a.cu", line=1)
    result = judge_cell(observation("13.0", Evidence(build=Build(exit=2, errors=[error]))))
    before = deepcopy(result)
    assert "cudaDeviceSynchronize" in with_diagnoses(result, lambda *_: None).findings[-1].message
    assert result == before


def test_changes_between_toolkits_leave_the_results_that_they_were_given():
    results = [
        judge_cell(observation(version, Evidence(build=Build(), run=Run(samples=[Sample(stdout=[f"sum {total}"])]))))
        for version, total in (("12.6", 1), ("13.0", 2))
    ]
    before = deepcopy(results)
    noted = with_changes(results, changes_between_toolkits(results), strict=True)
    assert [result.verdict for result in noted] == ["new", "changed"]
    assert results == before


def test_an_expected_compiler_error_covers_its_own_line_and_no_other():
    def verdict(line):
        errors = [Diagnostic(message=text, file="a.cu", line=at) for text, at in (("GAP", 1), ('expected a ";"', line))]
        expect = (Expectation(stage="build", error="GAP"),)
        return judge_cell(observation("13.0", Evidence(build=Build(exit=2, errors=errors)), expect=expect)).verdict

    assert (verdict(1), verdict(2)) == ("new", "failed")
