"""A number's history, as text and as flat rows."""

from collections.abc import Collection, Iterator, Sequence
from statistics import median

from harness.model.history import History, Recording, SeriesKey
from harness.model.quantities import scale_for
from harness.readers.kernel_names import short_name
from harness.text import shorten, text_table, visible

UNCOMMITTED = "uncommitted"
_HEADINGS = ("commit", "recorded", "median", "range", "change", "driver", "compiler", "since the step before")
_ALIGNMENT = ("left", "left", "right", "right", "right", "left", "left", "left")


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
    blocks = []
    for subject, steps in history.series.items():
        title = " · ".join(filter(None, [history.case, series_title(subject, history.series)]))
        table = text_table((_cells(step, before) for before, step in _pairs(steps)), _HEADINGS, _ALIGNMENT)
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
