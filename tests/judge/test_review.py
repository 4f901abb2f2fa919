"""The review's rules, on listings small enough to read."""

import pytest
from msgspec.structs import replace

from harness.judge.cell import judge_stages
from harness.judge.observation import Observation
from harness.judge.review import Review
from harness.judge.rules import stricter
from harness.judge.work import rules_for
from harness.model.baseline import Baseline
from harness.model.cell import Cell
from harness.model.numbers import Severity
from harness.model.records import Activity, Evidence, Inputs, Trace
from harness.model.settings import Budget, Case, KernelBudget, RuleName
from harness.release.toolkit_changes import resource_changes
from tests.judge.test_device_code import kernel, program
from tests.judging import H100

WIDE, NARROW = ["LDG.E.128 R4, [R2]"], ["LDG.E R4, [R2]"] * 4
DOUBLE = "DFMA R0, R2, R4, R6"
PROMOTED, FLOAT = ["DMUL R2, R2, R4", "F2F.F32.F64 R0, R2"], ["FMUL R0, R0, R1"]
SINE = ["MOV R0, c[0x4][&__cudart_i2opi_f]", "I2F.F64.S64 R2, R2", *PROMOTED]


def worse(before, now, **options):
    sides = (program(*side) if isinstance(side, list) else program(side) for side in (before, now))
    found = Review(**options).findings(*sides)
    return [each.quantity for each in found if each.severity is Severity.REGRESSION]


@pytest.mark.parametrize(
    ("before", "now", "rules"),
    [
        (WIDE, NARROW, ["narrow-loads"]),
        (NARROW, WIDE, []),
        (WIDE, NARROW[:1], ["narrow-loads"]),
        (WIDE * 2 + NARROW, WIDE + NARROW, []),
        (WIDE * 2, WIDE + NARROW, ["narrow-loads"]),
        (WIDE, ["LDG.E.64 R4, [R2]"] * 2, ["narrow-loads"]),
        # Fewer bytes, as when floats become halves; and a scalar tail beside the vectors.
        (NARROW, ["LDG.E.U16 R4, [R2]"] * 4, []),
        (WIDE, WIDE + NARROW, []),
        (WIDE, ["LDGSTS.E.BYPASS.128 [R1], [R2]"], []),
        (["LDS.128 R4, [R2]"], ["LDS R4, [R2]"] * 4, ["narrow-shared"]),
        (["LDS.128 R4, [R2]"] * 2, ["LDS.128 R4, [R2]"] + ["LDS R4, [R2]"] * 4, []),
        (["EXIT"], [f"@!P0 {DOUBLE}"], ["fp64"]),
        ([DOUBLE], [DOUBLE] * 2, []),
        # Much more of it in place of floats or beside them; and a loop that is only unrolled.
        (PROMOTED + FLOAT, PROMOTED * 2, ["fp64"]),
        (PROMOTED, PROMOTED + [DOUBLE] * 20, ["fp64"]),
        (PROMOTED + FLOAT, (PROMOTED + FLOAT) * 8, []),
        (["ld.global.nc.v4.f32 {%f1}, [%rd1]"], ["ld.global.f32 %f1, [%rd1]"] * 4, ["narrow-loads"]),
        (["st.global.v2.u64 [%rd1], {%rd2}"], ["st.global.v4.b32 [%rd1], {%r2}"], []),
        (["ret"], ["mov.u64 %rd1, __cudart_i2opi_f", "cvt.rn.f64.s64 %fd1, %rd2", "mul.f64 %fd2, %fd1, %fd3"], []),
        # printf converts its floats, and computes nothing.
        (["EXIT"], ["F2F.F64.F32 R8, R2"], []),
        (["HMMA.1688.F32 R4, R0, R2, R4"], ["HFMA2.MMA R4, R0, R2, R4"], ["tensor"]),
        (["HMMA.1688.F32 R4, R0, R2, R4"], ["HGMMA.64x8x16.F32 R24, gdesc[UR4], RZ"], []),
        (["STG.E [R2], R0", "HMMA.1688.F32 R4, R0, R2, R4"], ["STS [R2], R0"], ["no-stores"]),
        (["STG.E [R2], R0", "ATOMS.ADD RZ, [R2], R0"], ["ATOMS.ADD RZ, [R2], R0"], ["no-stores"]),
        (["STG.E [R2], R0"], ["RED.E.ADD [R2], R0"], []),
        (["STG.E [R2], R0"], ["UTMASTG.2D [UR8], [UR4]"], []),
        (["st.global.f32 [%rd1], %f1"], ["st.param.b64 [param0], %rd1"], ["no-stores"]),
        (["wmma.mma.sync.aligned.row.col.m16n16k16.f32.f32 {%f1}"], ["wmma.load.a.sync {%r1}"], ["tensor"]),
        (["ret"], ["fma.rn.f64 %fd1, %fd2, %fd3, %fd4"], ["fp64"]),
    ],
)
def test_which_moves_are_worse(before, now, rules):
    assert worse(kernel(*before), kernel(*now)) == rules


