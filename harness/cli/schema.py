"""`schema`: the JSON Schema of harness.toml."""

import argparse
import json

from harness.project.json_schema import project_schema

EXAMPLES = ("cuda-evidence schema > harness.schema.json",)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.description = "Print the JSON Schema of harness.toml and of the files that it includes, for an editor."


def run(args: argparse.Namespace) -> int:
    print(json.dumps(project_schema(), indent=2))
    return 0
