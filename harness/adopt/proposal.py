"""From the programs of a repository to its cases, and the text of the two files that adopt it."""

import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from harness.adopt.hints import Hints
from harness.adopt.notebooks import CellProgram
from harness.adopt.origins import shown_flags
from harness.adopt.own_builds import LISTS, OwnBuilds
from harness.adopt.programs import Program, find_programs
from harness.adopt.python import PythonFiles
from harness.adopt.run_lines import Invocation
from harness.adopt.settings import (
    Settings,
    Value,
    build_settings,
    needs_arguments,
    notebook_settings,
    packages_of,
    run_settings,
)
from harness.adopt.tree import Tree
from harness.adopt.unit import Preprocessor
from harness.machine.toolkits.locked import platform_has_locks
from harness.model.settings import DEFAULT_FLAGS
from harness.pipeline.machine import Machine
from harness.project.axes import find_toolkit
from harness.stages.building.batch import Toolkits
from harness.stages.building.probes import ToolkitProbe
from harness.text import in_words

_LONGEST_DISTINCTION = 40
_GENERIC = re.compile(
    r"(app|bench(mark)?|code|cuda|ex(ample|ercise)?|kernel|main|part|prog(ram)?|run|source|src|step|task|test)s?[\d_-]*"
    r"|solution.*|\d+",
    re.IGNORECASE,
)
_TELLING_FILES = (".cu", ".cuh", ".hip", ".ipynb", ".py", "setup.py", LISTS, "Makefile")
_SHARED_KEYS = ("flags", "include_dirs", "libraries", "waived")
_NO_KERNEL = "shows no test that imports a kernel; if it launches one, write a `command` case"
_LONGEST = 80
_WIDTH = 120


@dataclass
class ProposedCase:
    """`flags_from` names the file that showed how to build it; `remark` is for whoever reads harness.toml."""

    name: str
    source: str
    settings: Settings
    flags_from: str | None = None
    remark: str | None = None
    # By source: the flags that each file showed.
    copied: dict[str, dict[str, str]] = field(default_factory=dict)
    # What tells it from a project's existing cases: the names that its program may have, or its place in a notebook.
    outputs: tuple[str, ...] = ()
    # What its Make or CMake build gives to the compiler, of all that `init` would copy.
    built_with: frozenset[str] = frozenset()
    notebook_program: tuple[str, str, int] | None = None


@dataclass
class ProposedProject:
    cases: list[ProposedCase]
    left_out: dict[str, str]
    # Each Makefile or CMakeLists.txt that was run, with the reason if it failed.
    builds: dict[str, str | None]
    # The flags that they gave to each source.
    flags: dict[str, str]
    # How many files of each telling kind the repository has.
    seen: dict[str, int]


def propose(
    root: Path, machine: Machine, within: Sequence[Path] = (), cmake_args: Sequence[str] = ()
) -> ProposedProject:
    # The older of the two toolkits that a new project names, which takes the most architectures.
    tree, toolkit = Tree(root), find_toolkit("12.6" if platform_has_locks() else "system", {}, root)
    probe = ToolkitProbe(Toolkits(root, machine.runner_for, machine.progress, locks=machine.work), machine.work)
    builds, hints = OwnBuilds(tree, probe, toolkit, cmake_args, machine.progress), Hints(tree)
    found = find_programs(Preprocessor(tree, probe, toolkit), within or [root], builds)
    paths = [_naming_path(tree, program) for program in found.programs]
    in_cells = [_notebook_path(tree, each) for each in found.in_notebooks]
    # A file keeps its name where a notebook has a namesake.
    names = iter([*program_names(paths), *program_names([*paths, *in_cells])[len(paths) :]])
    cases = [case for program in found.programs for case in _cases(tree, next(names), program, builds, hints)]
    cases += [case for each in found.in_notebooks for case in _notebook_cases(tree, next(names), each)]
    python = PythonFiles(tree)
    for case in (case for case in cases if "sources" in case.settings and case.settings.get("run") is False):
        case.settings |= python.compiled_as(root / case.source, case.settings)
    cases += _python_cases(tree, python, within or [root])
    missed = {path for path in python.tests if any(map(path.is_relative_to, within or [root]))}
    found.left_out |= dict.fromkeys(sorted(missed - {root / case.source for case in cases}), _NO_KERNEL)
    for case, name in zip(cases, unique([case.name for case in cases]), strict=True):
        case.name = name
    return ProposedProject(
        cases,
        left_out={tree.name(path): reason for path, reason in found.left_out.items()},
        builds={tree.name(script): error for script, error in builds.tried.items()},
        flags={tree.name(source): shown_flags([recipe]) for source, recipe in builds.recipes.items()},
        seen={kind: number for kind in _TELLING_FILES if (number := len(tree.with_suffix(kind)))},
    )


