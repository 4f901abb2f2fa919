"""Choose a command, run it, and turn its errors into an exit status."""

import argparse
import gc
import importlib
import io
import os
import shlex
import signal
import sys
from collections.abc import Sequence
from typing import Any

from harness.errors import ExitStatus, HarnessError, perhaps
from harness.reports.ci_log import inert
from harness.reports.live import terminal_progress
from harness.text import visible

# Each module has configure(parser), run(args) and EXAMPLES. Only the chosen one is imported.
COMMANDS = {
    "verify": ("verify", "check the programs against their stored baselines"),
    "record": ("record", "build and run the programs, and store the results as baselines"),
    "regenerate": ("regenerate", "record outdated baselines again, if only their timings changed"),
    "diff": ("diff", "show what the last verify found, or compare stored evidence"),
    "accept": ("accept", "store the results of the last verify as the new baselines"),
    "bisect": ("bisect", "find the first commit that made a case worse"),
    "grade": ("grade", "check students' answers against a case, which is the solution"),
    "list": ("list_cells", "list the cells: each case with its targets and toolkits"),
    "doctor": ("doctor", "show what this machine can do, and how to fix what is missing"),
    "prune": ("prune", "remove the evidence of cases and toolkits that no longer exist"),
    "rename": ("rename", "rename a case, with its evidence and page markers"),
    "pack": ("pack", "build a bundle to run on another machine"),
    "compare": ("compare", "compare saved output, profiles or traces, with no project"),
    "read": ("read", "show a profiler's or sanitizer's output file as a table"),
    "init": ("init", "write harness.toml and a noxfile for an existing repository"),
    "import": ("import_transcripts", "store program output that you saved by hand as a baseline"),
    "release": ("release", "check across CUDA versions, and explain what breaks"),
    "fix": ("fix", "print or apply a tested patch that makes the cases build with every toolkit"),
    "report": ("report", "write reports from stored evidence, or merge the results of several machines"),
    "docs": ("docs", "refresh lesson pages and stamps from the evidence"),
    "history": ("history", "follow a value through the git history of the evidence"),
    "export": ("export", "write every stored number as CSV"),
    "schema": ("schema", "print the JSON Schema of harness.toml"),
    "reference": ("reference", "print the keys of harness.toml, the keys of --json, or the known breaks"),
    "toolkit": ("toolkit", "list, install, lock and remove toolkits, or run a command with one"),
    "serve": ("serve", "run programs for another machine; --on starts this for you"),
}

_EXAMPLES = """\
examples:
  cuda-evidence init                    write harness.toml for this repository
  cuda-evidence record                  store baselines
  cuda-evidence verify --target t4      check them on a T4

exit status: 0 passed, 1 failed or changed, 2 bad usage or input, 3 not checked"""
# Python's own audit event, and that of machine/runners/container.py. Both give (_, argv, folder, environment).
_PLACES = {"subprocess.Popen": "host", "harness.container.run": "container"}


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="cuda-evidence",
        description="Build, run and profile CUDA programs, and check them against stored evidence.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    chosen = argv[0] if argv else ""
    if chosen not in COMMANDS:
        from harness import __version__

        parser.add_argument("--version", action="version", version=f"cuda-evidence {__version__}")
        listing = parser.add_subparsers(metavar="COMMAND", required=True)
        for name, (_, summary) in COMMANDS.items():
            listing.add_parser(name, help=summary)
        if chosen and not chosen.startswith("-"):
            parser.error(f"there is no command {chosen!r}; {perhaps(chosen, COMMANDS)}")
        parser.parse_args(argv)
        parser.error("name a command first")
    module_name, summary = COMMANDS[chosen]
    module = importlib.import_module(f"harness.cli.{module_name}")
    parser = argparse.ArgumentParser(
        prog=f"cuda-evidence {chosen}",
        description=summary[0].upper() + summary[1:] + ".",
        epilog="examples:\n" + "\n".join(f"  {line}" for line in module.EXAMPLES),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    module.configure(parser)
    parser.add_argument("--debug", action="store_true", help="log every command that is started")
    parser.set_defaults(run=module.run)
    if parser.get_default("after_dashes") is not None and "--" in argv:
        # Another program's command line, of which argparse would take options and further dashes for its own.
        parser.set_defaults(after_dashes=list(argv[argv.index("--") + 1 :]))
        argv = argv[: argv.index("--")]
    return parser.parse_intermixed_args(argv[1:])


def run_command(argv: Sequence[str]) -> int:
    """Run a command line, and give its exit status."""
    try:
        args = _parse(argv)
        if args.debug:
            sys.addaudithook(_log)
        status = int(args.run(args))
        sys.stdout.flush()
    except SystemExit as leaving:
        return int(leaving.code or 0)
    except HarnessError as error:
        return _complain(error.cause, error.remedy, error.status)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return ExitStatus.INCOMPLETE
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        return _complain(cause, "fix that and run the command again", ExitStatus.INCOMPLETE)
    except KeyboardInterrupt:
        return _complain("interrupted", "", ExitStatus.INTERRUPTED)
    return status


def _complain(cause: str, remedy: str, status: ExitStatus) -> int:
    lines = f"{cause}\n{remedy}".strip().split("\n")
    print(inert("error: " + "\n  | ".join(map(visible, lines))), file=sys.stderr)
    return status


def _restart_in_utf_8() -> None:
    """Names in a project are UTF-8 on every machine, and Python can change its mind on that only as it starts."""
    if os.name == "posix" and sys.getfilesystemencoding() != "utf-8":
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])


def main() -> None:
    _restart_in_utf_8()
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # closed by the caller, as with >&-
            setattr(sys, name, open(os.devnull, "w"))  # noqa: PTH123, SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # Evidence is many small objects with no cycles, which the default would walk over and over.
    gc.set_threshold(100_000)
    # A polite kill cleans up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    status = run_command(sys.argv[1:])
    # Nor need Python walk them as it exits.
    gc.freeze()
    sys.exit(status)


def _log(event: str, details: tuple[Any, ...]) -> None:
    """The environment is left out, since it may hold secrets."""
    if event in _PLACES:
        _, argv, folder, _ = details
        line = shlex.join(map(os.fsdecode, argv)) + (f"  # in {os.fsdecode(folder)}" if folder else "")
        terminal_progress().note(f"debug: {_PLACES[event]}: {line}")
