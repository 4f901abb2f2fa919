from pathlib import Path

from harness.runners.base import Mount
from harness.stages.building.recipe import Recipe
from harness.stages.building.sandboxes import sandboxes_for
from harness.toolkits.toolkit import Toolkit
from tests.stages.builds import cell


def recipe(root, **settings):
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
    return Recipe(root=root, case=planned.case, code=planned.code, toolkit=toolkit, runner=None, image_id="base")


def test_one_sandbox_shows_all_that_any_build_reaches_and_no_more(project, tmp_path):
    project.write("main.cu", '#include "../sibling/a.h"\n#include "linked.h"\n#include <stdio.h>\n')
    project.write("../sibling/a.h", "")
    project.write("../private/key", "")
    (tmp_path / "headers").mkdir()
    (project.root / "linked.h").symlink_to(project.write("../far/real.h", ""))
    recipes = [recipe(project.root, flags=("-I/usr/include",)), recipe(project.root, include_dirs=("../headers",))]

    [sandbox] = sandboxes_for(recipes, tmp_path / "work").values()

    shown = [project.root, tmp_path / "sibling", tmp_path / "far", tmp_path / "headers", Path("/toolkit")]
    assert set(sandbox.mounts) == {*map(Mount, shown), Mount(tmp_path / "work", writable=True)}
