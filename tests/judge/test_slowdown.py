from harness.judge.slowdown import Counters, causes_of
from harness.model.numbers import Difference
from harness.readers.ncu_source import CountedInstruction


def counters(*instructions, occupancy=90.0):
    plain = CountedInstruction(0, "FADD R0, R0, R1", 100, 3200, 0, 0, 0, 0)
    return Counters([plain._replace(offset=16 * at, **each) for at, each in enumerate(instructions)], occupancy)


def said(before, now):
    return [(str(each), each.site.offset) for each in causes_of(Difference(kernel="k()"), before, now, "sm_90")]


def load(sectors):
    return {"text": "LDG.E R0, [R2]", "sectors": sectors, "ideal_sectors": 400}


def test_an_access_that_was_always_wasteful_is_not_blamed():
    before, now = counters(load(3200), load(400)), counters(load(3200), load(1600))
    assert said(before, now) == [("k: sectors a request in global loads 18 → 24", 16)]
    assert said(now, now) == said(now, before) == []


def test_divergence_instructions_and_occupancy_with_the_worst_first():
    now = counters({}, {"executed": 500, "threads": 4800}, occupancy=60.0)
    assert said(counters({}, {}), now) == [
        ("k: executed instructions 200 → 600", 16),
        ("k: active threads a warp (divergence) 32 → 13.3", 16),
        ("k: achieved occupancy (%) 90 → 60", None),
    ]


def test_one_build_alone_is_held_to_the_ideal():
    assert said(None, counters(load(500), {"threads": 3000})) == []
    assert said(None, counters(load(3200))) == [("k: sectors a request in global loads 32, where the ideal is 4", 0)]
    assert said(None, counters({"threads": 800})) == [
        ("k: active threads a warp (divergence) 8, where the ideal is 32", 0)
    ]
