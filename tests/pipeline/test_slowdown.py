"""Why a kernel is slower. nvcc is real; the GPU is a double, and ncu replays what it printed on an H200."""

import json
from itertools import product
from types import SimpleNamespace

import pytest

from harness.cli.main import run_command
from harness.errors import Unavailable
from harness.judge.judgement import Judgement
from harness.judge.observation import Observation
from harness.judge.verdict import decide
from harness.model.baseline import Baseline
from harness.model.cell import Cell
from harness.model.numbers import Difference
from harness.model.records import Evidence
from harness.model.results import CellResult
from harness.model.settings import Case, ProfileSettings
from harness.model.verdicts import Stage, Verdict
from harness.pipeline.slowdown import explain_slowdowns
from harness.readers.ncu_source import read_source_page
from tests.judge.test_review import traced
from tests.pipeline.test_gpus import H100
from tests.repositories import commit
from tests.stages.profile.replay import RECORDED, Replay, recorded

PROJECT = 'toolkits = ["13.0"]\ntargets = ["h100"]\n[case.k]\nsources = ["strided.cu"]\nsamples = 2\nbuffers = false\n'
# Hands in a trace, in place of a launch.
MAIN = r"""
#include <cstdlib>
#include <unistd.h>
int main() {
    if (const char* folder = std::getenv("CUDA_EVIDENCE_TRACE"); folder && chdir(folder) == 0)
        std::fputs("start\nworking\nkernel\t_Z4fillPfi\t1\t256\t1\t158500\nend\t1\t0\n", std::fopen("1", "w"));
}
"""


@pytest.mark.parametrize(
    ("against", "words"),
    [(True, "4 → 32"), pytest.param(False, "32, where the ideal is 4", marks=pytest.mark.full)],
)
def test_an_uncoalesced_store_is_named_at_its_line(project, monkeypatch, capsys, against, words):
    project.write("harness.toml", PROJECT)
    project.write("strided.cu", recorded("ncu/strided.cu").partition("int main")[0] + MAIN)
    ncu = Replay(project.root.parent / "ncu", recorded("ncu/strided.log"), recorded("ncu/coalesced.log"), ending=(
        f'[ "$1" != base ] || cat {RECORDED}/ncu/$([ $turn = 1 ] && echo strided || echo coalesced)_source.page'
    ))  # fmt: skip
    monkeypatch.setenv("CUDA_EVIDENCE_NCU", str(ncu.path))
    monkeypatch.setattr("harness.machine.gpu.probe.find_gpus", lambda: [H100])
    monkeypatch.chdir(project.root)
    commit(project.root)
    assert against or run_command(["record", "--runner=host"]) == 0
    project.replace("strided.cu", "#ifdef", "#ifndef")
    project.replace("strided.cu", "158500", "982100")
    capsys.readouterr()
    assert ncu.calls == []
    assert run_command(["verify", "--runner=host", "--json", "-", *["--against=HEAD"] * against]) == 1
    [cell] = json.loads(capsys.readouterr().out)["cells"]
    assert [(each["line"], each["message"]) for each in cell["findings"] if each["line"]] == [
        (7, f"strided.cu:7: fill: sectors a request in global stores {words}")
    ]
    profiles = [call for call in ncu.calls if "--log-file" in call]
    assert (len(profiles), all("--clock-control none" in call for call in profiles)) == (1 + against, True)


@pytest.mark.parametrize(("engine", "profile"), list(product(["docker", "podman", "host"], [None, ProfileSettings()])))
def test_a_container_gets_more_rights_only_for_a_case_that_asks_for_a_profile(monkeypatch, engine, profile):
    def count_instructions(*_):
        raise Unavailable("ncu was started")

    monkeypatch.setattr("harness.pipeline.slowdown.count_instructions", count_instructions)
    monkeypatch.setattr("harness.machine.gpu.device.counters_are_restricted", lambda: True)
    cell, slower = Cell(Case(name="a", profile=profile), None, None), Judgement(Stage.TRACE)
    slower.add_difference(Verdict.CHANGED, Difference(kernel="k(int *)", quantity="duration", old=1, new=2))
    seen = Observation(cell=cell, baseline=Baseline(), observed=Evidence(trace=traced()))
    launch = SimpleNamespace(runner=SimpleNamespace(name=engine), sandbox=SimpleNamespace(gpu=H100), by_code=False)
    result = explain_slowdowns(seen, decide(CellResult(cell=cell), [slower]), launch)
    words = "ncu was started" if profile or engine == "host" else "only root may read"
    assert (result.verdict, words in result.findings[-1].message) == (Verdict.CHANGED, True)


def test_the_source_page_has_each_instance_of_a_template_once():
    kernels = read_source_page(recorded("ncu/tiled_source.page"))
    assert list(kernels) == [f"tiled<{padding}>(const float *, float *)" for padding in (0, 1)]
    for code in kernels.values():
        assert [each.offset for each in code] == list(range(0, 16 * len(code), 16))
        assert sum(each.wavefronts - each.ideal_wavefronts for each in code) == 16_252_928
