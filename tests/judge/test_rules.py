import pytest
from msgspec.structs import replace

from harness.judge.rules import stricter
from harness.model.settings import Budget, BufferSettings, Case, Claim, CompareSettings, Expectation, TraceSettings

BASE = Case(
    name="k",
    sources=("k.cu",),
    claims={"fast": Claim(check="time < 5")},
    sanitize=("memcheck",),
    compare=CompareSettings(failures=("oops",)),
)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"budget": Budget(slowdown=0.5)}, "budget.slowdown 0.02 → 0.5"),
        ({"budget": Budget(registers=8)}, "budget.registers unset → 8"),
        ({"compare": replace(BASE.compare, ignore=("sum",))}, "compare.ignore now has 'sum'"),
        ({"compare": replace(BASE.compare, tolerance=0.1)}, "compare.tolerance unset → 0.1"),
        ({"compare": CompareSettings()}, "compare.failures no longer has 'oops'"),
        ({"buffers": BufferSettings(ignore=("k",))}, "buffers.ignore now has 'k'"),
        ({"buffers": BufferSettings(tolerance=0.1)}, "buffers.tolerance unset → 0.1"),
        ({"buffers": None}, "the buffers stage is turned off"),
        ({"trace": None}, "the trace stage is turned off"),
        ({"trace": TraceSettings(band=0.5)}, "trace.band unset → 0.5"),
        ({"sanitize": ()}, "sanitize no longer has 'memcheck'"),
        ({"claims": {}}, 'the claim "fast" is deleted'),
        ({"claims": {"fast": Claim(check="time < 6")}}, 'the claim "fast" is altered'),
        ({"claims": {"fast": Claim(check="time < 5", targets=("t4",))}}, 'the claim "fast" is altered'),
        ({"expect": (Expectation(exit=1),)}, "expect now has exit status 1"),
        ({"waived": 2}, "waived = 2 is new"),
        ({"seeds": "free"}, "the seeds are no longer pinned"),
    ],
)
def test_a_loosened_rule_is_named_and_the_earlier_one_applies(settings, words):
    assert stricter(BASE, replace(BASE, **settings), approved=False) == (BASE, [words])


@pytest.mark.parametrize(
    "settings",
    [
        {"budget": Budget(slowdown=0.01, registers=0, seconds=60)},
        {"claims": {"reworded": Claim(check="time<4")}},
        {"sanitize": ("memcheck", "racecheck"), "samples": 9},
        {"compare": replace(BASE.compare, band=0.05), "buffers": BufferSettings(tolerance=0)},
    ],
)
def test_a_tightened_rule_applies_and_is_no_finding(settings):
    assert stricter(BASE, replace(BASE, **settings), approved=False) == (replace(BASE, **settings), [])


def test_approval_keeps_the_limits_and_drops_what_would_fail():
    case, loosened = stricter(BASE, replace(BASE, claims={}, budget=Budget(stack_bytes=8)), approved=True)
    assert (case.claims, case.budget, len(loosened)) == ({}, BASE.budget, 2)


def test_a_timeline_does_not_turn_off_the_review_of_a_commands_kernels():
    command, timeline = Case(name="k", command=("python",)), TraceSettings(timeline=True)
    case, loosened = stricter(command, replace(command, trace=timeline), approved=False)
    assert (case, loosened) == (command, ["trace.timeline turns off the review of a command's kernels"])
    assert stricter(BASE, replace(BASE, trace=timeline), approved=False)[1] == []
