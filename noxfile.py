"""The sessions that every project gets, and those for working on cuda-evidence itself."""

import sys
from pathlib import Path

import nox

import harness

harness.register_sessions()


def python(session, *args):
    session.run(sys.executable, "-m", *args, external=True)


@nox.session(venv_backend="none", default=False)
def check(session):
    """Lint, check types and lesson pages, and run the tests."""
    python(session, "ruff", "check")
    python(session, "ruff", "format", "--check")
    python(session, "mypy")
    session.run(Path(sys.executable).with_name("lint-imports"), "--no-cache", external=True)
    python(session, "harness", "docs", "--check", "--strict")
    python(session, "pytest", *session.posargs)


@nox.session(venv_backend="none", default=False)
def full(session):
    """Run the tests that need heavy real parts."""
    python(session, "pytest", "-m", "full", *session.posargs)


@nox.session(default=False)
def fuzz(session):
    """Feed the readers input that a coverage-guided fuzzer makes."""
    session.install("--editable", ".[dev]", "atheris")
    session.run("python", "-m", "tests.properties.fuzz", *session.posargs)


@nox.session(name="bench-verdicts", venv_backend="none", default=False)
def bench_verdicts(session):
    """Measure false alarms and misses over a folder of recorded transcripts."""
    python(session, "benchmarks.verdicts", *session.posargs)


@nox.session(default=False)
def bench(session):
    """Time the harness beside xargs, ReFrame and lit."""
    session.install(".", "lit", "reframe-hpc", "pytest")
    session.run("python", "-m", "benchmarks.speed", *session.posargs)
