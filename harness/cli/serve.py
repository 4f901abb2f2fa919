"""`serve`: the far end of `--on`."""

import argparse
import sys
from pathlib import Path

from harness.errors import ExitStatus, UsageError
from harness.pipeline.remote.serve import serve_folder, serve_stream

EXAMPLES = (
    "cuda-evidence verify --on ssh://gpu-box    starts it there",
    "cuda-evidence verify --on slurm            starts it in each job",
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--folder", type=Path, help="use files in this folder instead of standard input and output")


def run(args: argparse.Namespace) -> int:
    if args.folder:
        serve_folder(args.folder)
    elif sys.stdin.isatty():
        raise UsageError("serve talks to another cuda-evidence, not to a terminal", "use `verify --on ssh://HOST`")
    else:
        serve_stream()
    return ExitStatus.OK
