"""`reference`: the tables that the manual leaves to the program."""

import argparse
import json
from collections.abc import Iterator
from importlib import resources

from harness.project.json_schema import Schema, project_schema
from harness.release.breaks import known_breaks

EXAMPLES = (
    "cuda-evidence reference keys      every key of harness.toml, with its default",
    "cuda-evidence reference json      the keys that each command's --json writes",
    "cuda-evidence reference breaks    what each CUDA version broke, and what to write instead",
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", choices=("keys", "json", "breaks"))


def run(args: argparse.Namespace) -> int:
    if args.table == "json":
        print(resources.files("harness.cli").joinpath("json_keys.txt").read_text(encoding="utf-8"), end="")
    else:
        schema = project_schema()
        print(*(_keys(schema, schema["definitions"]) if args.table == "keys" else _breaks()), sep="\n")
    return 0


def _keys(schema: Schema, tables: dict[str, Schema], path: str = "") -> Iterator[str]:
    """Each key under `schema` by its dotted path. `defaults` has the keys of a case, so they are listed once."""
    for key, part in schema.get("properties", {}).items():
        default = f" (default: {json.dumps(part['default'])})" if part.get("default", "") != "" else ""
        yield f"{path}{key}{default}\n    {part.get('description', '')}"
        if key != "defaults":
            yield from _keys(part, tables, f"{path}{key}.")
    if "$ref" in schema:
        yield from _keys(tables[schema["$ref"].rpartition("/")[2]], tables, path)
    if schema.get("additionalProperties"):
        yield from _keys(schema["additionalProperties"], tables, f"{path}NAME.")
    for part in [*schema.get("allOf", ()), *schema.get("anyOf", ())]:
        yield from _keys(part, tables, path)


def _breaks() -> Iterator[str]:
    for rule in known_breaks().rules:
        notes = f", since {rule.since}" * bool(rule.since) + ", `fix` edits it" * bool(rule.edit)
        yield f"{rule.title} [{rule.id}{notes}]"
        yield from (f"    {rule.advice(name)}" for name in rule.details or rule.names or ["NAME"])
