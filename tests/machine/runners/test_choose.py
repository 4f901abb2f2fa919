import hashlib
import json
import subprocess
import sys

import pytest

from harness.errors import Unavailable, UsageError
from harness.machine.runners.choose import open_runner
from tests.machine.runners.commands import Notes


@pytest.fixture
def no_engine(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent")
    monkeypatch.setenv("PATH", str(tmp_path))


def test_auto_takes_the_host_and_says_why(no_engine):
    notes = Notes()
    assert open_runner("auto", notes).name == "host"
    assert notes.lines[0].startswith("running on the host: no Docker engine answers")


def test_auto_takes_docker_without_importing_its_sdk(docker_api):
    program = (
        "import sys; from harness.machine.runners.choose import *; runner = open_runner('auto', Progress());"
        "runner.image_id(None); runner.close(); print(runner.name, 'docker' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program]) == b"docker False\n"


@pytest.mark.parametrize("name", ["docker", "podman", "apptainer"])
def test_a_missing_engine_comes_with_a_remedy(no_engine, name):
    with pytest.raises(Unavailable, match=f"(?i){name}.*--runner host"):
        open_runner(name, Notes())


def test_a_remote_engine_is_refused(monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", "ssh://builder.invalid")
    with pytest.raises(Unavailable, match="cannot mount"):
        open_runner("docker", Notes())


def test_the_current_context_is_followed(tmp_path, monkeypatch):
    context = tmp_path / "contexts/meta" / hashlib.sha256(b"mine").hexdigest()
    context.mkdir(parents=True)
    (context / "meta.json").write_text(json.dumps({"Endpoints": {"docker": {"Host": f"unix://{tmp_path}/mine"}}}))
    (tmp_path / "config.json").write_text('{"currentContext": "mine"}')
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    for name in ("DOCKER_HOST", "DOCKER_CONTEXT"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(Unavailable, match=f"{tmp_path}/mine"):
        open_runner("docker", Notes())


def test_a_mistyped_name_is_corrected():
    with pytest.raises(UsageError, match="perhaps you meant 'docker'"):
        open_runner("dokcer", Notes())
