"""`--on ssh://`, against a real sshd."""

import os
import shlex
import signal
from pathlib import Path

import pytest

from harness.errors import UsageError
from harness.pipeline.remote.ssh import ssh_command
from tests.engines import eventually
from tests.pipeline.remote.cases import QUICK, Trap, case, outcome_of, reason, started, verdicts
from tests.pipeline.remote.servers import private_sshd, write_far_command
from tests.repositories import commit
from tests.stages.profile.replay import Replay, recorded


@pytest.fixture(scope="module")
def sshd():
    with private_sshd() as server:
        yield server


@pytest.fixture
def far(sshd, tmp_path):
    """Gives the environment that leads to a far machine with the given one."""

    def reach(before="", **env):
        command = write_far_command(tmp_path / "it's $(far)", {"CUDA_EVIDENCE_CACHE": tmp_path / "far", **env}, before)
        return {"CUDA_EVIDENCE_SSH": sshd.client(), "CUDA_EVIDENCE_FAR_COMMAND": command}

    reach.on = ("--on", sshd.address, "--json", "-")
    reach.is_clean = lambda: eventually(lambda: not list((tmp_path / "far" / "work").iterdir()))
    return reach


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        ("ssh://Gpu_box", ["--", "Gpu_box"]),
        ("ssh://me@lab.example@box:2222/", ["-l", "me@lab.example", "-p", "2222", "--", "box"]),
        ("ssh://[::1]:22", ["-p", "22", "--", "::1"]),
    ],
)
def test_an_address_becomes_arguments(address, expected):
    assert ssh_command(address)[-len(expected) - 1 :] == [*expected, "cuda-evidence serve"]


@pytest.mark.parametrize(
    "address", ["", "-oProxyCommand=x", "me@-box", "-me@box", "a b", "$(x)", "box\n", "box:0", "box:70000", "box/path"]
)
def test_a_bad_address_is_refused(address):
    with pytest.raises(UsageError, match="not an ssh address"):
        ssh_command(f"ssh://{address}")


def test_the_far_command_is_quoted_but_for_the_home_folder(monkeypatch):
    monkeypatch.setenv("CUDA_EVIDENCE_FAR_COMMAND", "'~/my env/run' $HOME;x")
    assert ssh_command("ssh://box")[-1] == "~/'my env/run' '$HOME;x' serve"


@pytest.mark.full
def test_results_are_ordinary_whatever_the_login_prints(project, far):
    project.write("harness.toml", QUICK + '[case.data]\ncommand = ["cat", "in put.txt"]\ngpu = false\n')
    project.write("in put.txt", "sum 42\n")
    env = far(before=r"printf 'Welcome\n\377 no newline'; echo quota >&2")
    outcome = project.run("record", *far.on, env=env)
    assert (outcome.status, verdicts(outcome)) == (0, {"quick": "new", "data": "new"}), outcome
    assert project.run("verify", "--strict").status == 0

    project.write("in put.txt", "sum 43\n")
    outcome = project.run("verify", *far.on, env=env)
    assert (outcome.status, verdicts(outcome)) == (1, {"quick": "same", "data": "changed"})
    assert "sum 43" in project.run("diff").text
    assert project.run("accept").status == 0
    assert b"sum 43" in project.evidence()["data/none/none/transcript.txt"]
    assert far.is_clean()


@pytest.mark.full
def test_a_program_that_is_built_here_runs_there(project, far):
    project.write("harness.toml", 'toolkits = ["12.6"]\n[case.hello]\nsources = ["hello.cu"]\ngpu = false\n')
    project.write("hello.cu", '#include <cstdio>\nint main() { std::puts("sum 42"); }\n')
    outcome = project.run("record", "--runner", "host", *far.on, env=far())
    assert (outcome.status, outcome.cell["verdict"]) == (0, "new"), outcome
    assert b"sum 42" in project.evidence()["hello/none/cuda-12.6/transcript.txt"]

    outcome = project.run("verify", "--runner", "host", *far.on, env=far(before="exit 1"))
    stages = {name: stage["verdict"] for name, stage in outcome.cell["stages"].items()}
    assert (outcome.status, stages) == (3, {"build": "same", "inspect": "same", "run": "incomplete"})


