"""One quantity of a case through the git history of its evidence, as steps, as text and as flat rows."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from statistics import median
from typing import NamedTuple

from msgspec import Struct, field

from harness.errors import UsageError, perhaps
from harness.evidence.git import Commit, case_at, commits_of, is_shallow
from harness.evidence.store import EvidenceStore
from harness.judge.causes import differences_since, provenance_differences
from harness.model.records import Evidence, StageRecord
from harness.model.settings import CaseSettings
from harness.project.load import Project
from harness.readers.kernel_names import short_name
from harness.reports.quantities import scale_for
from harness.reports.table import KINDS, Quantity, axes_of
from harness.text import shorten, visible

UNCOMMITTED = "uncommitted"
_HEADINGS = ("commit", "recorded", "median", "range", "change", "driver", "compiler", "since the step before")
_ALIGNMENT = ("left", "left", "right", "right", "right", "left", "left", "left")


class Snapshot(NamedTuple):
    """A case's cells by key. `commit` is None for the working tree."""

    commit: Commit | None
    cells: dict[str, Evidence]


class SeriesKey(NamedTuple):
    """What one line of a history follows."""

    target: str | None
    toolkit: str | None
    kernel: str | None
    launch: int | None
    arch: str | None


class Recording(Struct, frozen=True):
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
    series: dict[SeriesKey, list[Recording]]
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
        series: dict[SeriesKey, list[Recording]] = defaultdict(list)
        for position, key, evidence, record in _recordings(snapshots, kind):
            for quantity in KINDS[kind].quantities(evidence, settings):
                known.add(quantity.name)
                if quantity.name == name and all(map(math.isfinite, quantity.samples)):
                    steps = series[_subject(key, quantity)]
                    causes = _causes(steps[-1].record, record) if steps else []
                    commit = snapshots[position].commit
                    steps.append(Recording(position, commit, record, quantity.unit, quantity.samples, causes))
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
    """Each cell at every commit that changed the stage which holds this kind of number."""
    last: dict[str, StageRecord] = {}
    for position, snapshot in enumerate(snapshots):
        for key, evidence in snapshot.cells.items():
            record = evidence.get(KINDS[kind].stage)
            if record and record != last.get(key):
                last[key] = record
                yield position, key, evidence, record


def _subject(key: str, quantity: Quantity) -> SeriesKey:
    _, target, toolkit = axes_of(key)
    return SeriesKey(target, toolkit, quantity.kernel, quantity.launch, quantity.arch)


def _causes(before: StageRecord, now: StageRecord) -> list[str]:
    old, new = before.provenance, now.provenance
    causes = provenance_differences(old, new) + differences_since(before, now.inputs)
    if old.imported != new.imported:
        causes.append("imported from the author's transcript" if new.imported else "observed, and no longer imported")
    elif old.gpu and new.gpu and old.gpu.uuid_hash != new.gpu.uuid_hash:
        causes.append("another card")
    return causes


def series_title(subject: SeriesKey, others: Collection[SeriesKey]) -> str:
    """The cell and the kernel, with only as much detail as is needed to tell it from the others."""
    parts = [subject.target, subject.toolkit]
    if subject.kernel:
        short = short_name(subject.kernel)
        overloads = {other.kernel for other in others if other.kernel and short_name(other.kernel) == short}
        parts.append(short if len(overloads) == 1 else subject.kernel)
    if any(other.launch for other in others):
        parts.append(f"launch {subject.launch}")
    if len({other.arch for other in others if other.target == subject.target}) > 1:
        parts.append(subject.arch)
    return " · ".join(filter(None, parts))


def commit_name(step: Recording) -> str:
    return step.commit.short if step.commit else UNCOMMITTED


def history_text(history: History) -> str:
    from tabulate import tabulate

    blocks = []
    for subject, steps in history.series.items():
        title = " · ".join(filter(None, [history.case, series_title(subject, history.series)]))
        rows = [list(map(visible, _cells(step, before))) for before, step in _pairs(steps)]
        table = tabulate(rows, _HEADINGS, disable_numparse=True, colalign=_ALIGNMENT)
        blocks.append(f"{visible(f'{history.name} of {title}')}\n{table}")
    return "\n\n".join([*blocks, *(f"note: {visible(note)}" for note in history.notes)])


def history_rows(history: History) -> list[dict[str, object]]:
    return [
        {
            "case": history.case,
            **subject._asdict(),
            "kind": history.kind,
            "name": history.name,
            "commit": step.commit.hash if step.commit else None,
            "subject": step.commit.subject if step.commit else None,
            "date": made.date,
            "median": median(step.samples),
            "low": min(step.samples),
            "high": max(step.samples),
            "unit": step.unit,
            "samples": len(step.samples),
            "change": _change(step, before),
            "gpu": made.gpu.product if made.gpu else None,
            "driver": made.driver,
            "compiler": made.compiler,
            "cause": "; ".join(step.causes),
            "imported": made.imported,
        }
        for subject, steps in history.series.items()
        for before, step in _pairs(steps)
        for made in [step.record.provenance]
    ]


def _pairs(steps: Sequence[Recording]) -> Iterator[tuple[Recording | None, Recording]]:
    return zip([None, *steps], steps, strict=False)


def _change(step: Recording, before: Recording | None) -> float | None:
    """Of the median, as a fraction of the one before."""
    if before is None or before.unit != step.unit or not (old := median(before.samples)):
        return None
    return round((median(step.samples) - old) / abs(old), 6)


def _cells(step: Recording, before: Recording | None) -> list[str]:
    middle, low, high = median(step.samples), min(step.samples), max(step.samples)
    scale, change, made = scale_for(middle, step.unit), _change(step, before), step.record.provenance
    return [
        commit_name(step),
        f"{made.date} (imported)".strip() if made.imported else made.date,
        scale.format(middle),
        f"{scale.number(low)} to {scale.number(high)}" if low != high else "",
        "" if change is None else f"{change:+.1%}",
        made.driver or "",
        made.compiler or "",
        shorten("; ".join(step.causes)) or ("nothing else changed" if before else ""),
    ]
