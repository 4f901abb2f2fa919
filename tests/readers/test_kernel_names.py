import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.readers.kernel_names import function_name, normalise, select_kernels, short_name

SPELLINGS = {
    "tiled<0>(const float *, float *)": [
        "void (anonymous namespace)::tiled<0>(float const*, float*)",
        "void <unnamed>::tiled<(int)0>(const float *, float *)",
        "void unnamed>::tiled<0>(const float *, float *)",
        "void _GLOBAL__N__57bdce12_4_a_cu_main::tiled<false>(float const*, float*)",
    ],
    "fused<float, 256>(const float *, float *)": [
        "void fused<float, 256u>(float const*, float*)",
        "void fused<float, (unsigned int)256>(const T1 *, T1 *)",
    ],
    "k<float *>(float *const *)": ["void k<float*>(float* const*)", "void k<float *>(const T1 *)"],
    "k<int, float, char>(int, float, char)": ["void k<int, float, char>(T1, T2...)"],
    "apply<go()::{lambda(float)#2}>(go()::{lambda(float)#2})": [
        "void apply<_INTERNAL_57bdce12_4_a_cu_main::go()::{lambda(float)#2}>(go()::{lambda(float)#2})",
        "void apply<go()::[lambda(float) (instance 2)]>(T1)",
        "void apply<go()::'lambda0'(float)>(go()::'lambda0'(float))",
    ],
    "cub::Reduce<thrust::plus<int>, cuda::std::__identity>()": [
        "void cub::CUB_200500_750_NS::Reduce<thrust::THRUST_200500_750_NS::plus<int>, cuda::std::__4::__identity>()",
        "void cub::CUB_300001_SM_750::Reduce<thrust::THRUST_300001_SM_750_NS::plus<int>, cuda::std::__identity >(void)",
    ],
    "k(const Grid<const int, Pair<-3>> &)": ["k(Grid<int const, Pair<-3l> > const&)"],
    "plain": [" plain "],
}
NAMES = [
    "tiled<0>(float *)",
    "tiled<1>(float *)",
    "ops::tiled(int)",
    "ops::sum(int)",
    "ops::sum(float)",
    "sum2",
    "a::b::c()",
]


@pytest.mark.parametrize(("name", "spellings"), SPELLINGS.items())
def test_every_tool_s_spelling_gives_one_name(name, spellings):
    assert {normalise(spelling) for spelling in [name, *spellings]} == {name}


def test_different_kernels_keep_different_names():
    names = [
        "k(int*)",
        "k(int const*)",
        "k(int* const*)",
        "k(unsigned int*)",
        "a::k(int*)",
        "k<1>(int*)",
        "k<-1>(int*)",
    ]
    assert len(set(map(normalise, names))) == len(names)


def test_shorter_forms():
    name = "ops::apply<main::{lambda(int)#1}>(void(*)(int))"
    assert (short_name(name), function_name(name)) == ("ops::apply<main::{lambda(int)#1}>", "ops::apply")


@pytest.mark.parametrize(
    ("pattern", "chosen"),
    [
        ("ops::sum(int)", [3]),
        ("void tiled<true>(float*)", [1]),
        ("tiled<0>", [0]),
        ("tiled", [0, 1]),
        ("ops::tiled", [2]),
        ("sum", [3, 4]),
        ("c", [6]),
        ("sum*", [3, 4, 5]),
        ("tiled<?>", [0, 1]),
        ("tile", []),
    ],
)
def test_the_most_exact_match_wins(pattern, chosen):
    assert select_kernels(pattern, NAMES) == [NAMES[index] for index in chosen]


@given(st.lists(st.sampled_from([*"<>(),*[]{}' ", "::", "const", "T1", "T0", "k", "1", "void", "..."])).map("".join))
def test_any_text_selects_itself(text):
    assert text in select_kernels(text, [text, "other"])
