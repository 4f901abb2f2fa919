"""List, install, lock and remove toolkits, and run a command with one."""

import argparse
import os
import re
import signal
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NoReturn

from harness.errors import ExitStatus, UsageError, perhaps
from harness.files import cache_folder
from harness.machine.runners.host import HostRunner
from harness.machine.toolkits import locked
from harness.machine.toolkits.provide import provide
from harness.model.versions import MAJOR_MINOR
from harness.progress import Progress
from harness.project.axes import find_toolkit
from harness.project.libraries import BUILD_TOOLS, LIBRARIES
from harness.project.load import root_or_here
from harness.project.locks import CORE, locked_versions, project_lock_path, write_lock
from harness.reports.json_output import add_json_option, emit
from harness.reports.live import terminal_progress
from harness.text import in_words, text_table, visible

EXAMPLES = (
    "cuda-evidence toolkit list",
    "cuda-evidence toolkit install 12.6 13.0 --with cublas --with ncu",
    "cuda-evidence toolkit lock 13.4",
    "cuda-evidence toolkit remove 12.6",
    "cuda-evidence toolkit exec 12.6 --with cmake -- cmake -B build",
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=("list", "install", "lock", "remove", "exec"))
    parser.add_argument(
        "versions", nargs="*", metavar="VERSION", help="such as 13.0, or all; exec takes one, then -- and a command"
    )
    parser.add_argument(
        "--with",
        dest="extras",
        action="append",
        default=[],
        metavar="NAME",
        help="also install a library, ncu, compute-sanitizer, make or cmake (repeatable)",
    )
    add_json_option(parser)
    parser.set_defaults(after_dashes=[])


def run(args: argparse.Namespace) -> int:
    if args.extras and args.action not in ("install", "exec"):
        raise UsageError("--with works only with `toolkit install` and `toolkit exec`", "leave it out")
    if args.json and args.action != "list":
        raise UsageError("--json works only with `toolkit list`", "leave it out")
    root = root_or_here()
    if args.action == "exec":
        _exec(args.versions, args.after_dashes, args.extras, root)
    if args.action == "list":
        _list(_versions(args.versions or ["all"], root), root, args.json)
        return ExitStatus.OK
    if not args.versions:
        raise UsageError("no version was named", f"for example: cuda-evidence toolkit {args.action} 13.0")
    progress = terminal_progress()
    for version in _versions(args.versions, root):
        if args.action == "install":
            _install(version, args.extras, root, progress)
        elif args.action == "lock":
            _lock(version, root, progress)
        elif locked.remove_toolkit(version, progress):
            print(f"removed CUDA {version}")
        else:
            print(f"CUDA {version} is not installed")
    return ExitStatus.OK


def _exec(versions: Sequence[str], argv: Sequence[str], extras: Sequence[str], root: Path) -> NoReturn:
    """The command takes this process's place, so its exit status and signals are its own."""
    if len(versions) != 1 or len(chosen := _versions(versions, root)) != 1 or not argv:
        raise UsageError(
            "exec takes one version, then -- and a command", "for example: cuda-evidence toolkit exec 13.0 -- make"
        )
    with closing(HostRunner()) as runner:
        toolkit = provide(find_toolkit(chosen[0], {}, root), extras, runner, root, terminal_progress())
    env = dict(os.environ) | toolkit.as_the_machines(os.environ.get("PATH", os.defpath))
    env["LD_LIBRARY_PATH"] = ":".join(map(str, toolkit.runtime_dirs))
    for name, value in os.environ.items():
        if name.endswith(("CPATH", "_INCLUDE_PATH", "LIBRARY_PATH", "_PREFIX_PATH")) and value and env[name] != value:
            env[name] += f":{value}"
    # Python ignores this signal, and so would the command.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        os.execvpe(argv[0], list(argv), env)
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise UsageError(f"cannot start {argv[0]}: {reason}", "check its name; --with adds make or cmake") from error


def _versions(words: Sequence[str], root: Path) -> list[str]:
    versions = []
    for word in words:
        version = re.sub(r"^cuda[ -]?", "", word.strip().lower())
        if version != "all" and not MAJOR_MINOR.fullmatch(version):
            raise UsageError(f"{word!r} is not a CUDA version", "give its major and minor number, like 13.0")
        versions += locked_versions(root) if version == "all" else [version]
    return list(dict.fromkeys(versions))


def _list(versions: Sequence[str], root: Path, destination: str | None) -> None:
    import msgspec

    entries = [locked.list_installed(version, root) for version in versions]
    rows = [
        (e.version, e.nvcc, e.gcc, _megabytes(e.download_bytes), _megabytes(e.disk_bytes), ", ".join(e.installed))
        for e in entries
    ]
    table = text_table(rows, ("CUDA", "nvcc", "gcc", "download", "on disk", "installed"))
    emit(destination, {"toolkits": msgspec.to_builtins(entries)}, f"{table}\n\ncache: {visible(str(cache_folder()))}")


def _install(version: str, extras: Sequence[str], root: Path, progress: Progress) -> None:
    known = [*LIBRARIES, *locked.TOOLS, *BUILD_TOOLS]
    if unknown := [name for name in extras if name not in known]:
        raise UsageError(f"there is no library or tool {unknown[0]!r}", perhaps(unknown[0], known))
    prefix = locked.install_group(version, CORE, root, progress)
    for name in extras:
        if name in BUILD_TOOLS or (name in LIBRARIES and LIBRARIES[name].standalone):
            locked.install_build_tool(name, progress)
        elif group := LIBRARIES[name].group if name in LIBRARIES else name:
            locked.install_group(version, group, root, progress)
    print(visible(f"CUDA {version} is in {prefix}") + (f", with {in_words(list(extras))}" if extras else ""))


def _lock(version: str, root: Path, progress: Progress) -> None:
    locked.require_platform()
    from harness.machine.packages.locking import lock_toolkit

    path = project_lock_path(version, root)
    write_lock(path, lock_toolkit(version, progress), f"cuda-evidence toolkit lock {version}")
    print(visible(f"wrote {path}; commit it, and add {version!r} to toolkits"))


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.0f} MB" if size else ""
