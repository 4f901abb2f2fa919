"""`pack`: build here what is to run elsewhere."""

import argparse
import shlex
from pathlib import Path

from harness.cli.checking import add_against_options, add_build_options, options_of
from harness.cli.reporting import add_report_options, finish
from harness.cli.selecting import selection_of
from harness.errors import UsageError
from harness.files import writable_file
from harness.pipeline.remote.bundle import pack
from harness.project.load import load_project
from harness.reports.live import terminal_progress

EXAMPLES = (
    "cuda-evidence pack --target h100 -o lessons.bundle",
    "cuda-evidence record --bundle lessons.bundle --results results.json    (on the GPU machine)",
    "cuda-evidence accept --results results.json",
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=_bundle_file, required=True, metavar="BUNDLE", help="the file to write")
    add_build_options(parser)
    add_against_options(parser)
    add_report_options(parser)


def _bundle_file(text: str) -> Path:
    path = writable_file(text)
    if path.exists() and not path.is_file():
        raise UsageError(f"{text} is a device or pipe, which the bundle would replace", "name a plain file")
    return path


def run(args: argparse.Namespace) -> int:
    options = options_of(args, "pack")
    manifest, results = pack(load_project(), selection_of(args), options, terminal_progress(), args.output)
    if manifest.libraries:
        results.notes.append(f"the far machine needs these shared libraries: {', '.join(manifest.libraries)}")
    results.notes.append(
        f"wrote {args.output} ({args.output.stat().st_size / 1e6:.1f} MB); run it with: "
        f"cuda-evidence verify --bundle {shlex.quote(args.output.name)} --results results.json"
    )
    return finish(args, results, extra={"libraries": manifest.libraries})
