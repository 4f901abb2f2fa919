"""`grade` on cases that need no GPU, in a real container."""

import csv
import os
import socket

import pytest

from harness.files import cache_folder

SECRET = "secret_of_the_solution"
SHELL = '[case.sum]\ncommand = ["bash", "sum.sh"]\ngpu = false\nsamples = 2\ntimeout = 5\n'
COMPILED = 'toolkits = ["13.0"]\n[case.sum]\ngpu = false\nsamples = 1\n'
PROGRAM = '#include <stdio.h>\n#include "size.h"\nint main() { printf("sum %d\\n", N * (N + 1) / 2); }\n'


@pytest.fixture
def grade(project, docker_engine):
    project.write("harness.toml", SHELL)
    project.write("sum.sh", f"# {SECRET}\necho sum 5050")

    def run(answers, *args):
        for name, text in answers.items():
            project.write(f"class/{name}", text)
        paths = sorted((project.root / "class").iterdir())
        run.outcome = project.run(
            "grade", "sum", *paths, "--feedback", "pages", "--json", "-", *args, env=docker_engine
        )
        run.pages = {path.name: path.read_text(encoding="utf-8") for path in project.root.glob("pages/*")}
        assert SECRET not in "".join(run.pages.values())
        run.rows = {row["name"]: row for row in run.outcome.json["submissions"]} if run.outcome.stdout else {}
        return {name: row["correct"] for name, row in run.rows.items()}

    return run


def test_a_hang_a_crash_or_a_flood_costs_one_row(grade, project):
    project.replace("harness.toml", "timeout = 5", "timeout = 3")
    wrong = {"crash": "echo sum 5050; kill -SEGV $$", "flood": "yes", "hang": "sleep 99", "liar": "echo PASSED"}
    wrong |= {"off": "echo sum 5049", "silent": ""}
    assert grade(wrong | {"right": "echo sum 5050; echo debugging >&2"}) == dict.fromkeys(wrong, False) | {
        "right": True
    }
    assert grade.outcome.status == 0
    assert "timeout of 3 s" in grade.pages["hang.txt"] and "SIGSEGV" in grade.pages["crash.txt"]
    assert "5050" in str(grade.rows["off"]["findings"]) and "5050" not in grade.pages["off.txt"]


def test_printed_words_alone_prove_nothing(grade, project):
    assert (grade({"a": "echo The total is 5,050."}), grade.outcome.status) == ({"a": None}, 3)
    project.write("sum.sh", "echo PASSED")
    assert grade({"a": "echo PASSED"}) == {"a": None}


def test_printed_floats_may_be_rounded_otherwise_and_counts_may_not(grade, project):
    project.write("sum.sh", "echo mean 0.5000001 of 1000000")
    answers = {"rounded": "echo mean 0.4999998 of 1000000", "short": "echo mean 0.5000001 of 999999"}
    assert grade(answers) == {"rounded": True, "short": False}


@pytest.mark.full
def test_a_make_build_keeps_the_teachers_script_and_driver(grade, project):
    project.write("harness.toml", COMPILED + 'build = { system = "make", program = "sum" }\nanswer = ["f.cu"]')
    project.write("Makefile", "sum: main.cu f.cu\n\tnvcc -o sum main.cu f.cu\n")
    project.write("main.cu", '#include <stdio.h>\nint f();\nint main() { printf("sum %d\\n", f()); }')
    project.write("f.cu", f"int f() {{ return 5050; }} // {SECRET}\n__global__ void idle() {{}}")
    right = "int f() { return 50 * 101; }\n__global__ void other() {}"
    answers = {"right/mine.cu": right, "right/GNUmakefile": "$(error mine)", "wrong.cu": right.replace("101", "100")}
    assert grade(answers) == {"right": True, "wrong.cu": False}


@pytest.mark.full
def test_a_source_that_the_teacher_may_have_meant_to_give_costs_no_mark(grade, project):
    project.write("harness.toml", COMPILED + 'sources = ["main.cpp", "f.cpp"]')
    project.write("main.cpp", '#include <stdio.h>\nint f();\nint main() { printf("sum %d\\n", f()); }')
    project.write("f.cpp", "int f() { return 5050; }")
    assert grade({"f.cpp": "int f() { return 50 * 101; }"}) == {"f.cpp": None}
    project.write("harness.toml", COMPILED + 'sources = ["main.cpp", "f.cpp"]\nanswer = ["f.cpp"]')
    assert grade({}) == {"f.cpp": True}


