import dataclasses

import pytest
from msgspec.structs import replace

from harness.model.records import Build, Provenance
from harness.stages.trace.stage import cupti_for, injected_with_cupti
from tests.stages.profile.replay import H100, launch_in


def built_by(cuda):
    return Build(provenance=Provenance(cuda=cuda))


@pytest.mark.parametrize(("cuda", "cupti"), [("12.9", "12"), ("13.0.88", "13"), ("13.1", "13.5"), ("13.5", "13.5")])
def test_a_program_and_a_driver_get_a_cupti_that_knows_their_calls(cuda, cupti):
    assert cupti_for(built_by(cuda), H100) == cupti_for(None, dataclasses.replace(H100, driver_api=cuda)) == [cupti]


def test_an_earlier_bundle_keeps_its_cupti(tmp_path):
    launch = replace(launch_in(tmp_path), injected={"tracer-13": tmp_path})
    folder, provenance = injected_with_cupti("tracer", launch, built_by("13.2"))
    assert (folder, provenance.tool) == (tmp_path, "CUPTI 13")
