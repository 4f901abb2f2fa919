import pytest
from msgspec.structs import replace

from harness.errors import Unavailable
from harness.machine.runners.base import Sandbox
from harness.machine.runners.choose import open_runner
from harness.machine.toolkits.compiler import CompilerShell
from harness.machine.toolkits.provide import provide
from harness.model.cell import ToolkitSpec
from harness.progress import Progress


@pytest.fixture
def docker(docker_engine, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", docker_engine["DOCKER_HOST"])
    runner = open_runner("docker", Progress())
    yield runner
    runner.close()


def test_an_image_is_asked_what_it_holds(docker, locked, tmp_path, monkeypatch):
    """The base image with a toolkit mounted in stands for an image that holds one."""
    known, run = locked("12.6"), docker.run
    monkeypatch.setattr(docker, "run", lambda command, sandbox: run(command, replace(sandbox, mounts=known.mounts)))
    spec = ToolkitSpec(name="mine", kind="image", image=base_image(docker), compiler=known.compiler)
    toolkit = provide(spec, ["driver"], docker, tmp_path, Progress())
    assert (toolkit.version, toolkit.architectures) == ("12.6", known.architectures)
    assert toolkit.image == spec.image
    assert "-lcuda" in toolkit.link_flags


def test_an_image_with_no_nvcc_is_a_fault(docker, tmp_path):
    spec = ToolkitSpec(name="mine", kind="image", image=base_image(docker))
    with pytest.raises(Unavailable, match="`nvcc --version` failed"):
        provide(spec, [], docker, tmp_path, Progress())


def base_image(docker):
    """Its name, once a first command has had it built."""
    CompilerShell(docker, Sandbox()).output("true")
    return docker.image_id(None)
