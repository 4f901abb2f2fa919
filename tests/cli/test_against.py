"""`verify --against` and `bisect` with no GPU: real git, and real nvcc where device code is judged."""

import re

import pytest

from tests.projects import cuda_evidence
from tests.repositories import commit, git

KERNEL = """
#include "limit.h"
__global__ void __launch_bounds__(1024, BLOCKS) mix(float* p, int n) {
    float kept[32];
    for (int i = 0; i < 32; ++i) kept[i] = p[i * 1024 + threadIdx.x];
    for (int round = 0; round < n; ++round)
        for (int i = 0; i < 32; ++i) kept[i] = kept[i] * kept[(i + 1) % 32] + 1;
    for (int i = 0; i < 32; ++i) p[i * 1024 + threadIdx.x] = kept[i];
}
int main() {}
"""
COMPILED = """
toolkits = ["13.0"]
targets = ["h100"]
case.mix.sources = ["mix.cu"]
case.twin = { sources = ["mix.cu"], args = ["2"] }
case.other.sources = ["other.cu"]
"""
SCRIPTS = """
defaults = { gpu = false, samples = 2 }
case.sum.command = ["cat", "sum.txt"]
"""


def against(project, *args):
    return project.run("verify", "--runner=host", "--json", "-", "--against", *args)


def verdicts(outcome):
    return outcome.status, {cell["case"]: cell["verdict"] for cell in outcome.json["cells"]}


@pytest.fixture
def scripts(project):
    project.write("harness.toml", SCRIPTS)
    project.write("sum.txt", "sum 42\n")
    commit(project.root)
    return project


def test_added_spills_fail_once_and_removed_spills_pass(project):
    project.write("harness.toml", COMPILED)
    project.write("mix.cu", KERNEL)
    project.write("other.cu", "this is never built")
    project.write("limit.h", "#define BLOCKS 1\n")
    commit(project.root)
    project.write("limit.h", "#define BLOCKS 2\n")
    index = (project.root / ".git/index").read_bytes()
    worse = against(project, "HEAD", "--build-only", "--markdown", project.root.parent / "summary.md")
    assert verdicts(worse) == (1, {"mix": "changed", "twin": "changed", "other": "skipped"})
    [spills] = (
        each for each in worse.json["cells"][0]["findings"] if each["verdict"] and each["quantity"] == "spill_stores"
    )
    assert (spills["kernel"], spills["old"], spills["new"] > 0, spills["unit"]) == (
        "mix(float *, int)",
        0,
        True,
        "byte",
    )
    assert worse.stderr.count("worse: mix: spill-store bytes") == 1
    assert "against <code>HEAD</code>" in (project.root.parent / "summary.md").read_text(encoding="utf-8")
    assert ((project.root / ".git/index").read_bytes(), git(project.root, "status", "-s")) == (index, "M limit.h")

    commit(project.root)
    project.write("limit.h", "#define BLOCKS 1\n")
    # Two blocks' worth of registers is what the spills bought.
    assert "lowers occupancy" in against(project, "HEAD", "--build-only").stderr
    project.write("harness.toml", COMPILED + "defaults.budget.registers = 32\n")
    assert "loosened: budget.registers unset → 32" in against(project, "HEAD", "mix", "--build-only").stderr
    better = against(project, "HEAD", "mix", "--build-only", "--approved")
    assert (verdicts(better), "spill-store bytes" in better.stderr) == ((0, {"mix": "same"}), True)


def test_a_new_case_may_not_spill_unless_its_program_is_an_old_one(project):
    old = 'toolkits = ["13.0"]\ntargets = ["h100"]\ncase.mix.sources = ["mix.cu"]\n'
    project.write("harness.toml", old)
    project.write("mix.cu", KERNEL)
    project.write("limit.h", "#define BLOCKS 2\n")
    commit(project.root)
    project.write("added.cu", KERNEL)
    project.write("harness.toml", old + 'case.twin.sources = ["mix.cu"]\ncase.added.sources = ["added.cu"]\n')
    outcome = against(project, "HEAD", "--build-only")
    assert verdicts(outcome) == (1, {"mix": "skipped", "twin": "new", "added": "changed"})
    assert re.search(r"added.cu:\d+: worse: mix: spill-store bytes 0 → ", outcome.stderr)
    project.replace("harness.toml", "case.added.", 'case.added.budget.allow = ["spills"]\ncase.added.')
    outcome = against(project, "HEAD", "added", "--build-only")
    assert verdicts(outcome)[1] == {"added": "new"}
    assert re.search(r"mix: spill-store bytes 0 → .*the new case's own budget allows that", outcome.stderr)