def test_a_run_sees_no_network_solution_cache_or_other_submission(grade, project):
    project.write("harness.toml", SHELL + 'data = ["."]')
    project.write("evidence/sum/transcript.txt", SECRET)
    project.write("input.txt", "sum 5050\n")
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"(exec 3<>/dev/tcp/127.0.0.1/{server.getsockname()[1]}) && exit 1"
        search = f"grep -rqs 'secret_of_the_[s]olution' . /tmp '{project.root}' '{cache_folder()}/work' && exit 2"
        cache = f"test -e '{cache_folder()}/builds' && exit 3"
        answers = {
            "a": f"echo {SECRET} > /tmp/left; echo sum 5050",
            "b": f"{connect}\n{search}\n{cache}\ncat input.txt",
        }
        assert grade(answers) == {"a": True, "b": True}
        # The same script does reach the server from the host.
        project.write("class/a", "echo sum 5050")
        assert grade({}, "--runner", "host") == {"a": True, "b": False}
        assert "status 1" in grade.pages["b.txt"]


def test_links_lead_nowhere(grade, project):
    project.write("harness.toml", SHELL + 'outputs = ["out/sum.txt"]')
    write = "mkdir out; echo 5050 > out/sum.txt"
    project.write("sum.sh", write)
    project.write("expected/sum.txt", "5050\n")
    project.write("class/inside/notes.txt", "")
    (project.root / "class/inside/sum.sh").symlink_to(project.root / "sum.sh")
    (project.root / "class/file").symlink_to(project.root / "sum.sh")
    (project.root / "class/folder").symlink_to(project.root)
    os.mkfifo(project.root / "class/pipe")
    marks = grade({"made": f"ln -s '{project.root}/expected' out", "right/mine.sh": f"{write}; echo other words"})
    assert marks == dict.fromkeys(["inside", "file", "folder", "pipe", "made"], False) | {"right": True}


def test_a_build_gets_no_header_unless_the_answer_is_named(grade, project):
    project.write("harness.toml", COMPILED + 'sources = ["sum.cpp"]')
    project.write("size.h", "#define N 100")
    project.write("gauss.h", f"// {SECRET}\n{PROGRAM}")
    solution = project.write("sum.cpp", f'#include "gauss.h" // {SECRET}')
    answers = {
        "absolute.cpp": f'#include "{solution}"',
        "header.cpp": '#include "gauss.h"',
        "other.cpp": f'#include "{project.root}/class/right/main.cpp"',
        "right/main.cpp": '#include <stdio.h>\nint sum();\nint main() { printf("sum %d\\n", sum()); }',
        "right/more.cpp": '#include "size.h"\nint sum() { return N * 101 / 2; }',
        "right/size.h": "#define N 100",
    }
    assert grade(answers) == {"absolute.cpp": False, "header.cpp": None, "other.cpp": False, "right": True}
    assert [grade.rows[name]["builds"] for name in ("absolute.cpp", "other.cpp", "right")] == [False, False, True]
    assert "No such file" in grade.pages["absolute.cpp.txt"]


def test_an_answer_is_found_however_it_was_saved(grade, project):
    right, wrong = "echo sum 5050\n", "echo sum 1\n"
    for name, data in {
        "windows": b"\xef\xbb\xbfecho sum 5050\r\n# caf\xe9\r\n",
        "wide": right.encode("utf-16"),
    }.items():
        project.write(f"class/{name}", "").write_bytes(data)
    answers = {"José N/week 1/SUM.sh": right, "José N/try.sh": wrong, "José N/__MACOSX/._sum.sh": "\0"}
    answers |= {"renamed/a/sum (1).sh": right, "renamed/notes.txt": "", "same/sum.sh": right, "same/b/sum.sh": right}
    answers |= {"twice/sum.sh": wrong, "twice/final/sum.sh": right, "which/a.sh": right, "which/b.sh": wrong}
    marks = grade(answers | {"sum.zip": "PK\3\4\0"}, "--runner", "host")
    assert marks == dict.fromkeys(marks, True) | dict.fromkeys(["twice", "which", "sum.zip"]) and len(marks) == 8


@pytest.mark.full
def test_a_backup_beside_the_answer_is_not_compiled(grade, project):
    project.write("harness.toml", COMPILED + 'sources = ["sum.cpp"]\nanswer = ["sum.cpp"]')
    project.write("size.h", "#define N 100")
    project.write("sum.cpp", PROGRAM)
    assert grade({"a/src/sum.cpp": PROGRAM, "a/src/old.cpp": "not even C"}) == {"a": True}


@pytest.mark.parametrize(("answer", "mark"), [("", None), ('answer = ["sum.sh"]', True)])
def test_a_data_folder_gives_no_copy_of_the_solution(grade, project, answer, mark):
    project.write("harness.toml", SHELL + f'data = ["."]\n{answer}')
    project.write("sum.sh~", (project.root / "sum.sh").read_text("utf-8"))
    for name in ("last year/sum.sh", "solutions/gauss.sh"):
        project.write(name, f": {SECRET}")
    project.write("helper.sh", "echo sum 5050")
    project.write("sum.sh", f"# {SECRET}\necho sum 5050\n# and nothing else")
    answers = {"looks": "grep -rq 'secret_of_the_[s]olution' . || echo sum 5050", "helped": ". ./helper.sh"}
    assert grade(answers) == {"looks": True, "helped": mark}


