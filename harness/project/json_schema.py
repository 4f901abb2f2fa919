"""harness.toml as a JSON Schema, for editors. It is made from the types that the loader checks."""

import tomllib
from importlib import resources
from typing import Any

import msgspec

from harness.errors import UsageError
from harness.model.settings import CaseSettings, ProjectSettings
from harness.project.tables import expand_shorthands

Schema = dict[str, Any]

_WORD: Schema = {"type": ["string", "number", "boolean"]}
_CASE: Schema = {"allOf": [{"$ref": "#/definitions/CaseSettings"}]}


def project_schema() -> Schema:
    """An included file holds a part of the same keys, so the schema suits it too."""
    _, generated = msgspec.json.schema_components([ProjectSettings, CaseSettings], ref_template="#/definitions/{name}")
    text = resources.files("harness.project").joinpath("descriptions.toml").read_text(encoding="utf-8")
    descriptions = tomllib.loads(text)
    tables = {name: _table(generated[name], descriptions["Scoped"] | descriptions[name]) for name in sorted(generated)}
    # A build's keys may be shared out between the defaults and the case.
    del tables["ExternalBuild"]["required"]
    root = tables.pop("ProjectSettings")
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "harness.toml",
        "description": "A cuda-evidence project.",
        **root,
        "definitions": tables,
    }


def _table(generated: Schema, descriptions: dict[str, str]) -> Schema:
    properties = {}
    for key, schema in generated["properties"].items():
        notes: Schema = {"description": descriptions[key]} if key in descriptions else {}
        default = schema.pop("default", None)
        if isinstance(default, str | int | float) or (isinstance(default, tuple | list) and default):
            notes["default"] = default
        properties[key] = notes | _with_shorthands(key, _for_toml(schema))
    table = {"type": "object", "properties": properties, "additionalProperties": False}
    return table | {"required": generated["required"]} if generated["required"] else table


def _for_toml(schema: Schema) -> Schema:
    if "anyOf" in schema:
        # TOML has no null: a key is left out instead.
        choices = [_for_toml(choice) for choice in schema["anyOf"] if choice != {"type": "null"}]
        return {"anyOf": choices} if choices[1:] else choices[0]
    if "$ref" in schema:
        # Draft 7 ignores a description that stands beside a bare $ref.
        return {"allOf": [schema]}
    if "pattern" in schema:
        return schema | {"pattern": schema["pattern"].replace(r"\Z", "$")}
    return schema | {part: _for_toml(schema[part]) for part in ("items", "additionalProperties") if part in schema}


def _with_shorthands(key: str, schema: Schema) -> Schema:
    """Adds what the types do not say: the cases, which are converted later, and `cases.expand_case_shorthands`."""
    match key:
        case "defaults":
            return _CASE
        case "case":
            return _table_of(_CASE)
        case "env" | "build_env":
            return _table_of(_WORD)
        case "sweep":
            return _table_of(_list_of(_WORD))
        case "claims":
            return _table_of({"anyOf": [{"type": "string"}, schema["additionalProperties"]]})
        case "expect":
            return {"anyOf": [schema, schema["items"]]}
        case "trace" | "buffers" | "profile":
            return {"anyOf": [schema, {"type": "boolean"}]}
    # The loader itself is asked whether a number may stand for text here, and one item for a list.
    if _expanded(key, 1) == "1":
        return _WORD
    if _expanded(key, [1]) != ["1"] or "items" not in schema:
        return schema
    item = schema["items"] if "enum" in schema["items"] else _WORD
    alone = item if _expanded(key, "word") == ["word"] else {"type": ["number", "boolean"]}
    return {"anyOf": [_list_of(item), alone]}


def _expanded(key: str, value: object) -> object:
    try:
        return expand_shorthands({key: value})[key]
    except UsageError:
        return None


def _list_of(item: Schema) -> Schema:
    return {"type": "array", "items": item}


def _table_of(value: Schema) -> Schema:
    return {"type": "object", "additionalProperties": value}
