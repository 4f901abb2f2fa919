import csv
import io
import subprocess
import sys

import pytest

import harness
from harness.model.records import KernelProfile, Metric
from tests.pages.sites import store
from tests.projects import environment

COLUMNS = (
    "case target toolkit stage kind name kernel launch sample value unit "
    "date gpu arch driver cuda compiler host_compiler tool fingerprint imported"
)


@pytest.fixture
def empty(project):
    project.write("harness.toml", "[case.sum]\nsources = 'sum.cu'\nprofile = true\nvalues = { '=1+1' = 'offset' }")
    project.write("sum.cu", "int main() {}")
    return project


@pytest.fixture
def recorded(empty):
    runs = [[f"@copy {time} ms", f"@copy {time} us", "offset -2.5"] for time in (1.1, 1.2)]
    profiled = [KernelProfile(name="add()", launch=1, metrics={"read": Metric(unit="byte", samples=[7, 8])})]
    store(empty, "sum", runs=runs, profiled=profiled)
    return empty


def test_a_row_is_one_sample_in_base_units_with_its_provenance(recorded):
    frame = harness.load_evidence(recorded.root / "evidence")
    assert " ".join(frame.columns) == COLUMNS
    assert frame[frame.kind != "resource"].groupby(["kind", "unit"]).value.agg(list).to_dict() == {
        ("value", ""): [-2.5, -2.5],
        ("metric", "byte"): [7, 8],
        ("measurement", "ns"): [1.1e6, 1.2e6, 1100, 1200],
    }
    assert not frame.duplicated(
        ["case", "target", "toolkit", "kind", "name", "kernel", "launch", "arch", "sample"]
    ).any()
    metric = frame[frame.kind == "metric"].iloc[1]
    assert list(metric[["target", "toolkit", "kernel", "launch", "sample"]]) == ["t4", "13.0", "add()", 1, 1]
    assert (metric.gpu, metric.driver, metric.date.year) == ("Tesla T4", "580.65", 2026)
    shared = frame[frame.name == "shared"].iloc[0]
    assert (shared.value, shared.unit, shared.arch) == (4096, "byte", "sm_75")


def test_no_evidence_gives_the_same_columns_and_types(empty):
    nothing = harness.load_evidence(empty.root)
    assert empty.run("export").status == 3
    store(empty, "sum", runs=[["offset 1"]])
    assert nothing.empty
    assert nothing.dtypes.equals(harness.load_evidence(empty.root).dtypes)


def test_csv_keeps_formulas_as_text_and_negative_numbers_as_numbers(recorded):
    rows = list(csv.DictReader(io.StringIO(recorded.run("export", "sum").stdout)))
    assert len(rows) == len(harness.load_evidence(recorded.root))
    assert (rows[0]["name"], rows[0]["value"]) == ("'=1+1", "-2.5")
    assert not [text for row in rows for text in row.values() if text.startswith(("=", "@", "+"))]


def test_importing_the_package_does_not_import_pandas():
    script = "import sys, harness; sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], env=environment()).returncode == 0
