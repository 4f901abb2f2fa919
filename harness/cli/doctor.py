"""`doctor`: what this machine can do, and how to fix the rest."""

import argparse

import msgspec

from harness.errors import ExitStatus, UsageError
from harness.pipeline.doctor import Check, examine_machine
from harness.project.load import Project, find_root, load_project
from harness.reports.json_output import add_json_option, emit
from harness.text import visible

EXAMPLES = ("cuda-evidence doctor", "cuda-evidence doctor --json -")


def configure(parser: argparse.ArgumentParser) -> None:
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    project, fault = _project()
    checks = examine_machine(project) + ([fault] if fault else [])
    width = max(len(check.name) for check in checks)
    lines = []
    for check in checks:
        lines.append(f"{check.status:7}  {check.name:{width}}  {check.detail}")
        if check.remedy:
            lines.append(f"{'':7}  {'':{width}}  → {check.remedy}")
    emit(args.json, {"checks": msgspec.to_builtins(checks)}, "\n".join(map(visible, lines)))
    return ExitStatus.USAGE if fault and fault.status == "problem" else ExitStatus.OK


def _project() -> tuple[Project | None, Check | None]:
    """The command works with no project, or a broken one."""
    root = None
    try:
        return load_project(root := find_root()), None
    except UsageError as error:
        return None, Check("project", "problem" if root else "absent", error.cause, error.remedy)
