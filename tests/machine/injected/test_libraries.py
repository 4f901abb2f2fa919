"""The injected libraries, built by the locked compilers and loaded into real programs."""

import json
import subprocess
import sys

import pytest

from harness.errors import Unavailable
from harness.machine.injected.libraries import CUPTI, buffers_libraries, machines_gcc, tracer_libraries
from harness.machine.runners.host import HostRunner
from harness.progress import Progress
from harness.readers.trace_log import read_trace_logs
from tests.machine.toolkits.compilers import compiler

SEEDED = r"""
#include <sys/random.h>
#include <unistd.h>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <random>
int main(int count, char**) {
    time_t start = time(nullptr);
    srand(start + OFFSET);
    unsigned from_kernel, from_entropy;
    if (getrandom(&from_kernel, 4, 0) != 4 || getentropy(&from_entropy, 4)) return 1;
    std::random_device device;
    printf("rand %d\ndevice %u\nnext %u\nkernel %u\nentropy %u\n",
           rand(), device(), device(), from_kernel, from_entropy);
    auto began = std::chrono::system_clock::now();
    while (count > 1 && time(nullptr) < start + 1) usleep(1000);
    double waited = std::chrono::duration<double>(std::chrono::system_clock::now() - began).count();
    return count > 1 && (waited < 0.9 || std::chrono::system_clock::to_time_t(began) < start + 86400);
}
"""
PROJECT = """
toolkits = ["12.6"]
defaults = { gpu = false, samples = 3, flags = ["-DOFFSET=0"] }
[case.seeded]
sources = ["seeded.cpp"]
"""


@pytest.fixture
def seeded(project):
    project.write("seeded.cpp", SEEDED)
    project.write("harness.toml", PROJECT)
    return project


def stored_run(project):
    [text] = (data for name, data in project.evidence().items() if name.endswith("run.json"))
    return json.loads(text)


def test_seeded_results_become_facts_on_the_host_in_a_container_and_from_a_bundle(seeded, docker_engine):
    assert seeded.run("record", "--runner=host").status == 0
    run = stored_run(seeded)
    assert (run["seeds"], "unchecked" in run) == ("pinned", False)
    assert len({line.split()[1] for line in run["samples"][0]["stdout"]}) == 5
    assert seeded.run("verify", "--runner=docker", "--json", "-", env=docker_engine).cell["verdict"] == "same"
    assert seeded.run("pack", "--runner=host", "-o", "b").status == 0
    assert seeded.run("verify", "--bundle", "b", "--runner=host", "--json", "-").cell["verdict"] == "same"
    page = seeded.write("README.md", "<!-- evidence: transcript -->\n<!-- end evidence -->\n")
    assert (seeded.run("docs").status, "seeds pinned" in page.read_text()) == (0, True)
    seeded.replace("harness.toml", "OFFSET=0", "OFFSET=1")
    assert seeded.run("verify", "--runner=host", "--json", "-").cell["verdict"] == "changed"


def test_a_wait_on_time_ends_after_a_real_second_and_other_clocks_are_real(seeded):
    seeded.write("harness.toml", PROJECT + 'args = ["wait"]\nsamples = 1\ntimeout = 20\n')
    assert seeded.run("record", "--runner=host").status == 0


def test_a_baseline_with_free_seeds_is_verified_with_free_ones_until_it_is_recorded(seeded):
    assert seeded.run("record", "--runner=host").status == 0
    [path] = seeded.root.glob("evidence/*/*/*/run.json")
    pinned = stored_run(seeded)
    seeded.write("harness.toml", PROJECT + 'seeds = "free"\n')
    assert seeded.run("record", "--runner=host", new_python=True).status == 0
    free = stored_run(seeded)
    assert ("seeds" in free, bool(free["unchecked"])) == (False, True)
    # As it was stored before the setting existed.
    path.write_text(json.dumps(free | {"inputs": pinned["inputs"], "fingerprint": pinned["fingerprint"]}))
    seeded.write("harness.toml", PROJECT)
    outcome = seeded.run("verify", "--runner=host", "--strict")
    assert (outcome.status, "to pin them: cuda-evidence record" in outcome.text) == (0, True), outcome
    assert (seeded.run("record", "--runner=host").status, stored_run(seeded)["seeds"]) == (0, "pinned")


def pinned_command(project, script):
    project.write("main.py", f"import os, sys, time\n{script}")
    command = json.dumps(["sh", "-c", f"LD_LIBRARY_PATH=lib {sys.executable} -S main.py"])
    project.write("harness.toml", f'[case.a]\ncommand = {command}\ngpu = false\nsamples = 1\nseeds = "pinned"')