def _python_cases(tree: Tree, python: PythonFiles, within: Sequence[Path]) -> list[ProposedCase]:
    found = {tree.name(path): each for path, each in python.commands() if any(map(path.is_relative_to, within))}
    names = program_names(list(map(PurePosixPath, found)))
    return [ProposedCase(name, *entry) for name, entry in zip(names, found.items(), strict=True)]


def _naming_path(tree: Tree, program: Program) -> PurePosixPath:
    """The source's path, under the name that the repository gives the executable if it has to give one."""
    path, built = PurePosixPath(tree.name(program.source)), program.build
    executable = program.variant
    if built:
        executable = built.name if built.runs else PurePosixPath(built.name).stem
    return path.parent / f"{executable}{path.suffix}" if executable else path


def _notebook_path(tree: Tree, found: CellProgram) -> PurePosixPath:
    """A notebook is to its programs what a folder is to its files."""
    program, folder = found.program, PurePosixPath(tree.name(found.notebook)).with_suffix("")
    return folder / (f"{program.name}-{program.nth}.cu" if program.nth > 1 else f"{program.name}.cu")


def _cases(tree: Tree, name: str, program: Program, builds: OwnBuilds, hints: Hints) -> Iterator[ProposedCase]:
    recipe, built = program.recipe, build_settings(tree, program)
    case = ProposedCase(name, tree.name(program.source), built)
    case.flags_from = tree.name(recipe.origin) if recipe.origin and (recipe.flags or recipe.code) else None
    target = program.build.settings.program if program.build else recipe.output
    case.outputs = (program.source.stem, PurePosixPath(target or "").name)
    own_recipes = program.build.recipes.values() if program.build else ()
    case.built_with = frozenset(word for each in own_recipes for word in (*each.flags, *each.code))
    for source, origin in program.origins.items() if "sources" in built else ():
        shown = [builds.recipes.get(source), *hints.recipes(source, program.toolchain)]
        flags = shown_flags(each for each in shown if each and each.origin == origin)
        case.copied[tree.name(source)] = {tree.name(origin): flags}
    runs = program.invocations or [Invocation(name)]
    for run in runs:
        remarks = list(program.remarks)
        if program.runs and needs_arguments(program) and not run.args:
            remarks.append("leaves at once without arguments: set args")
        if packages := packages_of(program):
            remarks.append(f"takes {in_words(packages)} from conda-forge, since the checkout lacks the headers")
        settings = built | run_settings(tree, program, run) if program.runs else built
        title = as_name(f"{name}-{_distinction(run, runs)}")
        yield replace(case, name=title, settings=settings, remark="; ".join(remarks) or None)


def _notebook_cases(tree: Tree, name: str, found: CellProgram) -> Iterator[ProposedCase]:
    program, file = found.program, tree.name(found.notebook)
    runs = [Invocation(name, run.args, dict(run.env)) for run in program.runs] or [Invocation(name)]
    for number, run in enumerate(runs, 1):
        settings = notebook_settings(tree, found, number)
        title = as_name(f"{name}-{_distinction(run, runs)}")
        yield ProposedCase(title, file, settings, notebook_program=(file, program.name, program.nth))


def _distinction(run: Invocation, runs: list[Invocation]) -> str:
    """What sets one of a program's runs apart from the others, for its name."""
    if len(runs) == 1:
        return ""
    own_env = [f"{name}-{value}" for name, value in run.env.items() if any(r.env.get(name) != value for r in runs)]
    return as_name("-".join([*run.args, *own_env, run.stdin.stem if run.stdin else ""]))[:_LONGEST_DISTINCTION]


def as_name(text: str) -> str:
    plain = "".join(sign for sign in unicodedata.normalize("NFKD", text) if not unicodedata.combining(sign))
    return re.sub(r"-{2,}", "-", re.sub(r"[^A-Za-z0-9._+]", "-", plain))[-_LONGEST:].strip("._+-")


def program_names(paths: Sequence[PurePosixPath]) -> list[str]:
    """Each file's stem, led by as few of its folders as set it apart from its namesakes."""
    parts = _telling_parts(paths)
    namesakes = defaultdict(list)
    for index, (*_, stem) in enumerate(parts):
        namesakes[stem.lower()].append(index)
    names = [""] * len(paths)
    for indices in namesakes.values():
        shared = set.intersection(*(set(parts[index][:-1]) for index in indices))
        own = [[part for part in parts[index][:-1] if part not in shared] + parts[index][-1:] for index in indices]
        for index, name in zip(indices, _shortest_apart(own), strict=True):
            names[index] = name
    return names


