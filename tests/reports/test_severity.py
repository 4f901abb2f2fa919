"""A slowdown must not hide behind a change of code, though the stage that reads the code comes first."""

import re

import pytest
from msgspec.structs import replace

from harness.judge.cell import judge_cell
from harness.judge.observation import Observation
from harness.judge.verdict import as_recorded
from harness.model.baseline import Baseline
from harness.model.records import Activity, Evidence, Inspect, Kernel, Trace
from harness.model.results import POLICIES
from harness.model.settings import TraceSettings
from harness.reports import junit, markdown, terminal
from harness.reports.annotations import annotations
from harness.reports.regenerated import large_moves
from harness.reports.results_json import results_document
from tests.reports.cells import cell, render, results, run_of


def side(multiplies, microseconds, printed="done"):
    kernels = [
        Activity(kind="kernel", name=name, numbers={"launches": [1] * 3, "duration": [time * 1000] * 3})
        for name, time in microseconds.items()
    ]
    return Evidence(
        inspect=Inspect(embedded=["sm_90"], kernels=[Kernel(name="copy()", arch="sm_90", mix={"IMAD": multiplies})]),
        run=run_of(printed, printed),
        trace=Trace(runs=3, processes=1, activities=kernels, fingerprint=str(multiplies)),
    )


def slower(printed="done", command="verify", **settings):
    before, now = side(1, {"a()": 100, "copy()": 100}), side(2, {"a()": 150, "copy()": 450}, printed)
    seen = Observation(cell=cell(**settings), baseline=Baseline.of(before), observed=now, policy=POLICIES[command])
    return judge_cell(seen)


@pytest.mark.parametrize(
    "text_of",
    [
        terminal.render,
        lambda whole: markdown.render(whole, strict=False),
        lambda whole: junit.render(whole, strict=False),
        lambda whole: render(whole, strict=False),
        lambda whole: str(results_document(whole)["cells"][0]["findings"]),
    ],
    ids=["terminal", "markdown", "junit", "html", "json"],
)
def test_the_largest_slowdown_comes_first_and_the_code_last(text_of):
    said = re.findall(r"copy: GPU time|a: GPU time|instructions 1 → 2", text_of(results(slower())))
    assert list(dict.fromkeys(said)) == ["copy: GPU time", "a: GPU time", "instructions 1 → 2"]


def test_the_headline_is_the_worst_finding(tmp_path):
    assert slower().reason.startswith("copy: GPU time 100 µs → 450 µs")
    assert slower("later").reason == 'line 1: "done" → "later"'
    assert "::copy: GPU time" in annotations(results(slower()), tmp_path, tmp_path, strict=False)[0]


@pytest.mark.parametrize(("band", "listed"), [(None, True), (4.0, False)])
def test_regenerate_lists_a_large_move_only_if_it_left_the_cases_band(band, listed):
    stored = as_recorded(slower(command="regenerate", trace=TraceSettings(band=band)), ["trace"])
    assert any("4.5×" in line for line in large_moves(results(stored))) == listed
    assert large_moves(results(replace(stored, stored=[]))) == []
