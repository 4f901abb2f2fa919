"""On the recorded output of a real hipcc and llvm-objdump."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from harness.errors import Unavailable
from harness.readers.amd_assembly import read_assembly
from harness.readers.code_object import read_bundles, read_code_object
from harness.readers.device_symbols import SymbolKind
from harness.readers.listings import list_kernel, list_unreached, without_line_numbers
from tests.stages.profile.replay import RECORDED, recorded

BUNDLE = (RECORDED / "hip/kernels.bundle").read_bytes()
ASSEMBLY = recorded("hip/kernels.txt")


@pytest.fixture(scope="module")
def code():
    [(target, image)] = read_bundles(BUNDLE)
    return read_code_object(target, image)


def kernels_of(code, assembly=ASSEMBLY):
    definitions = [one for one in read_assembly(code, assembly) if one.kind is SymbolKind.KERNEL]
    kernels = [list_kernel(one, code.arch, code.kernels[one.symbol].resources) for one in definitions]
    return {kernel.name: kernel for kernel in kernels}


def test_each_source_has_a_bundle():
    assert [target for target, _ in read_bundles(BUNDLE + bytes(100) + BUNDLE)] == ["gfx90a", "gfx90a"]


@given(st.integers(1, len(BUNDLE) - 100))
def test_a_bundle_that_is_cut_short_is_refused(length):
    with pytest.raises(ValueError, match="bundle"):
        read_bundles(BUNDLE[:length])


def test_compressed_code_is_not_taken_for_none():
    with pytest.raises(Unavailable, match="compressed"):
        read_bundles(b"CCOB" + bytes(40))


def test_what_is_no_code_object_is_refused():
    with pytest.raises(ValueError, match="not a readable code object"):
        read_code_object("amdgcnspirv", b"\x03\x02\x23\x07" + bytes(100))


def test_a_kernel_has_its_resources_and_launch_limits(code):
    tiled = kernels_of(code)["tiled<1>(float *)"]
    assert tiled.resources == {
        "registers": 3,
        "scalar_registers": 6,
        "accumulator_registers": 0,
        "shared": 33 * 4,
        "stack": 0,
        "spilled_registers": 0,
        "spilled_scalar_registers": 0,
    }
    assert tiled.listing[:2] == [".wavefront_size 64", ".max_flat_workgroup_size 64"]
    assert tiled.listing[-1] == "s_endpgm"
    assert (tiled.mix["ds_write_b32"], tiled.mix["ds_read_b32"]) == (1, 1)


def test_a_listing_names_all_that_its_kernel_reaches(code):
    listing = kernels_of(code)["calls(float *, int)"].listing
    assert ".data weights = 0000803f 00000040 00004040 00008040" in listing
    assert ".data chosen = 00000000 00000000 -> weights+0x4" in listing
    assert "scaled(float):" in listing
    operands = {line.split(", ")[-1] for line in listing if line.startswith(("s_add_u32", "s_addc_u32"))}
    assert {"scaled(float)", "chosen"} <= operands
    branches = [line.split()[1] for line in listing if line.startswith("s_cbranch")]
    assert branches
    assert all(f"{label}:" in listing for label in branches)


def test_data_that_no_kernel_reads_is_listed_apart(code):
    assert list_unreached([read_assembly(code, ASSEMBLY)], code.arch).listing == [".data unread = 07000000"]


def test_data_that_lost_its_name_is_still_listed(code):
    nameless = replace(code, symbols=[symbol for symbol in code.symbols if symbol.name != "weights"])
    listing = kernels_of(nameless)["calls(float *, int)"].listing
    assert ".data (unnamed) = 00000040 00004040 00008040" in listing


def test_a_function_that_was_not_disassembled_is_refused(code):
    for assembly in ("", ASSEMBLY.replace("s_endpgm", "<unknown>")):
        with pytest.raises(ValueError, match="was not disassembled"):
            read_assembly(code, assembly)


def test_only_constants_that_could_be_line_numbers_are_masked():
    masked = without_line_numbers
    assert masked(["v_mov_b32_e32 v4, 25", "s_mov_b32 s1, 9"]) == masked(
        ["v_mov_b32_e32 v4, 0x7d", "s_movk_i32 s1, 0x6d"]
    )
    assert masked(["v_mov_b32_e32 v4, 0x40490fdb"]) != masked(["v_mov_b32_e32 v4, 0x40490fdc"])
    assert masked(["v_add_u32_e32 v4, 2, v0"]) != masked(["v_add_u32_e32 v4, 3, v0"])
