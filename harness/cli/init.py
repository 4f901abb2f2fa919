"""`init`: write harness.toml and a noxfile for an existing repository."""

import argparse
import os
import sys
from collections import defaultdict
from pathlib import Path

from harness.adopt.origins import changed_flags
from harness.adopt.own_builds import LISTS
from harness.adopt.proposal import ProposedProject, project_file, propose
from harness.adopt.starters import NOTEBOOK, colab_notebook, noxfile
from harness.adopt.update import movable_cases, new_cases, update_cases
from harness.errors import ExitStatus, Unavailable, UsageError
from harness.files import read_text, write_atomically
from harness.pipeline.machine import Options, open_machine
from harness.project.load import load_project
from harness.reports.json_output import add_json_option, emit
from harness.reports.live import terminal_progress
from harness.text import count, in_words, visible

EXAMPLES = (
    "cuda-evidence init                       adopt every program under this folder",
    "cuda-evidence init lessons/ tools/a.cu   only these; their headers may lie anywhere here",
    "cuda-evidence init --print               show harness.toml and write nothing",
    "cuda-evidence init --update              add cases for new programs to harness.toml",
    "cuda-evidence init --check               exit 1 if there are any to add",
    "cuda-evidence init --colab               write a notebook that records on Colab's GPU",
)


