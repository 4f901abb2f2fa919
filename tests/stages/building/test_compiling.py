"""A cache hit must never hide a change. Plain C keeps these real builds quick."""

import os
import shutil
import subprocess

import pytest

from harness.errors import Unavailable
from tests.stages.builds import KERNEL, cell

MAIN = '#include "value.h"\nint main(void) { return VALUE; }\n'


@pytest.fixture
def answer(project, builder):
    """Builds main.c, and gives its exit status and whether the cache supplied it."""

    def build(**settings):
        built = builder.one(project.root, cell(sources=("main.c",), **settings))
        return (subprocess.run([built.program]).returncode if built.program else None), built.cached

    return build


def test_a_hit_starts_nothing_and_survives_a_restore_elsewhere(project, builder, tmp_path):
    project.write("main.cu", KERNEL)
    first = builder.one(project.root, cell())
    inspected = builder.one(project.root, cell(), inspect=True)
    assert (builder.runner.compilations, inspected.inspect.embedded) == (1, ["sm_75"])

    moved = shutil.copytree(project.root, tmp_path / "moved", copy_function=shutil.copyfile)
    (moved / "README.md").write_text("no part of the build")
    for entry in (tmp_path / "cache" / "builds").iterdir():
        entry.chmod(0o444)
        os.utime(entry, (0, 0))
    builder.runner.commands.clear()
    again = builder.one(moved, cell(), inspect=True)
    assert (again.cached, builder.runner.commands) == (True, [])
    assert (again.build, again.inspect) == (first.build, inspected.inspect)
    shutil.rmtree(tmp_path / "cache")
    assert subprocess.run([again.program]).returncode == 0


def test_one_header_rebuilds_only_its_users(project, builder):
    project.write("main.c", '#ifdef USES\n#include "line.h"\n#endif\nint main(void) { return 0; }\n')
    header = project.write("line.h", "int line = __LINE__; \n")
    cells = [cell("user", sources=("main.c",), flags=("-DUSES",)), cell("other", sources=("main.c",))]
    before, _ = builder.all(project.root, cells)
    status = header.stat()
    header.write_text("\nint line = __LINE__;\n")
    os.utime(header, ns=(status.st_atime_ns, status.st_mtime_ns))
    user, other = builder.all(project.root, cells)
    assert (user.cached, other.cached) == (False, True)
    assert user.build.fingerprint == before.build.fingerprint


def test_settings_are_part_of_the_key(project, builder, answer, monkeypatch):
    project.write("main.c", "#ifndef V\n#define V 1\n#endif\nint main(void) { return V; }\n")
    assert [answer(), answer(args=("x",))] == [(1, False), (1, True)]
    assert answer(flags=("-DV=2",)) == (2, False)
    assert answer(build_env={"NVCC_APPEND_FLAGS": "-DV=3"}) == (3, False)
    assert answer(toolkit="12.6") == (1, False)
    with monkeypatch.context() as patch:
        patch.setattr("harness.stages.building.builder._observing_code", lambda: "a later release")
        assert answer() == (1, False)
    builder.runner.image_id = lambda image: "sha256:another"
    assert answer() == (1, False)


def test_a_header_that_shadows_another(project, answer):
    project.write("main.c", '#include <sys/types.h>\n#include "value.h"\nint main(void) { return VALUE; }\n')
    project.write("far/value.h", "#ifndef VALUE\n#define VALUE 1\n#endif\n")
    settings = {"flags": ("-Inear",), "include_dirs": ("far",)}
    assert answer(**settings) == (1, False)
    project.write("near/value.h", "#ifndef VALUE\n#define VALUE 2\n#endif\n")
    assert answer(**settings) == (2, False)
    project.write("far/bits/wordsize.h", "#define VALUE 3\n#include_next <bits/wordsize.h>\n")
    assert [answer(**settings), answer(**settings)] == [(3, False), (3, True)]


