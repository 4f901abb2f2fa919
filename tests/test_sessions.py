import subprocess
import sys

from tests.projects import environment

# A library's chatter, such as the address of each download.
NOXFILE = """
import logging
import harness.sessions

def run_command(argv, real=harness.sessions.run_command):
    logging.getLogger("library").debug("chatter")
    logging.getLogger("library").warning("trouble")
    return real(argv)

harness.sessions.run_command = run_command
harness.register_sessions()
"""


def test_a_session_shows_no_debug_log_of_a_library(project):
    project.write("harness.toml", '[case.hello]\ncommand = ["echo", "hello"]\ngpu = false\nsamples = 1\n')
    project.write("noxfile.py", NOXFILE)
    argv = [sys.executable, "-m", "nox", "-s", "record", "verify"]
    done = subprocess.run(argv, cwd=project.root, env=environment(), capture_output=True, text=True, check=True)
    assert "chatter" not in done.stderr
    assert "trouble" in done.stderr
    assert "Session verify was successful" in done.stderr