def test_double_precision_depends_on_the_gpu_and_on_whether_it_was_asked_for():
    def said(arch, name="k(int *)"):
        found = Review().findings(program(kernel("EXIT", arch=arch)), program(kernel(DOUBLE, arch=arch, name=name)))
        return [(each.severity is Severity.REGRESSION, str(each).split(", ")[-1].split()[0]) for each in found]

    assert [said(arch) for arch in ("sm_75", "sm_90a", "sm_120")] == [[(True, "32×")], [(False, "2×")], [(True, "64×")]]
    assert said("sm_75", "k(const double *)") == said("sm_75", "k<double>(void *)") == []
    assert said("sm_75", "k(float *, double)") == [(True, "32×")]


def test_a_double_pointer_excuses_no_float_that_is_promoted():
    def named(*lines):
        return kernel(*lines, name="k(float *, double *)")

    assert worse(named(*FLOAT), named(*PROMOTED)) == ["fp64"]
    assert worse(named(*PROMOTED), named(*PROMOTED, DOUBLE, DOUBLE)) == worse(named(*FLOAT), named(*SINE, DOUBLE)) == []


def test_code_that_the_target_does_not_run_names_its_own_gpu():
    sides = (program(kernel(line, arch="sm_80"), kernel(line, arch="sm_89")) for line in ("EXIT", DOUBLE))
    said = [each.what.split(", ")[-1] for each in Review(arch="sm_89").findings(*sides)]
    assert said == ["64× slower than float on this GPU", "2× slower than float on sm_80"]


def test_a_first_sine_may_bring_its_array_and_no_more():
    plain = kernel("EXIT", stack=0)
    assert worse(plain, kernel(*SINE, stack=32)) == worse(plain, kernel(".data __cudart_i2opi_d", stack=40)) == []
    assert worse(plain, kernel(*SINE, stack=40)) == worse(kernel(*SINE, stack=32), kernel(*SINE, stack=64)) == ["stack"]


def test_a_debug_build_that_an_earlier_release_recorded_is_no_news():
    before, now = program(kernel("EXIT")), program(replace(kernel("NOP", "EXIT"), debug=True))
    assert [each.quantity for each in Review().findings(before, now)] == ["debug"]
    assert Review().findings(replace(before, inputs=Inputs(settings={"flags": "-O3 -G"})), now) == []


def test_every_rule_has_a_name_that_can_be_allowed():
    assert {*rules_for("sm_75"), "spills", "stack", "occupancy"} == set(RuleName.__args__)


def test_a_cut_listing_is_reviewed_whole_and_an_earlier_releases_by_its_opcodes():
    def long(*last):
        return kernel(*["FADD R0, R0, R1"] * 3000, *last)

    assert worse(long(*WIDE), long(*NARROW, DOUBLE)) == ["fp64", "narrow-loads"]
    assert worse(replace(long(*WIDE), work={}), long(*NARROW, DOUBLE)) == ["fp64"]


def test_toolkits_are_compared_in_the_same_words():
    [change] = resource_changes(program(kernel(*WIDE)), program(kernel(*NARROW)))
    assert str(change) == "k (sm_75) now reads global memory in narrower loads (128-bit 1 → 0, 32-bit 0 → 4)"


def test_a_template_is_held_to_the_kernel_that_it_was_and_a_new_kernel_to_no_spills():
    old = kernel(*WIDE, stack=0, spill_stores=8)
    same, other = replace(old, name="k<1>(int *)"), kernel(*NARROW, name="k<2>(int *)", stack=64, spill_stores=8)
    assert worse(old, [same, other]) == ["stack"]
    assert worse(old, [replace(other, name="k<1>(int *)"), other]) == ["narrow-loads", "stack"] * 2
    assert worse(old, [old, replace(other, name="new()")]) == worse([], old) == ["spill_stores"]
    assert worse(old, [old, replace(old, arch="sm_90")]) == []
    assert worse(old, [old, kernel(DOUBLE, name="new()", stack=8, spill_stores=0)]) == []


def test_a_retuned_template_may_lower_its_occupancy_and_nothing_else():
    old = kernel(*WIDE, name="k<1>()", registers=64, stack=0)
    assert worse(old, kernel(*NARROW, name="k<2>()", registers=128, stack=8)) == ["narrow-loads", "stack"]
    assert worse(old, kernel(*WIDE, name="k<1>(int)", registers=128, stack=0)) == ["registers"]


def traced(time=100_000, block="256", dynamic=0):
    numbers, shapes = {"duration": [time], "launches": [1]}, {f"grid 1, block {block}": [1]}
    launch = Activity(kind="kernel", name="k(int *)", numbers=numbers, shapes=shapes, dynamic_shared=dynamic)
    return Trace(runs=1, processes=1, activities=[launch])


