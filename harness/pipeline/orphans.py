"""Stored evidence that belongs to no cell: what was renamed, and what can be removed."""

import shlex
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from harness.errors import UsageError
from harness.evidence.git import evidence_at
from harness.evidence.store import EvidenceStore
from harness.files import cache_folder
from harness.model.cell import NO_AXIS, Cell
from harness.model.records import Inputs
from harness.model.settings import Case
from harness.project.load import Project
from harness.project.predecessors import Traits, likeliest_pairs
from harness.readers.source import SOURCE_AND_HEADER_SUFFIXES
from harness.stages.building.builders import builder_for
from harness.stages.building.mirror import BUILD_SCRIPT, project_files
from harness.stages.inputs import build_inputs, data_files, run_inputs
from harness.text import in_words


def renamed_cases(project: Project) -> dict[str, str]:
    """Today's name for each folder of evidence that looks like another case's, in an order that frees each name first.

    Renumbering gives one lesson's name to the next, so evidence under a name that is still in use may be among them.
    """
    store = EvidenceStore(project.root)
    names = project_files(project.root, cache_folder())
    files = [name for name in names if Path(name).suffix in SOURCE_AND_HEADER_SUFFIXES or BUILD_SCRIPT.search(name)]
    today = {}
    for name, case in project.cases.items():
        with suppress(UsageError):
            today[name] = _traits(_inputs(project.root, case, files))
    gone: dict[str, Traits] = {}
    stages: dict[str, set[object]] = defaultdict(set)
    for key in store.keys():  # noqa: SIM118
        name, _, axes = key.partition("/")
        with suppress(UsageError):
            evidence = store.read(key)
            stages[name].update((axes, stage) for stage in evidence.records())
            # One GPU may have been recorded afresh, while the others' evidence is still another lesson's.
            record = evidence.run or (None if name in gone else evidence.build)
            if record and (name not in today or _traits(record.inputs).contents - today[name].contents):
                gone[name] = _traits(record.inputs)

    def may_pair(old: str, new: str) -> bool:
        """Not if the new name has all that the old one holds, with its history, or is another point of its sweep."""
        is_twin = old not in today and gone[old].settings == today[new].settings
        is_needed = new in gone or bool(stages[old] - stages[new]) or (is_twin and old not in store.former_names(new))
        return old == new or (is_needed and old.partition("@")[0] != new.partition("@")[0])

    pairs = {old: new for old, new in likeliest_pairs(gone, today, may_pair).items() if old != new}
    ordered = {}
    while pairs:
        if free := [old for old, new in pairs.items() if new not in pairs]:
            ordered[min(free)] = pairs.pop(min(free))
        else:
            # Lessons that traded names go by a spare one.
            old = min(pairs)
            ordered[old] = spare = f"old-{old}"
            pairs[spare] = pairs.pop(old)
    return ordered


def _inputs(root: Path, case: Case, files: list[str]) -> Inputs:
    builder = builder_for(case)
    built = build_inputs(root, Cell(case, None, None), builder.may_compile(root, files)) if builder.compiles else None
    return run_inputs(root, case, built, data_files(root, case))


def _traits(inputs: Inputs) -> Traits:
    options = [inputs.settings.get(key) for key in ("flags", "arguments", "environment")]
    program, contents = sorted(inputs.files) or inputs.settings.get("command"), set(inputs.files.values())
    return Traits((contents or program, options), program, options, contents)


def dropped_cells(project: Project) -> list[str]:
    """The keys of the stored cells whose case or toolkit the project no longer has."""
    folders = {NO_AXIS, *(spec.folder for spec in project.toolkits)}
    keys = EvidenceStore(project.root).keys()
    return [key for key in keys if key.split("/")[0] not in project.cases or key.split("/")[2] not in folders]


def reason_to_keep(project: Project, key: str) -> str | None:
    """What a GPU or an author gave may be impossible to record again."""
    store = EvidenceStore(project.root)
    evidence = store.read(key)
    if not any(record.provenance.gpu or record.provenance.imported for record in evidence.records().values()):
        return None
    unrecorded = [name for name in project.cases if not (store.folder / name).is_dir()]
    if unrecorded and key.partition("/")[0] not in project.cases:
        return f"it may be that of a case with no evidence, such as {unrecorded[0]}, and `rename` would move it there"
    with suppress(UsageError):
        if evidence_at(project.root, "HEAD", [key]).get(key) == evidence:
            return None
    return "its run is not committed to git"


def rename_advice(renamed: dict[str, str]) -> list[str]:
    """A sweep is renamed as a whole."""
    is_whole = all(old.partition("@")[2] == new.partition("@")[2] for old, new in renamed.items())
    pairs = dict.fromkeys(
        tuple(name.partition("@")[0] for name in pair) if is_whole else pair for pair in renamed.items()
    )
    return [
        f"{old} looks {'swapped with another case' if new == f'old-{old}' else f'renamed to {new}'}; "
        f"keep its evidence with: cuda-evidence rename {shlex.join((old, new))}"
        for old, new in pairs
    ]


def orphan_notes(project: Project, *, any_stale: bool) -> list[str]:
    """Looking for renames reads all evidence, so it takes a sign of one."""
    orphans = EvidenceStore(project.root).cases(but=project.cases)
    renamed = renamed_cases(project) if orphans or any_stale else {}
    rest = [name for name in orphans if name not in renamed]
    removable = f"evidence/ holds {in_words(rest)}, which no case names; if not renamed, run: cuda-evidence prune"
    return [*rename_advice(renamed), *([removable] if rest else [])]