@pytest.mark.full
def test_a_function_that_is_linked_from_another_file_has_its_own_line(project):
    case = 'case.k = { sources = ["k.cu", "f.cu"], flags = ["-rdc=true"] }'
    project.write("harness.toml", f'toolkits = ["13.0"]\ntargets = ["t4"]\n{case}\n')
    project.write("k.cu", "__device__ float f(float);\n__global__ void k(float* p) { *p = f(*p); }\nint main() {}\n")
    project.write("f.cu", "__device__ float f(float x) {\n    return x * 0.3f;\n}\n")
    commit(project.root)
    project.replace("f.cu", "0.3f", "0.3")
    assert "f.cu:2: k now computes in double precision" in against(project, "HEAD", "--build-only").stderr


def test_a_changed_result_fails_with_no_evidence_here_and_through_a_bundle(scripts, tmp_path):
    scripts.write("sum.txt", "sum 43\n")
    assert verdicts(against(scripts, "HEAD")) == (1, {"sum": "changed"})
    assert scripts.run("pack", "--against", "HEAD", "-o", tmp_path / "b").status == 0
    far = cuda_evidence("verify", "--bundle", tmp_path / "b", cwd=tmp_path)
    assert (far.status, '"sum 42" → "sum 43"' in far.text, scripts.evidence()) == (1, True, {})


def test_what_is_untouched_is_counted_and_not_run(scripts):
    scripts.write("README.md", "prose")
    (scripts.root / "sum.txt").touch()
    untouched = against(scripts, "HEAD")
    assert (verdicts(untouched), "inputs are the same as at HEAD" in untouched.stderr) == (
        (0, {"sum": "skipped"}),
        True,
    )
    assert verdicts(against(scripts, "HEAD", "--force")) == (0, {"sum": "same"})
    scripts.write("imported.py", "")
    assert verdicts(against(scripts, "HEAD")) == (0, {"sum": "same"})


def test_a_renamed_case_is_paired_an_added_one_is_new_and_a_deleted_one_needs_approval(scripts):
    scripts.replace("harness.toml", "case.sum", "case.total")
    assert verdicts(against(scripts, "HEAD")) == (0, {"total": "same"})
    scripts.write("sum.txt", "sum 41\n")
    assert verdicts(against(scripts, "HEAD", "total")) == (1, {"total": "changed"})
    scripts.replace("harness.toml", '"cat", "sum.txt"', '"echo", "other"')
    assert verdicts(against(scripts, "HEAD")) == (1, {"total": "new", "sum": "changed"})
    assert verdicts(against(scripts, "HEAD", "total")) == (0, {"total": "new"})
    approved = against(scripts, "HEAD", "--approved")
    assert (approved.status, "approved: loosened: this cell is deleted" in approved.stderr) == (0, True)


def test_a_change_that_mends_a_broken_revision_passes_and_one_that_fails_alike_is_told(scripts):
    scripts.write("sum.txt", "FAILED\n")
    commit(scripts.root)
    alike = against(scripts, "HEAD", "--force", "--approved")
    assert (alike.status, "the failure was there before, at HEAD" in alike.stderr) == (1, True)
    scripts.write("sum.txt", "sum 1\n")
    mended = against(scripts, "HEAD")
    assert (verdicts(mended), "HEAD is broken" in mended.cell["unchecked"][0]) == ((0, {"sum": "new"}), True)


@pytest.mark.parametrize(
    ("before", "now", "verdict"),
    [
        ("copy took 3.00 ms", "copy took 3.60 ms", "changed"),
        ("copy took 0.01 ms", "copy took 0.02 ms", "same"),
        ("bandwidth 900.0 GB/s", "bandwidth 700.0 GB/s", "changed"),
        ("bandwidth 700.0 GB/s", "bandwidth 900.0 GB/s", "same"),
        ("elapsed time: 3.00", "elapsed time: 9.00", "drift"),
    ],
)
def test_printed_times_and_rates_are_compared_beyond_their_rounding(scripts, before, now, verdict):
    scripts.write("sum.txt", before)
    commit(scripts.root)
    scripts.write("sum.txt", now)
    assert against(scripts, "HEAD").cell["verdict"] == verdict


@pytest.mark.parametrize(
    ("skipping", "running"),
    [
        ("=== 1 passed, 1 skipped in 0.01s ===", "=== 2 passed in 0.01s ==="),
        ("1..2\nok a\nok b # SKIP", "1..2\nok a\nok b"),
    ],
)
def test_skipping_a_test_is_worse_and_running_it_again_is_not(scripts, skipping, running):
    scripts.write("sum.txt", running)
    statuses = []
    for text in (skipping, running):
        commit(scripts.root)
        scripts.write("sum.txt", text)
        statuses.append(against(scripts, "HEAD").status)
    assert statuses == [1, 0]


