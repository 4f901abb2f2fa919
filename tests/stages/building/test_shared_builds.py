"""Cases of one project share a build, and each still gets what a build of it alone would give."""

import subprocess

import pytest

from harness.model.settings import ExternalBuild
from tests.stages.builds import cell

SCRIPTS = {
    "make": ("Makefile", "a b: %: %.o common.o\n\tcc $^ -o $@\n"),
    "cmake": (
        "CMakeLists.txt",
        """
        cmake_minimum_required(VERSION 3.20)
        project(p C)
        add_library(common SHARED common.c)
        foreach(name a b)
          add_executable(${name} ${name}.c)
          target_link_libraries(${name} common)
        endforeach()
        """,
    ),
}
SYSTEMS = ["make", pytest.param("cmake", marks=pytest.mark.full)]


def both(project, system, script=None):
    project.write("common.c", '#warning "shared"\nint common(void) { return 1; }\n')
    for name in "ab":
        project.write(f"{name}.h", f'#warning "only {name}"\nint common(void);\n')
        project.write(f"{name}.c", f'#include "{name}.h"\nint main(void) {{ return common(); }}\n')
    project.write(SCRIPTS[system][0], script or SCRIPTS[system][1])
    return [cell(name, build=ExternalBuild(system=system, target=name, program=name), gpu=False) for name in "ab"]


@pytest.mark.parametrize("system", SYSTEMS)
def test_a_shared_build_gives_the_records_of_separate_ones(project, builder, system):
    cells = both(project, system)
    a, b = builder.all(project.root, cells)
    builds = [argv for argv in builder.runner.commands if argv[0] == system and ("-S" in argv or {"a", "b"} <= {*argv})]
    assert len(builds) == 2
    assert set(b.build.inputs.files) == {SCRIPTS[system][0], "b.c", "b.h", "common.c"}
    assert [each.file for each in b.build.warnings] == ["b.h", "common.c"]

    project.replace("a.h", "only a", "edited")
    a, again = builder.all(project.root, cells)
    assert (a.cached, again.cached, "edited" in a.build.warnings[0].message) == (False, True, True)
    assert builder.one(project.root, cells[1], use_cache=False).build == b.build


@pytest.mark.parametrize("system", SYSTEMS)
def test_a_broken_program_fails_alone(project, builder, system):
    cells = both(project, system)
    project.write("a.h", "#error broken\n")
    a, b = builder.all(project.root, cells)
    assert ([error.file for error in a.build.errors][:1], b.build.exit, b.build.errors) == (["a.h"], 0, [])


def test_what_a_script_builds_for_a_target_stays_among_its_inputs(project, builder):
    cells = both(project, "make", "a: a.o part\n\tcc a.o common.o -o a\npart:\n\tsh part.sh\nb: b.c common.c\n")
    project.write("part.sh", "make common.o\n")
    assert "common.c" in builder.all(project.root, cells)[0].build.inputs.files


def test_only_its_own_files_go_with_a_program(project, builder):
    cells = both(project, "make", "a: a.o common.o\n\tcc $^ -o $@ && touch table.txt\nb: b.o common.o\n")
    assert [each.companions for each in builder.all(project.root, cells)] == [["table.txt"], []]


@pytest.mark.parametrize(
    "rules",
    [
        "a: CFLAGS = -DN=1\nb: CFLAGS = -DN=2\n",
        "CFLAGS = -DN=2\na: \\\n  CFLAGS = -DN=1\n",
        "CFLAGS = -DN=$(if $(filter a,$(MAKECMDGOALS)),1,2)\n",
        "CFLAGS = -include g/n.h\na.o: | n1\nb.o: | n2\nn%:\n\tmkdir -p g; echo '#define N $*' > g/n.h\n",
    ],
)
def test_goals_that_compile_a_common_file_differently_do_not_share(project, builder, rules):
    cells = both(project, "make", "TOP = .\ninclude $(TOP)/rules.in\na: a.o common.o\nb: b.o common.o\n")
    project.write("rules.in", rules)
    project.write("common.c", "int common(void) { return N; }\n")
    assert [subprocess.run([each.program]).returncode for each in builder.all(project.root, cells)] == [1, 2]


def test_a_recipe_that_reads_another_programs_header_is_not_served_a_stale_build(project, builder):
    cells = both(project, "make", "a: a.o common.o\nb:\n\tcc -DN=`grep -c edited a.h` n.c -o b\n")
    project.write("n.c", "int main(void) { return N; }\n")
    builder.all(project.root, cells)
    project.replace("a.h", "only a", "edited")
    assert subprocess.run([builder.one(project.root, cells[1]).program]).returncode == 1


def test_a_program_cannot_borrow_an_object_that_only_another_goal_makes(project, builder):
    cells = both(project, "make", "a: a.o common.o\nb: b.o\n\tcc b.o common.o -o b\n")
    assert [bool(each.program) for each in builder.all(project.root, cells)] == [True, False]


@pytest.mark.parametrize("system", SYSTEMS)
def test_included_scripts_and_templates_are_inputs(project, builder, system):
    more = {
        "make": "TOP = .\ninclude $(TOP)/rules.in\na.o b.o: | n.h\nn.h: n.h.in\n",
        "cmake": "include(${CMAKE_SOURCE_DIR}/rules.in)\nconfigure_file(n.h.in n.h)\n",
    }
    cells = both(project, system, SCRIPTS[system][1] + more[system])
    project.write("rules.in", "# nothing\n")
    project.write("n.h.in", "#define N 1\n")
    assert all({"rules.in", "n.h.in"} <= set(each.build.inputs.files) for each in builder.all(project.root, cells))


def test_pwd_is_the_makefiles_folder(project, builder):
    cells = both(project, "make", "a:\n\tcc $(PWD)/a.c $(PWD)/common.c -o a\n")
    assert builder.one(project.root, cells[0]).program
