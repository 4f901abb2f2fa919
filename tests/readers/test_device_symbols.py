import pytest

from harness.readers.device_symbols import quote, readable_name


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("__nv_static_19__450861fc_4_b_cu_cc__Z5callsPfi", "calls(float *, int)"),
        ("__nv_static_19__450861fc_4_b_cu_cc_counter", "counter"),
        ("_ZN35_GLOBAL__N__57bdce12_4_a_cu_weights5tiledILi1EEEvPKfPf", "tiled<1>(const float *, float *)"),
        ("$__internal_0_$__cuda_sm3x_div_rn_noftz_f32_slowpath", "__cuda_sm3x_div_rn_noftz_f32_slowpath"),
        ("_ZN35_GLOBAL__N__57bdce12_4_a_cu_weights5tiledI?", "_ZN5tiledI?"),
    ],
)
def test_names_hold_no_hash_of_the_folder(symbol, name):
    assert readable_name(symbol) == name


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("/home/me/my project/a.cu", "a.cu"),
        ("../../src/a.cuh", "a.cuh"),
        ("failed in /build/a.cu:12: %s", "failed in a.cu:<line>: %s"),
        ("src/a.cu", "src/a.cu"),
        ("%d / %d at 3 GB/s", "%d / %d at 3 GB/s"),
    ],
)
def test_strings_hold_no_folder_or_line(text, shown):
    assert quote(text.encode() + b"\0") == f'"{shown}"'


def test_long_strings_are_held_to_their_end():
    assert quote(b"x" * 500 + b"a") != quote(b"x" * 500 + b"b")