@pytest.mark.full
def test_what_either_machine_denies_is_not_run(project, far):
    needs = {"here": "managed-memory", "there": "cooperative-launch"}
    project.write("harness.toml", "".join(case(n, "exit 1", f'needs = ["{need}"]') for n, need in needs.items()))
    outcome = project.run("release", "--deny", needs["here"], *far.on, env=far(CUDA_EVIDENCE_DENY=needs["there"]))
    assert outcome.status == 0
    assert all(f"{need}, which is denied" in reason(outcome, name) for name, need in needs.items())


@pytest.mark.full
def test_a_refused_login_is_incomplete(project, far, sshd):
    project.write("harness.toml", QUICK)
    outcome = project.run("verify", *far.on, env=far() | {"CUDA_EVIDENCE_SSH": sshd.client("stranger")})
    assert (outcome.status, verdicts(outcome)) == (3, {"quick": "incomplete"})
    assert "cannot log in" in reason(outcome, "quick")
    assert "Permission denied" in reason(outcome, "quick")


@pytest.mark.full
def test_a_machine_without_the_command_is_incomplete(project, far, tmp_path):
    project.write("harness.toml", QUICK)
    outcome = project.run("record", *far.on, env=far() | {"CUDA_EVIDENCE_FAR_COMMAND": f"{tmp_path}/absent"})
    assert (outcome.status, project.evidence()) == (3, {})
    assert "cuda-evidence was not found on" in reason(outcome, "quick")


@pytest.mark.full
@pytest.mark.parametrize("lost", ["connection", "far end"])
def test_a_loss_midway_keeps_the_cells_that_ended(project, far, tmp_path, lost):
    trap = Trap(tmp_path)
    project.write("harness.toml", trap.cases)
    # Noted before ssh takes over the shell's process.
    env = far()
    env["CUDA_EVIDENCE_SSH"] = f"""sh -c 'echo $$ > {tmp_path}/ssh; exec "$@"' sh {env["CUDA_EVIDENCE_SSH"]}"""
    with started(project, "record", *far.on, env=env) as process:
        trap.wait()
        os.kill(int((tmp_path / "ssh").read_text()) if lost == "connection" else trap.far_end, signal.SIGKILL)
        outcome = outcome_of(process)
    assert (outcome.status, verdicts(outcome)) == (3, {"first": "new", "held": "incomplete"}), outcome
    assert "was lost before it answered" in reason(outcome, "held")
    assert {Path(name).parts[0] for name in project.evidence()} == {"first"}
    assert trap.has_ended()
    assert lost == "far end" or far.is_clean()


@pytest.mark.full
@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)])
def test_stopping_here_stops_the_work_there(project, far, tmp_path, stop, status):
    trap = Trap(tmp_path)
    project.write("harness.toml", trap.cases)
    with started(project, "record", *far.on, env=far()) as process:
        trap.wait()
        (os.killpg if stop == signal.SIGINT else os.kill)(process.pid, stop)
        assert outcome_of(process).status == status
    assert trap.has_ended()
    assert far.is_clean()
    assert {name.partition("/")[0] for name in project.evidence()} == {"first"}


@pytest.mark.full
def test_regenerate_decides_by_the_far_driver(project, far):
    project.write("harness.toml", 'targets = ["t4"]\n' + case("card", "echo sum 42", "") + QUICK)
    assert project.run("record", *far.on, env=far(GPU_DOUBLE="Tesla T4,sm_75,580.65")).status == 0

    def regenerate(env, *options):
        outcome = project.run("regenerate", *options, *far.on, env=env)
        return outcome.status, verdicts(outcome)

    assert regenerate(far(GPU_DOUBLE="Tesla T4,sm_75,580.65")) == (0, {})
    assert regenerate(far(before="exit 1")) == (3, {"card": "incomplete"})
    assert regenerate(far(GPU_DOUBLE="NVIDIA L4,sm_89,580.65"), "--target", "t4") == (3, {"card": "incomplete"})
    assert regenerate(far(GPU_DOUBLE="Tesla T4,sm_75,595.84")) == (0, {"card": "same"})
    assert b"595.84" in project.evidence()["card/t4/none/run.json"]


