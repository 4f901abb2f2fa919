import pytest

from harness.adopt.conditions import holds

MACROS = {"ONE": "1", "TWO": "(ONE + 1)", "EMPTY": "", "SELF": "SELF", "OPEN": None}


@pytest.mark.parametrize(
    ("condition", "value"),
    [
        ("0", False),
        ("ABSENT", False),
        ("defined(EMPTY) && !defined ABSENT", True),
        ("TWO == 2L", True),
        ("!ONE == 2", False),
        ("OPEN > 1", None),
        ("SELF", None),
        ("__CUDA_ARCH__ >= 700", None),
        ("defined(__CUDA_ARCH__) && ABSENT", False),
        ("CUDART_VERSION < 13000 || ONE", True),
        ("__has_include(<mpi.h>)", None),
        ("ONE ? 1 : 0", None),
        ("((", None),
    ],
)
def test_a_condition_is_true_false_or_open(condition, value):
    assert holds(condition, MACROS) is value
