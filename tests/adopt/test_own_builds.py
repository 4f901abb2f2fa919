"""What `init` learns by running a repository's Makefile or CMake project."""

import tomllib

import pytest

from tests.adopt.test_kinds import CALLER, KERNEL, SUITE
from tests.adopt.test_proposal import MAIN, cases, only, proposed

pytestmark = pytest.mark.compiler

CMAKE = "cmake_minimum_required(VERSION 3.20)\nproject(demo LANGUAGES CXX CUDA)\n"


def by_make(target, program=None, folder="."):
    build = {"system": "make", "folder": folder, "target": target, "program": program or target}
    return {"build": {key: value for key, value in build.items() if value}}


def by_cmake(target, program=None):
    return {"system": "cmake", "folder": ".", "target": target, "program": program or target}


def test_make_builds_its_programs_and_runs_only_what_leads_to_them(project, tmp_path):
    makefile = f"""
        all: plain
        %: %.cu
        \tnvcc $(shell touch ran) $< -o $@
        special: odd.cu libk.a
        \tnvcc $< -L. -lk -o $@
        libk.a: k.cu
        \tnvcc -c $< && ar rc $@ k.o && rm k.o
        install: special other.cu
        \ttouch {tmp_path}/installed
    """
    for name, text in {"Makefile": makefile, "plain.cu": MAIN, "other.cu": MAIN, "odd.cu": CALLER}.items():
        project.write(name, text)
    project.write("k.cu", KERNEL)
    found = cases(project)
    assert {name: found[name] for name in ("plain", "other", "special")} == {
        name: by_make(name) for name in ("plain", "other", "special")
    }
    assert not (project.root / "ran").exists() and not (tmp_path / "installed").exists()


@pytest.mark.parametrize(
    ("makefile", "expected"),
    [
        ("all: FLAGS = -DTILE=32\nall: app\napp: a.cu\n\tnvcc $(FLAGS) $< -o $@\n", by_make(None, "app")),
        ("all: dir bin/app\ndir:\n\tmkdir bin\nbin/app: a.cu\n\tnvcc $< -o $@\n", by_make(None, "bin/app")),
        ("all: h app\nh:\n\techo '#define N 5' > n.h\napp: a.cu\n\tnvcc $< -o $@\n", by_make(None, "app")),
        ("app: a.cu n.h\n\tnvcc $< -o $@\nn.h:\n\techo '#define N 5' > $@\n", by_make("app")),
        ("all: export NVCC_APPEND_FLAGS = -G\nall: app\napp: a.cu\n\tnvcc $< -o $@\n", by_make(None, "app")),
        ("it:\n\tfor f in *.cu; do nvcc $$f -o app; done\n", by_make("it", "app")),
        ("app: a.cu\n\tnvcc -arch=sm_86 $< -o $@\n", by_make("app") | {"needs": ["cc>=8.6"]}),
    ],
)
def test_a_target_is_named_only_if_it_alone_builds_the_same_program(project, makefile, expected):
    project.write("a.cu", MAIN)
    project.write("Makefile", makefile)
    assert only(project) == expected


@pytest.mark.parametrize(("top", "expected"), [("", by_make("a", folder="sub")), ("F=-G", by_make(None, "sub/a"))])
def test_an_inner_makefile_serves_unless_the_outer_one_changes_its_flags(project, top, expected):
    project.write("Makefile", f"all:\n\t$(MAKE) -C sub {top}\n")
    project.write("sub/Makefile", "a: a.cu\n\tnvcc $(F) $< -o $@\n")
    project.write("sub/a.cu", MAIN)
    assert only(project) == expected


def test_a_fatbin_goes_with_the_program_that_loads_it(project):
    project.write("k.cu", KERNEL)
    project.write("host.cpp", "#include <cuda.h>\nint main() { cuInit(0); }\n")
    project.write("Makefile", "burn: host.o k.fatbin\n\tg++ -o $@ $<\n%.fatbin: %.cu\n\tnvcc -fatbin $< -o $@\n")
    assert only(project) == by_make("burn") | {"libraries": ["driver"]}


