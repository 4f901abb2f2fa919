from statistics import median

import pytest

from harness.model.quantities import quantity
from harness.model.records import Activity, Trace
from harness.reports.views.gpu_work import breakdowns
from tests.traces import traced


def kernels(**durations):
    activities = [
        Activity(kind="kernel", name=name, numbers={"launches": [2]} | ({"duration": [time]} if time else {}))
        for name, time in durations.items()
    ]
    return Trace(runs=1, processes=1, activities=activities)


def test_both_bars_share_a_scale_and_add_up_every_launch():
    before, now = traced("ok"), traced("slower")
    totals = [
        sum(median(each.numbers["duration"]) * each.numbers["launches"][0] for each in trace.kernels())
        for trace in (before, now)
    ]
    time, copies = breakdowns(before, now)
    assert [side.total for side in time.sides] == [quantity(total, "ns") for total in totals]
    lengths = [sum(width for _, width in side.widths) for side in time.sides]
    assert lengths == pytest.approx([100 * totals[0] / totals[1], 100], abs=0.1)
    assert {part.columns[-1] for part in copies.parts} == {"="}


def test_a_kernel_that_only_one_side_ran_has_its_row():
    [time] = breakdowns(kernels(old=500, unended=None), kernels(new=1500))
    assert [(part.label, part.columns) for part in time.parts] == [
        ("new", ["none", "3 µs", "from 0"]),
        ("old", ["1 µs", "none", "-100.0%"]),
    ]


def test_the_shortest_kernels_are_added_up():
    [time] = breakdowns(None, kernels(**{f"k{n}": 50 for n in range(10)}))
    assert (len(time.parts), time.parts[-1].label, time.parts[-1].columns) == (
        7,
        "4 other kernels",
        ["400 ns", "40.0%"],
    )


def test_a_trace_with_no_work_has_no_picture():
    assert breakdowns(kernels(), kernels(unended=None)) == []
