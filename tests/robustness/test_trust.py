"""What a project, a results file and the caller's environment can and cannot reach."""

import lzma

import pytest
from msgspec.structs import replace

from harness.model.cell import Target, ToolkitSpec
from harness.pipeline.results_file import read_results, write_results

HELLO = '[case.hello]\ncommand = ["echo", "hello"]\ngpu = false\nsamples = 1\n'


@pytest.fixture
def results(project, call):
    project.write("harness.toml", HELLO)
    call("verify", "--results", "results.json", status=3)
    return project.root / "results.json"


def stored_cells(folder):
    return [path.parent.relative_to(folder).as_posix() for path in folder.rglob("run.json")]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [('["hello"]', '["hullo"]', "does not match its own hash"), ('"format":1', '"format":2', "newer format 2")],
)
def test_edited_results_are_refused(project, call, results, old, new, said):
    project.replace(results.name, old, new)
    assert said in call("accept", "--results", results.name, status=2)
    assert not project.evidence()


@pytest.mark.parametrize(
    "lead_outside",
    [
        lambda cell: replace(cell, case=replace(cell.case, name="../../out")),
        lambda cell: replace(cell, target=Target(name="../../../out", arch="sm_75", gpu="")),
        lambda cell: replace(cell, toolkit=ToolkitSpec(name="../../../../out", kind="system")),
    ],
    ids=["case", "target", "toolkit"],
)
def test_results_do_not_choose_where_evidence_is_written(project, call, results, tmp_path, lead_outside):
    altered = read_results(results)
    altered.cells[0].cell = lead_outside(altered.cells[0].cell)
    write_results(results, altered)
    call("accept", "--results", results.name, status=2)
    assert not stored_cells(tmp_path)


@pytest.mark.parametrize(
    ("old", "new"), [("samples = 1", "samples = 2"), ("gpu = false", "gpu = true"), ('"hello"]', '"hullo"]')]
)
def test_results_of_other_settings_are_refused(project, call, results, old, new):
    project.replace("harness.toml", old, new)
    assert "nothing was stored" in call("accept", "--results", results.name, status=2)
    assert not project.evidence()


@pytest.mark.parametrize("table", ['[target."../out"]\narch = "sm_75"', '[toolkit."../out"]\nimage = "a:b"'])
def test_a_declared_name_stays_inside_evidence(project, call, table):
    project.write("harness.toml", HELLO + table)
    assert "cannot be a folder's name" in call("record", status=2)


def test_a_link_in_a_cell_is_replaced_and_not_followed(project, call, tmp_path):
    project.write("harness.toml", HELLO)
    call("record")
    record, outside = project.root / "evidence/hello/none/none/run.json", tmp_path / "outside"
    before = record.rename(outside).read_bytes()
    record.symlink_to(outside)
    project.replace("harness.toml", '"hello"]', '"hullo"]')
    call("record")
    assert (outside.read_bytes(), record.is_symlink()) == (before, False)


@pytest.mark.parametrize(
    "setting", ["flags = ['-DX=$(date)']", "flags = ['`pkg-config --cflags x`']", "include_dirs = ['$HOME/include']"]
)
def test_what_the_compilers_own_shell_would_expand_is_refused(project, call, setting):
    project.write("harness.toml", f'[case.a]\nsources = ["a.cu"]\n{setting}')
    assert "the compiler's shell" in call("list", status=2)


def test_a_glob_does_not_bring_such_a_name_in(project, call):
    project.write("harness.toml", '[case.a]\nsources = ["*.cu"]')
    project.write("$(date).cu", "")
    assert "the compiler's shell" in call("list", status=2)


def test_the_callers_variables_reach_no_file(project, call, monkeypatch):
    monkeypatch.setenv("TOKEN", "unasked-secret")
    monkeypatch.setenv("ASKED", "asked-secret")
    project.write("show.sh", 'test -n "$ASKED" && env -u ASKED')
    project.write("harness.toml", HELLO.replace('"echo", "hello"', '"sh", "show.sh"') + 'pass_env = ["ASKED"]')
    call("record", "--results", "results.json", "--json", "out.json", "--junit", "out.xml", "--html", "out.html")
    call("pack", "-o", "a.bundle")
    files = [path.read_bytes() for path in project.root.rglob("*") if path.is_file()]
    files.append(lzma.decompress((project.root / "a.bundle").read_bytes()))
    assert b"LC_ALL=" in project.evidence()["hello/none/none/transcript.txt"]
    assert not any(b"asked-secret" in data for data in files)
