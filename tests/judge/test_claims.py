import pytest

from harness.errors import UsageError
from harness.judge.claims import check_claims
from harness.judge.expressions import Expression
from harness.model.records import Evidence, Inspect, Kernel, KernelProfile, Metric, Profile, Run, Sample
from harness.model.settings import CaseSettings, Claim

VALUES = {"tiled": "tiled", "padded": "padded", "count": "count", "bad": "bad", "gone": "gone"}
EVIDENCE = Evidence(
    inspect=Inspect(
        kernels=[
            Kernel(name="tiled(float*)", arch="sm_75", resources={"registers": 24}),
            Kernel(name="tiled(float*)", arch="sm_90", resources={"registers": 32}),
            Kernel(name="padded(float*)", arch="sm_90", resources={"registers": 30}),
        ]
    ),
    run=Run(
        samples=[
            Sample(stdout=["tiled 0.334 ms", f"padded {padded} us", f"count: {count}", "bad: nan"])
            for padded, count in ((900, 8), (191, 8), (190, 7))
        ]
    ),
    profile=Profile(
        kernels=[
            KernelProfile(name="tiled(float*)", launch=launch, metrics={"conflicts": Metric(samples=samples)})
            for launch, samples in enumerate(([10, 11, 99], [11, 12, 13]))
        ]
    ),
)


def check(expression, evidence=EVIDENCE, arch="sm_90"):
    (result,) = check_claims({"it is so": Claim(check=expression)}, CaseSettings(values=VALUES), evidence, arch)
    return result


@pytest.mark.parametrize(
    ("expression", "stage"),
    [
        ("tiled / padded > 1.3", "run"),
        ("190 * us < padded <= 0.191 * ms", "run"),
        ("not count > 8 and (abs(-count) >= 7 or min(tiled, padded) < 0)", "run"),
        ("max(count, 2) ** 2 // 1 % 100 >= 49", "run"),
        ('resource("tiled", "registers") == 32', "inspect"),
        ('metric("tiled", "conflicts", 0) == 11 < metric("tiled", "conflicts") < count * 2', "profile"),
    ],
)
def test_a_claim_holds_and_its_negation_does_not(expression, stage):
    result = check(expression)
    assert (result.holds, result.stage) == (True, stage)
    assert check(f"not ({expression})").holds is False


@pytest.mark.parametrize(
    ("expression", "numbers"),
    [
        ("tiled / padded > 2", "tiled = 0.334 ms, padded = 191 us"),
        ("count == 8", "count = 7 (in run 3 of 3)"),
        ("bad != 0", "bad is nan"),
        ("count > 0 or gone > 0", "matches no line"),
        ("tiled / (count - 8) > 0", "division by zero"),
        ("(-count) ** 0.5 != 0", "no real result"),
        ("count ** 9 ** 9 ** 9 > 0", "no real result"),
        ("count * 1e308 - count * 1e308 != 0", "no real result"),
        ('metric("tiled", "conflict") > 0', "perhaps you meant 'conflicts'"),
        ('metric("tiled", "conflicts", 5) > 0', "launch 5"),
        ('metric("other", "conflicts") > 0', "no kernel matches"),
        ('resource("*ed", "registers") > 0', "matches 2 kernels"),
        ('resource("tiled", "regs") > 0', "no resource regs"),
    ],
)
def test_a_broken_claim_says_why(expression, numbers):
    result = check(expression)
    assert result.holds is False
    assert numbers in result.numbers


def test_a_resource_that_differs_by_architecture_needs_one():
    assert check('resource("tiled", "registers") == 24', arch="sm_75").holds
    assert "differs between sm_75, sm_90" in check('resource("tiled", "registers") > 0', arch=None).numbers


@pytest.mark.parametrize("evidence", [Evidence(), Evidence(run=Run()), Evidence(profile=EVIDENCE.profile)])
def test_a_claim_on_what_was_not_observed_is_undecided(evidence):
    assert check('metric("tiled", "conflicts") > count', evidence).holds is None


@pytest.mark.parametrize(
    ("expression", "complaint"),
    [
        ("tiled >", "not an expression"),
        ("tiled = 3", "not an expression"),
        ("tiled / padded", "not a comparison"),
        ("tiled > 1 or padded", "where a comparison belongs"),
        ("tilde > 1", "perhaps you meant 'tiled'"),
        ("1 * ms > 0", "only constants"),
        ("tiled.real > 0", "where a number belongs"),
        ("tiled > 'a'", "where a number belongs"),
        ("open('x') > tiled", "unknown function"),
        ("metric(tiled) > 0", "calls metric with the wrong arguments"),
        ("tiled" + " + 1" * 500 + " > 0", "too long"),
    ],
)
def test_an_unsound_check_is_refused(expression, complaint):
    with pytest.raises(UsageError, match=complaint):
        Expression(expression, VALUES)


@pytest.mark.parametrize(
    ("expression", "holds"),
    [
        *((text, False) for text in ("n < 1 * ms", "t > size", "t - n > 0", "max(t, n) > 0", "rate > 1 * GFLOPS")),
        *((text, False) for text in ("size / t < 1 * GBps", "t / t < 1 * s", "2 * n < t", "n > 0 or rate > 1 * GB")),
        *((text, True) for text in ("t < 3e6", "t / ms == 2", "t / n < 1 * ms", "size / (t / s) == rate")),
        *((text, True) for text in ("n * 4 / t * 1e9 < rate", "rate / GBps == 2", "abs(t - 2 * ms) < 1 * us")),
    ],
)
def test_a_claim_on_unlike_units_is_broken(expression, holds):
    evidence = Evidence(run=Run(samples=[Sample(stdout=["t 2 ms", "n 250", "size 4 MB", "rate 2 GB/s"])]))
    values = {name: name for name in ("t", "n", "size", "rate")}
    (result,) = check_claims({"it is so": Claim(check=expression)}, CaseSettings(values=values), evidence, None)
    assert (result.holds, "unlike units" in result.numbers) == (holds, not holds)
