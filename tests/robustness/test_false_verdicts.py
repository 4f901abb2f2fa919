"""Projects that could pass with nothing checked, or raise an alarm with nothing wrong."""

import pytest

CASE = "[case.a]\ngpu = false\nsamples = 1\n"


@pytest.mark.parametrize("setting", ['data = ["*.txt"]', 'data = ["."]', 'args = ["./out.txt"]'])
def test_an_output_left_in_the_checkout_is_not_this_runs(project, call, setting):
    project.write("harness.toml", CASE + f'command = ["true"]\noutputs = ["out.txt"]\n{setting}')
    project.write("out.txt", "from an earlier day\n")
    assert "did not write out.txt" in call("record", status=1)


def test_a_file_that_is_named_as_data_and_as_output_is_edited_in_a_copy(project, call):
    command = 'command = ["sed", "-i", "s/old/new/", "n.txt"]\n'
    project.write("harness.toml", CASE + command + 'data = ["n.txt"]\noutputs = ["n.txt"]')
    original = project.write("n.txt", "old\n")
    call("record")
    assert b'"new"' in project.evidence()["a/none/none/run.json"]
    assert original.read_text() == "old\n"


@pytest.mark.parametrize("setting", ['expect = [{ stage = "run" }]', "expect = [{ exit = 127 }]", "waived = 127"])
def test_a_program_that_cannot_start_is_neither_expected_nor_waived(project, call, setting):
    project.write("harness.toml", CASE + f'command = ["./mistyped"]\n{setting}')
    assert "cannot start ./mistyped" in call("record", status=1)


def test_data_of_the_whole_project_leaves_out_what_recording_changes(project, call):
    project.write("harness.toml", CASE + 'command = ["true"]\ndata = ["."]')
    project.write("deep/evidence/n.txt", "1")
    call("record")
    project.write(".git/HEAD", "moved")
    call("verify", "--strict")
    project.write("deep/evidence/n.txt", "2")
    assert "stale" in call("verify", "--strict", status=3)


def test_evidence_is_data_where_a_case_names_it(project, call):
    project.write("harness.toml", CASE + 'command = ["true"]\ndata = ["evidence/*.md"]')
    project.write("evidence/notes.md", "1")
    call("record")
    project.write("evidence/notes.md", "2")
    assert "stale" in call("verify", "--strict", status=3)


def test_failure_text_in_an_output_file_fails(project, call):
    project.write("harness.toml", CASE + 'command = ["sh", "-c", "echo Test FAILED > log"]\noutputs = ["log"]\n')
    assert "Test FAILED" in call("record", status=1)
    project.replace("harness.toml", "outputs", 'compare.not_failures = ["Test"]\noutputs')
    call("record")


def test_regenerating_builds_alone_does_not_vouch_for_the_run(project, call):
    project.write("harness.toml", CASE + 'sources = ["main.c"]\nflags = []')
    project.write("main.c", "int main(void) { return 0; }\n")
    call("record", "--runner", "host")
    project.replace("main.c", "0", "1")
    assert "run is still stale: left out by --build-only" in call("regenerate", "--build-only", "--runner", "host")
