"""What the page shows of results that were recorded on an H100, in a real browser."""

import pytest

from tests.projects import REPOSITORY, cuda_evidence
from tests.reports.cells import render, results
from tests.reports.recorded import lost_padding, overrun, timed_against, traced_as

pytestmark = pytest.mark.full


@pytest.fixture(params=[1280, 390])
def opened(request, visit, tmp_path):
    """Opens a cell's page, which must fit the window's width."""

    def opened(result):
        path = tmp_path / "report.html"
        path.write_text(render(results(result), strict=False), encoding="utf-8")
        page = visit(path, viewport={"width": request.param, "height": 800})
        page.click("#problems a")
        page.wait_for_selector("#pane article")
        for selector in ("html", "#pane"):
            assert page.eval_on_selector(selector, "element => element.scrollWidth <= element.clientWidth")
        return page

    return opened


def right(box):
    return box["x"] + box["width"]


def test_a_counter_that_moved_comes_first(opened):
    page = opened(lost_padding())
    assert page.inner_text("#pane details.card summary b") == "tiled<1>"
    assert "conflicts" in page.locator("#pane .outside").first.inner_text()
    assert page.locator("#pane .outside:has-text('bank')").first.inner_text().split()[:5] == [
        *("shared-load", "bank", "conflicts", "11,768", "4,107,523")
    ]


def test_a_slower_kernel_has_the_longer_bar(opened):
    page = opened(traced_as("slower"))
    assert "GPU time" in page.inner_text("#pane .findings")
    kernels, copies = page.locator("#pane .work").all()
    before, now = (bar.locator("i").last.bounding_box() for bar in kernels.locator(".parts").all())
    assert right(now) > right(before) + 20
    assert "host to device" in copies.inner_text()


def test_a_failed_launch_is_named(opened):
    page = opened(traced_as("bad-launch"))
    assert "failed with cudaError" in page.inner_text("#pane .findings")
    assert "failed" in page.inner_text("#pane .stages li:has-text('trace')")


def test_a_sanitizers_error_is_shown_and_the_transcript_is_one_run_of_several(opened):
    page = opened(overrun())
    assert "Invalid __global__ write" in page.inner_text("#pane .claims li:has-text('not clean')")
    assert page.inner_text("#pane h4") == "standard output, run 1 of 2"


def test_a_slower_kernels_interval_lies_beyond_what_counts_as_the_same(opened):
    result = timed_against("slower")
    page = opened(result)
    assert page.locator("#ratios .ratio").count() == page.locator("#pane .ratio").count() == len(result.timings)
    row, slowest = page.locator("#pane .ratio").first, max(result.timings, key=lambda each: each.ratio)
    assert f"{slowest.ratio:.3f}× ({slowest.low:.3f}–{slowest.high:.3f}" in row.inner_text()
    same, interval, dot = (row.locator(f".line {tag}").bounding_box() for tag in "sui")
    assert right(same) < interval["x"] <= dot["x"] + dot["width"] / 2 <= right(interval)
    assert page.locator("#pane .work").first.locator(".stack > :first-child").all_inner_texts() == ["before", "now"]


def test_the_lessons_page_says_what_never_ran_and_a_filter_finds_it(visit, tmp_path):
    cells = cuda_evidence("report", "--json", "-", "--html", tmp_path / "r.html", cwd=REPOSITORY).json["cells"]
    ran = len(list(REPOSITORY.glob("evidence/*/*/*/run.json")))
    page = visit(tmp_path / "r.html")
    assert f"{ran} of {len(cells)} cells ran on h100, and nothing ran on t4" in page.inner_text("h1")
    assert page.locator(".share .same").bounding_box()["width"] < page.locator(".share").bounding_box()["width"] / 2
    page.click("[data-filter='not run']")
    assert page.locator("#matrix a:visible").count() == len(cells) - ran
    assert page.locator("#matrix a.same:visible").count() == 0
