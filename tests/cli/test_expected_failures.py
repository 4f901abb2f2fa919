"""An expected failure covers only what it names."""

import pytest

CASE = '[case.lesson]\ncommand = ["sh", "lesson.sh"]\ngpu = false\nsamples = 4\n'
NAMED, BUGGY = 'error = "unlocked counter"', "echo unlocked counter: FAILED"
# True in the runs that RUNS lists, which count from 1.
IN_SOME_RUNS = "echo >> ../runs; case $RUNS in *$(wc -l < ../runs)*) true;; *) false;; esac"


def record(project, expectation, script, settings="", runs=""):
    project.write("harness.toml", f'{CASE}pass_env = ["RUNS"]\nexpect = [{{ {expectation} }}]\n{settings}')
    project.write("lesson.sh", script)
    return project.run("record", env={"RUNS": runs})


@pytest.mark.parametrize(
    ("expectation", "script", "beside"),
    [
        (NAMED, f"{BUGGY}; echo locked counter: PASSED", None),
        (NAMED, f"{BUGGY}; echo '*** FAILED - ABORTING'; exit 1", None),
        (NAMED, f"{BUGGY} >&2; kill -ABRT $$", None),
        ("exit = 1", f"{BUGGY}; echo cleaning up; echo FAILED; exit 1", None),
        ("exit = 1", f"{BUGGY}; echo locked counter: FAILED >&2; exit 1", 'printed "locked counter: FAILED"'),
        (NAMED, f"{BUGGY}; echo locked counter: FAILED", 'printed "locked counter: FAILED"'),
        (NAMED, f"{BUGGY}; echo locked counter: FAILED; exit 1", 'printed "locked counter: FAILED"'),
        (NAMED, f"{BUGGY}; kill -SEGV $$", "crashed with SIGSEGV"),
        (NAMED, f"{BUGGY}; kill -ABRT $$", "crashed with SIGABRT"),
        (NAMED, f"{BUGGY}; exit 139", "crashed with exit status 139"),
        ('stage = "run"', f"{BUGGY}; exit 1", None),
        ('stage = "run"', "kill -SEGV $$", None),
        ('stage = "run"', f"{BUGGY}; echo locked counter: FAILED", 'printed "locked counter: FAILED"'),
        ('stage = "run"', f"{BUGGY}; kill -SEGV $$", 'printed "unlocked counter: FAILED"'),
        ('signal = "SIGSEGV"', f"{BUGGY}; kill -SEGV $$", 'printed "unlocked counter: FAILED"'),
    ],
)
def test_a_second_failure_or_a_crash_is_failed(project, expectation, script, beside):
    outcome = record(project, expectation, script)
    assert (outcome.status, bool(project.evidence())) == ((1, False) if beside else (0, True)), outcome
    assert not beside or f"beside the expected failure, the program {beside}" in outcome.text


def test_claims_are_checked_on_what_was_printed_before_the_failure(project):
    claims = 'values = { lost = "lost", later = "later" }\nclaims = { some = "lost > 0", late = "later > 0" }'
    outcome = record(project, NAMED, f"echo lost 12; {BUGGY}; exit 1", claims)
    assert (outcome.status, 'claim "late"' in outcome.text) == (0, True), outcome
    outcome = record(project, NAMED, f"echo lost 0; {BUGGY}; exit 1", claims)
    assert (outcome.status, 'broken claim "some"' in outcome.text) == (1, True), outcome


def test_a_race_must_show_in_some_run_and_excuses_nothing_else(project):
    script = f"echo size 8; if {IN_SOME_RUNS}; then {BUGGY}; exit 1; fi; echo unlocked total: PASSED"
    assert record(project, f"{NAMED}, sometimes = true", script, runs="23").status == 0

    def verify(runs):
        (project.root.parent / "runs").unlink()
        return project.run("verify", env={"RUNS": runs})

    assert [verify(runs).status for runs in ("4", "1234")] == [0, 0]
    assert "it succeeded in every run" in verify("").text
    project.replace("lesson.sh", "size 8", "size 9")
    assert "CHANGED" in verify("1").text
    project.replace("lesson.sh", "PASSED", "FAILED")
    assert "beside the expected failure" in verify("1").text
