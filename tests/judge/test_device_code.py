from collections import Counter

import pytest
from msgspec.structs import replace

from harness.judge.device_code import compare_device_code, listing_diff
from harness.model.records import Inspect, Kernel
from harness.readers.device_symbols import Definition, SymbolKind
from harness.readers.listings import list_kernel
from harness.release.toolkit_changes import resource_changes
from tests.judging import changes_in


def kernel(*lines, name="k(int *)", arch="sm_75", **resources):
    mix = Counter(line.split()[0].split(".")[0] for line in lines if not line.startswith("."))
    return replace(
        list_kernel(Definition("k", SymbolKind.KERNEL, lines=list(lines), mix=mix), arch, resources), name=name
    )


def program(*kernels):
    return Inspect(embedded=sorted({each.arch for each in kernels}), kernels=list(kernels))


def changes(before, after, same_inputs=False):
    before, after = (program(side) if isinstance(side, Kernel) else side for side in (before, after))
    return changes_in(compare_device_code(before, after, same_inputs=same_inputs))


def test_a_change_names_the_kernel_and_what_moved():
    before = kernel("LDS R0, [R1]", "IMAD R0, R1, R2, R3", registers=18, shared=0)
    after = kernel(*["LDS R0, [R1]"] * 5, registers=24, shared=0)
    assert changes(before, before) == []
    assert changes(before, after) == ["k: registers 18 → 24; instructions 2 → 5; shared loads 1 → 5"]


def test_overloads_are_named_in_full_when_they_come_and_go():
    assert changes(kernel("EXIT"), kernel("EXIT", name="k(float *)")) == ["k(float *): was k(int *)"]
    after = program(kernel("EXIT", name="k(float *)"), kernel("EXIT", name="k(char *)"))
    found = changes_in(compare_device_code(program(kernel("EXIT")), after, same_inputs=False))
    assert [change.partition(" (")[0] for change in found] == [
        "k(int *): kernel removed",
        "k(float *): kernel added",
        "k(char *): kernel added",
    ]


def test_another_architecture_is_one_change():
    after = program(kernel("EXIT"), kernel("EXIT", arch="sm_90"))
    assert changes(kernel("EXIT"), after) == ["embedded code sm_75 → sm_75, sm_90"]
    assert changes(kernel("EXIT"), Inspect()) == ["embedded code sm_75 → none"]


def test_the_ptx_version_is_a_fact():
    assert changes(Inspect(ptx_version="8.5"), Inspect(ptx_version="9.0")) == ["PTX version 8.5 → 9.0"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("MOV R4, 0x12", "MOV R4, 0x13"),
        ("IMAD.MOV.U32 R4, RZ, RZ, 0x12", "HFMA2.MMA R4, -RZ, RZ, 0, 1.1920928955078125e-06"),
        ("SEL R0, R0, 0x12, P0", "SEL R0, R0, 0x400, P0"),
        ("st.local.v2.u32 [%rd1], {%r1, 12}", "st.local.v2.u32 [%rd1], {%r1, 13}"),
    ],
)
def test_a_line_number_may_move_while_the_inputs_are_the_same(before, after):
    assert changes(kernel(before), kernel(after), same_inputs=True) == []
    assert changes(kernel(before), kernel(after), same_inputs=False) != []


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("MOV R4, 0x12", "MOV R5, 0x12"),
        ("MOV R4, 0x3f800000", "MOV R4, 0x40000000"),
        ("IMAD R0, R1, 0x84, R2", "IMAD R0, R1, 0x80, R2"),
        ("ISETP.GT.AND P0, PT, R0, 0x12, PT", "ISETP.GT.AND P0, PT, R0, 0x13, PT"),
        ("LDG.E R0, [R2+0x4]", "LDG.E R0, [R2+0x8]"),
        ("MOV R1, c[0x0][0x28]", "MOV R1, c[0x0][0x2c]"),
        ("FFMA R9, R0, R9, 17", "FFMA R9, R0, R9, 18"),
        ("st.global.u32 [%rd1+4], %r1", "st.global.u32 [%rd1+8], %r1"),
        (".data table = 07000000", ".data table = 08000000"),
    ],
)
def test_nothing_else_may(before, after):
    assert changes(kernel(before), kernel(after), same_inputs=True) != []


def test_the_same_inputs_excuse_neither_resources_nor_a_hash_that_the_listing_does_not_explain():
    before = kernel("MOV R4, 0x12", registers=8)
    assert changes(before, kernel("MOV R4, 0x13", registers=9), same_inputs=True) != []
    assert changes(before, replace(before, code="0" * 16), same_inputs=True) == ["k: the code differs"]


def test_what_a_capped_listing_leaves_out_is_still_held():
    def long(last):
        return kernel(*["FADD R0, R0, R1"] * 5000, last)

    assert len(long("MOV R4, 0x12").listing) == 3001
    assert changes(long("MOV R4, 0x12"), long("MOV R4, 0x13"), same_inputs=True) == []
    assert changes(long("MOV R4, 0x12"), long("MOV R4, 0x13")) == ["k: the code differs beyond the stored listing"]
    assert changes(long("MOV R4, 0x12"), long("MOV R5, 0x12"), same_inputs=True) != []


def test_a_diff_shows_the_kernels_that_differ():
    steady = kernel("EXIT", name="steady()")
    before = program(kernel("MOV R0, R1", "EXIT"), steady)
    after = program(kernel("MOV R0, R2", "EXIT"), steady, kernel("BRA", name="new()"))
    assert listing_diff(before, after) == [
        *("--- k(int *) (sm_75)", "+++ k(int *) (sm_75)", "@@ -1,2 +1,2 @@", "-MOV R0, R1", "+MOV R0, R2", " EXIT"),
        *("--- (absent)", "+++ new() (sm_75)", "@@ -0,0 +1 @@", "+BRA"),
    ]


def test_resources_follow_a_library_kernel_into_its_new_namespace():
    before = kernel("EXIT", name="cub::Reduce<cub::Policy600>(int *)", registers=32, spill_loads=0, shared=4)
    after = kernel("EXIT", name="cub::detail::Reduce<cub::Policy1000>(int *)", registers=30, spill_loads=8, shared=8)
    assert [str(change) for change in resource_changes(program(before), program(after))] == [
        "cub::detail::Reduce<cub::Policy1000> (sm_75): registers 32 → 30",
        "cub::detail::Reduce<cub::Policy1000> (sm_75): spill-load bytes 0 → 8",
    ]
    assert list(resource_changes(program(before), program(replace(after, arch="sm_90")))) == []
