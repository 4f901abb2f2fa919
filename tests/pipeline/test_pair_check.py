"""How long two builds take turns, where a double stands in for the GPU."""

from itertools import cycle

import pytest

from harness.judge.against import timings_against
from harness.judge.observation import Observation
from harness.model.baseline import Baseline
from harness.model.records import Activity, Evidence, Trace
from harness.model.results import POLICIES
from harness.model.settings import Budget
from harness.pipeline import pair_check
from tests.reports.cells import cell


@pytest.mark.parametrize(
    ("microseconds", "outcome", "rounds"),
    [
        ((140, 150, 160), "slower", 4),
        ((100, 101, 101), "undecided", 3),
        ((97, 100, 103), "undecided", 5),
        ((80, 150, 300), "undecided", 8),
    ],
)
def test_a_kernel_that_may_be_much_slower_gets_a_few_rounds_beyond_the_budget(
    monkeypatch, microseconds, outcome, rounds
):
    def traced(times, _):
        kernel = Activity(kind="kernel", name="k()", numbers={"launches": [1], "duration": [next(times) * 1000]})
        return Trace(runs=1, processes=1, activities=[kernel])

    monkeypatch.setattr(pair_check, "traced_run", traced)
    hurried = cell(budget=Budget(seconds=1e-9))
    seen = Observation(cell=hurried, baseline=Baseline(revision="main"), observed=Evidence(), policy=POLICIES["verify"])
    pair_check._take_turns(seen, (cycle([100]), cycle(microseconds)), traced=True, printed=False)
    assert [(each.outcome, each.rounds) for each in timings_against(seen)] == [(outcome, rounds)]