def test_ignored_data_serves_both_sides(scripts):
    git(scripts.root, "rm", "--cached", "sum.txt")
    scripts.write(".gitignore", "sum.txt\n")
    commit(scripts.root)
    outcome = against(scripts, "HEAD", "--force")
    assert (verdicts(outcome), outcome.cell["unchecked"]) == ((0, {"sum": "same"}), [])


def test_a_submodule_is_at_its_earlier_commit(scripts, tmp_path):
    library = tmp_path / "library"
    library.mkdir()
    (library / "sum.txt").write_text("sum 1\n")
    commit(library)
    git(scripts.root, "submodule", "add", str(library), "library")
    scripts.replace("harness.toml", "sum.txt", "library/sum.txt")
    commit(scripts.root)
    assert verdicts(against(scripts, "HEAD")) == (0, {"sum": "skipped"})
    scripts.write("library/sum.txt", "sum 2\n")
    commit(scripts.root / "library")
    assert '"sum 1" → "sum 2"' in against(scripts, "HEAD").stderr


def test_a_missing_revision_and_a_broken_one_are_explained(scripts, tmp_path):
    scripts.write("harness.toml", "[case")
    commit(scripts.root)
    scripts.write("harness.toml", SCRIPTS)
    for revision, status, words in (("HEAD", 0, "not valid TOML"), ("nowhere", 2, "no revision 'nowhere'")):
        outcome = scripts.run("verify", "--against", revision)
        assert (outcome.status, words in outcome.text) == (status, True)
    commit(scripts.root)
    git(tmp_path, "clone", "--depth=1", scripts.root.as_uri(), "shallow")
    assert "fetch-depth" in cuda_evidence("verify", "--against", "HEAD~1", cwd=tmp_path / "shallow").text


def history(project, texts):
    """One commit for each; None is one whose project file does not load."""
    commits = []
    for text in texts:
        project.write("harness.toml", SCRIPTS if text else "[case")
        project.write("sum.txt", text or "")
        commits.append(commit(project.root))
    return commits


def test_bisect_finds_a_commit_among_16_and_passes_over_broken_ones(scripts):
    commits = history(scripts, ["sum 42"] * 7 + [None] * 2 + ["sum 42"] * 2 + ["sum 43"] * 5)
    found = scripts.run("bisect", "sum", "--good", commits[0], "--json", "-")
    assert (found.status, found.json["commit"]) == (0, commits[11])
    assert "skip" in [step["verdict"] for step in found.json["steps"]]
    assert (git(scripts.root, "rev-parse", "HEAD"), list(scripts.root.glob(".git/BISECT*"))) == (commits[-1], [])


def test_bisect_names_no_commit_where_it_cannot_be_sure(scripts):
    commits = history(scripts, ["sum 42", "sum 42", None, "sum 43", "sum 43"])
    unsure = scripts.run("bisect", "sum", "--good", commits[0], "--json", "-")
    assert (unsure.status, unsure.json["commit"], unsure.json["suspects"]) == (3, None, [commits[3], commits[2]])
    assert "nothing to find" in scripts.run("bisect", "sum", "--good", commits[3]).text
    assert scripts.run("bisect", "sum", "--good", "HEAD", "--bad", commits[0]).status == 2


@pytest.mark.full
def test_bisect_finds_planted_spills_among_commits_that_do_not_all_build(project):
    project.write("harness.toml", COMPILED)
    project.write("mix.cu", KERNEL)
    commits = []
    for blocks in [1] * 7 + ["oops"] * 2 + [1] * 2 + [2] * 5:
        project.write("limit.h", f"#define BLOCKS {blocks}\n")
        commits.append(commit(project.root))
    found = project.run("bisect", "mix", "--good", commits[0], "--build-only", "--runner=host", "--json", "-")
    assert found.json["commit"] == commits[11]


def test_a_command_with_toolkits_is_checked_when_another_cases_source_changes(project):
    command = 'case.own = { command = ["sh", "check.sh"], gpu = false, samples = 2, toolkits = [">=12"] }'
    project.write("harness.toml", f'case.kernels = {{ sources = ["k.cu"], run = false }}\n{command}')
    project.write("check.sh", "grep return k.cu\n")
    project.write("k.cu", "int answer() { return 42; }\n")
    commit(project.root)
    project.replace("k.cu", "42", "41")
    assert verdicts(against(project, "HEAD")) == (1, {"kernels": "same", "own": "changed"})
