"""Grades as a table for the teacher, and as a page of plain text for each student."""

from collections.abc import Sequence

from harness.model.grades import Grade
from harness.text import first_few, shorten, text_table, visible

HEADINGS = ("submission", "builds", "correct", "sanitizer clean", "claims", "GPU time", "reason")
_MARKS = {True: "yes", False: "no", None: None}
_CLAIMS = {True: "holds", False: "broken", None: "not checked"}
_FINDINGS_SHOWN = 12


def row_of(grade: Grade) -> list[object]:
    claims = f"{sum(bool(each.holds) for each in grade.claims)} of {len(grade.claims)}" if grade.claims else None
    marks = [_MARKS[grade.builds], {**_MARKS, None: "unknown"}[grade.correct], _MARKS[grade.sanitizer_clean]]
    reason = next((each.message for each in grade.findings if each.verdict), "")
    return [_line(grade.name), *marks, claims, grade.gpu_time, _line(reason)]


def table(grades: Sequence[Grade]) -> str:
    return text_table(map(row_of, grades), HEADINGS)


def feedback(case: str, grade: Grade) -> str:
    lines = [f"{case}: {_line(grade.name)}", ""]
    lines += [f"{heading}: {mark or '-'}" for heading, mark in zip(HEADINGS[1:4], row_of(grade)[1:4], strict=True)]
    lines += [f"GPU time: {grade.gpu_time:g} times the solution's"] if grade.gpu_time else []
    lines += [f'claim "{each.sentence}": {_CLAIMS[each.holds]}' for each in grade.claims]
    found = [f"{each.stage}: {_line(each.message, 600)}" for each in grade.findings if not each.difference]
    return "\n".join([*lines, "", *first_few(found, _FINDINGS_SHOWN, "finding")]).rstrip() + "\n"


def _line(text: str, width: int = 200) -> str:
    """A student's text must not pass for another row."""
    return shorten(visible(" ".join(text.split())), width).encode(errors="backslashreplace").decode()
