"""The nox sessions, which are thin callers of the commands."""

import contextlib
import inspect
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import nox

from harness.cli.main import run_command
from harness.errors import ExitStatus, HarnessError
from harness.project.axes import BUILT_IN
from harness.project.load import load_project

_MEANINGS = {
    ExitStatus.PROBLEM: "something failed or changed",
    ExitStatus.USAGE: "bad usage or input",
    ExitStatus.INCOMPLETE: "something was not checked",
    ExitStatus.INTERRUPTED: "interrupted",
}


def register(root: Path) -> None:
    _add(root, "verify", ["verify"], "Check every cell against its baseline.", default=True)
    for target in _target_names(root):
        _add(root, f"verify-{target}", ["verify", "--target", target], f"Check on a {target}, which must be present.")
        _add(root, f"record-{target}", ["record", "--target", target], f"Record baselines on a {target}.")
    _add(root, "against", ["verify", "--against"], "Fail on what is worse than at a git revision: -- REV.")
    _add(root, "record", ["record"], "Record the baselines that this machine can.")
    _add(root, "regenerate", ["regenerate"], "Record again what a new driver or an edit outdated.")
    _add(root, "accept", ["accept"], "Keep what the last verify saw.")
    _add(root, "release", ["release"], "Check across CUDA versions.")


def _target_names(root: Path) -> list[str]:
    try:
        return [target.name for target in load_project(root).targets]
    except HarnessError:
        # The session that was asked for must still exist, to show the error.
        return list(BUILT_IN)


@contextlib.contextmanager
def _without_debug_logs() -> Iterator[None]:
    """nox prints every library's, which for a download names the mirror."""
    logging.disable(logging.INFO)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)


def _add(root: Path, name: str, argv: Sequence[str], summary: str, *, default: bool = False) -> None:
    def run(session: nox.Session) -> None:
        with contextlib.chdir(root), _without_debug_logs():
            status = run_command([*argv, *session.posargs])
        if status:
            session.error(f"exit status {status}: {_MEANINGS.get(ExitStatus(status))}")

    run.__doc__ = summary
    # Builds of one session must not disturb the timed runs of another.
    serial = {"allow_parallel": False} if "allow_parallel" in inspect.signature(nox.session).parameters else {}
    nox.session(name=name, venv_backend="none", default=default, **serial)(run)  # type: ignore[call-overload]
