import pytest

from harness.errors import UsageError
from harness.evidence.store import EvidenceStore
from harness.model.records import Diagnostic, Inputs, Inspect, KernelProfile, Metric, Provenance, Run, Sample
from harness.model.verdicts import Stage
from harness.stages.inputs import fingerprint
from tests.pages.sites import COMPILE, END, refresh, region, shown, store

RUNS = [[f"slow {slow} ms", f"fast {fast} ms", "total 1234567"] for slow, fast in ((3.1, 0.9), (3.0, 1.1), (3.4, 1.0))]
COUNTED = {
    "dram__bytes_read.sum": Metric(unit="byte", samples=[2.0e6, 2.5e6, 9e6]),
    "l2_hit_rate": Metric(samples=[0.5]),
    "lts__t_sector_hit_rate.pct": Metric(unit="%", samples=[50]),
}
EVIDENCE_KINDS = ["transcript", "command", "values", "metrics", "resources", "claims", "grid", "stamp"]


@pytest.fixture
def recorded(lesson):
    store(lesson, "sum", runs=RUNS, profiled=[KernelProfile(name="add<1>(float *)", metrics=COUNTED)])
    return lesson


def test_the_transcript_is_the_run_nearest_the_medians(recorded):
    assert shown(recorded, "transcript") == (
        "```text\nslow 3.4 ms\nfast 1.0 ms\ntotal 1234567\n```\n\n*Output of `./sum` on Tesla T4 with CUDA 13.0.*"
    )


def test_the_command_is_the_recorded_one(recorded):
    assert shown(recorded, "command") == f"```sh\n{COMPILE}\n```"


def test_the_command_of_a_python_case_is_the_one_that_ran(project):
    project.write("harness.toml", 'targets = ["t4"]\n[case.k]\ncommand = ["python3", "k.py"]')
    run = Run(provenance=Provenance(commands=["python3 k.py"]), samples=[Sample()], fingerprint=fingerprint(Inputs()))
    evidence = EvidenceStore(project.root)
    with evidence.writing():
        evidence.update("k/t4/none", {Stage.INSPECT: Inspect(fingerprint=run.fingerprint), Stage.RUN: run})
    assert shown(project, "command").endswith("```sh\npython3 k.py\n```")


def test_values_have_their_median_and_range_and_a_fact_all_its_digits(recorded):
    text = shown(recorded, "values names=slow,total")
    assert "| `slow` | slow | 3.1 ms | 3 to 3.4 ms |\n| `total` | total | 1,234,567 | – |" in text
    assert "fast" not in text


def test_metrics_are_the_asked_and_derived_ones_unless_named(recorded):
    assert "| Kernel | DRAM reads | `l2_hit_rate` |\n| --- | --: | --: |\n| `add<1>` | 2.5 MB | 0.5 |" in shown(
        recorded, "metrics"
    )
    assert "| `add<1>` | 50% |" in shown(recorded, "metrics names=lts__t_sector_hit_rate.pct")


def test_resources_leave_out_what_no_kernel_uses(recorded):
    text = shown(recorded, "resources kernels=add")
    assert "| `add<1>` | sm_75 | 18 | 4,096 bytes |\n\n" in text
    assert "stack" not in text


def test_claims_show_their_numbers_and_whether_they_hold(recorded):
    text = shown(recorded, "claims")
    assert "**Holds:** it pays<br>\n  `slow / fast > 2` with `slow = 3.1 ms, fast = 1.0 ms`" in text
    assert "**Broken:** it is lean" in text
    assert "H100" not in text


def test_a_claim_whose_stage_is_not_recorded_is_not_said_to_hold(lesson):
    store(lesson, "sum", runs=RUNS)
    assert "**Not checked:** it reads little" in shown(lesson, "claims")


def test_the_grid_tells_running_from_building_from_nothing(recorded):
    store(recorded, "sum", target="h100")
    store(recorded, "sum", toolkit="12.6", build={"exit": 1, "expected": '"gone"'})
    assert shown(recorded, "grid").split("\n")[2:] == [
        "| `sum` | CUDA 12.6 | build fails, as expected | not recorded |",
        "| `sum` | CUDA 13.0 | runs | builds; not run |",
        "",
        '- The expected build failure of `sum`: `"gone"`',
    ]


