"""What happens as a repository grows after `init`."""

import tomllib

import pytest

from tests.adopt.test_own_builds import CMAKE
from tests.adopt.test_proposal import MAIN
from tests.readers.test_notebook import notebook

ECHO = '[case.one]\ncommand = ["echo", "ok"]\ngpu = false\nsamples = 1\n'


def test_sources_that_no_case_compiles_are_counted_unless_excluded(project):
    for name in ("day2/b.cu", "old/c.cu", "part.cu", "other/a.cu", ".hidden/a.cu", "made/k.cu"):
        project.write(name, MAIN)
    project.write("a.cu", '#include "part.cu"\n')
    project.write("other/harness.toml", ECHO)
    project.write("lesson.ipynb", notebook(f"%%writefile add.cu\n{MAIN}", f"%%cuda\n{MAIN}"))
    unselected = """
        [case.a]
        sources = ["a.cu"]
        [case.made]
        build = { system = "make", folder = "made", program = "k" }
        [case.cell]
        notebook = { file = "lesson.ipynb", program = "cuda" }
    """
    project.write("harness.toml", f'exclude = ["old/"]\n{ECHO}{unselected}')
    for command in ("verify", "release"):
        outcome = project.run(command, "one", "--json", "-")
        assert outcome.json["uncompiled"] == ["day2/b.cu", "lesson.ipynb:add"]
        assert "no case compiles 2 CUDA sources: day2/b.cu and lesson.ipynb:add" in outcome.stderr


def test_a_source_that_make_passes_over_is_counted(project):
    project.write("app.c", "int main(void) { return 0; }\n")
    project.write("forgotten.cu", MAIN)
    project.write("Makefile", "app: app.c\n")
    project.write("harness.toml", '[case.a]\nbuild = { system = "make", program = "app" }\ngpu = false\n')
    assert project.run("release", "--runner", "host", "--json", "-").json["uncompiled"] == ["forgotten.cu"]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_update_adds_new_programs_and_keeps_every_line(project, newline):
    project.write("day1/add.cu", f"// nvcc -O2 add.cu\n{MAIN}")
    project.write("day1/gone.cu", MAIN)
    assert project.run("init").status == 0
    file = project.root / "harness.toml"
    text = file.read_text().replace('[case.gone]\nsources = ["day1/gone.cu"]', '[defaults]\nflags = ["-G"]  # mine')
    file.write_bytes(f'\ufeffexclude = ["*/gone.cu"]\n{text}# the end'.replace("\n", newline).encode())
    before = file.read_bytes()
    assert project.run("init", "--check").status == 0

    project.write("day2/add.cu", f"// nvcc -O1 add.cu\n{MAIN}")
    project.write("day2/sub.cu", MAIN)
    assert (project.run("init", "--check").status, file.read_bytes()) == (1, before)
    assert project.run("init", "--update").status == 0
    after = iter(file.read_bytes().split(newline.encode()))
    assert all(line in after for line in before.split(newline.encode()))
    settings = tomllib.loads(file.read_text("utf-8-sig"))
    flags = {name: case["flags"] for name, case in settings["case"].items()}
    assert flags == {"add": ["-O2"], "day2-add": ["-O1"], "sub": ["-std=c++17", "-O3"]}
    assert set(settings["copied"]) == {"day1/add.cu", "day2/add.cu"}
    assert project.run("init", "--check").status == 0


def test_an_update_that_does_not_fit_changes_nothing(project):
    project.write("a.cu", MAIN)
    file = project.write("harness.toml", 'case = { one = { command = ["true"] } }\n')
    before, outcome = file.read_bytes(), project.run("init", "--update")
    assert (outcome.status, file.read_bytes()) == (2, before)
    assert "it was not changed" in outcome.stderr


def test_copied_flags_are_noticed_when_their_origin_changes(project):
    project.write("a.cu", MAIN)
    project.write("README.md", "Build:\nnvcc -O2 a.cu\n")
    project.run("init")
    project.replace("harness.toml", "[case.a]", f"{ECHO}[case.renamed]")
    project.replace("README.md", "Build:", "A remark.\nBuild:")
    assert project.run("verify", "one", "--json", "-").json["notes"] == []
    project.replace("README.md", "-O2", "-O2 -DFAST")
    [note] = project.run("verify", "one", "--json", "-").json["notes"]
    assert note.startswith('README.md now builds a.cu with "-O2 -DFAST", but used "-O2"')
    assert project.run("init", "--check").status == 1


def test_a_case_with_flags_from_a_makefile_is_moved_to_it_when_asked(project):
    project.write("a.cu", MAIN)
    project.write("Makefile", "a: a.cu\n\tnvcc -O2 $(addprefix -D,N=4) $< -o $@\n")
    own = '[case.padded]\nsources = ["a.cu"]\nflags = ["-DPAD"]\n[copied]\n"a.cu" = { Makefile = "-O2" }\n'
    before = f'{ECHO}[case.a]\n# mine\nsources = [\n  "a.cu",\n]\nflags = ["-O2"]\nargs = ["1"]\n{own}'
    file = project.write("harness.toml", before)
    assert "does not see edits" in project.run("verify", "one", "--json", "-").json["notes"][0]
    checked = project.run("init", "--check", "--json", "-")
    assert checked.status == 1 and '"-O2 -DN=4", but used "-O2"' in checked.json["changed_flags"][0]
    assert (project.run("init", "--update", "--json", "-").json["movable"], file.read_text()) == (["a"], before)
    assert project.run("init", "--update", "--move").status == 0
    build = 'build = { system = "make", folder = ".", target = "a", program = "a" }'
    assert file.read_text() == f'{ECHO}[case.a]\n{build}\n# mine\nargs = ["1"]\n{own}'


@pytest.mark.full
def test_cmake_is_asked_for_the_targets_that_its_text_hides(project):
    script = 'string(TOLOWER "${MODEL}" name)\nif(NOT MODEL)\nmessage(FATAL_ERROR "no MODEL")\nendif()\n'
    project.write("CMakeLists.txt", f"{CMAKE}{script}add_executable(${{name}}-demo ${{name}}.cu)\n")
    project.write("fast.cu", MAIN)
    assert "failed on a copy: no MODEL" in project.run("init", "--print").stderr
    refused = project.run("init", "--ask-cmake")
    assert (refused.status, "no MODEL" in refused.stderr) == (3, True)
    [case] = project.run("init", "--cmake-arg=-DMODEL=FAST", "--json", "-").json["cases"]
    assert (case["build"]["program"], case["build"]["args"]) == ("fast-demo", ["-DMODEL=FAST"])
    assert project.run("release", "--build-only", "--toolkit", "13.0", "--target", "t4").status == 0


@pytest.mark.full
def test_a_googletest_suite_is_found_built_and_run(project):
    project.write("test_sum.cu", "#include <gtest/gtest.h>\nTEST(Sum, Adds) { EXPECT_EQ(1 + 1, 2); }\n")
    project.run("init")
    release = ("release", "--toolkit", "12.6", "--target", "t4", "--json", "-")
    assert project.run(*release).json["grid"] == {"test_sum": {"12.6": "ran"}}
    project.replace("test_sum.cu", "1 + 1", "1 + 2")
    assert project.run(*release).json["grid"] == {"test_sum": {"12.6": "failed"}}
