"""A made-up course: no figure, date or driver in it is of a real run. Its programs compute on the host."""

import json
import subprocess
import sys

import pytest

from tests.projects import Outcome, environment

VERIFIED = "Verified 2026-03-04 on a Tesla T4, driver 595.84, CUDA 13.0"
LESSON = """
// {verified}
#include <cstdio>
#include "../size.h"
int main() {{
  long total = 0;
  for (int i = 0; i < SIZE; i++) total += {term};
  printf("total = %ld\\ntook 0.42 ms\\n", total);
}}
"""
SCRIPT = """
targets = ["t4", "h100"]
[case.demo]
command = ["sh", "demo.sh"]
values = { slow = "slow", fast = "fast" }
claims = { "it pays" = "slow / fast > 2" }
"""
PRINTED = "sum 42\nslow 9.0 ms\nfast 3.0 ms\n"


def by_case(outcome):
    return {cell["case"]: cell for cell in outcome.json["cells"]}


def test_a_course_goes_from_init_through_import_to_a_verify_that_catches_a_changed_result(project):
    project.write("size.h", "#define SIZE 10\n")
    for name, term, total, took in (("sum", "i", 45, 0.61), ("squares", "i * i", 285, 0.30)):
        project.write(f"{name}/{name}.cu", LESSON.format(verified=VERIFIED, term=term))
        transcript = f"$ nvcc {name}.cu -o {name}\r\n$ ./{name}\r\ntotal = {total}\r\ntook {took} ms\r\n\r\n"
        (project.root / name / "transcript.txt").write_bytes(transcript.encode("utf-8-sig"))
    assert project.run("init").status == 0
    for name in ("sum", "squares"):
        done = project.run("import", name, f"{name}/transcript.txt", "--json", "-")
        stated = [done.json[key] for key in ("target", "toolkit", "gpu", "driver", "date", "stated_in")]
        assert stated == ["t4", "13.0", "Tesla T4", "595.84", "2026-03-04", f"{name}/{name}.cu:1"]
    cell = ("--target", "t4", "--toolkit", "13.0", "--json", "-")

    first = project.run("verify", "--strict", *cell)
    assert first.status == 0, first
    assert [each["stages"]["run"]["verdict"] for each in first.json["cells"]] == ["same", "same"]

    project.replace("squares/squares.cu", "i * i", "i * i + 1")
    second = project.run("verify", *cell)
    assert (second.status, by_case(second)["sum"]["verdict"]) == (1, "same")
    assert '"total = 285" → "total = 295"' in second.stderr
    assert by_case(second)["squares"]["cause"] == "since the baseline: squares/squares.cu changed"

    assert project.run("record", *cell).status == 0
    assert "imported" not in json.loads(project.evidence()["squares/t4/cuda-13.0/run.json"])["provenance"]


@pytest.fixture
def demo(project):
    project.write("harness.toml", SCRIPT)
    project.write("demo.sh", f"# {VERIFIED}\nprintf '{PRINTED}'\n")
    project.write("out.txt", PRINTED)
    return project


def on_a_t4(project, *args):
    argv = [sys.executable, "-m", "tests.pipeline.remote.gpu_double", *args]
    env = environment({"GPU_DOUBLE": "Tesla T4,sm_75,610.12"})
    return Outcome(subprocess.run(argv, cwd=project.root, env=env, capture_output=True, encoding="utf-8"))


def test_any_card_of_the_target_is_judged_and_its_run_can_be_accepted(demo):
    assert demo.run("import", "demo", "out.txt", "--gpu", "T4 16GB", "--date", "4 Mar 2026").status == 0
    assert on_a_t4(demo, "verify", "--target", "t4").status == 0
    demo.replace("demo.sh", "sum 42", "sum 43")
    changed = on_a_t4(demo, "verify", "--target", "t4", "--json", "-")
    assert (changed.status, changed.cell["verdict"]) == (1, "changed")
    assert changed.cell["cause"] == "since the baseline: demo.sh changed; driver 595.84 → 610.12"
    assert demo.run("accept").status == 0
    assert b"imported" not in demo.evidence()["demo/t4/none/run.json"]


def test_an_observed_run_is_replaced_only_on_request(demo):
    assert on_a_t4(demo, "record", "--target", "t4").status == 0
    before = demo.evidence()
    refused = demo.run("import", "demo", "out.txt")
    assert (refused.status, "--force" in refused.stderr, demo.evidence()) == (2, True, before)
    assert demo.run("import", "demo", "out.txt", "--force").status == 0
    assert b'"imported": true' in demo.evidence()["demo/t4/none/run.json"]


