"""Files as people save them, locales as machines have them, and mistakes as users make them."""

import codecs
import os
import subprocess

import pytest
from msgspec import structs

from harness.cli.main import run_command
from harness.model.settings import CaseSettings, ProjectSettings
from tests.projects import Project
from tests.robustness.writers import succeed

HELLO = '[case.hello]\ncommand = ["echo", "hello"]\ngpu = false\nsamples = 1\n'
FOREIGN = """
[case."größe-日本"]
command = ["cat", "données à lire.txt"]
env = { NAME = "ü" }
gpu = false
samples = 1
"""
ASCII_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
SAVES = {
    "bom": lambda data: codecs.BOM_UTF8 + data,
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "no-final-newline": lambda data: data.rstrip(b"\n"),
    "utf-16": lambda data: data.decode().replace("\n", "\r\n").encode("utf-16"),
}
HUGE = "9" * 30
WRONG_VALUES = ("0", "-1", "1.5", "nan", "true", '""', '"**a"', '"\\u0000"', "1979-05-27", "[]", "[[1]]", '["/"]', "{}")
WRONG_VALUES += ("{ a = [{}] }", '{ "" = "" }', "[{ a = 1 }]", HUGE, f'"{"x" * 5000}"', '["\\u0000"]')
WRONG_VALUES += ('"."', '"**/"', "9" * 5000, "[" * 2000 + "]" * 2000)


@pytest.fixture
def foreign(tmp_path):
    project = Project(tmp_path / "mon projet é")
    project.write("harness.toml", FOREIGN)
    project.write("données à lire.txt", "résultat → 42\n")
    return project


@pytest.mark.parametrize("save", SAVES)
def test_project_and_evidence_saved_another_way(foreign, monkeypatch, save):
    monkeypatch.chdir(foreign.root)
    assert run_command(["record"]) == 0
    for path in [foreign.root / "harness.toml", *foreign.root.glob("evidence/*/*/*/*")]:
        path.write_bytes(SAVES[save](path.read_bytes()))
    assert run_command(["verify", "--strict"]) == 0


def test_a_project_file_in_a_legacy_encoding_is_refused_by_line(project, call):
    project.write("harness.toml", "").write_bytes(f"{HELLO}args = ['café']".encode("cp1252"))
    assert "harness.toml: line 5 is not UTF-8" in call("verify", status=2)


@pytest.mark.parametrize(
    ("name", "old", "new", "said"),
    [
        ("run.json", "{", "<<<<<<< HEAD\n{", "run.json holds merge-conflict markers"),
        ("transcript.txt", "hello", "<<<<<<< HEAD\nhello", "transcript.txt holds merge-conflict markers"),
        ("transcript.txt", "hello", "goodbye", "one of them was edited"),
        ("run.json", '"format": 1', '"format": 2', "format 2, which is newer"),
    ],
)
def test_evidence_that_cannot_be_believed_is_named(project, call, name, old, new, said):
    project.write("harness.toml", HELLO)
    call("record")
    project.replace(f"evidence/hello/none/none/{name}", old, new)
    assert said in call("verify", status=2)


def test_record_restores_a_deleted_transcript(project, call):
    project.write("harness.toml", HELLO)
    call("record")
    whole = project.evidence()
    (project.root / "evidence/hello/none/none/transcript.txt").unlink()
    call("record")
    assert project.evidence() == whole


def test_evidence_is_the_same_in_an_ascii_locale(foreign):
    succeed(foreign, "record", "größe-日本", "--junit", "résumé.xml", env=ASCII_LOCALE)
    assert succeed(foreign, "verify", "--strict", "--json", "-").cell["case"] == "größe-日本"


def test_names_that_are_not_utf_8(project, call):
    project.write("harness.toml", HELLO)
    project.write(os.fsdecode(b"evidence/caf\xe9/none/none/run.json"), "{}")
    call("record")
    project.write("harness.toml", HELLO + 'data = ["inputs"]\n')
    project.write(os.fsdecode(b"inputs/caf\xe9.txt"), "1")
    assert r"inputs/caf\xe9.txt is not UTF-8" in call("record", status=2)


