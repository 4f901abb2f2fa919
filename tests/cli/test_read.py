import pytest

from tests.projects import cuda_evidence
from tests.stages.profile.replay import RECORDED, recorded


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_follows_the_contract(tmp_path, encoding):
    path = tmp_path / "saved on Windows.csv"
    path.write_text(recorded("ncu/with_program_output.csv"), encoding=encoding, newline="\r\n")
    outcome = cuda_evidence("read", path, "--json", "-")
    assert (outcome.status, outcome.json["format"]) == (0, 1)
    first, _ = outcome.json["kernels"]
    assert first["name"] == "void tiled<0>(const float *, float *)"
    assert first["metrics"] == {
        "dram__bytes_read.sum": {"value": 16786688, "unit": "byte"},
        "gpu__time_duration.sum": {"value": 24960, "unit": "ns"},
    }


def test_the_table_keeps_control_characters_from_the_terminal(tmp_path):
    path = tmp_path / "page.csv"
    path.write_text(recorded("ncu/with_program_output.csv").replace("tiled<0>", "ring\a"))
    outcome = cuda_evidence("read", path)
    assert "ring\\x07" in outcome.stdout
    assert "16,786,688  byte" in outcome.stdout


def test_what_has_no_value_is_null(tmp_path):
    path = tmp_path / "page.csv"
    path.write_text(recorded("ncu/unknown_metric.log").replace('"3200"', '"nan"'))
    metrics = cuda_evidence("read", path, "--json", "-").json["kernels"][0]["metrics"]
    assert [metrics[name]["value"] for name in ("no_such__metric.sum", "gpu__time_duration.sum")] == [None, None]


def test_a_sanitizer_log():
    outcome = cuda_evidence("read", RECORDED / "sanitizer/hazard.txt", "--json", "-")
    assert (outcome.status, outcome.json["clean"], outcome.json["errors"][0]["line"]) == (0, False, 21)
    assert "faults.cu:21" in outcome.stderr


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("ncu/bad_section.log", "did not match any section"),
        ("ncu/none.log", "No kernels were profiled"),
        ("sanitizer/memcheck_host.log", "before first instrumented API call"),
        ("ncu/tiles.cu", "neither a profiler's nor a sanitizer's"),
        ("ncu/absent.csv", "cannot read"),
    ],
)
def test_a_file_with_no_result_exits_2_with_its_cause(name, said):
    outcome = cuda_evidence("read", RECORDED / name, "--json", "-")
    assert (outcome.status, outcome.stdout) == (2, "")
    assert said in outcome.stderr


def test_a_large_profile_is_summarised_unless_all_is_asked_for(tmp_path):
    path = tmp_path / "page.csv"
    rows = (f'"{n}","{"scan" if n % 3 else "sort"}","gpu__time_duration.sum","us","{2 + n % 3}"\n' for n in range(300))
    path.write_text('"ID","Kernel Name","Metric Name","Metric Unit","Metric Value"\n' + "".join(rows))
    lines = cuda_evidence("read", path).stdout.splitlines()
    assert [line.split()[:2] for line in lines[2:4]] == [["scan", "200"], ["sort", "100"]]
    assert "700 µs" in lines[2]
    assert cuda_evidence("read", path, "--all").stdout.count("gpu__time_duration.sum") == 300
    assert len(cuda_evidence("read", path, "--json", "-").json["kernels"]) == 300


def test_a_hazard_of_cuda_memcheck_has_its_kernel_and_both_lines(tmp_path):
    path = tmp_path / "race.log"
    path.write_text(
        "========= CUDA-MEMCHECK\n"
        "========= ERROR: Potential WAR hazard detected at __shared__ 0x10 in block (1, 0, 0) :\n"
        "=========     Read Thread (3, 0, 0) at 0x00000100 in sum.cu:12:_Z3sumPf\n"
        "=========     Write Thread (4, 0, 0) at 0x00000140 in sum.cu:15:_Z3sumPf\n"
        "========= RACECHECK SUMMARY: 1 hazard displayed (1 error, 0 warnings)\n"
    )
    assert "sum(float *)  sum.cu:12 (and 15)" in cuda_evidence("read", path).stdout