def unique(names: Sequence[str]) -> list[str]:
    """The same names, with a number on each that was already taken."""
    reserved = {name.lower() for name in names}
    taken: set[str] = set()
    result = []
    for name in names:
        candidate, number = name, 1
        while candidate.lower() in taken or (number > 1 and candidate.lower() in reserved):
            number += 1
            candidate = f"{name}-{number}"
        taken.add(candidate.lower())
        result.append(candidate)
    return result


def _telling_parts(paths: Sequence[PurePosixPath]) -> list[list[str]]:
    """A name such as `test` or `task1` gives way to its folder's, and follows that where the folder holds others."""
    split = [[name for part in (*path.parent.parts, path.stem) if (name := as_name(part))] for path in paths]
    below = Counter(tuple(parts[:length]) for parts in split for length in range(len(parts)))
    named = []
    for parts in split:
        telling = list(parts)
        while telling and _GENERIC.fullmatch(telling[-1]):
            telling.pop()
        own = [part for part in parts[len(telling) :] if part.lower() not in ("main", "source", "src")]
        if not telling:
            named.append([part for part in own if part.lower() != "kernel"] or parts[-1:] or ["program"])
        elif below[tuple(telling)] > 1 or any(part.lower().startswith("solution") for part in own):
            named.append([*telling[:-1], "-".join([telling[-1], *own])])
        else:
            named.append(telling)
    return named


def _shortest_apart(parts: list[list[str]]) -> list[str]:
    for length in range(1, max(map(len, parts)) + 1):
        names = [as_name("-".join(dict.fromkeys(own[-length:]))) for own in parts]
        if len({name.lower() for name in names}) == len(names):
            break
    return names


def project_file(proposal: ProposedProject) -> str:
    has_hip = any(case.settings.get("toolchain") == "hip" for case in proposal.cases)
    axes: Settings = {
        "toolkits": ["12.6", "13.0", *(["hip-system"] if has_hip else [])],
        "targets": ["t4", "h100", *(["mi210"] if has_hip else [])],
    }
    defaults = _shared(proposal.cases)
    blocks = [["# Written by `cuda-evidence init`, and yours to edit.", *setting_lines(axes)]]
    if defaults:
        blocks.append(["[defaults]", *setting_lines(defaults)])
    blocks += case_blocks(proposal.cases, defaults)
    if copied := copied_lines(proposal.cases):
        blocks.append(
            ["# What each file showed when its flags were copied. A check says when that changes.", "[copied]", *copied]
        )
    return "\n\n".join("\n".join(block) for block in blocks) + "\n"


def case_blocks(cases: Sequence[ProposedCase], defaults: Mapping[str, Value]) -> list[list[str]]:
    """Each case's lines, less what `defaults` already say."""
    implied: Settings = {"flags": list(DEFAULT_FLAGS), **defaults}
    blocks = []
    for case in cases:
        own = {key: value for key, value in case.settings.items() if implied.get(key) != value}
        if "notebook" in own and "flags" in defaults:
            own["flags"] = []
        blocks.append(
            [f"[case.{toml_key(case.name)}]", *([f"# {case.remark}"] if case.remark else []), *setting_lines(own)]
        )
    return blocks


def copied_lines(cases: Sequence[ProposedCase], known: Container[str] = ()) -> list[str]:
    copied: dict[str, dict[str, str]] = defaultdict(dict)
    for source, files in (entry for case in cases for entry in case.copied.items() if entry[0] not in known):
        copied[source] |= files
    return [f"{toml_key(source)} = {_format(files)}" for source, files in copied.items()]


def _shared(cases: list[ProposedCase]) -> Settings:
    """The commonest value of each key that every case has, where stating it once saves lines."""
    shared = {}
    for key in _SHARED_KEYS:
        takers = [case for case in cases if key != "flags" or "notebook" not in case.settings]
        if takers and all(key in case.settings for case in takers):
            tally = Counter(_format(case.settings[key]) for case in takers)
            [(commonest, times)] = tally.most_common(1)
            if times > tally[_format(list(DEFAULT_FLAGS))] + 2:
                shared[key] = next(case.settings[key] for case in takers if _format(case.settings[key]) == commonest)
    return shared


def setting_lines(settings: Settings) -> list[str]:
    lines = []
    for key, value in settings.items():
        line = f"{key} = {_format(value)}"
        if len(line) > _WIDTH and isinstance(value, list):
            lines += [f"{key} = [", *(f"    {_format(item)}," for item in value), "]"]
        else:
            lines.append(line)
    return lines


def toml_key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _format(name)


def _format(value: Value) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{toml_key(key)} = {_format(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list):
        return f"[{', '.join(map(_format, value))}]"
    # JSON's strings and numbers are TOML's too, but for one control character.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
