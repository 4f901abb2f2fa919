"""`release` and `fix` on an author's own build, on C files, on macros and on skeletons."""

import pytest

from tests.adopt.test_own_builds import CMAKE
from tests.release.fix.test_proof import SETTINGS, SYNCHRONIZES, fix, write

pytestmark = pytest.mark.compiler

NEWEST = 'toolkits = ["13.0"]\ntargets = ["t4"]\n'
BY_MAKE = '[case.a]\nbuild = { system = "make", program = "a.o" }\ngpu = false\n'


def release(project):
    return project.run("release", "--build-only", "--runner", "host", "--json", "-")


def places(outcome):
    return [(place["file"], place["line"]) for cause in outcome.json["causes"] for place in cause["places"]]


@pytest.mark.parametrize(
    "case", [BY_MAKE, pytest.param('[case.a]\nsources = ["a.cpp"]\nrun = false\n', marks=pytest.mark.full)]
)
def test_only_the_number_that_reaches_nvcc_as_an_architecture_is_edited(project, case):
    makefile = "NUM_SMS = 50\nSMS ?= {}\na.o: a.cpp\n\tnvcc $(SMS:%=-arch=sm_%) -DN=$(NUM_SMS) -c $<\n"
    project.write("Makefile", makefile.format(50))
    project.write("run.sh", "ARCH=50\n")
    project.write("a.cpp", "int n = N;\n" if case == BY_MAKE else "")
    project.write("harness.toml", NEWEST + case)
    assert places(release(project)) == [("Makefile", 2)]
    outcome = fix(project, "--apply")
    assert (outcome.status, outcome.json["files"]) == (0, ["Makefile"])
    assert (project.root / "Makefile").read_text() == makefile.format(75)


def test_an_architecture_that_no_line_spells_is_reported_and_no_edit_is_promised(project):
    project.write("Makefile", "N = 50\na.o: a.cpp\n\tnvcc -arch=sm_$(shell expr 49 + 1) -DN=$(N) -c $<\n")
    project.write("a.cpp", "")
    project.write("harness.toml", NEWEST + BY_MAKE)
    outcome = release(project)
    assert places(outcome) == [("Makefile", None)] and "has edits" not in outcome.stderr
    outcome = fix(project)
    assert (outcome.status, outcome.json["patch"]) == (1, "")


@pytest.mark.full
def test_cmakes_default_architecture_is_seen_though_the_cell_overrides_it(project):
    default = "set(OLD 61)\nif(NOT DEFINED ENV{CUDAARCHS})\nset(CMAKE_CUDA_ARCHITECTURES ${OLD})\nendif()\n"
    project.write("CMakeLists.txt", f"{CMAKE}set(WIDTH 61)\n{default}add_executable(a a.cu)\n")
    project.write("a.cu", "__global__ void k() {}\nint main() {}\n")
    project.write("harness.toml", NEWEST + '[case.a]\nbuild = { system = "cmake", program = "a" }\n')
    assert places(release(project)) == [("CMakeLists.txt", 4)]


@pytest.mark.full
def test_a_standard_that_no_failing_build_uses_stays(project):
    makefile = "TOOLS = -std=c++11\nFLAGS = -std=c++{}\na.o: a.cpp\n\tnvcc $(FLAGS) -c $<\n"
    project.write("Makefile", makefile.format(14))
    project.write("a.cpp", "#include <cuda/std/utility>\n")
    project.write("harness.toml", SETTINGS + BY_MAKE)
    assert fix(project, "--apply").status == 0
    assert (project.root / "Makefile").read_text() == makefile.format(17)


@pytest.mark.parametrize("name", ["a.c", *(pytest.param(name, marks=pytest.mark.full) for name in ("a.cpp", "a.cu"))])
def test_driver_calls_are_edited_in_any_language_and_through_macros(project, name):
    source = """
        #include <cuda.h>
        #define CALL(f, ...) f(__VA_ARGS__)
        void start(CUcontext *c, CUdevice d, CUdeviceptr p) {
          cuMemAdvise(p, 4, CU_MEM_ADVISE_SET_READ_MOSTLY, d);
          CALL(cuCtxCreate, c, 0, d);
          CALL(cuMemPrefetchAsync, p, 4, d, 0);
        }
    """
    project.write(name, source)
    project.write("harness.toml", f'{SETTINGS}[case.a]\nsources = ["{name}"]\nflags = ["-O2"]\nrun = false\n')
    assert sorted(places(release(project))) == [(name, 4), (name, 5), (name, 6)]
    outcome = fix(project)
    assert outcome.status == 0, outcome
    assert "CALL(COMPAT_cuCtxCreate, c, 0, d)" in outcome.json["patch"] and "_v" not in outcome.json["patch"]


@pytest.mark.parametrize(
    "expected", ['stage = "build"', pytest.param('stage = "build", error = "GAP"', marks=pytest.mark.full)]
)
def test_a_skeletons_gap_does_not_hide_a_break(project, expected):
    write(project, SYNCHRONIZES.replace("();", "(); return GAP;"), f"expect = [{{ {expected} }}]")
    outcome = release(project)
    assert outcome.json["grid"]["a"] == {"12.6": "failed as expected", "13.0": "build failed"}
    assert [cause["since"] for cause in outcome.json["causes"]] == ["13.0"]
    assert fix(project, "--apply").status == release(project).status == 0
    assert "cudaDeviceSynchronize(); return GAP;" in (project.root / "a.cpp").read_text()


@pytest.mark.parametrize("case", ['sources = ["*.c"]', 'build = { system = "make", program = "all.a" }'])
def test_one_build_shows_every_broken_file(project, case):
    for name in "abc":
        project.write(f"{name}.c", f"int {name} = missing_{name};\n")
    project.write("Makefile", "all.a: a.o b.o c.o\n\tar rc $@ $^\n")
    project.write("harness.toml", f"{NEWEST}[case.a]\n{case}\nrun = false\n")
    assert places(release(project)) == [("a.c", 1), ("b.c", 1), ("c.c", 1)]


def test_a_default_architecture_in_any_included_file_is_seen(project):
    project.write("Makefile", "include config.inc\na.o: a.cpp\n\tnvcc $(ARCH) -c $<\n")
    project.write("config.inc", "SMS ?= 60\nARCH = $(SMS:%=-arch=sm_%)\n")
    project.write("a.cpp", "")
    project.write("harness.toml", NEWEST + BY_MAKE)
    assert places(release(project)) == [("config.inc", 1)]


@pytest.mark.full
def test_an_equal_number_on_the_architectures_line_stays(project):
    makefile = "a.o:\n\t$(MAKE) it TILE=60 ARCH={}\nit:\n\tnvcc -arch=sm_$(ARCH) -DTILE=$(TILE) -c a.cpp\n"
    project.write("Makefile", makefile.format(60))
    project.write("a.cpp", "")
    project.write("harness.toml", NEWEST + BY_MAKE)
    assert fix(project, "--apply").status == 0
    assert (project.root / "Makefile").read_text() == makefile.format(75)
