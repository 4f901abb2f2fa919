from contextlib import closing

import pytest

from harness.machine.runners.choose import open_runner
from harness.progress import Progress

ENGINES = ["docker", pytest.param("podman", marks=pytest.mark.full), pytest.param("apptainer", marks=pytest.mark.full)]


def _opened(request):
    with pytest.MonkeyPatch.context() as patch:
        if request.param != "host":
            for name, value in request.getfixturevalue(f"{request.param}_engine").items():
                patch.setenv(name, value)
        with closing(open_runner(request.param, Progress())) as runner:
            yield runner


@pytest.fixture(scope="module", params=["host", *ENGINES])
def runner(request):
    """Every runner. While it is in use, the environment leads to its engine."""
    yield from _opened(request)


@pytest.fixture(scope="module", params=ENGINES)
def contained(request):
    yield from _opened(request)


@pytest.fixture
def docker_api(docker_engine, monkeypatch):
    import docker

    monkeypatch.setenv("DOCKER_HOST", docker_engine["DOCKER_HOST"])
    with closing(docker.APIClient(docker_engine["DOCKER_HOST"], version="auto")) as api:
        yield api
