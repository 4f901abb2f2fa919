"""Inputs that no compiler lists. An edit of each must reach the program."""

import os
import subprocess

import pytest

from harness.model.settings import ExternalBuild
from tests.stages.building.test_project_build import make
from tests.stages.builds import cell

RETURN_V = '#include "v.h"\nint main(void) { return V; }\n'


@pytest.fixture
def status(project, builder):
    def build_and_run(only):
        built = builder.one(project.root, only)
        assert built.build.errors == []
        return subprocess.run([built.program]).returncode

    return build_and_run


def edit_unnoticeably(path, text):
    """As `cp -p` and `rsync -t` may."""
    before = path.stat()
    path.write_text(text)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_a_generated_header_is_remade_as_make_would(project, builder, status):
    project.write("app.c", RETURN_V)
    project.write("Makefile", "app: app.c v.h\n\tcc app.c -o $@\n%.h: %.in\n\tsed 's/^/#define V /' $< > $@\n")
    os.utime(project.write("v.in", "1\n"), (10**9, 10**9))
    os.utime(project.write("v.h", "#define V 1\n"), (10**9 + 1, 10**9 + 1))
    assert status(make(gpu=False)) == 1
    assert builder.one(project.root, make(gpu=False)).cached
    project.write("v.in", "2\n")
    assert status(make(gpu=False)) == 2


@pytest.mark.full
def test_a_header_that_cmake_generates_among_the_sources_is_remade(project, builder, status):
    project.write("app.c", RETURN_V)
    project.write(
        "CMakeLists.txt",
        """
        cmake_minimum_required(VERSION 3.20)
        project(app C)
        set(here ${CMAKE_SOURCE_DIR})
        add_custom_command(OUTPUT ${here}/v.h COMMAND cp ${here}/v.in ${here}/v.h DEPENDS ${here}/v.in)
        add_executable(app app.c ${here}/v.h)
        """,
    )
    os.utime(project.write("v.in", "#define V 1\n"), (10**9, 10**9))
    os.utime(project.write("v.h", "#define V 1\n"), (10**9 + 1, 10**9 + 1))
    only = cell(build=ExternalBuild(system="cmake", program="app"), gpu=False)
    assert status(only) == 1
    assert builder.one(project.root, only).cached
    project.write("v.in", "#define V 2\n")
    assert status(only) == 2


@pytest.mark.parametrize("name", ['"\\"v.bin\\""', "NAME(v.bin)"])
def test_a_file_that_the_assembler_reads(project, status, name):
    text = f'#define NAME(x) "\\"" #x "\\""\nasm("v: .incbin " {name});\nextern char v;\nint main() {{ return v; }}\n'
    project.write("main.c", text)
    for value in (1, 2):
        project.write("v.bin", chr(value))
        assert status(cell(sources=("main.c",))) == value


def test_a_file_that_the_assembler_reads_is_part_of_the_fingerprint(project, builder):
    project.write("main.c", 'asm(".incbin \\"v.bin\\"");\nint main() {}\n')
    project.write("v.bin", "1")
    assert builder.one(project.root, cell(sources=("main.c",))).files == ["main.c", "v.bin"]


@pytest.mark.parametrize("route", ["include", "flag", "link", "make flag", "make link", "make cat", "make folder"])
def test_an_input_outside_the_project(project, status, tmp_path, route):
    outside = tmp_path / "outside"
    outside.mkdir()
    (tmp_path / "alias").symlink_to(outside)
    (project.root / "link").symlink_to(outside)
    (outside / "v.h").write_text("#define V 1\n")
    project.write("app.c", RETURN_V.replace("v.h", f"{tmp_path}/alias/v.h") if route == "include" else RETURN_V)
    recipes = {
        "make flag": f"cc -I{outside} app.c -o app",
        "make link": "cc -Ilink app.c -o app",
        "make cat": f"@cat {outside}/v.h > v.h && cc app.c -o app",
        "make folder": f"@(cd {outside} && cat v.h) > v.h && cc app.c -o app",
    }
    project.write("Makefile", f"app:\n\t{recipes.get(route)}\n")
    flags = {"flag": (f"-I{tmp_path}/alias",), "link": ("-Ilink",)}.get(route, ())
    only = make(gpu=False) if route in recipes else cell(sources=("app.c",), flags=flags)
    assert status(only) == 1
    edit_unnoticeably(outside / "v.h", "#define V 2\n")
    assert status(only) == 2


def test_evidence_names_the_host_compiler_that_was_chosen(project, builder):
    wrapper = project.write("old/g++", '#!/bin/sh\nexec g++ -U__GNUC_MINOR__ -D__GNUC_MINOR__=77 "$@"\n')
    wrapper.chmod(0o755)
    project.write("main.cpp", "int main() {}\n")
    cells = [cell(sources=("main.cpp",), flags=("-ccbin", "old/g++")), cell("plain", sources=("main.cpp",))]
    chosen, plain = (built.build.provenance.host_compiler for built in builder.all(project.root, cells))
    assert ".77." in chosen
    assert ".77." not in plain
