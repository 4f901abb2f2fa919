"""A baseline that came from its author's transcript says so wherever it shows."""

import csv
import io
from xml.etree import ElementTree

import pytest
from msgspec.structs import replace

from harness.model.records import GpuIdentity, Provenance
from tests.projects import Project
from tests.reports.cells import cell, judged, render, results, run_of
from tests.repositories import commit

REPORTS = ("--html", "r.html", "--junit", "r.xml", "--markdown", "r.md", "--json", "-")


def with_import(project):
    project.write("harness.toml", '[case.demo]\ncommand = ["sh", "demo.sh"]\ngpu = false\nvalues.total = "sum"\n')
    project.write("demo.sh", "echo sum ${SUM:-42}\n")
    project.write("mine.txt", "sum 42\n")
    assert project.run("import", "demo", "mine.txt").status == 0
    commit(project.root)
    return project


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    return with_import(Project(tmp_path_factory.mktemp("imported")))


def files(project):
    return [(project.root / name).read_text(encoding="utf-8") for name in ("r.html", "r.xml", "r.md")]


def test_a_report_does_not_count_it_as_a_run(imported):
    outcome = imported.run("report", *REPORTS)
    assert (outcome.cell["label"], outcome.cell["imported"], outcome.cell["ran"]) == ("imported", True, False)
    assert all("1 cell: 1 imported; nothing ran" in text for text in (outcome.stderr, *files(imported)))
    assert ElementTree.parse(imported.root / "r.xml").find(".//skipped").get("message").startswith("imported")


def test_a_check_says_what_it_was_held_to(imported):
    outcome = imported.run("verify", *REPORTS)
    assert (outcome.cell["verdict"], outcome.cell["imported"], outcome.cell["ran"]) == ("same", True, True)
    assert all("1 same; 1 with an imported baseline" in text for text in (outcome.stderr, *files(imported)))
    assert "imported: the baseline of demo" in imported.run("release").stdout


def test_it_shows_in_diff_history_and_export_until_it_is_replaced(project):
    def exported():
        return {row["imported"] for row in csv.DictReader(io.StringIO(project.run("export").stdout))}

    with_import(project).write("demo.sh", "echo sum 43\n")
    assert exported() == {"True"}
    assert "the baseline is imported" in project.run("verify", "--annotations").stdout.split("\n")[0]
    assert "the run on the left is the author's own transcript" in project.run("diff").stdout
    assert project.run("record").stdout.endswith("1 cell: 1 new; 1 stored\n")
    assert exported() == {"False"}
    history = project.run("history", "demo", "total", "--json", "-", "--plot", "h.svg")
    assert [step["imported"] for step in history.json["steps"]] == [True, False]
    assert history.stderr.count("(imported)") == 1
    dots = ElementTree.parse(project.root / "h.svg").findall("{*}circle")
    assert [dot.get("fill") == "white" for dot in dots] == [True, False]


def test_the_page_shows_no_detail_that_the_author_did_not_state():
    gpu = GpuIdentity(product="Tesla T4", arch="sm_75", multiprocessors=0, uuid_hash="")
    theirs = replace(run_of("sum 42"), provenance=Provenance(imported=True, gpu=gpu))
    page = render(results(judged(cell(), theirs, run_of("sum 42"))), strict=False)
    assert "Tesla T4 (sm_75)" in page and "imported from the author" in page
