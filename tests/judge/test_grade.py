"""A submission's marks from its trace and from the sanitizer's recorded reports."""

from msgspec.structs import replace

from harness.judge.cell import judge_cell
from harness.judge.grade import Solution
from harness.judge.observation import Observation
from harness.model.cell import Cell
from harness.model.grades import Grade
from harness.model.records import Activity, Evidence, Run, Sample, Sanitize, SanitizerReport, Trace
from harness.model.settings import Case, Claim
from tests.judge.test_sanitize import report

CASE = Case(name="demo", command=("demo",), claims={"one launch": Claim(check='trace("add", "launches") == 1')})
CLEAN = SanitizerReport(clean=True, summary="ERROR SUMMARY: 0 errors")


def checked(kernel="add", launches=1, racecheck=CLEAN):
    numbers = {"launches": [launches], "duration": [5000]}
    trace = Trace(runs=1, processes=1, activities=[Activity(kind="kernel", name=kernel, numbers=numbers)][:launches])
    run, sanitize = Run(samples=[Sample(stdout=["sum 7"])]), Sanitize(reports={"racecheck": racecheck})
    cell = Cell(replace(CASE, claims={}), None, None)
    return judge_cell(Observation(cell=cell, observed=Evidence(run=run, trace=trace, sanitize=sanitize)))


def marks(**changes):
    Solution(checked(), CASE, [], is_driven=False).mark(grade := Grade(name="ada"), checked(**changes))
    return grade.correct, grade.sanitizer_clean, grade.gpu_time, grade.claims[0].holds


def test_a_slow_answer_is_correct_and_another_kernel_name_breaks_no_claim():
    assert marks() == (True, True, 1, True)
    assert marks(launches=3) == (True, True, 3, False)
    assert marks(kernel="plus") == (True, True, 1, None)


def test_the_right_output_with_no_kernel_or_with_a_race_is_wrong():
    assert marks(launches=0)[0] is False
    assert marks(racecheck=report("racecheck_race"))[:2] == (False, False)


def test_a_sanitizer_that_did_not_finish_decides_nothing():
    slow = SanitizerReport(clean=False, summary="the program did not end within 600 s under the sanitizer")
    assert marks(racecheck=slow)[:2] == (True, None)
