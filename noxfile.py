"""The sessions that every project gets, and those for working on cuda-evidence itself."""

import sys
from pathlib import Path

import nox

import harness

harness.register_sessions()

IN_PARALLEL = ("--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile")
QUICK = ("adopt", "frozen", "judge", "model", "project", "properties", "readers", "reports", "test_architecture.py")


def python(session, *args):
    session.run(sys.executable, "-m", *args, external=True)


@nox.session(venv_backend="none", default=False)
def lint(session):
    """Check style, types and the layers."""
    python(session, "ruff", "check")
    python(session, "ruff", "format", "--check")
    python(session, "mypy")
    session.run(Path(sys.executable).with_name("lint-imports"), "--no-cache", "--no-logo", external=True)


@nox.session(venv_backend="none", default=False)
def quick(session):
    """Run the tests that need no compiler, engine or network."""
    # No toolkit can be installed in a folder with such a name, so a test that needs one fails here at once.
    cache = Path(session.create_tmp()).resolve() / "no,toolkits"
    selected = session.posargs or [f"tests/{name}" for name in QUICK]
    arguments = (*IN_PARALLEL, "-m", "not full and not compiler", *selected)
    session.run(sys.executable, "-m", "pytest", *arguments, env={"CUDA_EVIDENCE_CACHE": str(cache)}, external=True)


@nox.session(venv_backend="none", default=False)
def check(session):
    """Lint, check the lesson pages, and run the tests."""
    lint(session)
    python(session, "harness", "docs", "--check", "--strict")
    python(session, "pytest", *IN_PARALLEL, *session.posargs)


@nox.session(default=False)
def lock(session):
    """Pin the newest versions of all that CI installs."""
    session.install("uv")
    options = ("--extra=dev", "--universal", "--python-version=3.11", "--no-header", "--no-annotate")
    pins = session.run("uv", "pip", "compile", "pyproject.toml", *options, silent=True, stderr=None)
    Path(".ci/requirements.txt").write_text(f"# The versions that CI uses. Written by `nox -s lock`.\n{pins}")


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
