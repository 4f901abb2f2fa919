"""The sessions that every project gets, and those for working on cuda-evidence itself."""

import sys

import nox

import harness

harness.register_sessions()


def python(session, *args):
    session.run(sys.executable, "-m", *args, external=True)


@nox.session(venv_backend="none", default=False)
def check(session):
    """Lint, check types, and run the tests."""
    python(session, "ruff", "check")
    python(session, "ruff", "format", "--check")
    python(session, "mypy")
    python(session, "pytest", *session.posargs)


@nox.session(venv_backend="none", default=False)
def full(session):
    """Run the tests that need heavy real parts."""
    python(session, "pytest", "-m", "full", *session.posargs)


@nox.session(name="bench-verdicts", venv_backend="none", default=False)
def bench_verdicts(session):
    """Measure false alarms and misses over a folder of recorded transcripts."""
    python(session, "benchmarks.verdicts", *session.posargs)
