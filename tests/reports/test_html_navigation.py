"""Filters, scrolling, the address and the keyboard, in a real browser."""

import pytest

from tests.reports.cells import render, results, with_verdicts
from tests.reports.recorded import lost_padding

pytestmark = pytest.mark.full

PHONE, DESKTOP = ({"viewport": {"width": width, "height": 700}} for width in (390, 1280))
# Whether the element's middle is in the window, with nothing drawn over it.
IS_SEEN = """element => {
    const box = element.getBoundingClientRect();
    return element.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2));
}"""


@pytest.fixture
def report(tmp_path):
    """Forty cases on two GPUs. The first `problems` have changed on the T4 with the last toolkit."""

    def report(problems=2, toolkits=("12.6", "13.0")):
        cells = [
            with_verdicts(f"float4-{n}", gpu, toolkit, run="changed" if has_changed else "same")
            for n in range(40)
            for gpu in ("h100", "t4")
            for toolkit in toolkits
            for has_changed in [n < problems and (gpu, toolkit) == ("t4", toolkits[-1])]
        ]
        path = tmp_path / "report.html"
        path.write_text(render(results(*cells), strict=False), encoding="utf-8")
        return path

    return report


def is_seen(locator):
    return locator.evaluate(IS_SEEN)


def view(page):
    pressed = page.locator("[aria-pressed=true]").evaluate_all("all => all.map(each => each.dataset.filter)")
    return page.input_value("#search"), pressed, page.locator("#matrix a:visible").count()


def test_eleven_problems_are_all_in_view(visit, report):
    page = visit(report(11), viewport={"width": 1280, "height": 1000})
    assert page.inner_text("#problems h2") == "Problems 11"
    assert [is_seen(link) for link in page.locator("#problems a").all()] == [True] * 11


def test_a_long_list_of_problems_gives_its_count(visit, report):
    page = visit(report(30))
    assert page.locator("#problems a:visible").count() < 30
    page.click("#problems button:text-is('Show all 30')")
    assert page.locator("#problems a:visible").count() == 30
    page.fill("#search", "float4-1")
    assert page.inner_text("#problems h2") == "Problems 11 of 30"


def test_a_filter_takes_empty_columns_away(visit, report):
    page = visit(report(), **PHONE)
    page.fill("#search", "t4")
    assert page.locator("#matrix thead th:visible").all_inner_texts() == ["case", "t4", "CUDA 12.6", "CUDA 13.0"]
    heading, tile = page.locator("#matrix thead th:visible").last, page.locator("#matrix a:visible").nth(1)
    assert is_seen(tile)
    assert tile.bounding_box()["x"] == pytest.approx(heading.bounding_box()["x"], abs=4)


@pytest.mark.parametrize("screen", [PHONE, DESKTOP])
@pytest.mark.parametrize("toolkits", [("12.6", "13.0"), tuple(f"12.{n}" for n in range(14))])
def test_names_and_headings_stay_in_view(visit, report, screen, toolkits):
    page = visit(report(toolkits=toolkits), **screen)
    row = page.locator("#matrix tbody tr").last
    row.locator("a").last.focus()
    page.evaluate("scrollTo(0, document.body.scrollHeight)")
    heading = page.locator("#matrix thead th").last
    assert [is_seen(each) for each in (row.locator("a").last, row.locator("th"), heading)] == [True] * 3
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_filters_survive_a_reload_a_shared_link_and_going_back(visit, report):
    path = report()
    page = visit(path)
    page.fill("#search", "t4 13.0")
    page.click("[data-filter=changed]")
    filtered = ("t4 13.0", ["changed"], 2)
    page.reload()
    assert view(page) == filtered
    page.click("#problems a")
    page.wait_for_selector("#pane article")
    shared = visit(path, "#" + page.url.partition("#")[2])
    assert (view(shared), shared.wait_for_selector("#pane article").get_attribute("id")) == (
        filtered,
        "float4-0/t4/cuda-13.0",
    )
    page.fill("#search", "h100")
    page.go_back()
    page.wait_for_selector("#pane", state="hidden")
    assert view(page) == filtered


def test_escape_with_no_cell_open_leaves_the_history_alone(visit, report):
    page = visit(report())
    before = page.evaluate("history.length")
    page.keyboard.press("Escape")
    assert page.evaluate("history.length") == before


@pytest.mark.parametrize("key", ["gone/t4/cuda-13.0", "%E0%<b>"])
def test_a_link_to_an_absent_cell_gets_a_message(visit, report, key):
    page = visit(report(), f"#{key}")
    assert f"no cell “{key[:4]}" in page.inner_text("#absent")
    page.click("#problems a")
    assert page.is_hidden("#absent")


@pytest.mark.parametrize("screen", [PHONE, DESKTOP])
@pytest.mark.parametrize("links", ["#problems a", "#matrix a"])
def test_escape_gives_focus_back_to_the_link(visit, report, screen, links):
    page = visit(report(11), **screen)
    link = page.locator(links).last
    link.press("Enter")
    page.wait_for_selector("#pane article")
    page.keyboard.press("Escape")
    assert link.evaluate("link => link === document.activeElement") and is_seen(link)


@pytest.mark.parametrize("key", ["Shift+Tab", "Tab"])
def test_focus_stays_in_a_cell_that_covers_the_page(visit, report, key):
    page = visit(report(), "#float4-0/t4/cuda-13.0", **PHONE)
    page.wait_for_selector("#pane article")
    for _ in range(6):
        page.keyboard.press(key)
        assert is_seen(page.locator("#pane :focus"))
    page.evaluate("document.querySelector('#overview').inert = false")
    assert page.evaluate("[100, 300, 500, 690].every(y => document.elementFromPoint(40, y).closest('#pane'))")


def test_the_filter_knows_kernels_and_brands(visit, tmp_path):
    path = tmp_path / "report.html"
    path.write_text(render(results(lost_padding(), with_verdicts("sum", "t4", run="same")), strict=False), "utf-8")
    page = visit(path)
    for text, key in (("tiled", "counters/h100/cuda-13.0"), ("Tesla T4", "sum/t4/cuda-13.0")):
        page.fill("#search", text)
        assert page.locator("#matrix a:visible").get_attribute("data-key") == key


def test_the_theme_outlasts_a_reload(visit, report):
    page = visit(report(), color_scheme="light")
    page.click("#theme")
    page.reload()
    assert page.evaluate("getComputedStyle(document.documentElement).colorScheme") == "dark"


def test_many_problems_of_one_kind_do_not_hide_another(visit, tmp_path):
    cells = [*(with_verdicts(f"a{n}", run="failed") for n in range(20)), with_verdicts("odd", run="changed")]
    path = tmp_path / "report.html"
    path.write_text(render(results(*cells), strict=False), "utf-8")
    assert visit(path).locator("#problems a:visible").last.get_attribute("data-key") == "odd/h100/cuda-13.0"