def test_a_checkout_with_autocrlf_verifies_and_is_not_stale(project, tmp_path):
    from harness.files import containers_folder

    project.write("harness.toml", '[case.sum]\nsources = ["sum.cu"]\ndata = ["n.txt"]\ngpu = false\nsamples = 1\n')
    project.write("sum.h", "#define SUM(a, b) \\\n    ((a) + (b))\n")
    project.write("sum.cu", '#include <cstdio>\n#include "sum.h"\nint main() { printf("%d\\n", SUM(1, 2)); }\n')
    project.write("n.txt", "1\n2\n")
    project.write("containers/locks/13.0.toml", (containers_folder() / "locks/13.0.toml").read_text())
    succeed(project, "record", "--runner", "host")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    clone = ["clone", "--config", "core.autocrlf=true", ".", tmp_path / "clone"]
    for args in (["init"], ["add", "."], ["commit", "-m", "Record"], clone):
        subprocess.run([*git, *args], cwd=project.root, check=True, capture_output=True)
    assert b"\r\n" in (tmp_path / "clone/sum.h").read_bytes()
    outcome = succeed(Project(tmp_path / "clone"), "verify", "--strict", "--runner", "host", "--json", "-")
    assert outcome.cell["verdict"] == "same"


def keys_of(table):
    return [field.name for field in structs.fields(table)]


def project_files():
    for value in WRONG_VALUES:
        for key in keys_of(ProjectSettings):
            yield f"{key} = {value}\n{HELLO}"
        for key in ("limits.cells", "toolkit.a", "toolkit.a.image", "toolkit.a.version", "target.a", "target.a.arch"):
            yield f"{key} = {value}\n{HELLO}"
        inner = ("compare.facts", "profile.sets", "build.folder", "expect.signal", "claims.a", "sweep.a", "values.a")
        for key in (*keys_of(CaseSettings), *inner):
            if (key, value) == ("samples", HUGE):
                continue  # valid, and endless
            yield f"[defaults]\n{key} = {value}\n{HELLO}"
            kept = [line for line in HELLO.splitlines() if not line.startswith(f"{key} =")]
            yield "\n".join([*kept, f"{key} = {value}"])


@pytest.mark.parametrize("step", [11, pytest.param(1, marks=pytest.mark.full)])
def test_no_value_anywhere_in_the_project_file_gives_a_traceback(project, monkeypatch, step):
    monkeypatch.chdir(project.root)
    crashes = []
    for text in list(project_files())[::step]:
        project.write("harness.toml", text)
        try:
            run_command(["verify"])
        except Exception as error:
            crashes.append(f"{text.replace(HELLO, '')[:80]!r}: {error!r:.80}")
    assert not crashes, "\n".join(crashes)


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ("waived = 0", "waived"),
        ("""claims.a = 'metric("k", "m") > 1'""", "profile"),
        ("""claims.a = 'resource("k", "registers") > 1'""", "inspect"),
        (f'args = ["{{a}}{{b}}{{c}}"]\nsweep = {{ a = {[*range(999)]}, b = {[*range(999)]}, c = [1, 2] }}', "limits"),
        ('claims.a = { check = "1 > 2", targets = ["t4"] }', "names targets"),
        ('expect = [{ exit = 1, toolkits = ">=13" }]', "names toolkits"),
    ],
    ids=["waived", "metric", "resource", "sweep", "targets", "toolkits"],
)
def test_a_case_that_could_never_be_checked_is_refused(project, call, setting, said):
    project.write("harness.toml", HELLO + setting)
    assert said in call("verify", status=2)


@pytest.mark.parametrize("option", ["--json", "--junit", "--results"])
@pytest.mark.parametrize("path", [".", "harness.toml/out", "x" * 300], ids=["folder", "under-a-file", "too-long"])
def test_a_report_that_cannot_be_written_is_refused_before_anything_runs(project, call, option, path):
    project.write("harness.toml", HELLO)
    assert "cannot write to" in call("record", option, path, status=2)
    assert not project.evidence()


def test_a_bundle_does_not_replace_a_pipe(project, call):
    project.write("harness.toml", HELLO)
    os.mkfifo(project.root / "pipe")
    call("pack", "-o", "pipe", status=2)
    assert (project.root / "pipe").is_fifo()


def test_a_cache_or_job_count_that_cannot_be_is_named(project, call, monkeypatch):
    project.write("harness.toml", HELLO)
    assert "from 1 to" in call("verify", "--jobs", HUGE, status=2)
    monkeypatch.setenv("CUDA_EVIDENCE_CACHE", "~no such user/cache")
    assert "CUDA_EVIDENCE_CACHE" in call("verify", status=2)


def test_evidence_that_is_a_file_is_named(project, call):
    project.write("harness.toml", HELLO)
    project.write("evidence", "notes")
    assert "evidence" in call("record", status=3)
    assert (project.root / "evidence").read_text() == "notes"


def test_a_read_only_checkout_can_be_verified_but_not_recorded(small_disk):
    project = Project(small_disk / "project")
    project.write("harness.toml", HELLO)
    succeed(project, "record")
    subprocess.run(["mount", "-o", "remount,ro", small_disk], check=True)
    succeed(project, "verify")
    outcome = project.run("record", "--force")
    assert outcome.status == 3
    assert "Read-only" in outcome.stderr
