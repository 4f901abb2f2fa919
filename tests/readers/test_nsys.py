"""The recorded exports keep NVIDIA's own schema. No page fault was recorded, so the tests add those rows."""

import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

from harness.judge.trace import compare_traces
from harness.machine.toolkits.locked import provide_tool, tool_folder
from harness.progress import Progress
from harness.stages.trace.nsys import load_trace
from tests.judging import changes_in
from tests.projects import cuda_evidence
from tests.traces import TRACES, numbers, traced


def edited(tmp_path, script):
    path = shutil.copy(TRACES / "ok.sqlite", tmp_path / "my trace #1.sqlite")
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)
    return path


def test_nsys_and_the_tracer_agree_and_nsys_adds_the_range():
    comparison = compare_traces(traced("ok", "ok-2", "ok-3"), load_trace(TRACES / "ok.sqlite", Progress()))
    assert (changes_in(comparison), comparison.moves) == (['range "upload": count 0 → 1'], [])


def test_read_gives_kernels_and_failed_calls():
    document = cuda_evidence("read", TRACES / "bad-launch.sqlite", "--json", "-").json
    assert [(each["name"], each["launches"]) for each in document["kernels"]] == [
        ("spin<0>(float *, int)", 5),
        ("spin<1>(float *, int)", 1),
    ]
    assert document["kernels"][0]["duration"] == pytest.approx(225_100, rel=0.001)
    assert document["failed_calls"] == [{"name": "cudaLaunchKernel", "code": 1, "count": 1}]


def test_page_faults_and_migrations_are_not_copies(tmp_path):
    script = """
        INSERT INTO CUDA_UM_CPU_PAGE_FAULT_EVENTS (start, globalPid, address, CpuInstruction, module)
            VALUES (1, 1, 4096, 0, 0), (2, 1, 8192, 0, 0);
        INSERT INTO CUDA_UM_GPU_PAGE_FAULT_EVENTS VALUES (1, 2, 1, 0, 4096, 30, 1), (3, 4, 1, 0, 8192, 12, 1);
        UPDATE CUPTI_ACTIVITY_KIND_MEMCPY SET copyKind = 11 WHERE copyKind = 1;
    """
    found = numbers(load_trace(edited(tmp_path, script), Progress()))
    assert found["unified memory"] == {"cpu_page_faults": [2], "gpu_page_faults": [42], "bytes_to_device": [1 << 20]}
    assert "host to device" not in found


def test_compare_judges_traces(tmp_path):
    def compare(candidate):
        return cuda_evidence("compare", "--baseline", TRACES / "ok.sqlite", "--candidate", candidate)

    assert compare(TRACES / "ok.sqlite").status == 0
    broken = compare(TRACES / "bad-launch.sqlite")
    assert (broken.status, "fill: launches 1 → 0" in broken.text) == (1, True)
    slower = compare(edited(tmp_path, "UPDATE CUPTI_ACTIVITY_KIND_KERNEL SET end = end + (end - start) / 5"))
    assert "DRIFT\n  spin<0>: GPU time" in slower.text
    assert "is a trace, but" in compare(TRACES / "ok.log").text
    lossy = compare(edited(tmp_path, "UPDATE DIAGNOSTIC_EVENT SET text = 'CUPTI dropped 5 records.'"))
    assert (lossy.status, "not a complete trace" in lossy.text) == (2, True)


def test_a_graph_that_was_traced_whole_has_a_time(tmp_path):
    def graphs(first, took):
        script = f"""
            CREATE TABLE IF NOT EXISTS CUPTI_ACTIVITY_KIND_GRAPH_TRACE (start, end, graphId);
            INSERT INTO CUPTI_ACTIVITY_KIND_GRAPH_TRACE
                VALUES (0, 9000000, {first}), (1, {took + 1}, 5), (2, {took + 2}, 5);"""
        return load_trace(edited(tmp_path, script), Progress())

    before = graphs(2, 10_000)
    assert numbers(before)["cuda_graph_2"] == {"launches": [2], "duration": [10_000]}
    same, slower = (compare_traces(before, graphs(8, took)) for took in (10_000, 20_000))
    assert (same.changes, same.moves, len(slower.moves)) == ([], [], 1)


def test_a_cut_or_foreign_database_is_refused(tmp_path):
    (tmp_path / "cut.sqlite").write_bytes((TRACES / "ok.sqlite").read_bytes()[:9000])
    for path in (tmp_path / "cut.sqlite", edited(tmp_path, "DROP TABLE StringIds")):
        outcome = cuda_evidence("read", path)
        assert (outcome.status, "not a complete SQLite export" in outcome.text) == (2, True)


@pytest.mark.full
def test_the_locked_nsys_reads_a_report_and_refuses_a_cut_one(tmp_path):
    ncu = provide_tool("ncu", "13.0", tmp_path, Progress(), install=True)
    [nsys] = tool_folder(ncu).glob("*/host/target-linux-x64/nsys")
    options = ["--trace=nvtx", "--sample=none", "--cpuctxsw=none", "--output=empty"]
    subprocess.run([nsys, "profile", *options, "/bin/true"], cwd=tmp_path, check=True, capture_output=True)
    assert cuda_evidence("read", tmp_path / "empty.nsys-rep", "--json", "-").json["kernels"] == []
    (tmp_path / "cut.nsys-rep").write_bytes((tmp_path / "empty.nsys-rep").read_bytes()[:5000])
    assert cuda_evidence("read", tmp_path / "cut.nsys-rep").status == 2
