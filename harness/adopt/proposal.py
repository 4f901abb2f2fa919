"""From the programs of a repository to its cases, and the text of the two files that adopt it."""

import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from harness.adopt.hints import Invocation
from harness.adopt.programs import Program, survey
from harness.adopt.settings import Settings, Value, build_settings, needs_arguments, run_settings
from harness.adopt.tree import Tree
from harness.model.settings import DEFAULT_FLAGS

_LONGEST_DISTINCTION = 40
_SAYS_NOTHING = {"kernel", "main", "source", "src"}
_LONGEST = 80
NOXFILE = '''\
"""Sessions of cuda-evidence, which must be installed beside nox.

nox --list                        every session: verify-TARGET and record-TARGET follow harness.toml
nox -s release -- --build-only    arguments after -- go to the command
"""

import harness

harness.register_sessions()
'''

_WIDTH = 120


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


def as_name(text: str) -> str:
    plain = "".join(sign for sign in unicodedata.normalize("NFKD", text) if not unicodedata.combining(sign))
    return re.sub(r"-{2,}", "-", re.sub(r"[^A-Za-z0-9._+]", "-", plain))[-_LONGEST:].strip("._+-")


def program_names(paths: Sequence[PurePosixPath]) -> list[str]:
    """Each file's stem, led by as few of its folders as set it apart from its namesakes."""
    parts = [_telling_parts(path) for path in paths]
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


def _telling_parts(path: PurePosixPath) -> list[str]:
    parts = [name for part in (*path.parent.parts, path.stem) if (name := as_name(part))]
    telling = list(parts)
    while telling and telling[-1].lower() in _SAYS_NOTHING:
        telling.pop()
    if len(telling) > 1 and telling[-1].lower().startswith("solution"):
        telling[-2:] = ["-".join(telling[-2:])]
    return telling or parts[-1:] or ["program"]


def _shortest_apart(parts: list[list[str]]) -> list[str]:
    for length in range(1, max(map(len, parts)) + 1):
        names = [as_name("-".join(dict.fromkeys(own[-length:]))) for own in parts]
        if len({name.lower() for name in names}) == len(names):
            break
    return names


def project_file(proposal: Proposal) -> str:
    has_hip = any(case.settings.get("toolchain") == "hip" for case in proposal.cases)
    axes: Settings = {
        "toolkits": ["12.6", "13.0", *(["hip-system"] if has_hip else [])],
        "targets": ["t4", "h100", *(["mi210"] if has_hip else [])],
    }
    defaults = _shared(proposal.cases)
    implied: Settings = {"flags": list(DEFAULT_FLAGS), **defaults}
    blocks = [["# Written by `cuda-evidence init`, and yours to edit.", *_lines(axes)]]
    if defaults:
        blocks.append(["[defaults]", *_lines(defaults)])
    for case in proposal.cases:
        own = {key: value for key, value in case.settings.items() if implied.get(key) != value}
        blocks.append([f"[case.{_key(case.name)}]", *([f"# {case.remark}"] if case.remark else []), *_lines(own)])
    return "\n\n".join("\n".join(block) for block in blocks) + "\n"


def _shared(cases: list[ProposedCase]) -> Settings:
    """The commonest value of each key that every case has, where stating it once saves lines."""
    shared = {}
    for key in ("flags", "include_dirs", "libraries", "waived"):
        if all(key in case.settings for case in cases):
            tally = Counter(_spell(case.settings[key]) for case in cases)
            [(commonest, times)] = tally.most_common(1)
            if times > tally[_spell(list(DEFAULT_FLAGS))] + 2:
                shared[key] = next(case.settings[key] for case in cases if _spell(case.settings[key]) == commonest)
    return shared


def _lines(settings: Settings) -> list[str]:
    lines = []
    for key, value in settings.items():
        line = f"{key} = {_spell(value)}"
        if len(line) > _WIDTH and isinstance(value, list):
            lines += [f"{key} = [", *(f"    {_spell(item)}," for item in value), "]"]
        else:
            lines.append(line)
    return lines


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _spell(name)


def _spell(value: Value) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_key(key)} = {_spell(item)}" for key, item in value.items()) + " }"
    # JSON's strings, numbers and arrays are TOML's too, but for one control character.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
