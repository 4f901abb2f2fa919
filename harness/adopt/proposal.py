"""From the programs of a repository to its cases."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from harness.adopt.hints import Invocation
from harness.adopt.names import as_name, program_names, unique
from harness.adopt.programs import Program, survey
from harness.adopt.settings import Settings, build_settings, needs_arguments, run_settings
from harness.adopt.tree import Tree

_LONGEST_DISTINCTION = 40


@dataclass
class ProposedCase:
    """`flags_from` names the file that showed how to build it; `remark` is for whoever reads harness.toml."""

    name: str
    source: str
    settings: Settings
    flags_from: str | None = None
    remark: str | None = None


@dataclass
class Proposal:
    cases: list[ProposedCase]
    left_out: dict[str, str]


def propose(root: Path, within: Sequence[Path] = ()) -> Proposal:
    tree = Tree(root)
    found = survey(tree, within or [root])
    names = program_names([_naming_path(tree, program) for program in found.programs])
    cases = [case for name, program in zip(names, found.programs, strict=True) for case in _cases(tree, name, program)]
    for case, name in zip(cases, unique([case.name for case in cases]), strict=True):
        case.name = name
    return Proposal(cases, {tree.name(path): reason for path, reason in found.left_out.items()})


def _naming_path(tree: Tree, program: Program) -> PurePosixPath:
    """The source's path, under the name that the repository gives the executable if it has to give one."""
    path = PurePosixPath(tree.name(program.source))
    executable = program.cmake.name if program.cmake else program.variant
    return path.parent / f"{executable}{path.suffix}" if executable else path


def _cases(tree: Tree, name: str, program: Program) -> Iterator[ProposedCase]:
    recipe = program.recipe
    flags_from = tree.name(recipe.origin) if recipe.origin and (recipe.flags or recipe.code) else None
    built = build_settings(tree, program)
    runs = program.invocations or [Invocation(name)]
    for run in runs:
        suffix = _distinction(run, runs)
        remark = "leaves at once without arguments: set args" if needs_arguments(program) and not run.args else None
        settings = built | run_settings(tree, program, run)
        yield ProposedCase(as_name(f"{name}-{suffix}"), tree.name(program.source), settings, flags_from, remark)


def _distinction(run: Invocation, runs: list[Invocation]) -> str:
    """What sets one of a program's runs apart from the others, for its name."""
    if len(runs) == 1:
        return ""
    own_env = [f"{name}-{value}" for name, value in run.env.items() if any(r.env.get(name) != value for r in runs)]
    return as_name("-".join([*run.args, *own_env, run.stdin.stem if run.stdin else ""]))[:_LONGEST_DISTINCTION]