def test_the_transcript_of_an_expected_build_failure_is_its_errors(lesson):
    errors = [Diagnostic(message="gone", file="sum.cu", line=2)]
    store(lesson, "sum", build={"exit": 1, "expected": '"gone"', "errors": errors})
    assert shown(lesson, "transcript").startswith("```text\nsum.cu:2: gone\n```\n\n*The build fails")


def test_the_stamp_gives_the_provenance_and_links_to_the_transcript(recorded):
    path = "evidence/sum/t4/cuda-13.0/transcript.txt"
    assert shown(recorded, "stamp", "docs/sum.md").split("\n") == [
        "Verified on 2026-03-04: Tesla T4 (compute capability 7.5), driver 580.65.",
        "Built with CUDA 13.0, nvcc V13.0.88.",
        f"Transcript: [`{path}`](../{path})",
    ]


@pytest.mark.parametrize("kind", ["transcript", "values", "stamp"])
def test_a_cell_that_only_built_says_that_it_has_no_run(lesson, kind):
    store(lesson, "sum")
    text = shown(lesson, kind)
    assert "No run is recorded" in text
    assert "Verified" not in text


@pytest.mark.parametrize("kind", EVIDENCE_KINDS)
def test_every_kind_marks_stale_evidence(recorded, kind):
    assert "Stale" not in shown(recorded, kind)
    recorded.replace("sum.cu", "return 0", "return 1")
    assert "**Stale:**" in (text := shown(recorded, kind))
    assert "sum.cu changed" in text


def test_two_recorded_targets_need_the_axis_that_tells_them_apart(recorded):
    store(recorded, "sum", target="h100", runs=[["newer"]])
    with pytest.raises(UsageError, match=r"README.md:1: .*several cells; add target= \(t4, h100\)$"):
        shown(recorded, "transcript")
    assert "newer" in shown(recorded, "transcript toolkit='CUDA 13.0' target=H100")


@pytest.mark.parametrize(("first", "second"), [("12.6", "13.0"), ("13.0", "12.6")])
def test_a_second_toolkit_leaves_a_page_as_it_is(lesson, first, second):
    store(lesson, "sum", toolkit=first, runs=[["slow 1 ms"]])
    page = lesson.write("README.md", region("transcript from=slow") + region("stamp"))
    lesson.write("prose.md", f"It takes <!-- evidence: value of=slow -->{END}.")
    refresh(lesson)
    store(lesson, "sum", toolkit=second, runs=[["slow 2 ms"]])
    assert refresh(lesson) == []
    store(lesson, "sum", toolkit=first, runs=[["slow 3 ms"]])
    refresh(lesson)
    assert "slow 3 ms" in page.read_text()


def test_a_broken_claim_fails_the_check_though_the_page_is_current(recorded):
    shown(recorded, "claims")
    outcome = recorded.run("docs", "--check")
    assert (outcome.status, 'README.md:1: the claims region shows the broken claim "it is lean"') in [
        (1, line) for line in outcome.stdout.splitlines()
    ]
    recorded.replace("harness.toml", '"registers") < 5', '"registers") < 50')
    refresh(recorded)
    assert recorded.run("docs", "--check").status == 0


def test_a_page_means_the_case_in_its_folder(project):
    project.write("harness.toml", "[case.a]\nsources = ['one/a.cu']\n[case.b]\nsources = ['two/b.cu']")
    for case, source in (("a", "one/a.cu"), ("b", "two/b.cu")):
        project.write(source, "int main() {}")
        store(project, case, runs=[[f"from {case}"]])
    assert "from b" in shown(project, "transcript target=t4", "two/README.md")
    with pytest.raises(UsageError, match=r"add case= \(a, b\)"):
        shown(project, "transcript")


@pytest.mark.parametrize(
    ("marker", "message"),
    [
        ("transcrip", "unknown marker 'transcrip'; perhaps you meant 'transcript'"),
        ("", "unknown marker ''"),
        ("stamp tagret=t4", "a stamp marker has no option 'tagret'; perhaps you meant 'target'"),
        ("stamp case=sun", "nothing is selected by 'sun'; perhaps you meant 'sum'"),
        ("stamp target=t5", "there is no target 't5'"),
        ("values names=fats", "there is no value 'fats'"),
        ("metrics names=l2_hits", "there is no metric 'l2_hits'"),
        ("resources kernels=sub", "no kernel matches 'sub'"),
    ],
)
def test_what_a_marker_misnames_is_an_error_with_its_line(recorded, marker, message):
    with pytest.raises(UsageError, match=f"README.md:1: {message}"):
        shown(recorded, marker)
