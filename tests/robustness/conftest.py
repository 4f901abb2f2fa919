import os
import subprocess

import pytest

from harness.cli.main import run_command
from tests.machine.toolkits.conftest import cache, mirror  # noqa: F401


@pytest.fixture
def small_disk(tmp_path):
    folder = tmp_path / "small disk"
    folder.mkdir()
    if os.getuid() != 0 or subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", folder]).returncode:
        pytest.skip("needs root, to mount a small file system")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.fixture
def call(project, monkeypatch, capsys):
    """Runs a command in this process, which is quicker; checks its status, and gives all that it printed."""
    monkeypatch.chdir(project.root)
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)

    def run(*args, status=0):
        given = run_command(args)
        printed = "".join(capsys.readouterr())
        assert given == status, printed
        return printed

    return run
