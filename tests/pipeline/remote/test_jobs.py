"""What comes back is held to what was sent."""

import pytest

from harness.model.records import Evidence
from harness.model.verdicts import Stage
from harness.pipeline.check import check_project
from harness.pipeline.machine import Options, open_machine
from harness.pipeline.prepare import prepare
from harness.pipeline.remote.jobs import RemoteJobs
from harness.pipeline.remote.messages import Checked, Done, Request, UpToDate
from harness.progress import Progress
from harness.project.load import load_project
from harness.project.selection import Selection, plan
from tests.pipeline.remote.cases import QUICK

KEY = "quick/none/none"


@pytest.fixture
def sent(project, monkeypatch):
    """A shipment of one job, and the true result of that job."""
    project.write("harness.toml", QUICK)
    monkeypatch.chdir(project.root)
    loaded, options = load_project(), Options(command="verify")
    with open_machine(options, Progress()) as machine:
        jobs = prepare(loaded, plan(loaded, Selection()), machine, required=False)
    [result] = check_project(loaded, Selection(), options, Progress()).cells
    request = Request(command="verify", runner="auto", jobs=None, until=Stage.SANITIZE, deny=[])
    return RemoteJobs(loaded, jobs, request, Progress(), lambda _: None, lambda _: None), result


def tell(shipment, *messages):
    for message in (*messages, Done()):
        shipment.receive(message, shipment.jobs, "box")


def test_a_true_answer_is_kept_with_its_reports_in_the_cells_own_folder(sent, project):
    shipment, result = sent
    tell(shipment, Checked(result, {"../../profile.ncu-rep": b"report"}))
    assert (shipment.results, shipment.given_up) == ({KEY: result}, {})
    assert (project.root / ".cuda-evidence" / "profiles" / KEY / "profile.ncu-rep").read_bytes() == b"report"


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda result: setattr(result.observed.run, "fingerprint", "0" * 16), "a different fingerprint"),
        (lambda result: result.observed.run.samples.clear(), "no samples"),
        (lambda result: setattr(result, "observed", Evidence()), "no record"),
        (lambda result: result.stages.clear(), "stages differ"),
    ],
)
def test_an_answer_that_does_not_fit_is_refused(sent, spoil, said):
    shipment, result = sent
    spoil(result)
    tell(shipment, Checked(result))
    assert not shipment.results
    assert said in str(shipment.given_up[KEY])


@pytest.mark.parametrize("messages", [[], [UpToDate(KEY)]])
def test_a_cell_that_had_to_run_cannot_be_passed_over(sent, messages):
    shipment, _ = sent
    tell(shipment, *messages)
    assert not shipment.up_to_date
    assert "gave no answer" in str(shipment.given_up[KEY])
