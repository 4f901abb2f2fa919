"""The page in a real browser."""

import pytest

from tests.reports.cells import cell, judged, render, results, timed
from tests.reports.unruly import NAME, SHOWN, write_unruly

pytestmark = pytest.mark.full


def write_page(folder, cases):
    """Four cells a case. In the last case, a fact and a time differ on the T4."""
    cells = [
        judged(cell(f"case-{n}", gpu, toolkit), timed(2), timed(5, 43) if (n, gpu) == (cases, "t4") else timed(2))
        for n in range(1, cases + 1)
        for gpu in ("h100", "t4")
        for toolkit in ("12.6", "13.0")
    ]
    path = folder / "report.html"
    path.write_text(render(results(*cells), strict=False), encoding="utf-8")
    return path


@pytest.fixture
def report(tmp_path):
    return write_page(tmp_path, 3)


def test_problems_come_first_and_filters_narrow_the_matrix(visit, report):
    page = visit(report)
    assert page.locator("#matrix tbody th").all_inner_texts() == ["case-3", "case-1", "case-2"]
    page.click("[data-filter=changed]")
    assert page.locator("#matrix a:visible").count() == 2
    page.fill("#search", "T4 13.0")
    assert page.locator("#problems a:visible b").all_inner_texts() == ["case-3 · t4 · CUDA 13.0"]
    page.fill("#search", "h100")
    assert page.is_visible("#nothing")


def test_a_link_opens_a_cell_and_keys_move_on(visit, report):
    page = visit(report, "#case-3/t4/cuda-13.0")
    page.wait_for_selector("#pane article")
    assert page.locator("#pane :is(.line-removed, .line-added)").all_inner_texts() == ["sum 42", "sum 43"]
    assert page.inner_text("#pane .line-moved .moved") == "5.000 ms"
    band, dots = (page.locator(f"#pane .outside svg {part}").bounding_box() for part in ("rect", ".dots"))
    assert band["x"] + band["width"] < dots["x"]
    assert page.locator("#pane .charts a").count() == 4
    page.keyboard.press("j")
    page.wait_for_selector("#pane h2:has-text('case-1 · h100 · CUDA 12.6')")
    page.keyboard.press("Escape")
    page.wait_for_selector("#pane", state="hidden")


def test_it_follows_the_colour_scheme_and_can_be_switched(visit, report):
    def brightness(page):
        return int(page.evaluate("getComputedStyle(document.body).backgroundColor")[4:].split(",")[0])

    light, dark = visit(report, color_scheme="light"), visit(report, color_scheme="dark")
    assert brightness(dark) < 50 < 200 < brightness(light)
    dark.click("#theme")
    assert brightness(dark) == brightness(light)


def test_without_scripts_every_cell_is_shown(visit, report):
    assert visit(report, java_script_enabled=False).locator("article:visible").count() == 12


def test_of_a_thousand_cells_only_the_open_one_is_built(visit, tmp_path):
    page = visit(write_page(tmp_path, 250))
    assert (page.locator("#matrix a").count(), page.locator("article").count()) == (1000, 0)
    page.click("#problems a")
    page.wait_for_selector("#pane .line-added")
    page.click("#matrix [data-key='case-7/t4/cuda-12.6']")
    page.wait_for_selector("#pane h2:has-text('case-7 · t4 · CUDA 12.6')")
    assert (page.locator("article").count(), page.locator("#pane figure").count()) == (1, 1)


def test_a_programs_text_stays_text(visit, project):
    write_unruly(project)
    project.run("verify", "--html", "report.html")
    page = visit(project.root / "report.html")
    page.click("#problems a")
    assert NAME in page.inner_text("#pane h2")
    transcript = page.inner_text("#pane .listing")
    assert [text for text in SHOWN if text not in transcript] == []
    page.keyboard.press("j")
    assert "<img src=x" in page.inner_text("#pane .claims")
    assert page.locator("img").count() == 0
