from contextlib import closing
from pathlib import Path

from harness.machine.runners.base import Mount
from harness.machine.runners.choose import open_runner
from harness.machine.toolkits.toolkit import Toolkit
from harness.model.settings import ExternalBuild
from harness.progress import Progress
from harness.stages.building.batch import sandboxes_for
from harness.stages.building.builder import Compilation
from tests.stages.builds import cell


def compilation(root, **settings):
    planned = cell(**settings)
    toolkit = Toolkit(
        spec=planned.toolkit,
        identity="",
        compiler="nvcc",
        version="13.0",
        compiler_version="",
        host_compiler_version="",
        architectures=frozenset(),
        mounts=(Mount(Path("/toolkit")),),
    )
    return Compilation(root=root, case=planned.case, code=planned.code, toolkit=toolkit, runner=None, image_id="base")


def test_one_sandbox_shows_all_that_any_build_reaches_and_no_more(project, tmp_path):
    project.write("main.cu", '#include "../sibling/a.h"\n#include "linked.h"\n#include <stdio.h>\n')
    project.write("../sibling/a.h", "")
    project.write("../private/key", "")
    (tmp_path / "headers").mkdir()
    (project.root / "linked.h").symlink_to(project.write("../far/real.h", ""))
    compilations = [
        compilation(project.root, flags=("-I/usr/include",)),
        compilation(project.root, include_dirs=("../headers",)),
    ]

    [sandbox] = sandboxes_for(compilations, tmp_path / "work").values()

    shown = [project.root, tmp_path / "sibling", tmp_path / "far", tmp_path / "headers", Path("/toolkit")]
    assert set(sandbox.mounts) == {*map(Mount, shown), Mount(tmp_path / "work", writable=True)}


def test_a_container_gives_the_same_evidence_as_the_host(project, builder, docker_engine, monkeypatch):
    project.write("main.cu", '#include "../outside/k.h"\n#include "linked/empty.h"\nint main() { k<<<1, 1>>>(); }\n')
    project.write("../outside/k.h", "namespace { __global__ void k() { int idle; } }\n")
    (project.root / "linked").symlink_to(project.write("../far/empty.h", "").parent)
    project.write("made/app.c", "int main(void) { int idle; }\n")
    project.write("made/Makefile", "CFLAGS = -Wall\napp: app.c\n")
    cells = [cell(), cell("made", gpu=False, build=ExternalBuild(system="make", folder="made", program="app"))]
    monkeypatch.setenv("DOCKER_HOST", docker_engine["DOCKER_HOST"])

    with closing(open_runner("docker", Progress())) as docker:
        contained = builder.all(project.root, cells, runner=docker, inspect=True)
    native = builder.all(project.root, cells, inspect=True)

    for inside, outside in zip(contained, native, strict=True):
        assert (inside.build.exit, len(inside.build.warnings), outside.cached) == (0, 1, False)
        assert (inside.build, inside.inspect) == (outside.build, outside.inspect)
    assert list(native[0].build.inputs.files) == ["../outside/k.h", "linked/empty.h", "main.cu"]
