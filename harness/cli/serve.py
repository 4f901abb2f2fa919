"""`serve`: the far end of `--on`."""

import argparse
import sys
from pathlib import Path

import msgspec

from harness.cli.checking import add_build_options, options_of
from harness.errors import ExitStatus, UsageError
from harness.pipeline.machine import Options
from harness.pipeline.remote.messages import Request
from harness.pipeline.remote.serve import serve_folder, serve_stream

EXAMPLES = (
    "cuda-evidence verify --on ssh://gpu-box    starts it there",
    "cuda-evidence verify --on slurm            starts it in each job",
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--folder", type=Path, help="use files in this folder instead of standard input and output")


def run(args: argparse.Namespace) -> int:
    if args.folder:
        serve_folder(args.folder, _options_for)
    elif sys.stdin.isatty():
        raise UsageError("serve talks to another cuda-evidence, not to a terminal", "use `verify --on ssh://HOST`")
    else:
        serve_stream(_options_for)
    return ExitStatus.OK


def _options_for(request: Request) -> Options:
    """As if the request had been typed here, so that this machine's CUDA_EVIDENCE_DENY applies too."""
    add_build_options(parser := argparse.ArgumentParser())
    typed = parser.parse_args([], argparse.Namespace(**msgspec.structs.asdict(request)))
    return options_of(typed, request.command)
