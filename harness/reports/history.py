"""One quantity of a case through the git history of its evidence."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct, field

from harness.errors import UsageError, perhaps
from harness.evidence.git import Commit, case_at, commits_of, is_shallow
from harness.evidence.store import EvidenceStore
from harness.judge.causes import input_differences, provenance_differences
from harness.model.records import Evidence, StageRecord
from harness.model.settings import CaseSettings
from harness.project.load import Project
from harness.reports.table import KINDS, Quantity, axes_of


class Snapshot(NamedTuple):
    """A case's cells by key. `commit` is None for the working tree."""

    commit: Commit | None
    cells: dict[str, Evidence]


class Subject(NamedTuple):
    """What one line of a history follows."""

    target: str | None
    toolkit: str | None
    kernel: str | None
    launch: int | None
    arch: str | None


class Step(Struct, frozen=True):
    """One recording. `position` orders the steps of all series; `causes` are what differs from the one before."""

    position: int
    commit: Commit | None
    record: StageRecord
    unit: str
    samples: Sequence[float]
    causes: list[str]


class History(Struct):
    case: str
    name: str
    kind: str
    series: dict[Subject, list[Step]]
    notes: list[str] = field(default_factory=list)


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
    for kind in KINDS:
        series: dict[Subject, list[Step]] = defaultdict(list)
        for position, key, evidence, record in _recordings(snapshots, kind):
            for quantity in KINDS[kind].quantities(evidence, settings):
                known.add(quantity.name)
                if quantity.name == name and all(map(math.isfinite, quantity.samples)):
                    steps = series[_subject(key, quantity)]
                    causes = _causes(steps[-1].record, record) if steps else []
                    commit = snapshots[position].commit
                    steps.append(Step(position, commit, record, quantity.unit, quantity.samples, causes))
        if series:
            return History(case, name, kind, dict(series), notes)
    if name in known:
        raise UsageError(f"{name} of {case} was never a finite number")
    raise UsageError(f"the evidence of {case} has no value, metric or resource {name!r}", perhaps(name, known))


def _snapshots(project: Project, case: str, notes: list[str]) -> Iterator[Snapshot]:
    for commit in commits_of(project.root, case):
        try:
            yield Snapshot(commit, case_at(project.root, commit.hash, case))
        except UsageError as error:
            notes.append(f"commit {commit.short} is left out: {error.cause}")
    store = EvidenceStore(project.root)
    yield Snapshot(None, {key: store.read(key) for key in store.keys() if axes_of(key)[0] == case})  # noqa: SIM118


def _recordings(snapshots: Sequence[Snapshot], kind: str) -> Iterator[tuple[int, str, Evidence, StageRecord]]:
    """Each cell whenever the stage that holds this kind is not what it was."""
    last: dict[str, StageRecord] = {}
    for position, snapshot in enumerate(snapshots):
        for key, evidence in snapshot.cells.items():
            record = evidence.get(KINDS[kind].stage)
            if record and record != last.get(key):
                last[key] = record
                yield position, key, evidence, record


def _subject(key: str, quantity: Quantity) -> Subject:
    _, target, toolkit = axes_of(key)
    return Subject(target, toolkit, quantity.kernel, quantity.launch, quantity.arch)


def _causes(before: StageRecord, now: StageRecord) -> list[str]:
    old, new = before.provenance, now.provenance
    causes = provenance_differences(old, new) + input_differences(before.inputs, now.inputs)
    if old.gpu and new.gpu and old.gpu.uuid_hash != new.gpu.uuid_hash:
        causes.append("another card")
    return causes
