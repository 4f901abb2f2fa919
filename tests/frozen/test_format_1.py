"""Files of format 1, which every later version must open whole. Never edit them: a new format gets a new folder.

`lesson` is a copy of evidence that was recorded on an H100. `script` holds what record, pack and --results wrote.
"""

import hashlib
import json
import shutil
import tarfile
import tomllib
from pathlib import Path

import msgspec
import pytest

from harness.evidence.codec import encode_record
from harness.evidence.store import EvidenceStore
from harness.model.verdicts import Stage
from harness.pipeline.remote.bundle import open_bundle
from harness.pipeline.results_file import read_results
from harness.pipeline.staleness import current_inputs
from harness.project.load import load_project
from harness.project.selection import Selection, plan
from tests.projects import Project

SAMPLE = Path(__file__).with_name("format-1")
FILES = sorted(path for path in SAMPLE.rglob("*") if path.is_file())


def lost(written, opened, place=""):
    """Where `opened` lacks or alters something of `written`. It may hold more."""
    if isinstance(opened, msgspec.Struct):
        opened = msgspec.structs.asdict(opened)
    if isinstance(written, dict) and isinstance(opened, dict):
        pairs = {key: (value, opened.get(key, ...)) for key, value in written.items()}
    elif isinstance(written, list) and isinstance(opened, list | tuple) and len(written) == len(opened):
        pairs = dict(enumerate(zip(written, opened, strict=True)))
    else:
        return [] if written == opened else [place]
    return [gap for key, pair in pairs.items() for gap in lost(*pair, f"{place}/{key}")]


def without(document, *keys):
    return {key: value for key, value in document.items() if key not in keys}


@pytest.fixture
def script(tmp_path):
    return Project(shutil.copytree(SAMPLE / "script", tmp_path / "script"))


def test_the_sample_is_as_it_was_frozen():
    content = b"".join(path.relative_to(SAMPLE).as_posix().encode() + path.read_bytes() for path in FILES)
    assert hashlib.sha256(content).hexdigest()[:16] == "403f1cb6586c0327"


def test_a_loss_would_be_seen():
    assert lost({"a": [1, {"b": None}], "c": 2, "d": [3]}, {"a": (1, {}), "c": 2, "d": [], "e": 4}) == ["/a/1/b", "/d"]


def test_every_key_of_the_project_file_keeps_its_value():
    project = load_project(SAMPLE / "every-key")
    written = tomllib.loads((SAMPLE / "every-key/harness.toml").read_text(encoding="utf-8"))
    assert lost(without(written, "case"), project.settings) == []
    assert lost(written["case"], project.cases) == []


def test_shorthands_sweeps_and_defaults_keep_their_meaning():
    meant = {
        "sources": ["short.cu"],
        "flags": ["-std=c++17", "-O3"],
        "toolkits": ["12.6"],
        "targets": ["t4"],
        "args": ["2"],
        "timeout": 30,
        "samples": 2,
        "claims": {"it adds up": {"check": "total == 2"}},
        "expect": [{"stage": "run", "error": "no kernel image"}],
        "profile": {"launches": 1},
    }
    assert (
        lost({"short@size=1": {"args": ["1"]}, "short@size=2": meant}, load_project(SAMPLE / "every-key").cases) == []
    )


def test_all_five_stages_open_and_are_written_again_whole():
    seen = set()
    for store in (EvidenceStore(SAMPLE / "lesson"), EvidenceStore(SAMPLE / "script")):
        for key in store.keys():  # noqa: SIM118
            records = store.read(key).records()
            for path in (store.folder / key).glob("*.json"):
                rewritten = json.loads(encode_record(records[Stage(path.stem)]))
                assert lost(without(json.loads(path.read_bytes()), "format"), rewritten) == []
                seen.add(path)
    assert seen == {path for path in FILES if path.match("evidence/*/*/*/*.json")}
    assert {path.stem for path in seen} == {"build", "inspect", "run", "profile", "sanitize"}


def test_an_unchanged_source_keeps_its_hash():
    project = load_project(SAMPLE / "lesson")
    [cell] = (cell for cell in plan(project, Selection()) if cell.key == "portability/h100/cuda-13.0")
    evidence = EvidenceStore(project.root).read(cell.key)
    assert current_inputs(project, cell, evidence)[Stage.BUILD].files == evidence.build.inputs.files


def test_the_results_and_the_bundle_open_whole(tmp_path):
    results, bundle = SAMPLE / "script/results.json", SAMPLE / "script/sum.bundle"
    assert lost(json.loads(results.read_bytes())["results"], read_results(results)) == []
    with tarfile.open(bundle) as archive:
        manifest = json.load(archive.extractfile("manifest.json"))
    assert lost(without(manifest, "format", "root"), open_bundle(bundle, tmp_path)) == []


@pytest.mark.parametrize("source", [[], ["--bundle", "sum.bundle"]], ids=["checkout", "bundle"])
def test_the_baseline_still_verifies(script, source):
    outcome = script.run("verify", *source, "--runner", "host", "--strict", "--json", "-")
    assert (outcome.status, outcome.cell["verdict"]) == (0, "same")


def test_the_results_are_still_accepted(script):
    [key] = (store := EvidenceStore(script.root)).keys()
    shutil.rmtree(store.folder)
    assert script.run("accept", "--results", "results.json").status == 0
    assert store.read(key) == EvidenceStore(SAMPLE / "script").read(key)