def test_a_script_that_sets_the_library_path_stays_pinned(project):
    pinned_command(project, "import ctypes; print(ctypes.CDLL(None).time(None))")
    assert project.run("record", "--runner=host").status == 0
    assert stored_run(project)["samples"] == [{"stdout": ["1700000000"]}]


@pytest.mark.parametrize(
    ("status", "is_named"), [("time.time() - ctypes.CDLL(None).time(None) > 60", True), (1, False)]
)
def test_a_run_that_fails_only_with_pinned_seeds_fails_and_says_so(project, status, is_named):
    pinned_command(project, f"import ctypes; sys.exit({status})")
    outcome = project.run("record", "--runner=host")
    assert (outcome.status, "one run with free seeds passed" in outcome.text) == (1, is_named)


def test_evidence_in_which_forks_drew_alike_holds_until_it_is_recorded(project):
    script = "os.fork() and os.wait()\nprint(os.urandom(4).hex(), flush=True)"
    pinned_command(project, script)
    assert project.run("record", "--runner=host").status == 0
    [path] = project.root.glob("evidence/*/*/*/run.json")
    run = stored_run(project)
    child, parent = run["samples"][0]["stdout"]
    # As it was stored before forks had sequences of their own.
    del run["seeds_by_process"]
    path.write_text(json.dumps(run | {"samples": [{"stdout": [parent, parent]}]}))
    path.with_name("transcript.txt").unlink()
    assert project.run("verify", "--runner=host").status == 0
    assert project.run("record", "--runner=host").status == 0
    assert stored_run(project)["samples"][0]["stdout"] == [child, parent] != [parent, parent]


@pytest.mark.parametrize(("setting", "varies"), [("", True), ('seeds = "pinned"', False)])
def test_a_command_and_its_children_are_pinned_only_on_request(project, setting, varies):
    command = json.dumps(["sh", "-c", f"{sys.executable} -S -c 'import os; print(os.urandom(8).hex())'; true"])
    project.write("harness.toml", f"[case.a]\ncommand = {command}\ngpu = false\nsamples = 2\n{setting}")
    assert project.run("record").status == 0
    first, second = stored_run(project)["samples"]
    assert (first != second) == varies


@pytest.mark.parametrize("version", CUPTI)
def test_the_tracer_loads_and_says_when_cupti_cannot_start(tmp_path, version):
    tracer, cupti, _ = tracer_libraries(version, Progress(), compiler("13.0").toolkit, HostRunner())
    script = "import ctypes, sys; ctypes.CDLL(sys.argv[1]); ctypes.CDLL(sys.argv[2]).InitializeInjection()"
    env = {"CUDA_EVIDENCE_TRACE": str(tmp_path), "CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([sys.executable, "-S", "-c", script, cupti, tracer], env=env, check=True)
    [path] = tmp_path.iterdir()
    assert read_trace_logs([path.read_text()]).gap.startswith(
        ("CUPTI returned CUPTI_ERROR", "CUPTI returned error 999")
    )


def test_the_shipped_ptx_is_that_of_the_digest_kernel():
    """If not, copy the first path that this prints over the second."""
    built = compiler("13.0")
    *_, fresh = buffers_libraries("13", "sm_90", Progress(), built.toolkit, built.runner)
    *_, shipped = buffers_libraries("13", "sm_90", Progress(), machines_gcc(), HostRunner())
    assert fresh.read_bytes() == shipped.read_bytes(), (fresh, shipped)


def test_with_no_network_the_machine_s_own_gcc_and_cupti_build_the_tracer(tmp_path, monkeypatch):
    _, cupti, _ = tracer_libraries("13", Progress(), machines_gcc(), HostRunner())
    monkeypatch.setenv("CUDA_EVIDENCE_CACHE", str(tmp_path))
    monkeypatch.setenv("CUDA_HOME", str(cupti.parents[1]))

    def offline(*args, **kwargs):
        raise Unavailable("there is no network")

    monkeypatch.setattr("harness.machine.injected.libraries.install", offline)
    tracer, found, _ = tracer_libraries("13", Progress(), machines_gcc(), HostRunner())
    assert (tracer.is_relative_to(tmp_path), found.name) == (True, cupti.name)
    assert [path.name for path in tmp_path.iterdir() if path.name != "home"] == ["injected"]