@pytest.mark.parametrize(
    ("makefile", "error", "why"),
    [("$(error set SDK first)\n", "set SDK first", "could not be run"), ("all:\n", None, "makes no CUDA program")],
)
def test_a_direct_build_in_place_of_the_authors_says_why(project, makefile, error, why):
    project.write("a.cu", MAIN)
    project.write("Makefile", makefile)
    proposal = proposed(project)
    assert proposal.builds == {"Makefile": error}
    assert f"is compiled directly, because Makefile {why}" in proposal.cases[0].remark


def test_hip_takes_its_flags_from_what_make_gives_to_hipcc(project):
    project.write("a.hip", MAIN)
    project.write("Makefile", "a: a.hip\n\thipcc $(addprefix -D,N=4) $< -o $@\n")
    assert only(project) == {"sources": ["a.hip"], "toolchain": "hip", "flags": ["-DN=4"]}


@pytest.mark.full
def test_cmake_builds_whatever_it_declares(project):
    script = """
        add_library(k SHARED k.cu)
        add_library(headers INTERFACE)
        string(TOLOWER CALLER name)
        add_executable(run_${name} EXCLUDE_FROM_ALL ${name}.cpp)
        target_link_libraries(run_${name} k)
        set_target_properties(run_${name} PROPERTIES OUTPUT_NAME app RUNTIME_OUTPUT_DIRECTORY ${CMAKE_SOURCE_DIR}/bin)
        add_executable(new new.cu)
        set_target_properties(new PROPERTIES CUDA_ARCHITECTURES 86)
    """
    for name, text in {"CMakeLists.txt": CMAKE + script, "k.cu": KERNEL, "caller.cpp": CALLER, "new.cu": MAIN}.items():
        project.write(name, text)
    assert cases(project) == {
        "run_caller": {"build": by_cmake("run_caller", "bin/app")},
        "new": {"build": by_cmake("new"), "needs": ["cc>=8.6"]},
        "k": {"build": by_cmake("k", "libk.so"), "run": False},
    }
    assert not (project.root / "bin").exists()


@pytest.mark.full
def test_a_cmake_test_suite_is_one_case(project):
    script = "find_package(GTest REQUIRED)\nadd_executable(t one.cu two.cu)\ntarget_link_libraries(t GTest::gtest_main)"
    for name, text in {"CMakeLists.txt": CMAKE + script, "one.cu": SUITE, "two.cu": SUITE}.items():
        project.write(name, text)
    assert only(project)["libraries"] == ["gtest"]


def test_a_case_moves_only_to_the_build_that_has_its_options(project):
    project.write("a.cu", MAIN)
    project.write("Makefile", "all: n2 n48\nn%: a.cu\n\tnvcc -DN=$* $< -o $@\n")
    flags = {"two": ["-DN=2"], "big": ["-DN=48"], "four": ["-DN=4"], "capped": ["-DN=2", "-G"], "either": []}
    tables = (f'[case.{name}]\nsources = ["a.cu"]\nflags = {own}\n' for name, own in flags.items())
    file = project.write("harness.toml", "".join(tables))
    assert project.run("init", "--update", "--move").status == 0
    after = tomllib.loads(file.read_text())["case"]
    assert {name: case["build"]["program"] for name, case in after.items() if "build" in case} == {
        "two": "n2",
        "big": "n48",
    }


def test_the_checkouts_absolute_path_leads_to_the_copy(project):
    project.write("a.cu", MAIN)
    project.write("Makefile", f"TOP = {project.root}\na: $(TOP)/a.cu\n\tnvcc $< -o $(TOP)/a\n")
    assert only(project) == by_make("a")
    assert not (project.root / "a").exists()
