"""A results file and a bundle of `--against`, whose cells say beside their baseline where it is from. Never edit them.

The case `sum` prints 41 where the revision printed 42, and the revision has no case `added`.
"""

from pathlib import Path

import pytest

from tests.projects import cuda_evidence

SAMPLE = Path(__file__).with_name("format-1-against")


@pytest.mark.parametrize(
    "command", [("report", "--results", "results.json"), ("verify", "--bundle", "against.bundle", "--runner", "host")]
)
def test_each_cell_keeps_its_revision_and_its_verdict(command, tmp_path):
    outcome = cuda_evidence(*command[:2], SAMPLE / command[2], *command[3:], "--json", "-", cwd=tmp_path)
    cells = {cell["case"]: (cell["verdict"], cell["against"]) for cell in outcome.json["cells"]}
    assert (outcome.status, cells) == (1, {"sum": ("changed", "main"), "added": ("new", "main")})


def test_a_cell_that_had_nothing_to_be_compared_with_is_still_excused(tmp_path):
    assert cuda_evidence("report", "added", "--results", SAMPLE / "results.json", cwd=tmp_path).status == 0
