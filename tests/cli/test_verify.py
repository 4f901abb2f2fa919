"""The verdicts of the contract, through the real command line, on programs that need no compiler."""

import pytest

CASE = '[case.demo]\ncommand = ["sh", "demo.sh"]\ngpu = false\n'


@pytest.fixture
def demo(project, tmp_path):
    """Its output comes from outside the project, so that it can differ while the inputs do not."""

    def make(text, settings="", *, record=True):
        project.write("harness.toml", CASE + settings)
        project.write("demo.sh", f'echo >> "{tmp_path}/runs"; n=$(wc -l < "{tmp_path}/runs"); . "{tmp_path}/body"\n')
        make.becomes(text)
        if record:
            assert (outcome := project.run("record")).status == 0, outcome
            make.becomes(text)

    def becomes(text):
        (tmp_path / "body").write_text(text)
        (tmp_path / "runs").write_text("")

    make.becomes = becomes
    make.runs = lambda: len((tmp_path / "runs").read_text())
    return make


def verify(project, *args):
    before = project.evidence()
    outcome = project.run("verify", "--json", "-", *args)
    assert project.evidence() == before
    return outcome


def verdict(outcome):
    return outcome.status, outcome.cell["verdict"]


def test_new_then_accepted_then_same_with_one_run(project, demo):
    demo("echo sum 42", record=False)
    outcome = verify(project)
    assert verdict(outcome) == (3, "new")
    assert "cuda-evidence record demo" in outcome.stderr
    assert project.run("accept").status == 0
    assert demo.runs() == 5
    assert project.evidence()["demo/none/none/transcript.txt"] == b"sum 42\n"
    outcome = verify(project)
    assert (verdict(outcome), demo.runs()) == ((0, "same"), 6)
    assert (outcome.cell["toolkit"], outcome.cell["target"], outcome.cell["runner"]) == (None, None, "host")


def test_a_changed_fact_is_shown_and_can_be_accepted(project, demo):
    demo("echo sum 42")
    demo.becomes("echo sum 43")
    assert verdict(verify(project)) == (1, "changed")
    assert "| -sum 42\n    | +sum 43" in project.run("diff").stdout
    assert project.run("accept", "demo").status == 0
    assert verdict(verify(project)) == (0, "same")


@pytest.mark.parametrize(
    ("time", "options", "expected"),
    [
        ("10.2", [], (0, "same")),
        ("17.0", [], (0, "drift")),
        ("17.0", ["--strict"], (1, "drift")),
        ("6.0", [], (0, "drift")),
        ("25.0", [], (1, "changed")),
    ],
)
def test_timings_move_within_a_band(project, demo, time, options, expected):
    demo("echo took 10.0$n ms")
    demo.becomes(f"echo took {time}$n ms")
    assert verdict(verify(project, *options)) == expected


def test_a_move_after_an_edit_is_a_change_with_its_cause(project, demo):
    demo("echo took 10.0$n ms")
    demo.becomes("echo took 17.0$n ms")
    project.replace("demo.sh", "echo", ":; echo")
    outcome = verify(project)
    assert verdict(outcome) == (1, "changed")
    assert "demo.sh changed" in outcome.cell["cause"]


def test_one_slow_run_is_no_drift(project, demo):
    demo("echo took 10.0$n ms")
    demo.becomes("[ $n = 1 ] && echo took 90.00 ms || echo took 10.0$n ms")
    assert (verdict(verify(project)), demo.runs()) == ((0, "same"), 3)


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("exit 4", "exited with status 4"),
        ("kill -SEGV $$", "killed by SIGSEGV"),
        ("sleep 30", "timeout of 0.5 s"),
        ("echo Verification: FAILED", "exited 0 but printed"),
        ("[ $n != 4 ]", "in run 4"),
    ],
)
def test_failures_are_never_stored(project, demo, body, said):
    demo(body, "timeout = 0.5", record=False)
    outcome = project.run("record")
    assert (outcome.status, project.evidence()) == (1, {})
    assert said in outcome.stdout
    demo.becomes(body)
    assert verdict(verify(project)) == (1, "failed")
    assert (project.run("accept").status, project.evidence()) == (1, {})


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("echo no luck; exit 2", (0, "same")),
        ("echo no luck; exit 1", (1, "failed")),
        ("echo other; exit 2", (1, "failed")),
        ("echo no luck", (1, "failed")),
    ],
)
def test_all_of_an_expectation_must_match(project, demo, body, expected):
    demo("echo no luck; exit 2", 'expect = [{ stage = "run", error = "no luck", exit = 2 }]')
    demo.becomes(body)
    assert verdict(verify(project)) == expected


def test_an_expectation_that_never_ran_is_unchecked(project, demo):
    demo("exit 2", "expect = [{ exit = 2 }]")
    outcome = verify(project, "--build-only")
    assert verdict(outcome) == (0, "skipped")
    assert "exit status 2" in outcome.cell["unchecked"][0]


def test_a_waiver_is_a_skip(project, demo):
    demo("exit 2", "waived = 2")
    assert (verdict(verify(project)), project.evidence()) == ((0, "skipped"), {})


