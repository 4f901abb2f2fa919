import subprocess
import sys

import pytest

from tests.projects import environment


@pytest.mark.parametrize("closing", [">&-", "2>&-"])
def test_a_closed_stream_does_not_change_the_status(project, closing):
    project.write("harness.toml", '[case.hello]\ncommand = ["echo", "hello"]\ngpu = false\nsamples = 1\n')
    argv = ["sh", "-c", f'"$0" -m harness record {closing}', sys.executable]
    assert subprocess.run(argv, cwd=project.root, env=environment()).returncode == 0