@pytest.mark.full
def test_a_far_gpu_that_is_no_target_is_built_for(project, far):
    project.write("harness.toml", 'targets = ["t4"]\n' + case("card", "echo sum 42", ""))
    outcome = project.run("verify", *far.on, env=far(GPU_DOUBLE="NVIDIA L4,sm_89,580.65"))
    by_target = {cell["target"]: cell["verdict"] for cell in outcome.json["cells"]}
    assert (outcome.status, by_target) == (0, {"t4": "skipped", "l4": "new"})


@pytest.mark.full
def test_profiler_reports_come_home_unless_until_stops_before_them(project, far, tmp_path):
    project.write("harness.toml", 'targets = ["h100"]\n' + case("card", "echo sum 42", "profile.samples = 1"))
    ncu = Replay(tmp_path / "ncu", recorded("ncu/default_1.log"))
    env = far(GPU_DOUBLE="NVIDIA H100,sm_90,580.65", CUDA_EVIDENCE_NCU=ncu.path)
    outcome = project.run("record", "--until", "run", *far.on, env=env)
    assert (outcome.cell["stages"]["profile"]["verdict"], ncu.calls) == ("skipped", [])
    outcome = project.run("record", *far.on, env=env)
    assert (outcome.status, outcome.cell["stages"]["profile"]["verdict"]) == (0, "new"), outcome
    assert (project.root / ".cuda-evidence/profiles/card/h100/none/profile.ncu-rep").read_text() == "report\n"


@pytest.mark.full
@pytest.mark.parametrize("option", ["--runner", "--far-runner"])
def test_the_runner_carries_over(project, far, tmp_path, option):
    project.write("harness.toml", QUICK)
    outcome = project.run("verify", option, "apptainer", *far.on, env=far(PATH=tmp_path))
    assert (outcome.status, "apptainer" in reason(outcome, "quick").lower()) == (3, True), outcome


@pytest.mark.full
def test_both_revisions_run_on_the_far_machine(project, far):
    project.write("harness.toml", '[case.data]\ncommand = ["cat", "sum.txt"]\ngpu = false\n')
    project.write("sum.txt", "sum 42\n")
    commit(project.root)
    outcome = project.run("verify", "--against", "HEAD", "--force", *far.on, env=far())
    assert (outcome.status, verdicts(outcome)) == (0, {"data": "same"}), outcome

    project.write("sum.txt", "sum 43\n")
    outcome = project.run("verify", "--against", "HEAD", *far.on, env=far())
    assert (outcome.status, verdicts(outcome), project.evidence()) == (1, {"data": "changed"}, {})
    assert '"sum 42" → "sum 43"' in reason(outcome, "data")
    assert far.is_clean()


def test_the_far_end_checks_a_cell_without_a_server_between(project, tmp_path):
    project.write("harness.toml", QUICK)
    far_command = write_far_command(tmp_path / "far-end", {"CUDA_EVIDENCE_CACHE": tmp_path / "far"}, "")
    # As ssh does, it gives its last argument to a shell.
    ssh = shlex.join(["sh", "-c", 'for last; do :; done; exec sh -c "$last"', "ssh"])
    env = {"CUDA_EVIDENCE_SSH": ssh, "CUDA_EVIDENCE_FAR_COMMAND": far_command}
    outcome = project.run("record", "--on", "ssh://127.0.0.1", "--json", "-", env=env)
    assert (outcome.status, verdicts(outcome)) == (0, {"quick": "new"}), outcome