def test_a_header_that_was_only_asked_after(project, answer):
    project.write("main.c", 'int main(void) {\n#if __has_include("../extra.h")\nreturn 2;\n#endif\nreturn 1; }\n')
    assert answer() == (1, False)
    project.write("../extra.h", "")
    assert answer() == (2, False)


def test_an_error_is_remembered_until_the_missing_header_appears(project, answer):
    project.write("main.c", '#include "outer.h"\nint main(void) { return VALUE; }\n')
    project.write("outer.h", '#include "deep/value.h"\n')
    assert [answer(), answer()] == [(None, False), (None, True)]
    project.write("deep/value.h", "#define VALUE 5\n")
    assert answer() == (5, False)


def test_an_error_behind_a_computed_include_is_not_remembered(project, answer):
    project.write("main.c", '#define NAME "value.h"\n#include NAME\nint main(void) { return VALUE; }\n')
    assert answer() == (None, False)
    project.write("value.h", "#define VALUE 5\n")
    assert answer() == (5, False)
    project.write("value.h", "#define VALUE 6\n")
    assert [answer(), answer()] == [(6, False), (6, True)]


def test_options_files_and_libraries(project, builder, answer):
    project.write("main.c", "int value(void);\nint main(void) { return value() + EXTRA; }\n")
    project.write("options", "-DEXTRA=0 -Llib -lvalue\n")
    settings = {"flags": ("--options-file", "options")}
    tools = builder.one(project.root, cell(sources=("main.c",), **settings)).toolkit.env
    for value in (1, 2):
        folder = project.write("lib/value.c", f"int value(void) {{ return {value}; }}\n").parent
        subprocess.run(
            ["nvcc", "-ccbin", "g++", "-lib", "value.c", "-o", "libvalue.a"], cwd=folder, env=tools, check=True
        )
        assert answer(**settings) == (value, False)
    project.replace("options", "=0", "=10")
    assert [answer(**settings), answer(**settings)] == [(12, False), (12, True)]


def test_a_link_that_is_pointed_elsewhere(project, answer):
    project.write("main.c", MAIN)
    link = project.root / "value.h"
    for value in (1, 2):
        link.unlink(missing_ok=True)
        link.symlink_to(project.write(f"../outside/{value}.h", f"#define VALUE {value}\n"))
        assert answer() == (value, False)


def test_an_edit_during_the_build_is_built_too(project, builder, answer):
    project.write("main.c", MAIN)
    project.write("value.h", "#define VALUE 1\n")
    edits = ["#define VALUE 2\n"]
    builder.runner.after_compiling = lambda: edits and project.write("value.h", edits.pop())
    assert [answer(), answer()] == [(2, False), (2, True)]

    builder.runner.after_compiling = lambda: project.write("value.h", "#define VALUE 3\n")
    assert isinstance(builder.one(project.root, cell(sources=("main.c",)), use_cache=False), Unavailable)


def test_a_damaged_entry_is_rebuilt(project, answer, tmp_path):
    project.write("main.c", "int main(void) { return 7; }\n")
    answer()
    [entry] = (tmp_path / "cache" / "builds").iterdir()
    data = bytearray(entry.read_bytes())
    data[len(data) // 2] ^= 1
    entry.write_bytes(data)
    assert [answer(), answer()] == [(7, False), (7, True)]


def test_equal_device_code_is_disassembled_once(builder, project):
    project.write("main.cu", KERNEL)
    cells = [cell(name, flags=(f"-DHOST_ONLY={name}",)) for name in "abc"]
    built = builder.all(project.root, cells, inspect=True)
    assert [each.inspect.kernels for each in built] == [built[0].inspect.kernels] * 3
    # The first two are built side by side.
    assert (builder.runner.compilations, sum(argv[0] == "nvdisasm" for argv in builder.runner.commands) <= 2) == (
        3,
        True,
    )
