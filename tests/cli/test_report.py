import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from tests.projects import REPOSITORY, cuda_evidence, environment
from tests.repositories import commit

PROJECT = """
    [case.demo]
    command = ["sh", "demo.sh"]
    gpu = false
    samples = 1
    values = { total = "sum" }
    claims = { "it is large" = "total > 40" }

    [case.other]
    command = ["true"]
    gpu = false
    samples = 1
"""


@pytest.fixture
def recorded(project):
    project.write("harness.toml", PROJECT)
    project.write("demo.sh", "echo sum 42\n")
    assert project.run("record", "demo").status == 0
    return project


def test_stored_evidence_is_not_passed_off_as_a_check(recorded):
    before = recorded.evidence()
    outcome = recorded.run("report", "--html", "out/r.html", "--markdown", "r.md", "--junit", "r.xml", "--json", "-")
    assert (outcome.status, outcome.json["source"]) == (0, "evidence")
    assert outcome.json["cells"][0]["claims"][0]["holds"] is True
    assert outcome.stderr.endswith("2 cells: 1 recorded, 1 never recorded; 1 ran\n")
    for name in ("out/r.html", "r.md", "r.xml"):
        assert "not a fresh check" in (recorded.root / name).read_text(encoding="utf-8")
    assert recorded.evidence() == before


def test_stale_evidence_is_marked(recorded):
    recorded.write("demo.sh", "echo sum 43\n")
    outcome = recorded.run("report", "--strict", "--html", "r.html")
    assert outcome.status == 3
    assert "stale: demo" in outcome.stdout
    assert "stale: demo.sh changed" in (recorded.root / "r.html").read_text(encoding="utf-8")


def test_todays_claims_are_held_to_the_stored_evidence(recorded):
    recorded.replace("harness.toml", "total > 40", "total > 50")
    outcome = recorded.run("report")
    assert outcome.status == 1
    assert 'broken claim "it is large"' in outcome.stdout


def test_no_evidence_is_no_pass(recorded):
    outcome = recorded.run("report", "other")
    assert outcome.status == 3
    assert "no evidence is stored" in outcome.stderr


def test_results_are_merged_with_no_project(recorded, tmp_path):
    recorded.run("verify", "--build-only", "--results", tmp_path / "builder.json")
    recorded.run("verify", "--results", tmp_path / "runner.json")
    both = ("report", "--results", "runner.json", "--results", "builder.json", "--json", "-")
    outcome = cuda_evidence(*both, "--junit", "r.xml", cwd=tmp_path)
    assert (outcome.status, [cell["verdict"] for cell in outcome.json["cells"]]) == (3, ["same", "new"])
    assert ElementTree.parse(tmp_path / "r.xml").getroot().get("errors") == "1"
    assert cuda_evidence(*both, "demo", cwd=tmp_path).status == 0


def test_a_damaged_results_file_is_bad_input(project):
    project.write("r.json", "{")
    assert project.run("report", "--results", "r.json").status == 2


@pytest.mark.parametrize("destination", ["-", ".", "harness.toml/r.html"])
def test_a_report_that_cannot_be_written_is_refused_before_the_work(project, destination):
    project.write("harness.toml", PROJECT)
    assert project.run("record", "other", "--html", destination).status == 2
    assert project.evidence() == {}


def imported_by(project, *args):
    script = "import sys; from harness.cli.main import run_command; run_command(sys.argv[1:]); print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script, *args], cwd=project.root, env=environment(), capture_output=True, check=True
    )
    return set(done.stdout.decode().split("\n")[-2].split())


def test_only_what_is_asked_for_is_imported(recorded):
    assert not imported_by(recorded, "verify") & {"jinja2", "tabulate", "xml.etree.ElementTree"}
    modules = imported_by(recorded, "report", "--html", "r.html")
    assert "jinja2" in modules
    assert not modules & {
        "cuda.bindings",
        "docker",
        "rattler",
        "harness.machine.gpu.lock",
        "harness.machine.gpu.nvidia",
    }


@pytest.mark.parametrize(
    "command",
    [
        "report --annotations --strict --html a.html --json b.json",
        "history demo total --plot a.svg --csv b.csv --json c.json",
    ],
)
def test_files_are_written_though_nobody_reads_the_output(recorded, command):
    """As after `| head -1`, but with the reader surely gone before the first line."""
    commit(recorded.root)
    recorded.write("demo.sh", "echo sum 43\n")
    reader, writer = os.pipe()
    os.close(reader)
    argv = [sys.executable, "-u", "-m", "harness", *command.split()]
    done = subprocess.run(argv, cwd=recorded.root, env=environment(), stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert done.stderr == b""
    assert all((recorded.root / word).stat().st_size for word in command.split() if "." in word)


def test_the_lessons_evidence_is_summed_up_by_what_ran(tmp_path):
    outcome = cuda_evidence("report", "--json", "-", "--markdown", tmp_path / "r.md", cwd=REPOSITORY)
    ran = len(list(REPOSITORY.glob("evidence/*/*/*/run.json")))
    assert outcome.json["ran"] == sum(cell["ran"] for cell in outcome.json["cells"]) == ran
    assert outcome.stderr.endswith(f"; {ran} ran on h100, and nothing ran on t4 or mi210\n")
    assert f"Recorded baselines: {ran} of " in (tmp_path / "r.md").read_text(encoding="utf-8")
