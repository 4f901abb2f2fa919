import json
import tomllib

import pytest
from jsonschema import Draft7Validator

from harness.errors import UsageError
from harness.project.json_schema import project_schema
from harness.project.load import load_project
from tests.projects import REPOSITORY, cuda_evidence

CASE = "[case.a]\nsources = ['a.cu']\n"


def faults(text):
    return [error.message for error in Draft7Validator(project_schema()).iter_errors(tomllib.loads(text))]


def test_the_committed_schema_is_current():
    committed = json.loads((REPOSITORY / "harness.schema.json").read_text("utf-8"))
    assert committed == cuda_evidence("schema").json, "run: cuda-evidence schema > harness.schema.json"
    Draft7Validator.check_schema(committed)


def test_every_key_is_described():
    schema = project_schema()
    keys = [item for table in (schema, *schema["definitions"].values()) for item in table["properties"].items()]
    assert [name for name, key in keys if "description" not in key] == [], "add them to project/descriptions.toml"


def test_the_lessons_files_are_valid():
    files = [REPOSITORY / "harness.toml", *REPOSITORY.glob("cuda/*/case.toml")]
    assert len(files) > 1
    assert [fault for file in files for fault in faults(file.read_text("utf-8"))] == []


@pytest.mark.parametrize(
    "text",
    [
        "toolkits = 12.6\ntargets = 't4'\npages = '*.md'",
        "toolkit.own = { compiler = '/opt/nvcc', version = 12.8 }",
        "[case.a]\nsources = 'a.cu'\nargs = [1, 0.5, true]\nenv.N = 3\nsanitize = 'memcheck'",
        CASE + "args = ['{n}']\nsweep.n = [1, 2]\nprofile = true\ntimeout = 0.5",
        CASE + "values.t = 'time'\nclaims = { a = 't > 1', b = { check = 't > 2', targets = 't4', toolkits = 13 } }",
        CASE + "expect = { signal = 11 }\nprofile.sets = 'memory'\ncompare.ignore = '^Host'",
        "defaults.build.system = 'make'\ncase.a.build.program = 'a'",
    ],
)
def test_shorthands_suit_the_loader_and_the_schema(project, text):
    project.write("harness.toml", text)
    load_project(project.root)
    assert faults(text) == []


@pytest.mark.parametrize(
    "text",
    [
        "toolkitz = []",
        "limits.cells = 0",
        'target.t4.slurm.partition = "a\\nb"',
        "defaults.timeot = 3",
        CASE + "flags = '-O3 -g'",
        CASE + "sanitize = 'leaks'",
        CASE + "profile.metric = 'x'",
        CASE + "expect = [{ stage = 'link' }]",
        CASE + "claims.a = { targets = 't4' }",
        CASE + "gpu = 'no'",
    ],
)
def test_mistakes_are_refused_by_the_loader_and_the_schema(project, text):
    project.write("harness.toml", text)
    with pytest.raises(UsageError):
        load_project(project.root)
    assert faults(text)
