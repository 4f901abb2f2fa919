"""Follows one number of a case through the git history of its evidence."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from harness.errors import UsageError, perhaps
from harness.evidence.git import commits_of, evidence_at, git, is_shallow
from harness.evidence.store import FORMER_NAMES, EvidenceStore
from harness.files import EVIDENCE_FOLDER
from harness.judge.stages import numbers_of
from harness.model.history import Commit, History, Recording, SeriesKey
from harness.model.numbers import Number
from harness.model.provenance import differences_since, provenance_differences
from harness.model.records import Evidence, StageRecord
from harness.model.settings import CaseSettings
from harness.model.verdicts import NUMBER_KINDS
from harness.pipeline.export import axes_of
from harness.project.load import Project
from harness.text import decode_output, split_lines


class Snapshot(NamedTuple):
    """A case's cells by key. `commit` is None for the working tree."""

    commit: Commit | None
    cells: dict[str, Evidence]


def history_of(project: Project, case: str, name: str) -> History:
    """`name` is looked for among each kind in turn. Values are read with today's labels."""
    notes = ["this clone is shallow, so earlier steps are missing"] if is_shallow(project.root) else []
    snapshots = list(_snapshots(project, case, notes))
    if not any(snapshot.cells for snapshot in snapshots):
        if case in project.cases:
            raise UsageError(f"{case} has never been recorded", "record it, and commit evidence/")
        raise UsageError(f"there is no case {case!r}", perhaps(case, project.cases))
    settings = project.cases.get(case) or CaseSettings()
    known: set[str] = set()
    for kind in NUMBER_KINDS:
        series: dict[SeriesKey, list[Recording]] = defaultdict(list)
        for position, key, evidence, record in _recordings(snapshots, kind):
            for number in numbers_of(kind, evidence, settings):
                known.add(number.full_name)
                if number.full_name == name and all(map(math.isfinite, number.samples)):
                    steps = series[_subject(key, number)]
                    causes = _causes(steps[-1].record, record) if steps else []
                    commit = snapshots[position].commit
                    steps.append(Recording(position, commit, record, number.unit, number.samples, causes))
        if series:
            return History(case, name, kind, dict(series), notes)
    if name in known:
        raise UsageError(f"{name} of {case} was never a finite number")
    raise UsageError(f"the evidence of {case} has no value, metric or resource {name!r}", perhaps(name, known))


def _snapshots(project: Project, case: str, notes: list[str]) -> Iterator[Snapshot]:
    store = EvidenceStore(project.root)
    for commit, name in _commits(project.root, [*store.former_names(case), case]):
        try:
            cells = evidence_at(project.root, commit.hash, case=name)
            yield Snapshot(commit, {case + key.removeprefix(name): evidence for key, evidence in cells.items()})
        except UsageError as error:
            notes.append(f"commit {commit.short} is left out: {error.cause}")
    yield Snapshot(None, {key: store.read(key) for key in store.keys() if axes_of(key)[0] == case})  # noqa: SIM118


def _commits(root: Path, names: Sequence[str]) -> list[tuple[Commit, str]]:
    """Each with the name that the case had then. Other cases may have had those names, before it or since."""
    found: list[tuple[Commit, str]] = []
    for index, name in reversed(list(enumerate(names))):
        commits = takewhile(lambda commit: commit not in dict(found), commits_of(root, name))
        found[:0] = [(each, name) for each in commits if not index or _former_names(root, each, name) == names[:index]]
    return found


def _former_names(root: Path, commit: Commit, case: str) -> list[str]:
    with suppress(UsageError):
        return split_lines(decode_output(git(root, "show", f"{commit.hash}:./{EVIDENCE_FOLDER}/{case}/{FORMER_NAMES}")))
    return []


def _recordings(snapshots: Sequence[Snapshot], kind: str) -> Iterator[tuple[int, str, Evidence, StageRecord]]:
    """Each cell at every commit that changed the stage which holds this kind of number."""
    last: dict[str, StageRecord] = {}
    for position, snapshot in enumerate(snapshots):
        for key, evidence in snapshot.cells.items():
            record = evidence.get(NUMBER_KINDS[kind])
            if record and record != last.get(key):
                last[key] = record
                yield position, key, evidence, record


def _subject(key: str, number: Number) -> SeriesKey:
    _, target, toolkit = axes_of(key)
    return SeriesKey(target, toolkit, number.kernel, number.launch, number.arch)


def _causes(before: StageRecord, now: StageRecord) -> list[str]:
    old, new = before.provenance, now.provenance
    causes = provenance_differences(old, new) + differences_since(before, now.inputs)
    if old.imported != new.imported:
        causes.append("imported from the author's transcript" if new.imported else "observed, and no longer imported")
    elif old.gpu and new.gpu and old.gpu.uuid_hash != new.gpu.uuid_hash:
        causes.append("another card")
    return causes