def test_claims_are_tried_with_no_gpu(demo):
    assert 'claim "it pays": holds, with slow = 9.0 ms' in demo.run("import", "demo", "out.txt").stdout
    assert demo.run("report").status == 0
    demo.replace("harness.toml", "> 2", "> 4")
    assert demo.run("report").status == 1
    broken = demo.run("import", "demo", "out.txt", "--json", "-")
    assert (broken.status, broken.json["imported"], broken.json["claims"][0]["holds"]) == (1, True, False)


def test_a_claim_on_a_written_file_is_not_checked(demo):
    demo.replace("harness.toml", 'fast = "fast" }', 'fast = { label = "fast", file = "a.log" } }\noutputs = ["a.log"]')
    done = demo.run("import", "demo", "out.txt", "--json", "-")
    assert (done.status, done.json["claims"][0]["holds"], demo.run("report").status) == (0, None, 0)


def test_a_transcript_of_a_failure_is_imported_only_where_that_is_expected(demo):
    demo.write("out.txt", PRINTED + "Test FAILED\n")
    assert (demo.run("import", "demo", "out.txt").status, demo.evidence()) == (1, {})
    demo.write("harness.toml", SCRIPT + 'expect = [{ stage = "run", error = "FAILED", exit = 3 }]')
    demo.write("demo.sh", f"printf '{PRINTED}Test FAILED'; exit 3\n")
    assert demo.run("import", "demo", "out.txt", "--target", "t4").status == 0
    assert on_a_t4(demo, "verify", "--target", "t4").status == 0


@pytest.mark.parametrize(
    ("comment", "flags", "message"),
    [
        (VERIFIED, ["--target", "h100"], "demo.sh:1 says that it was run on Tesla T4, but the target is h100"),
        (VERIFIED, ["--target", "t4", "--gpu", "A100"], "--gpu is A100, which is not the target t4"),
        ("Verified on a T4, 03/04/2026", [], "demo.sh:1: the date 03/04/2026 may be 2026-04-03 or 2026-03-04"),
        ("", [], "choose with --target (t4, h100)"),
    ],
)
def test_what_is_in_doubt_is_refused(demo, comment, flags, message):
    demo.replace("demo.sh", VERIFIED, comment)
    outcome = demo.run("import", "demo", "out.txt", *flags)
    assert (outcome.status, demo.evidence()) == (2, {})
    assert message in outcome.stderr


BUILDS = """
toolkits = ["13.0"]
targets = ["t4"]
[case.start]
sources = ["start.cu"]
[case.padded]
sources = ["start.cu"]
flags = ["-DPAD"]
[case.jit]
sources = ["start.cu"]
code = ["compute_75"]
"""


def test_each_case_gets_the_output_of_its_own_binary(project):
    project.write("harness.toml", BUILDS)
    project.write("start.cu", "int main() {}")
    options = {"start": "-arch=sm_75", "jit": "-gencode arch=compute_75,code=compute_75", "padded": "-DPAD"}
    steps = [f"$ nvcc {flags} start.cu -o app\n$ ./app\nbuilt as {name}\n" for name, flags in options.items()]
    project.write("all.txt", "".join(steps))
    project.write("one.txt", steps[0])
    refused = project.run("import", "padded", "one.txt")
    assert (refused.status, "the program of case start" in refused.stderr, project.evidence()) == (2, True, {})
    assert project.run("import", "padded", "one.txt:3").status == 0
    for name in options:
        assert project.run("import", name, "all.txt", "--json", "-").json["runs"] == 1
        assert project.evidence()[f"{name}/t4/cuda-13.0/transcript.txt"].decode() == f"built as {name}\n"


@pytest.mark.parametrize(
    ("printed", "stated"),
    [
        ("GPU: RTX 4060", ["NVIDIA GeForce RTX 4060 Laptop GPU", "570.86", "2026-02-17"]),
        ("GPU: RTX 4060, driver 550.54", ["RTX 4060", "550.54", None]),
    ],
)
def test_what_the_program_prints_is_completed_by_a_statement_that_agrees(project, printed, stated):
    project.write("harness.toml", '[target.mine]\narch = "sm_89"\ngpu = "RTX 4060"\n[case.a]\nsources = ["a.cu"]')
    project.write(
        "a.cu", "// Verified 2026-02-17 on an NVIDIA GeForce RTX 4060 Laptop GPU, driver 570.86.\nint main() {}"
    )
    project.write("a.txt", f"{printed}\nones 32\n")
    done = project.run("import", "a", "a.txt", "--json", "-").json
    assert [done["gpu"], done["driver"], done["date"]] == stated