def test_occupancy_is_for_the_launch_that_was_seen():
    def said(trace, *bounds):
        sides = (program(kernel(*bounds, "EXIT", arch="sm_90", registers=number)) for number in (32, 40))
        return [each.detail.partition("from ")[2] for each in Review(traces=(trace, trace)).findings(*sides)]

    assert said(None) == ["64 to 48 warps a multiprocessor (blocks of 256 threads, assumed) [occupancy]"]
    assert said(None, ".maxntid 32, 1, 1") == said(traced(dynamic=100 << 10)) == []
    assert said(traced(block="32x32"), ".maxntid 32, 1, 1") == [
        "64 to 32 warps a multiprocessor (blocks of 1,024 threads, as launched) [occupancy]"
    ]


@pytest.mark.parametrize(
    ("times", "spills", "budget", "verdict"),
    [
        ([100_000] * 3, 0, {}, "same"),
        ([50_000] * 3, 0, {}, "same"),
        ([150_000] * 3, 0, {}, "changed"),
        ([50_000, 100_000, 150_000], 0, {}, "changed"),
        ([100_000] * 3, 8, {}, "changed"),
        ([150_000] * 3, 0, {"kernels": {"k*": KernelBudget(slowdown=0.6)}}, "same"),
    ],
)
def test_a_measurement_outranks_a_prediction_and_nothing_else(times, spills, budget, verdict):
    seen = Observation(
        cell=Cell(Case(name="a", budget=Budget(**budget)), None, H100),
        baseline=Baseline(inspect=program(kernel(*WIDE, arch="sm_90", registers=32, spill_stores=0)), revision="main"),
        observed=Evidence(inspect=program(kernel(*NARROW, arch="sm_90", registers=40, spill_stores=spills))),
        rounds=[(traced(), traced(time)) for time in times],
    )
    judgement = judge_stages(seen)["inspect"]
    assert judgement.verdict == verdict
    assert {"narrow-loads", "registers"} <= {each.difference.quantity for each in judgement.findings}


def test_budgets_for_some_kernels_and_rules_that_are_allowed():
    def found(**budget):
        before = [kernel(*WIDE, name=name, stack=0) for name in ("ops::gemm<1>()", "copy()")]
        now = [kernel(*NARROW, name=name, stack=16) for name in ("ops::gemm<1>()", "copy()")]
        return worse(before, now, budget=Budget(**budget))

    assert found(allow=("narrow-loads",)) == ["stack"] * 2
    lenient = KernelBudget(stack_bytes=16, allow=("narrow-loads",))
    assert found(kernels={"gemm*": lenient}) == ["narrow-loads", "stack"]
    assert found(kernels={"*": lenient, "copy": KernelBudget(stack_bytes=8)}) == ["stack"]


@pytest.mark.parametrize(
    ("before", "now", "words"),
    [
        ({}, {"allow": ("stack",)}, "budget.allow now has 'stack'"),
        ({}, {"kernels": {"k*": KernelBudget(stack_bytes=16)}}, 'budget.kernels."k*".stack_bytes 0 → 16'),
        ({}, {"kernels": {"k": KernelBudget(allow=("stack",))}}, "budget.kernels.\"k\".allow now has 'stack'"),
        (
            {"stack_bytes": 16, "kernels": {"k": KernelBudget(stack_bytes=0)}},
            {"stack_bytes": 16},
            'budget.kernels."k".stack_bytes 0 → 16',
        ),
        (
            {"kernels": {"*": KernelBudget(stack_bytes=16), "k": KernelBudget(stack_bytes=0)}},
            {"kernels": {"*": KernelBudget(stack_bytes=16)}},
            'budget.kernels."k".stack_bytes 0 → 16',
        ),
    ],
)
def test_a_change_cannot_excuse_its_own_kernels(before, now, words):
    case, loosened = stricter(*(Case(name="a", budget=Budget(**each)) for each in (before, now)), approved=False)
    assert (loosened, worse(kernel("EXIT", stack=0), kernel("EXIT", stack=16), budget=case.budget)) == (
        [words],
        ["stack"],
    )


def test_a_tighter_entry_under_a_glob_or_one_that_is_dropped_beside_another_loosens_nothing():
    def loosened(*sides):
        budgets = (Budget(kernels={glob: KernelBudget(stack_bytes=n) for glob, n in each.items()}) for each in sides)
        return stricter(*(Case(name="a", budget=each) for each in budgets), approved=False)[1]

    assert loosened({"k*": 99}, {"k*": 99, "k1": 8}) == loosened({"a*": 8, "b*": 99}, {"b*": 99}) == []
    assert loosened({"ops::*": 99, "k": 8}, {"ops::*": 99}) == ['budget.kernels."k".stack_bytes 8 → 99']
