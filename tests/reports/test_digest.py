"""Every format gives the same account of what ran."""

import json

import pytest

from harness.reports import junit, markdown, terminal
from harness.reports.results_json import results_document
from tests.reports.cells import cell, render, results, with_verdicts
from tests.repositories import commit


def built(name="a", target="t4", verdict="same"):
    return with_verdicts(name, target, build=verdict, run="skipped")


def ran(name="a", target="h100", verdict="same"):
    return with_verdicts(name, target, build="same", run=verdict)


def expected():
    result = built("b")
    result.observed.build.expected = "an error"
    return result


def on_the_host():
    result = ran("script", "t4")
    result.cell = cell("script", "t4", gpu=False)
    return result


@pytest.mark.parametrize(
    ("whole", "summary", "headline"),
    [
        (results(ran()), "1 cell: 1 same", "No problem was found"),
        (results(built()), "1 cell: 1 built only; nothing ran", "No problem was found, but nothing ran"),
        (
            results(ran(), built(), expected()),
            "3 cells: 1 same, 1 failed as expected, 1 built only; 1 ran on h100, and nothing ran on t4",
            "No problem was found: 1 of 3 cells ran on h100, and nothing ran on t4",
        ),
        (
            results(on_the_host(), built()),
            "2 cells: 1 same, 1 built only; 1 ran without a GPU, and nothing ran on t4",
            "No problem was found: 1 of 2 cells ran without a GPU, and nothing ran on t4",
        ),
        (results(ran(verdict="incomplete")), "1 cell: 1 incomplete; nothing ran", "Not everything was checked"),
        (results(ran(verdict="failed")), "1 cell: 1 failed", "Something is wrong or has changed"),
        (results(with_verdicts(run="skipped")), "1 cell: 1 skipped; nothing ran", "Nothing was checked"),
        (
            results(built(verdict="new"), command="record"),
            "1 cell: 1 new; 0 stored; nothing ran",
            "No problem was found, but nothing ran",
        ),
        (
            results(ran(verdict="new"), built(verdict="new"), command="release"),
            "2 cells: 1 ran, 1 built; 1 ran on h100, and nothing ran on t4",
            "No problem was found: 1 of 2 cells ran on h100, and nothing ran on t4",
        ),
    ],
)
def test_every_format_says_what_ran(whole, summary, headline):
    assert terminal.render(whole).split("\n")[-1] == summary
    assert f"{summary}<" in junit.render(whole, strict=False)
    assert f"**{headline}.**\n\n{summary}.\n" in markdown.render(whole, strict=False)
    page = render(whole, strict=False)
    assert f"<h1>{headline}</h1>" in page and f">{summary}." in page
    labels = json.loads(json.dumps(results_document(whole)))["labels"]
    assert ", ".join(f"{number} {word}" for word, number in labels.items()) in summary


def test_json_keeps_its_verdicts():
    document = results_document(results(ran(), built()))
    assert (document["summary"], document["ran"]) == ({"same": 2}, 1)
    assert [(each["verdict"], each["ran"]) for each in document["cells"]] == [("same", True), ("same", False)]


def test_only_what_ran_is_green_on_a_terminal():
    assert "32m" in terminal.render(results(ran()), colour=True)
    assert "32m" not in terminal.render(results(built(), expected()), colour=True)


def test_claims_of_cases_that_a_change_did_not_touch_are_not_unchecked(project):
    project.write(
        "harness.toml",
        """
        defaults = { gpu = false, samples = 1, values.total = "sum", claims.large = "total > 40" }
        case.touched = { command = ["cat", "a.txt"] }
        case.untouched = { command = ["cat", "b.txt"], expect = [{ exit = 4 }] }
        """,
    )
    for name in ("a.txt", "b.txt"):
        project.write(name, "sum 42\n")
    commit(project.root)
    project.replace("harness.toml", '"a.txt"]', '"-s", "a.txt"]')
    outcome = project.run("verify", "--against", "HEAD", "--json", "-")
    touched, untouched = outcome.json["cells"]
    assert (touched["claims"][0]["holds"], untouched["verdict"], untouched["unchecked"]) == (True, "skipped", [])
    assert "unchecked" not in outcome.stderr.replace("unchecked: 1 item in touched", "")
