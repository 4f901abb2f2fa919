from harness.judge.explain import explain
from harness.reports.views.cell import cell_view
from harness.reports.views.charts import charts
from tests.reports.cells import cell, judged, timed


def views(**settings):
    times = {"h100": 1, "t4": 4}
    results = [judged(cell(target=gpu, **settings), timed(2), timed(time)) for gpu, time in times.items()]
    return [cell_view(result, explain(result)) for result in results]


def test_observed_measurements_share_a_scale():
    [chart] = charts(views())["Values"]
    assert [(bar.label, bar.text) for bar in chart.bars] == [
        ("h100 · CUDA 13.0", "1.02 ms"),
        ("t4 · CUDA 13.0", "4.08 ms"),
    ]
    assert [bar.most for bar in chart.bars] == [25, 100]


def test_named_values_take_their_place():
    assert [chart.title for chart in charts(views(values={"total": "sum"}))["Values"]] == ["sum"]


def test_one_cell_has_nothing_to_be_set_against():
    assert charts(views()[:1]) == {}
