import csv
import io
import subprocess
from xml.etree import ElementTree

import pytest

from harness.errors import UsageError
from harness.model.records import KernelProfile, Metric
from harness.pipeline.history import history_of
from harness.project.load import load_project
from harness.reports.history_plot import plot
from tests.pages.sites import store
from tests.projects import REPOSITORY, Project, cuda_evidence

UNRULY = "<script>]]> ``` | [red] \x1b[31m"


def git(project, *args):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    subprocess.run(["git", *identity, *args], cwd=project.root, check=True, capture_output=True)


def commit(project, subject):
    git(project, "add", ".")
    git(project, "commit", "-m", subject)


def record(project, milliseconds, **how):
    store(project, "sum", runs=[[f"time {milliseconds * spread:.3f} ms"] for spread in (0.99, 1, 1.02)], **how)


def steps(project, name="took"):
    [series] = history_of(load_project(project.root), "sum", name).series.values()
    return series


@pytest.fixture
def repository(tmp_path):
    """The project lies in a folder of its repository."""
    git(Project(tmp_path), "init", "-b", "main")
    project = Project(tmp_path / "my project")
    project.write("harness.toml", "[case.sum]\nsources = 'sum.cu'\nprofile = true\nvalues.took = 'time'")
    project.write("sum.cu", "int main() {}")
    record(project, 2)
    return project


def test_each_recording_is_a_step_with_what_changed(repository):
    commit(repository, "First")
    record(repository, 3, driver="595.84")
    commit(repository, "New driver")
    repository.write("evidence/sum/notes.txt", "no recording")
    commit(repository, "Notes")
    repository.write("sum.cu", "int main() { return 0; }")
    record(repository, 1.5, driver="595.84")
    outcome = repository.run("history", "sum", "took", "--json", "-")
    assert [(step["subject"], step["median"], step["change"], step["cause"]) for step in outcome.json["steps"]] == [
        ("First", 2e6, None, ""),
        ("New driver", 3e6, 0.5, "driver 580.65 → 595.84"),
        (None, 1.5e6, -0.5, "sum.cu changed"),
    ]
    assert "uncommitted 2026-03-04 1.5 ms 1.485 to 1.53 -50.0% 595.84" in " ".join(outcome.stderr.split())


def test_a_repository_with_no_commit_has_the_working_tree(repository):
    assert [step.commit for step in steps(repository)] == [None]


def test_metrics_resources_and_unnamed_measurements_have_a_history(repository):
    record(repository, 2, profiled=[KernelProfile(name="add()", metrics={"l2_hit_rate": Metric(samples=[0.5])})])
    assert steps(repository, "l2_hit_rate")[0].samples == [0.5]
    assert steps(repository, "time")[0].samples == [1.98e6, 2e6, 2.04e6]
    outcome = repository.run("history", "sum", "registers", "--kernel", "fold", "--target", "T4", "--json", "-")
    assert [(step["kernel"], step["median"]) for step in outcome.json["steps"]] == [("fold(int *)", 9)]
    assert repository.run("history", "sum", "took", "--toolkit", "12.6").status == 3


def test_a_commit_with_damaged_evidence_is_named_and_passed_over(repository):
    repository.write("evidence/sum/t4/cuda-13.0/run.json", "{")
    commit(repository, "Damaged")
    record(repository, 2)
    commit(repository, "Fixed")
    history = history_of(load_project(repository.root), "sum", "took")
    assert [step.commit.subject for series in history.series.values() for step in series] == ["Fixed"]
    assert "run.json is damaged" in history.notes[0]


@pytest.mark.parametrize(
    ("case", "name", "message"),
    [("sun", "took", "perhaps you meant 'sum'"), ("sum", "tok", "perhaps you meant 'took'")],
)
def test_a_misnamed_case_or_value_is_an_error(repository, case, name, message):
    with pytest.raises(UsageError, match=message):
        history_of(load_project(repository.root), case, name)


def test_unruly_text_is_plain_in_the_table_the_csv_and_the_plot(repository):
    commit(repository, "=1+1")
    record(repository, 1, driver=UNRULY)
    outcome = repository.run("history", "sum", "took", "--csv", "-", "--plot", "took.svg")
    spelled = UNRULY.replace("\x1b", r"\x1b")
    first, second = csv.DictReader(io.StringIO(outcome.stdout))
    assert (first["subject"], second["change"], second["driver"]) == ("'=1+1", "-0.5", spelled)
    assert spelled in outcome.stderr
    svg = ElementTree.parse(repository.root / "took.svg").getroot()
    assert f"driver 580.65 → {spelled}" in "".join(svg.itertext())
    before, after = (float(dot.get("cy")) for dot in svg.findall("{*}circle"))
    assert before < after


def test_series_with_equal_values_are_drawn_apart(tmp_path):
    path = tmp_path / "registers.svg"
    outcome = cuda_evidence("history", "transpose", "registers", "--plot", path, cwd=REPOSITORY)
    titles = [line.partition("transpose · ")[2] for line in outcome.stdout.split("\n") if line.startswith("registers")]
    svg = ElementTree.parse(path).getroot()
    dots = svg.findall("{*}circle")
    assert len({(dot.get("cx"), dot.get("cy")) for dot in dots}) == len(dots) >= len(set(titles)) == 12
    assert set(titles) <= {text.text for text in svg.findall("{*}text")}


OVERLAPS = """() => {
    const boxes = [...document.querySelectorAll("text")].map(each => [each.textContent, each.getBoundingClientRect()]);
    const meet = (a, b) => a.left < b.right && b.left < a.right && a.top + 2 < b.bottom && b.top + 2 < a.bottom;
    const others = (box, at) => boxes.slice(at + 1).filter(([, other]) => meet(box, other));
    return boxes.filter(([, box], at) => box.left < 0 || box.right > 900 || others(box, at).length);
}"""


@pytest.mark.full
def test_no_labels_of_a_crowded_plot_overlap(repository, visit, tmp_path):
    for number in range(30):
        commit(repository, "Another driver")
        record(repository, 2000 if number < 5 else 1, driver=f"595.{number}")
    history = history_of(load_project(repository.root), "sum", "took")
    [(key, recordings)] = history.series.items()
    history.series.update({key._replace(kernel=f"WIDE_MM_{n}_" * 9): recordings for n in range(5)})
    (tmp_path / "history.svg").write_bytes(plot(history))
    assert visit(tmp_path / "history.svg").evaluate(OVERLAPS) == []
