"""`read`: a profiler's or a sanitizer's file as a table."""

import argparse
from pathlib import Path

from harness.errors import ExitStatus, UsageError
from harness.files import read_bytes
from harness.readers.sanitizer import SanitizerLog, read_sanitizer
from harness.readers.sanitizer_xml import read_sanitizer_xml
from harness.reports import tool_files
from harness.reports.json_output import add_json_option, emit
from harness.reports.live import terminal_progress
from harness.stages.profile.stage import read_page
from harness.stages.trace.nsys import load_trace
from harness.text import decode_file

EXAMPLES = (
    "cuda-evidence read profile.csv              a details or raw page, as CSV or text",
    "cuda-evidence read run.ncu-rep --json -     every metric, in base units",
    "cuda-evidence read memcheck.log             compute-sanitizer's text or XML",
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", type=Path, help="what ncu, nsys, rocprof or compute-sanitizer wrote")
    parser.add_argument("--all", action="store_true", help="show every launch and metric of a large profile")
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    if trace := load_trace(args.file, terminal_progress()):
        emit(args.json, tool_files.trace_document(trace), tool_files.trace_text(trace))
        return ExitStatus.OK
    data = read_bytes(args.file)
    if page := read_page(args.file, data):
        emit(args.json, tool_files.profile_document(page), tool_files.profile_text(page, in_full=args.all))
    else:
        log = _sanitizer_log(args.file, decode_file(data))
        emit(args.json, tool_files.sanitizer_document(log), tool_files.sanitizer_text(log))
    return ExitStatus.OK


def _sanitizer_log(path: Path, text: str) -> SanitizerLog:
    log = read_sanitizer_xml(text) or read_sanitizer(text)
    if log is None:
        raise UsageError(
            f"{path} is neither a profiler's nor a sanitizer's output" if text.strip() else f"{path} is empty",
            "give ncu's CSV, text or .ncu-rep, nsys's .nsys-rep or SQLite export, or compute-sanitizer's text or XML",
        )
    if not log.faults and not log.summary:
        said = "; ".join(log.troubles) or "it ends before its summary"
        raise UsageError(f"{path} holds no sanitizer result: {said}", "run the sanitizer again")
    return log
