"""The sessions that every project gets, and those for working on cuda-evidence itself.

Only nox is needed: where cuda-evidence is not installed beside it, nox starts again in an environment under .nox/.
"""

import hashlib
import os
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import nox

ROOT = Path(__file__).resolve().parent
OWN_ENVIRONMENT = ROOT / ".nox" / "cuda-evidence"
OWN_PYTHON = OWN_ENVIRONMENT / "bin" / "python"
IN_OWN_ENVIRONMENT = Path(sys.prefix).resolve() == OWN_ENVIRONMENT.resolve()


def install(requirement):
    """Into the environment under .nox/, unless it has been since the dependencies last changed."""
    described = (ROOT / "pyproject.toml").read_bytes() + (ROOT / ".ci/requirements.txt").read_bytes()
    stamp = OWN_ENVIRONMENT / hashlib.sha256(described + f"{ROOT} {requirement}".encode()).hexdigest()
    if stamp.exists() and OWN_PYTHON.exists():
        return
    print(f"installing {requirement!r} in .nox/cuda-evidence", file=sys.stderr)
    steps = [[OWN_PYTHON, "-m", "pip", "install", "--quiet", "--constraint=.ci/requirements.txt", "-e", requirement]]
    if not OWN_PYTHON.exists():
        # virtualenv comes with nox, whereas Debian's and Colab's venv cannot install pip.
        steps.insert(0, [sys.executable, "-m", "virtualenv", "-q", "--clear", "-p", new_python(), OWN_ENVIRONMENT])
    if any(subprocess.run(step, cwd=ROOT).returncode for step in steps):
        sys.exit("cuda-evidence could not be installed; fix what is printed above, and run nox again")
    stamp.touch()


def new_python():
    if sys.version_info >= (3, 11):  # noqa: UP036 (nox itself may run on an older one)
        return sys.executable
    found = (shutil.which(f"python3.{minor}") for minor in range(11, 20))
    return next(filter(None, found), None) or sys.exit("cuda-evidence needs Python 3.11 or later; install one")


def start_again_in_own_environment():
    install(".")
    # nox has changed folder by now, so a relative --noxfile would no longer lead here.
    end = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    os.execv(OWN_PYTHON, [OWN_PYTHON, "-m", "nox", *sys.argv[1:end], "-f", ROOT / "noxfile.py", *sys.argv[end:]])


if not IN_OWN_ENVIRONMENT and not any(metadata.distributions(name="cuda-evidence")):
    start_again_in_own_environment()

import harness  # noqa: E402

harness.register_sessions()

IN_PARALLEL = ("--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile")
QUICK = (
    "adopt",
    "frozen",
    "judge",
    "model",
    "project",
    "properties",
    "readers",
    "release",
    "reports",
    "test_architecture.py",
)


def python(session, *args, env=None):
    """Run one of the development tools."""
    if IN_OWN_ENVIRONMENT:
        install(".[dev]")
    session.run(sys.executable, "-m", *args, env=env, external=True)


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
    python(session, "pytest", *arguments, env={"CUDA_EVIDENCE_CACHE": str(cache)})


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
