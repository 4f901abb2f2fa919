"""`--debug`: log every command that is started."""

import os
import shlex
import sys
from typing import Any

from harness.reports.ci_log import inert
from harness.text import visible

# Python's own audit event, and that of machine/runners/container.py. Both give (_, argv, folder, environment).
_PLACES = {"subprocess.Popen": "host", "harness.container.run": "container"}


def log_commands() -> None:
    """For the rest of the process. The environment is left out, since it may hold secrets."""
    sys.addaudithook(_log)


def _log(event: str, details: tuple[Any, ...]) -> None:
    if event in _PLACES:
        _, argv, folder, _ = details
        line = shlex.join(map(os.fsdecode, argv)) + (f"  # in {os.fsdecode(folder)}" if folder else "")
        sys.stderr.write(inert(visible(f"debug: {_PLACES[event]}: {line}")) + "\n")
