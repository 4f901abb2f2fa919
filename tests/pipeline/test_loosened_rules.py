"""A change cannot hide what its kernels compute by loosening the case. The GPU and its driver are doubles."""

import pytest

from tests.pipeline import test_buffers

check = test_buffers.check


@pytest.mark.parametrize("rule", ["buffers = false", 'buffers.ignore = ["*"]', "buffers.tolerance = 0.9"])
def test_wrong_results_are_found_under_the_earlier_rules(check, project, rule):
    project.replace("demo.py", "x / 3", "x / 4")
    project.replace("harness.toml", "trace = false", f"trace = false\n{rule}")
    assert check("verify", "--against", "HEAD") == (1, "changed")
    assert ("run: loosened:" in check.text, "buffers: wrong results: 1,999 of" in check.text) == (True, True)
    assert (check("verify", "--against", "HEAD", "--approved")[0], "approved: loosened:" in check.text) == (0, True)
