"""The text of the two files that adopt a repository."""

import json
import re
from collections import Counter

from harness.adopt.proposal import Proposal, ProposedCase
from harness.adopt.settings import Settings, Value
from harness.model.settings import DEFAULT_FLAGS

NOXFILE = '''\
"""Sessions of cuda-evidence, which must be installed beside nox.

nox --list                        every session: verify-TARGET and record-TARGET follow harness.toml
nox -s release -- --build-only    arguments after -- go to the command
"""

import harness

harness.register_sessions()
'''

_WIDTH = 120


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