def test_a_claim_on_timings_fails_only_on_the_median(project, demo):
    settings = 'values = { slow = "slow", fast = "fast" }\nclaims = { "fast wins" = "slow / fast > 2" }'
    demo("echo slow 9.0$n ms; echo fast 3.0$n ms", settings)
    demo.becomes("echo slow 9.0$n ms; [ $n = 1 ] && echo fast 8.00 ms || echo fast 3.0$n ms")
    assert verdict(verify(project)) == (0, "same")
    demo.becomes("echo slow 9.0$n ms; echo fast 8.0$n ms")
    outcome = verify(project)
    assert (verdict(outcome), demo.runs()) == ((1, "failed"), 5)
    assert "fast wins" in outcome.stderr


def test_results_seeded_from_the_clock_are_listed_as_unchecked(project, demo):
    demo("echo checksum $(( $(date +%s) * 7919 % 100003 ))", record=False)
    assert project.run("record", new_python=True).status == 0
    outcome = verify(project)
    assert verdict(outcome) == (0, "same")
    assert "checksum" in outcome.cell["unchecked"][0]
    assert b'"unchecked"' in project.evidence()["demo/none/none/run.json"]


def test_only_a_setting_lets_a_steady_fact_vary(project, demo):
    demo("echo count 1000")
    before = project.evidence()
    demo.becomes("echo count $((900 + n))")
    assert verdict(verify(project)) == (1, "changed")
    assert (project.run("accept").status, project.run("record").status, project.evidence()) == (1, 1, before)
    project.write("harness.toml", CASE + "compare.ignore = ['count']")
    assert verdict(verify(project)) == (0, "same")


def test_recording_what_has_not_changed_writes_nothing(project, demo):
    demo("echo took 10.0$n ms")
    before = project.evidence()
    demo.becomes("echo took 10.1$n ms")
    assert (project.run("record").status, project.evidence()) == (0, before)
    assert project.run("record", "--force").status == 0
    assert project.evidence() != before


def test_stale_evidence_is_reported_and_fails_when_strict(project, demo):
    demo("echo sum 42")
    project.replace("demo.sh", "echo", ":; echo")
    outcome = verify(project)
    assert (verdict(outcome), outcome.cell["stale"]) == ((0, "same"), True)
    assert verify(project, "--strict").status == 3
    assert "demo.sh changed" in project.run("list", "--stale").stdout
    assert project.run("regenerate").status == 0
    assert project.run("list", "--stale", "--json", "-").json["cells"] == []


def test_accept_refuses_results_of_other_sources(project, demo):
    demo("echo sum 42", record=False)
    verify(project)
    project.replace("demo.sh", "echo", ":; echo")
    outcome = project.run("accept")
    assert (outcome.status, project.evidence()) == (2, {})
    assert "demo.sh changed" in outcome.stderr


def test_output_files_stdin_and_environment(project):
    project.write("in.txt", "seven\n")
    project.write("run.sh", 'cat > out.txt; echo "$GIVEN/$PASSED/$SECRET" >> out.txt; printf "\\0$PASSED" > out.bin\n')
    settings = 'stdin = "in.txt"\noutputs = ["out.txt", "out.bin"]\nenv = { GIVEN = "a" }\npass_env = ["PASSED"]\n'
    project.write("harness.toml", CASE.replace("demo.sh", "run.sh") + settings)
    assert project.run("record", env={"PASSED": "b", "SECRET": "c"}).status == 0
    assert b'"seven",\n            "a/b/"' in project.evidence()["demo/none/none/run.json"]
    assert not (project.root / "out.txt").exists()
    outcome = project.run("verify", env={"PASSED": "z"})
    assert outcome.status == 1
    assert "out.txt: " in outcome.stdout
    assert "out.bin: its bytes differ" in outcome.stdout


def test_evidence_of_a_deleted_case_is_reported_and_pruned(project, demo):
    demo("echo sum 42")
    project.replace("harness.toml", "case.demo", "case.other")
    assert "cuda-evidence rename demo other" in project.run("record").stdout
    project.replace("harness.toml", "[case.other]", '[case.other]\nenv = { NOW = "unrelated" }')
    project.run("record")
    assert "evidence/ holds demo" in project.run("verify").stdout
    assert project.run("prune", "--dry-run", "--json", "-").json["cases"] == ["demo"]
    assert project.run("prune").status == 0
    assert {name.split("/")[0] for name in project.evidence()} == {"other"}


@pytest.mark.parametrize(
    ("args", "status"),
    [(["nothing"], 3), (["--deny", "manged-memory"], 2), (["--target", "t5"], 2), (["--jobs", "0"], 2)],
)
def test_bad_command_lines(project, demo, args, status):
    demo("true", record=False)
    assert (project.run("verify", *args).status, demo.runs()) == (status, 0)


def test_fresh_samples_from_a_bundle_are_forced_at_home(project):
    project.write("harness.toml", '[case.pid]\ncommand = ["sh", "-c", "echo pid: $$"]\ngpu = false\nsamples = 2\n')
    assert project.run("record").status == 0
    before = project.evidence()
    assert project.run("pack", "-o", "a.bundle").status == 0
    far = ("record", "--bundle", "a.bundle", "--results", "far.json")
    assert "accept" in project.run(*far, "--force").stderr
    assert project.run(*far).status == project.run("accept", "--results", "far.json").status == 0
    assert project.evidence() == before
    assert project.run("accept", "--results", "far.json", "--force").status == 0
    assert project.evidence() != before