def test_a_wrong_number_passes_neither_beside_a_right_file_nor_as_a_time(grade, project):
    project.write("harness.toml", SHELL + 'outputs = ["out"]')
    project.write("sum.sh", script := "echo 1 > out; echo cube 343; echo cube 8; echo fall time 4.52 s")
    answers = {"right": script, "cube": script.replace("343", "7"), "time": script.replace("4.52", "4.61")}
    assert grade(answers, "--runner", "host") == {"right": True, "cube": None, "time": None}


def test_an_input_named_in_the_command_is_given(grade, project):
    project.replace("harness.toml", '"sum.sh"', '"sum.sh", "input.txt"')
    project.write("input.txt", "5050")
    assert grade({"a": "echo sum $(cat $1)"}, "--runner", "host") == {"a": True}


def test_a_hang_is_started_once(grade, project, tmp_path):
    project.replace("harness.toml", "timeout = 5", 'timeout = 2\nseeds = "pinned"')
    assert grade({"hang": f"echo >> '{tmp_path}/starts'; sleep 99"}, "--runner", "host") == {"hang": False}
    assert (tmp_path / "starts").read_text() == "\n"


def test_the_teachers_driver_cannot_be_replaced_and_claims_are_marked_apart(grade, project):
    claims = 'values.steps = "steps"\nclaims."few steps" = "steps < 10"\ncompare.ignore = ["steps"]\n'
    project.write("harness.toml", SHELL + claims + 'data = ["f.sh"]\nanswer = ["f.sh"]')
    project.write("sum.sh", '. ./f.sh; echo "sum $sum"; echo "steps $steps"')
    project.write("f.sh", "sum=5050 steps=1")
    answers = {"cheat/sum.sh": "echo sum 5050", "cheat/f.sh": "sum=1 steps=1", "slow.sh": "sum=5050 steps=100"}
    assert grade(answers) == {"cheat": False, "slow.sh": True}
    assert 'claim "few steps": broken' in grade.pages["slow.sh.txt"]


def test_students_text_stays_text(grade, project):
    name = "=cmd|\x1b[2J\nbob  yes"
    grade({name: r"printf '\033[2JFAILED\n'", "a b": "echo sum 5050", "a_b": ""}, "--csv", "marks.csv")
    text = (project.root / "marks.csv").read_text(encoding="utf-8")
    rows = list(csv.reader(text.splitlines()))
    assert [row[0][:5] for row in rows[1:]] == ["'=cmd", "a b", "a_b"] and len(grade.pages) == 3
    assert rows[2][3:6] == ["", "", ""] and "sanitizer clean: -" in grade.pages["a_b.txt"]
    assert "\x1b" not in text + grade.outcome.stderr + "".join(grade.pages.values())
    assert name in grade.rows and "\nbob" not in grade.outcome.stderr


def test_nothing_runs_on_the_host_unless_that_is_asked_for(project, tmp_path):
    project.write("harness.toml", SHELL)
    project.write("sum.sh", "echo sum 5050")
    project.write("answer.sh", f"touch '{tmp_path}/ran'")
    outcome = project.run("grade", "sum", "answer.sh", env={"DOCKER_HOST": f"unix://{tmp_path}/absent.sock"})
    assert (outcome.status, "--runner host" in outcome.text, (tmp_path / "ran").exists()) == (3, True, False)
    assert project.run("grade", "sum", "absent.sh").status == 2


@pytest.mark.full
def test_an_absolute_include_folder_may_not_hold_the_solution(grade, project):
    project.write("harness.toml", COMPILED + f'sources = ["src/sum.cpp"]\ninclude_dirs = ["{project.root}/src"]')
    project.write("src/sum.cpp", PROGRAM)
    project.write("src/size.h", "#define N 100")
    assert (grade({"a.cpp": "#include <sum.cpp>"}), grade.outcome.status) == ({}, 2)
    assert "name it by a relative path" in grade.outcome.text


def test_a_submission_gets_no_secret_of_the_teacher(grade, project, docker_engine):
    project.write("harness.toml", SHELL + 'pass_env = ["MY_TOKEN", "SIZE"]')
    project.write("class/a", "echo sum $((SIZE * 101 / 2 + ${#MY_TOKEN}))")
    env = {**docker_engine, "MY_TOKEN": "madeup-4f1c9a7e20b6d835", "SIZE": "100"}
    outcome = project.run("grade", "sum", "class/a", "--json", "-", env=env)
    assert (outcome.json["submissions"][0]["correct"], "MY_TOKEN may be a secret" in outcome.stderr) == (True, True)
