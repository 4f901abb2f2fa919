import pytest

from harness.judge.cell import judge_cell
from harness.judge.observation import Observation
from harness.model.cell import Cell, Target, ToolkitSpec
from harness.model.milestones import Milestone, milestone_of
from harness.model.records import Build, Diagnostic, Evidence, Inspect, Kernel, Provenance
from harness.model.results import Results, StageResult
from harness.model.settings import Case, Expectation
from harness.model.verdicts import Stage, Verdict
from harness.release.breaks import Blame
from harness.release.causes import FailureSpread, failures_by_cause, toolkits_in_order
from harness.release.summary import Release, release_text
from harness.release.toolkit_changes import changes_between_toolkits

REMOVED = Diagnostic(message='identifier "cudaThreadSynchronize" is undefined', file="a.cu", line=2, tool="cudafe")
TYPO = Diagnostic(message='identifier "nothing" is undefined', file="a.cu", line=9, tool="cudafe")


def built(version, *errors, warnings=(), registers=16, target="t4", gcc=None, expect=(), missed=None):
    case = Case(name="a", sources=("a.cu",), expect=expect)
    toolkit = ToolkitSpec(name=version, kind="locked", version=version)
    cell = Cell(case, toolkit, Target(name=target, arch="sm_75", gpu=target))
    provenance = Provenance(cuda=version, host_compiler=gcc or f"gcc for {version}")
    build = Build(exit=2 if errors else 0, errors=list(errors), warnings=list(warnings), provenance=provenance)
    inspect = Inspect(kernels=[Kernel(name="k()", arch="sm_75", resources={"registers": registers})])
    seen = Observation(cell=cell)
    if missed:
        seen.missed = dict.fromkeys(Stage, StageResult(verdict=missed, reason="no toolkit could be had"))
    else:
        seen.observed = Evidence(build=build, inspect=None if errors else inspect)
    return judge_cell(seen)


def causes(*results):
    return failures_by_cause(results, lambda file, line: None)


def text(*results):
    release = Release(Results(command="release", cells=list(results)), causes(*results), [])
    return release_text(release, verbose=False)


def test_versions_are_ordered_as_numbers():
    assert toolkits_in_order([built("13.0"), built("12.10"), built("12.9")]) == ["12.9", "12.10", "13.0"]


@pytest.mark.parametrize(
    ("results", "expected"),
    [
        ([built("12.6"), built("12.9", TYPO), built("13.0", TYPO)], [(FailureSpread.BROKE, "12.9")]),
        ([built("12.6", TYPO), built("13.0")], [(FailureSpread.OLDER_ONLY, "12.6")]),
        (
            [built("12.6", TYPO), built("13.0", REMOVED, TYPO)],
            [(FailureSpread.BROKE, "13.0"), (FailureSpread.EVERYWHERE, "12.6")],
        ),
        ([built("12.6", missed=Verdict.INCOMPLETE), built("13.0", TYPO)], [(FailureSpread.ALONE, "13.0")]),
        ([built("13.0", REMOVED)], [(FailureSpread.BROKE, "13.0")]),
        ([built("13.0", REMOVED), built("13.1", REMOVED)], [(FailureSpread.EVERYWHERE, "13.0")]),
    ],
)
def test_how_a_failure_is_spread(results, expected):
    assert [(cause.pattern, cause.first) for cause in causes(*results)] == expected


def test_an_error_that_is_reworded_stays_one_cause():
    reworded = Diagnostic(message="no such name", file=TYPO.file, line=TYPO.line)
    [[occurrence]] = causes(built("12.6", TYPO), built("13.0", reworded)).values()
    assert occurrence.toolkits == ["12.6", "13.0"]


@pytest.mark.parametrize(
    ("message", "gcc", "blame"),
    [
        ("'struct Grid' has no member named 'size' [-Wtemplate-body]", "gcc 15", Blame.HOST_COMPILER),
        ("'struct Grid' has no member named 'size' [-Wtemplate-body]", "gcc 13", Blame.CUDA),
        ("'uint32_t' does not name a type", "gcc 13", Blame.CUDA),
        ("'uint32_t' does not name a type", "gcc 15", Blame.HOST_COMPILER),
        ("'cudaSomethingRare' was not declared in this scope", "gcc 15", Blame.SOURCE),
    ],
)
def test_an_unknown_error_is_the_host_compilers_only_where_that_changed(message, gcc, blame):
    error = Diagnostic(message=message, file="a.cpp", line=1, tool="host")
    results = built("12.6", gcc="gcc 13"), built("13.0", error, gcc=gcc)
    assert [cause.blame for cause in causes(*results)] == [blame]
    assert ("Broke in 13.0" in text(*results)) == (blame is not Blame.HOST_COMPILER)
    assert ("host compiler" in text(*results)) == (blame is not Blame.CUDA)


def test_fix_is_named_only_where_it_has_an_edit():
    assert "`cuda-evidence fix` has edits for 1 case" in text(built("12.6"), built("13.0", REMOVED))
    assert "cuda-evidence fix" not in text(built("12.6"), built("13.0", TYPO))


def test_an_expected_failure_is_no_cause():
    result = built("13.0", REMOVED, expect=(Expectation(stage="build", error="cudaThreadSynchronize"),))
    assert (milestone_of(result), causes(result)) == (Milestone.EXPECTED, {})


def test_the_grid_names_the_target_that_failed_and_says_what_went_unchecked():
    shown = text(built("12.6", missed=Verdict.INCOMPLETE), built("13.0", TYPO), built("13.0", target="h100"))
    assert shown.split("\n")[2].split() == ["a", "INCOMPLETE", "BUILD", "FAILED", "(t4)"]
    assert "build incomplete in 1 cell (a): no toolkit could be had" in shown


def test_changes_are_against_the_nearest_toolkit_that_built():
    old = Diagnostic(message="unused variable", file="a.cu", line=1)
    reworded = Diagnostic(message="variable is never used", file="a.cu", line=1)
    new = Diagnostic(message="deprecated", file="a.cu", line=5)
    results = [
        built("12.6", warnings=[old]),
        built("12.9", TYPO),
        built("13.0", warnings=[reworded, new], registers=40),
    ]
    warning, resource = changes_between_toolkits(results)
    assert (warning.earlier, str(warning.difference)) == ("12.6", "a.cu:5: deprecated")
    assert resource.stage is Stage.INSPECT and "16 → 40" in str(resource.difference)