_CMAKE_REMEDY = "pass any settings that it lacks, like --cmake-arg=-DNAME=VALUE"
_PYTHON_NOTE = "Python cases need a GPU; if a test launches no kernel, delete its case and name its file in exclude"
_SKELETON = """\
toolkits = ["12.6", "13.0"]

[case.kernels]  # sources with no main
sources = ["src/*.cu"]
run = false

[case.program]  # what Make or CMake builds
build = { system = "make", program = "app" }

[case.own-build]  # setup.py, ctest or a script, once with each toolkit
command = ["sh", "check.sh"]
toolkits = [">=12"]"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", metavar="PATH", help="look for programs only here")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--print", action="store_true", help="print harness.toml instead of writing any file")
    mode.add_argument("--update", action="store_true", help="add cases for new programs, and change nothing else")
    mode.add_argument("--check", action="store_true", help="write nothing, and exit 1 if --update would add a case")
    mode.add_argument("--colab", action="store_true", help=f"also write {NOTEBOOK}, which records on Colab")
    parser.add_argument("--ask-cmake", action="store_true", help="stop if CMake cannot configure the project")
    parser.add_argument("--move", action="store_true", help="with --update, move cases to their Make or CMake build")
    parser.add_argument(
        "--cmake-arg",
        action="append",
        default=[],
        metavar="ARG",
        help="an argument for CMake, as in --cmake-arg=-DX=1",
    )
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    root = Path.cwd().resolve()
    if args.print and args.json == "-":
        raise UsageError("--print and --json - both write to standard output", "give --json a file")
    if args.move and not args.update:
        raise UsageError("--move works only with --update", "add --update")
    if args.update or args.check:
        return _update(args)
    if args.colab and os.path.lexists(root / NOTEBOOK):
        raise UsageError(f"{NOTEBOOK} exists, and is never overwritten", "delete it to get a new one")
    if args.colab and os.path.lexists(root / "harness.toml"):
        emit(args.json, {"written": [NOTEBOOK], "cases": [], "left_out": []}, _write_notebook(root))
        return ExitStatus.OK
    if not args.print and os.path.lexists(root / "harness.toml"):
        raise UsageError(
            "harness.toml exists, and is never overwritten",
            "`cuda-evidence init --update` adds cases for new programs, and `init --print` shows them all",
        )
    proposal = _propose(root, args)
    written: list[str] = []
    lines = _notes(proposal)
    if not proposal.cases:
        lines.append("no CUDA, HIP or Python case was found, so nothing was written; run this in the repository's root")
        lines += _skeleton(proposal)
    elif args.print:
        sys.stdout.write(project_file(proposal))
    else:
        written = _write(root, proposal)
        lines += _summary(root, proposal, written)
        if args.colab:
            lines.insert(-1, _write_notebook(root))
            written.append(NOTEBOOK)
    text = "\n".join(map(visible, lines))
    if args.print and text:
        print(text, file=sys.stderr)
    emit(args.json, _document(proposal, written), "" if args.print else text)
    return ExitStatus.OK if proposal.cases else ExitStatus.INCOMPLETE


def _propose(root: Path, args: argparse.Namespace) -> ProposedProject:
    within = [_inside(root, name) for name in args.paths]
    with open_machine(Options(command="init"), terminal_progress()) as machine:
        proposal = propose(root, machine, within, args.cmake_arg)
    for script, error in proposal.builds.items():
        if error and args.ask_cmake and script.endswith(LISTS):
            raise Unavailable(f"CMake cannot configure {script}: {error}", _CMAKE_REMEDY)
    return proposal


def _update(args: argparse.Namespace) -> int:
    project = load_project()
    found = _propose(project.root, args)
    proposal, movable, written = new_cases(project, found), movable_cases(project, found), []
    if not args.check and (proposal.cases or (args.move and movable)):
        update_cases(project, proposal, movable if args.move else {})
        project, written = load_project(project.root), ["harness.toml"]
    changed = changed_flags(project, found.flags)
    lines = [*_notes(proposal), *changed]
    if movable and args.move:
        lines.append(f"moved to their Make or CMake build: {in_words(list(movable))}; record them again")
    elif movable:
        lines.append(
            f"compiled directly, though Make or CMake builds them: {in_words(list(movable))}; "
            "`cuda-evidence init --update --move` moves them to that build"
        )
    lines += [f"{'new' if args.check else 'added'}: {case.name} ({case.source})" for case in proposal.cases]
    if not proposal.cases:
        lines.append("no case to add")
    elif args.check:
        lines.append("add them with `cuda-evidence init --update`, or name their files in exclude")
    emit(
        args.json,
        _document(proposal, written) | {"changed_flags": changed, "movable": list(movable)},
        "\n".join(map(visible, lines)),
    )
    return ExitStatus.PROBLEM if args.check and (proposal.cases or changed) else ExitStatus.OK


def _skeleton(proposal: ProposedProject) -> list[str]:
    seen = [count(number, f"{kind} file") for kind, number in proposal.seen.items()]
    lines = [f"seen: {in_words(seen) or 'no CUDA source, notebook, Python file or build script'}"]
    return [*lines, "to write harness.toml by hand, start from one of these cases:", "", *_SKELETON.split("\n")]


def _inside(root: Path, name: str) -> Path:
    if not os.path.exists(name):  # noqa: PTH110
        raise UsageError(f"there is no {name}", "name a folder or source file of this repository")
    path = Path(name).resolve()
    if not path.is_relative_to(root):
        raise UsageError(f"{name} is outside this folder", "run `cuda-evidence init` in the repository's root")
    return path


def _write(root: Path, proposal: ProposedProject) -> list[str]:
    """harness.toml comes last: until it is there, `init` can be run again."""
    texts = {"noxfile.py": noxfile(), "harness.toml": project_file(proposal)}
    absent = [name for name in texts if not os.path.lexists(root / name)]
    for name in absent:
        write_atomically(root / name, texts[name].encode())
    return sorted(absent)


def _write_notebook(root: Path) -> str:
    text, blank = colab_notebook(load_project(root))
    write_atomically(root / NOTEBOOK, text.encode())
    then = f"fill in {in_words(blank)}, and " if blank else "and "
    return f"wrote {NOTEBOOK}; push your sources, open it in Colab, {then}run all its cells"


def _notes(proposal: ProposedProject) -> list[str]:
    by_reason = defaultdict(list)
    for path, reason in proposal.left_out.items():
        by_reason[reason].append(path)
    lines = ["left out:"] if by_reason else []
    for reason, paths in by_reason.items():
        lines += [f"  {paths[0]}: {reason}"] if len(paths) == 1 else [f"  {reason}:", *(f"    {p}" for p in paths)]
    for script, error in proposal.builds.items():
        remedy = f"; {_CMAKE_REMEDY}" if script.endswith(LISTS) else ""
        lines.append(f"{script} failed on a copy: {error}{remedy}" if error else f"ran {script} on a copy")
    lines += [f"{case.name} {case.remark}" for case in proposal.cases if case.remark]
    return lines + [_PYTHON_NOTE] * any("command" in case.settings for case in proposal.cases)


def _summary(root: Path, proposal: ProposedProject, written: list[str]) -> list[str]:
    programs = count(len({case.notebook_program or case.source for case in proposal.cases}), "program")
    lines = [f"wrote {' and '.join(written)}: {count(len(proposal.cases), 'case')} from {programs}"]
    own = root / "noxfile.py"
    if not own.is_file() or "register_sessions" not in read_text(own):
        lines.append("kept your noxfile.py; for the sessions, add `import harness` and `harness.register_sessions()`")
    only_run = all("command" in case.settings for case in proposal.cases)
    return [*lines, "next, where there is a GPU: cuda-evidence record" if only_run else "next: cuda-evidence release"]


def _document(proposal: ProposedProject, written: list[str]) -> dict[str, object]:
    return {
        "written": written,
        "cases": [
            {
                "name": case.name,
                "source": case.source,
                "flags_from": case.flags_from,
                "remark": case.remark,
                **case.settings,
            }
            for case in proposal.cases
        ],
        "left_out": [{"path": path, "reason": reason} for path, reason in proposal.left_out.items()],
        "builds": [{"path": path, "error": error} for path, error in proposal.builds.items()],
    }
