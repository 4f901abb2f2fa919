"""The product as a stranger gets it: a new environment outside the checkout, and no privileges."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

from harness.machine.packages import conda, install
from harness.progress import Progress
from tests.engines import private_docker, short_folder
from tests.projects import REPOSITORY

pytestmark = pytest.mark.full

NOBODY = 65534
PROGRAM = '#include <cstdio>\nint main() { std::printf("sum %d\\n", 6 * 7); }\n'
# Between them, these use every dependency.
TESTS_OF_DEPENDENCIES = (
    "release/fix/test_edits.py cli/test_read.py frozen judge/test_claims.py judge/output/test_variation.py machine/gpu "
    "machine/runners/test_docker.py machine/toolkits/test_install.py project readers reports stages/profile "
    "test_sessions.py"
)
# What leads pip and conda to their packages on this machine.
PASSED = ("PIP_", "SSL_", "REQUESTS_", "CUDA_EVIDENCE_CONDA_MIRROR", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")


def run(*argv, **options):
    done = subprocess.run(list(map(str, argv)), capture_output=True, encoding="utf-8", **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def place():
    if os.getuid() != 0:
        pytest.skip("needs root, to become another user")
    with short_folder() as folder:
        (folder / "home").mkdir()
        os.chown(folder / "home", NOBODY, NOBODY)
        yield folder


@pytest.fixture(scope="module")
def wheel(place):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", place, REPOSITORY)
    [wheel] = place.glob("*.whl")
    return wheel


@pytest.fixture(scope="module")
def engine():
    with private_docker() as (address, _):
        os.chown(address.removeprefix("unix://"), 0, NOBODY)
        yield address


def python_for_anyone(version, place):
    """conda-forge's, since the one that runs the tests may lie in root's home."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUDA_EVIDENCE_CACHE", str(place / "pythons"))
        prefix = install.install("python", conda.solve([f"python {version}.*"]), Progress(), title="python")
    return prefix / "bin" / "python"


def test_the_wheel_holds_every_file_of_the_package(wheel):
    tracked = run("git", "ls-files", "harness", "containers", "examples", cwd=REPOSITORY).split()
    wanted = {name if name.startswith("harness/") else f"harness/{name}" for name in tracked}
    with zipfile.ZipFile(wheel) as archive:
        assert wanted <= set(archive.namelist())


@pytest.mark.parametrize(("version", "source"), [("3.11", "wheel"), ("3.12", "git"), ("3.13", "wheel")])
def test_an_ordinary_user_adopts_a_new_project(place, wheel, engine, version, source):
    venv, home = place / f"venv-{version}", place / "home"
    run(python_for_anyone(version, place), "-m", "venv", venv)
    run(venv / "bin/pip", "install", "--no-compile", wheel if source == "wheel" else f"git+{REPOSITORY.as_uri()}")
    root = home / f"new project {version}"
    root.mkdir()
    (root / "sum.cu").write_text(PROGRAM)
    shutil.chown(root, NOBODY, NOBODY)
    env = {name: value for name, value in os.environ.items() if name.upper().startswith(PASSED)}
    env |= {"HOME": str(home), "PATH": "/usr/bin:/bin", "DOCKER_HOST": engine}

    def as_user(*args):
        return run(venv / "bin/cuda-evidence", *args, cwd=root, env=env, user=NOBODY, group=NOBODY, extra_groups=[])

    as_user("init")
    settings = Path(root, "harness.toml")
    settings.write_text(settings.read_text() + "gpu = false\n" * ("gpu = false" not in settings.read_text()))
    for recorder, verifier in (("host", "docker"), ("docker", "host")):
        shutil.rmtree(root / "evidence", ignore_errors=True)
        as_user("record", "--toolkit", "13.0", "--runner", recorder, "--no-cache")
        cells = json.loads(as_user("verify", "--toolkit", "13.0", "--runner", verifier, "--json", "-"))["cells"]
        assert {(cell["runner"], cell["stages"]["run"]["verdict"]) for cell in cells} == {(verifier, "same")}
    assert {path.stat().st_uid for path in (root / "evidence").rglob("*")} == {NOBODY}


def test_the_oldest_dependencies_that_are_declared_work(place):
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    declared = [*project["dependencies"], *extras["ncu"], *extras["slurm"]]
    assert [each for each in declared if ">=" not in each] == []
    venv = place / "venv-oldest"
    run(python_for_anyone(project["requires-python"].removeprefix(">="), place), "-m", "venv", venv)
    oldest = [each.replace(">=", "==") for each in declared]
    run(venv / "bin/python", "-m", "pip", "install", *oldest, "hypothesis", "jsonschema", "pytest-timeout", "pyyaml")
    tests = [f"tests/{name}" for name in TESTS_OF_DEPENDENCIES.split()]
    for selection in (tests, ["-m", "full", "tests/pipeline/remote/test_slurm.py", "-k", "partition_gres"]):
        run(venv / "bin/python", "-m", "pytest", "-q", "-p", "no:cacheprovider", *selection, cwd=REPOSITORY)
