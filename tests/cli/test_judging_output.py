"""What the judge finds, carried through `record`, `verify` and `regenerate`."""

import pytest

COUNTING = "n=$(cat count 2>/dev/null || echo 0); echo $((n + 1)) > count\n"


def declare(project, script, settings=""):
    project.write("harness.toml", f'[case.demo]\ncommand = ["sh", "demo.sh"]\ngpu = false\n{settings}\n')
    project.write("demo.sh", script)


def run(project, *args):
    return project.run(*args, "--runner", "host")


@pytest.mark.parametrize(("old", "new", "status"), [(100, 300, 0), (300, 100, 1), (300, 200, 0)])
def test_regenerate_knows_which_way_a_rate_gets_worse(project, old, new, status):
    declare(project, COUNTING + f'echo "copy {old}.$((n % 5)) GB/s"\n')
    run(project, "record")
    project.replace("demo.sh", str(old), str(new))
    assert run(project, "regenerate").status == status


def test_regenerate_stores_a_moved_time_but_no_other_number(project):
    declare(project, COUNTING + 'echo "scan 1.0$((n % 5)) ms"; echo "hit share 97.$((n % 5))%"\n')
    assert run(project, "record").status == 0
    project.replace("demo.sh", "scan 1.", "scan 3.")
    evidence, slower = project.evidence(), run(project, "regenerate")
    assert (slower.status, project.evidence(), "more than 2× worse" in slower.text) == (1, evidence, True)
    assert project.run("accept").status == 0
    project.replace("demo.sh", "scan 3.", "scan 1.")
    stored = run(project, "regenerate")
    assert stored.status == 0
    assert stored.stdout.startswith('Stored, though moved more than 2×:\n  3.0×  demo: "scan" 3.02 ms → 1.02 ms')
    evidence = project.evidence()
    project.replace("demo.sh", "97.", "61.")
    refused = run(project, "regenerate")
    assert (refused.status, project.evidence()) == (1, evidence)
    assert "Every fact" not in refused.text


@pytest.mark.parametrize(("script", "verdict"), [("sh gone.sh", "failed"), ("echo no GPU >&2; exit 2", "skipped")])
def test_a_missing_script_is_no_waiver(project, script, verdict):
    declare(project, f"{script} || exit 2", "waived = 2")
    assert run(project, "verify", "--json", "-").cell["verdict"] == verdict


def test_cases_that_share_a_folder_take_turns(project):
    declare(project, "mkdir busy && sleep 0.2 && rmdir busy\n", 'samples = 1\nargs = ["{n}"]\nsweep.n = [1, 2, 3]')
    assert run(project, "record").status == 0
    assert run(project, "verify", "--jobs", "3").status == 0


def test_a_large_output_that_varies_is_stored_in_outline(project):
    declare(project, '(echo "pid $$"; seq 60000) > out.txt\n', 'samples = 2\noutputs = ["out.txt"]')
    assert run(project, "record").status == 0
    assert run(project, "verify").status == 0
    project.replace("demo.sh", "seq 60000", "seq 60000 | sed s/^31234/31235/")
    outcome = run(project, "verify")
    assert (outcome.status, "out.txt: lines 30,741–32,788 differ" in outcome.text) == (1, True)


def test_values_are_chosen_and_derived_in_the_project_file(project):
    values = 'values.a = { row = "64", column = "naive" }\nvalues.b = { row = "64", column = "tiled" }\n'
    values += 'values.gain = { formula = "a / b" }\nclaims.faster = "gain == 4"\nsamples = 1'
    declare(project, "printf 'N   naive (ms)  tiled (us)\\n64  2.0  500.0\\n'", values)
    assert run(project, "record").status == 0
    project.replace("harness.toml", "== 4", "< 1 * ms")
    assert "gain has no unit, but 1 * ms is in ns" in run(project, "verify").text


def test_an_output_file_named_stderr_does_not_hide_the_real_one(project):
    declare(project, "echo sum 1 >&2; echo log 1 > stderr\n", 'outputs = ["stderr"]\nsamples = 2')
    assert run(project, "record").status == 0
    project.write("demo.sh", "echo sum 2 >&2; echo log 2 > stderr\n")
    outcome = run(project, "verify")
    assert outcome.status == 1
    assert ' stderr: line 1: "sum 1" → "sum 2"' in outcome.stdout
    assert './stderr: line 1: "log 1" → "log 2"' in outcome.stdout
