"""`grade` on what kernels computed. The GPU and its driver are doubles; the digest library is real."""

import json
import sys

import pytest

from harness.cli.main import run_command
from harness.machine.toolkits.cuda.tools import OVERRIDES
from tests.buffers import PRELUDE
from tests.pipeline.test_gpus import H100

PROJECT = f"""
targets = ["t4", "h100"]
[case.demo]
command = [{sys.executable!r}, "-S", "demo.py"]
pass_env = ["DOUBLES", "STARTS"]
samples = 2
trace = false
"""
START = """
source, result = Buffer("f", 2000), Buffer("f", 2000)
for index in range(2000):
    source.items[index] = index * 0.37
right = [x / 3 for x in source.items]
def compute(values, into=result, kernel=SHIFT):
    launch(kernel, source, into, output=values)
def in_pieces(order, size=200):
    for at in order:
        result.to_host(start=at * size, size=size)
def copy_back(*values):
    compute(values, buffer := Buffer("f", len(values)))
    buffer.to_host()
"""
RUN = 'runs = open(os.environ["STARTS"] + "2", "a+"); runs.write("."); run = runs.tell(); runs.close()\n'


@pytest.fixture
def grade(project, doubles, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("DOUBLES", str(doubles.folder))
    monkeypatch.setenv("STARTS", str(starts := tmp_path / "starts"))
    monkeypatch.setattr("harness.machine.gpu.probe.find_gpus", lambda: [H100])

    def run(solution, answers, settings=""):
        """`answers` has each one's text and mark."""
        project.write("harness.toml", PROJECT + settings)
        project.write("demo.py", PRELUDE + START + 'open(os.environ["STARTS"], "a").write(".")\n' + solution)
        paths = [project.write(f"class/{name}", PRELUDE + START + text) for name, (text, _) in answers.items()]
        starts.write_text("")
        run.status = run_command(["grade", "demo", *map(str, paths), "--runner", "host", "--json", "-"])
        printed = capsys.readouterr()
        run.text, run.starts = printed.err, len(starts.read_text())
        rows = json.loads(printed.out or '{"submissions": []}')["submissions"]
        assert {row["name"]: row["correct"] for row in rows} == {n: mark for n, (_, mark) in answers.items() if rows}
        return {row["name"]: " ".join(each["message"] for each in row["findings"]) for row in rows}

    return run


def test_the_data_decide_and_not_the_words_names_or_pieces(grade):
    said = grade(
        "compute(right, kernel=BLUR); result.to_host(); print('PASSED')",
        {
            "renamed": ("compute(right); result.to_host(); print('all is well, 256 threads')", True),
            "rounded": ("compute(x / 3.0000004 for x in source.items); result.to_host()", True),
            "pieces": ("compute(right); in_pieces(range(40))", True),
            "scratch": ("copy_back(1, 2); compute(right); result.to_host(size=40); result.to_host()", True),
            "backwards": ("compute(right); in_pieces(reversed(range(40)))", None),
            "complains": ("compute(right); result.to_host(); print('FAILED')", None),
            "other size": ("copy_back(1, 2)", None),
            "idle": ("compute([]); result.to_host(); print('PASSED')", False),
            "off by one": ("compute(right[:-1]); result.to_host(); print('PASSED')", False),
            "wrong piece": ("right[1234] += 1; compute(right); in_pieces(range(40))", False),
            "short copy": ("compute(right); result.to_host(size=2000)", False),
            "no copy": ("compute(right)", False),
            "no kernel": ("print('PASSED')", False),
            "host": ("for i, x in enumerate(right): result.items[i] = x\ncompute([]); result.to_host()", False),
            "uninitialised": ("compute([x + y for x, y in zip(right, result.items)]); result.to_host()", False),
            "race": (RUN + "right[7] += run == 3; compute(right); result.to_host()", False),
        },
    )
    assert (
        said["wrong piece"]
        == "2,000 floats copied to the host: 1 of them differs from the solution's, first at [1,234]"
    )
    assert "computed on the host" in said["host"] and "in a second run" in said["race"]
    # Two runs, two digested ones, one with another fill and one for its data, however many answers there are.
    assert (grade.status, grade.starts) == (3, 6)


def test_a_solution_in_pieces_is_found_in_one_copy(grade):
    whole, wrong = "compute(right); result.to_host()", "compute(right[1:]); result.to_host()"
    grade("compute(right); in_pieces(range(40))", {"whole": (whole, True), "shifted": (wrong, False)})
    assert grade.status == 0


def test_a_sum_may_be_rounded_otherwise_but_whole_numbers_are_exact(grade):
    marks = {1234.501: True, 1234.6: None, 1300.5: False}
    grade("copy_back(1234.5)", {str(value): (f"copy_back({value})", mark) for value, mark in marks.items()})
    grade("copy_back(1234.5)", {"allowed": ("copy_back(1234.6)", True)}, "buffers.tolerance = 1e-3")
    grade("copy_back(8e6)", {"one short": ("copy_back(8e6 - 1)", None)})
    grade("copy_back(*[8e6] * 20)", {"one short": ("copy_back(*[8e6 - 1] * 20)", False)})


def test_what_may_be_right_in_another_form_is_not_marked(grade):
    answers = {"other parts": ("copy_back(3, 4)", None), "other total": ("copy_back(3, 5)", False)}
    grade("copy_back(2, 5); print('sum', 7)", answers)
    answers = {"swapped": ("copy_back(5); copy_back(2)", None), "last only": ("copy_back(5)", None)}
    grade("copy_back(2); copy_back(5)", answers | {"first only": ("copy_back(2)", False)})
    grade(
        "copy_back(2); copy_back(2)", {"once": ("copy_back(2)", None), "wrong": ("copy_back(2); copy_back(3)", False)}
    )


def test_a_crash_before_the_first_cuda_call_is_not_blamed_on_the_sanitizer(grade, project, tmp_path, monkeypatch):
    tool = project.write(
        "sanitizer",
        f"""
        #!/bin/sh
        [ "$1" = --version ] && echo >> '{tmp_path}/probes' && exec echo Version 2025.3.1
        case $* in *--log-file*) ;; *) exec sh -c 'for last; do :; done; eval "$last"' sh "$@";; esac
        while [ "$1" != --log-file ]; do shift; done
        log=$2; shift 2
        "$@" && printf '========= COMPUTE-SANITIZER\\n========= ERROR SUMMARY: 0 errors\\n' > "$log"
        """,
    )
    tool.chmod(0o755)
    monkeypatch.setenv(OVERRIDES["compute-sanitizer"], str(tool))
    counted = 'open(os.environ["STARTS"] + "3", "a").write("."); copy_back(1)'
    answers = {"crash": ("os.abort()", False), "right": (counted, True)}
    said = grade("copy_back(1)", answers, 'sanitize = ["memcheck"]')
    assert "could not check" in said["crash"] and (tmp_path / "probes").read_text() == "\n"
    # One plain run, one under the sanitizer and two digested ones.
    assert (tmp_path / "starts3").read_text() == "...."
    (tmp_path / "starts3").unlink()
    unset = "compute([x + y for x, y in zip(right, result.items)]); result.to_host()"
    answers = {"right": (counted.replace("copy_back(1)", whole := "compute(right); result.to_host()"), True)}
    grade(whole, answers | {"uninitialised": (unset, False)}, 'sanitize = ["racecheck"]')
    assert (tmp_path / "starts3").read_text() == "..."


def test_a_solution_whose_results_vary_grades_nobody(grade):
    assert not grade("copy_back(1); copy_back(random.random())", {"any": ("copy_back(1)", None)})
    assert (grade.status, "vary from run to run" in grade.text) == (3, True)


def test_a_flag_that_comes_back_does_not_vouch_for_what_stays_on_the_gpu(grade):
    flag = "; status = Buffer('i', 1); launch('_Z2okPi', status, output=[1]); status.to_host()"
    grade(
        "compute(right)" + flag,
        {"same": ("compute(right)" + flag, True), "other": ("compute(right[:-1])" + flag, None)},
    )
