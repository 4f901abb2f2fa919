import pytest

from harness.errors import Unavailable
from harness.project.axes import BUILT_IN, find_target, targets_of
from harness.project.load import load_project
from harness.project.selection import Selection, plan

PROJECT = """
toolkits = ["12.6", "13.0"]
targets = ["t4", "h100"]
[case.kernel]
sources = ["a.cu"]
[case.recent]
sources = ["a.cu"]
toolkits = ">=13"
targets = ["H100"]
[case.cupy]
command = ["python", "{n}"]
sweep = { n = [1] }
[case.script]
command = ["true"]
gpu = false
"""


@pytest.fixture
def keys(project):
    project.write("harness.toml", PROJECT)
    return lambda **chosen: [cell.key for cell in plan(load_project(project.root), Selection(**chosen))]


def test_each_case_has_only_its_own_axes(keys):
    assert keys(cases=["recent", "cupy", "s*"]) == [
        "recent/h100/cuda-13.0",
        "cupy@n=1/t4/none",
        "cupy@n=1/h100/none",
        "script/none/none",
    ]


def test_a_toolkit_or_target_need_not_be_declared(keys):
    assert keys(cases=["kernel"], toolkits=["CUDA 13.2"], targets=["A100"]) == ["kernel/a100/cuda-13.2"]


@pytest.mark.parametrize("chosen", [{"cases": ["kernel", "kernl"]}, {"cases": ["recent"], "targets": ["t4"]}])
def test_selecting_nothing_is_not_a_pass(keys, chosen):
    with pytest.raises(Unavailable, match="nothing is selected"):
        keys(**chosen)


@pytest.mark.parametrize(
    ("product", "arch", "names"),
    [
        ("Tesla T4", "sm_75", ["t4"]),
        ("NVIDIA T400", "sm_75", []),
        ("NVIDIA A10G", "sm_86", ["a10g"]),
        ("NVIDIA A100-SXM4-40GB", "sm_80", ["a100"]),
        ("NVIDIA GH200 480GB", "sm_90", ["gh200"]),
        ("NVIDIA L40S", "sm_89", ["l40s"]),
    ],
)
def test_a_product_is_matched_by_whole_words(product, arch, names):
    assert [target.name for target in targets_of(product, arch, [find_target(n, {}) for n in BUILT_IN])] == names
