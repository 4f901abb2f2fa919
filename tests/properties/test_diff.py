"""`diff` and the HTML report call different exactly what `verify` does, with every kind of baseline."""

import msgspec
from hypothesis import event, given, settings
from hypothesis import strategies as st

from harness.judge.cell import judge_cell
from harness.judge.diff import diff_evidence, diff_result
from harness.judge.explain import explain
from harness.judge.observation import Observation
from harness.model.baseline import Baseline
from harness.model.records import Evidence, Inspect, Kernel, Provenance, Run, Sample
from harness.model.results import CellResult
from harness.model.settings import CompareSettings, TraceSettings
from tests.reports.cells import cell
from tests.traces import traced

# The headings that pass judgement. The others show both sides as they are.
JUDGED = ("device code", "facts", "launches and copies", "counters", "outside their bands", "build", "sanitize")
TRACES = {name: traced(*[name] * 3) for name in ("ok", "ok-2", "slower", "no-fill", "narrow", "pageable")}


def run(total, time, *, complaint=None, status=0):
    lines = (["title", "n = 4096", "a = 1", "b = 2", f"sum {total}", f"took {time + n / 50:.2f} ms"] for n in range(5))
    return Run(samples=[Sample(exit=status, stdout=each, stderr=[complaint] * bool(complaint)) for each in lines])


def imported(recorded, cut):
    lines = recorded.samples[0].stdout
    lines = {"whole": lines, "lines": [lines[0], "...", *lines[4:]], "number": [*lines[:-1], "took ... ms"]}[cut]
    return Run(samples=[Sample(stdout=lines)], provenance=Provenance(imported=True))


def code(registers):
    return Inspect(embedded=["sm_90"], kernels=[Kernel(name="k()", arch="sm_90", resources={"registers": registers})])


def mostly(usual, *others):
    return st.sampled_from([usual] * 3 * len(others) + list(others))


@st.composite
def observations(draw):
    before = Evidence(inspect=code(16), run=run(42, 10), trace=TRACES["ok"])
    now = Evidence(
        inspect=code(draw(mostly(16, 18, 200))),
        run=run(
            draw(mostly(42, 41)),
            draw(mostly(10.1, 15, 50)),
            complaint=draw(mostly(None, "note: slow path")),
            status=draw(mostly(0, 3)),
        ),
        trace=TRACES[draw(mostly("ok-2", "slower", "no-fill", "narrow", "pageable"))],
    )
    baseline = draw(
        st.sampled_from(
            [
                Baseline.of(before),
                Baseline.of(before.only(["inspect", "run"])),
                Baseline.of(before.only(["inspect", "run"]), "main"),
                msgspec.structs.replace(Baseline.of(before), unfit="it is another GPU"),
                *(Baseline(run=imported(before.run, cut)) for cut in ("whole", "lines", "number")),
            ]
        )
    )
    compare = CompareSettings(band=draw(mostly(None, 9.0)), ignore=draw(mostly((), ("^sum",))))
    of = cell(compare=compare, trace=TraceSettings(band=draw(mostly(None, 9.0))))
    return Observation(cell=of, baseline=baseline, observed=now)


def judged_lines(sections):
    return sorted(line for heading in JUDGED for line in sections.get(heading, ()))


@settings(max_examples=400)
@given(observations())
def test_diff_lists_what_verify_found_and_nothing_else(seen):
    result = msgspec.json.decode(msgspec.json.encode(judge_cell(seen)), type=CellResult)
    event(result.verdict)
    found = [each for each in result.findings if each.verdict in ("failed", "changed", "drift")]
    remarks = [each for each in result.findings if each.difference and not each.verdict and seen.baseline.revision]
    assert judged_lines(diff_result(result)) == sorted(each.message for each in found + remarks)
    assert bool(found) == (result.verdict in ("failed", "changed", "drift"))


@settings(max_examples=400)
@given(observations())
def test_a_run_that_held_its_facts_shows_no_fact_that_differs(seen):
    result = judge_cell(seen)
    if seen.baseline.unfit or result.stages["run"].verdict == "failed":
        return
    differs = result.stages["run"].facts_differ
    rows = [row for transcript in explain(result).transcripts for row in transcript.rows]
    assert any(row.kind in ("removed", "added") for row in rows) == differs
    assert ("facts" in diff_evidence(seen.cell, seen.baseline, seen.observed)) == differs
    assert not any("..." in line for line in diff_result(result).get("transcript", ()))
