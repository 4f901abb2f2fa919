"""`cuda-evidence init`"""

import argparse
import os
import sys
from collections import defaultdict
from pathlib import Path

from harness.adopt.proposal import NOXFILE, Proposal, project_file, propose
from harness.errors import ExitStatus, UsageError
from harness.files import read_text, write_atomically
from harness.reports.json_output import add_json_option, emit
from harness.text import count, visible

EXAMPLES = (
    "cuda-evidence init                       adopt every program under this folder",
    "cuda-evidence init lessons/ tools/a.cu   only these; their headers may lie anywhere here",
    "cuda-evidence init --print               show harness.toml and write nothing",
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", metavar="PATH", help="look for programs only here")
    parser.add_argument("--print", action="store_true", help="print harness.toml instead of writing any file")
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    root = Path.cwd().resolve()
    if args.print and args.json == "-":
        raise UsageError("--print and --json - both want standard output", "give --json a file")
    if not args.print and os.path.lexists(root / "harness.toml"):
        raise UsageError(
            "harness.toml exists, and is never overwritten",
            "`cuda-evidence init --print` shows what would be written, to copy cases from; or move the file away",
        )
    proposal = propose(root, [_inside(root, name) for name in args.paths])
    written: list[str] = []
    lines = _left_out(proposal)
    if not proposal.cases:
        lines.append("no CUDA or HIP program was found, so nothing was written; run this in the repository's root")
    elif args.print:
        sys.stdout.write(project_file(proposal))
    else:
        written = _write(root, proposal)
        lines += _summary(root, proposal, written)
    text = "\n".join(map(visible, lines))
    if args.print and text:
        print(text, file=sys.stderr)
    emit(args.json, _document(proposal, written), "" if args.print else text)
    return ExitStatus.OK if proposal.cases else ExitStatus.INCOMPLETE


def _inside(root: Path, name: str) -> Path:
    if not os.path.exists(name):  # noqa: PTH110
        raise UsageError(f"there is no {name}", "name a folder or source file of this repository")
    path = Path(name).resolve()
    if not path.is_relative_to(root):
        raise UsageError(f"{name} is outside this folder", "run `cuda-evidence init` in the repository's root")
    return path


def _write(root: Path, proposal: Proposal) -> list[str]:
    """harness.toml comes last: until it is there, `init` can be run again."""
    texts = {"noxfile.py": NOXFILE, "harness.toml": project_file(proposal)}
    absent = [name for name in texts if not os.path.lexists(root / name)]
    for name in absent:
        write_atomically(root / name, texts[name].encode())
    return sorted(absent)


def _left_out(proposal: Proposal) -> list[str]:
    by_reason = defaultdict(list)
    for path, reason in proposal.left_out.items():
        by_reason[reason].append(path)
    lines = ["left out:"] if by_reason else []
    for reason, paths in by_reason.items():
        lines += [f"  {paths[0]}: {reason}"] if len(paths) == 1 else [f"  {reason}:", *(f"    {p}" for p in paths)]
    return lines


def _summary(root: Path, proposal: Proposal, written: list[str]) -> list[str]:
    lines = [f"{case.name} {case.remark}" for case in proposal.cases if case.remark]
    programs = count(len({case.source for case in proposal.cases}), "program")
    lines.append(f"wrote {' and '.join(written)}: {count(len(proposal.cases), 'case')} from {programs}")
    noxfile = root / "noxfile.py"
    if not noxfile.is_file() or "register_sessions" not in read_text(noxfile):
        lines.append("kept your noxfile.py; for the sessions, add `import harness` and `harness.register_sessions()`")
    return [*lines, "next: cuda-evidence release"]


def _document(proposal: Proposal, written: list[str]) -> dict[str, object]:
    return {
        "written": written,
        "cases": [
            {"name": case.name, "source": case.source, "flags_from": case.flags_from, "remark": case.remark}
            | case.settings
            for case in proposal.cases
        ],
        "left_out": [{"path": path, "reason": reason} for path, reason in proposal.left_out.items()],
    }
