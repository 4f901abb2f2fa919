"""What `fix` changed, what it proved and did not, and what it leaves to a person."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from harness.errors import ExitStatus
from harness.model.milestones import passed
from harness.model.results import CellResult
from harness.model.verdicts import RUN_STAGES, Stage, Verdict
from harness.release.causes import toolkit_of
from harness.release.fix.edits import Edit, start_of
from harness.release.fix.search import Search, device_changes
from harness.text import count, in_words, visible

_MOST_NAMED = 3
_BARE_RETURNS = "this file has lines that end in CR alone; convert them to LF or CRLF so that `fix` can edit it"


class SummaryItem(Struct, kw_only=True):
    """An edit, or a failure that stays. `detail` is why an edit was left out, or what to do about a failure."""

    file: str | None
    lines: list[int]
    rule: str | None
    title: str
    detail: str = ""

    def __str__(self) -> str:
        place = ":".join(filter(None, [self.file, ",".join(map(str, self.lines))]))
        return f"{place}: {self.title}" if place else self.title


class Summary(Struct, kw_only=True):
    edits: list[SummaryItem]
    proven: list[str]
    not_proven: list[str]
    left_out: list[SummaryItem]
    still_broken: list[SummaryItem]


def summarise(search: Search, limits: Sequence[str], why_not_run: str, uncompiled: list[str]) -> Summary:
    """`limits` say what the command line left out of the proof."""
    touched = [result for result in search.patched.values() if search.touching(result.cell.case.name)]
    not_proven = list(_unbuilt(search.patched.values())) if search.patched else ["anything, since no case is compiled"]
    if search.edits:
        not_proven += [*_not_proven(search, touched, why_not_run), *limits]
    if uncompiled:
        not_proven.append(f"anything about {_listed(uncompiled, 'source')}, which no case compiles")
    return Summary(
        edits=sorted((_entry(search, edit) for edit in search.edits), key=lambda entry: (entry.file, entry.lines)),
        proven=list(_proven(search, touched)),
        not_proven=not_proven,
        left_out=[_entry(search, edit, reason) for edit, reason in search.left_out],
        still_broken=_still_broken(search),
    )


def status_of(search: Search, summary: Summary) -> ExitStatus:
    if summary.still_broken or any(edit.retargets for edit, _ in search.left_out):
        return ExitStatus.PROBLEM
    results = [*search.patched.values(), *search.ran.values()]
    is_whole = any(each.observed.build for each in results) and all(
        each.verdict is not Verdict.INCOMPLETE for each in results
    )
    return ExitStatus.OK if is_whole else ExitStatus.INCOMPLETE


def render(summary: Summary, last_line: str) -> str:
    def detailed(entries: Iterable[SummaryItem]) -> list[str]:
        return [line for entry in entries for line in (str(entry), *([f"  {entry.detail}"] if entry.detail else []))]

    sections = {
        "Edits": detailed(summary.edits),
        "Proven": summary.proven,
        "Not proven": summary.not_proven,
        "Left out": detailed(summary.left_out),
        "Still broken, and needs your decision": detailed(summary.still_broken),
    }
    blocks = [[title, *(f"  {line}" for line in lines)] for title, lines in sections.items() if lines]
    return "\n\n".join(
        "\n".join(visible(line.replace("\n", " ")) for line in block) for block in [*blocks, [last_line]]
    )


def _entry(search: Search, edit: Edit, detail: str = "") -> SummaryItem:
    text = search.checkout.text(edit.unit)
    lines = sorted({text.count("\n", 0, start_of(site)) + 1 for site in edit.sites})
    title = edit.title if edit.name in edit.title else f"{edit.title} ({edit.name})"
    return SummaryItem(file=edit.unit, lines=lines, rule=edit.rule, title=title, detail=detail)


def _listed(names: list[str], noun: str) -> str:
    return in_words(names) if len(names) <= _MOST_NAMED else count(len(names), noun)


def _cases(results: Iterable[CellResult]) -> str:
    return _listed(list(dict.fromkeys(result.cell.case.name for result in results)), "case")


def _by_toolkit(results: Iterable[CellResult]) -> str:
    groups = defaultdict(list)
    for result in results:
        groups[toolkit_of(result)].append(result)
    return "; ".join(f"{_cases(group)} with {toolkit}" for toolkit, group in groups.items())


def _line(claim: str, results: Iterable[CellResult]) -> list[str]:
    return [f"{claim}: {where}"] if (where := _by_toolkit(results)) else []


def _is_compared(search: Search, result: CellResult) -> bool:
    return bool(result.observed.inspect and search.reference[result.cell.key].observed.inspect)


def _was_rerun(search: Search, key: str, stage: Stage) -> bool:
    return key in search.recorded and passed(search.recorded[key], stage) and passed(search.ran[key], stage)


def _proven(search: Search, touched: Sequence[CellResult]) -> Iterator[str]:
    broken = {
        (each.cell.case.name, toolkit_of(each)) for each in search.patched.values() if each.verdict is Verdict.FAILED
    }
    built = [each for each in search.patched.values() if passed(each, Stage.BUILD)]
    tree = "the patched tree" if search.edits else "the tree"
    yield from _line(
        f"{tree} builds", (each for each in built if (each.cell.case.name, toolkit_of(each)) not in broken)
    )
    compared = [each for each in touched if _is_compared(search, each)]
    adjusted = [each for each in compared if device_changes(search.original[each.cell.key], each)]
    yield from _line("the device code is the original's", (each for each in compared if each not in adjusted))
    yield from _line("the device code is the original's, given the same architectures and line numbers", adjusted)
    for stage in RUN_STAGES:
        same = (each for each in touched if _was_rerun(search, each.cell.key, stage))
        yield from _line(f"the {stage} stage agrees with the original's", same)
    fresh = (each for key, each in search.ran.items() if key not in search.recorded and passed(each, Stage.RUN))
    yield from _line("it runs, with no original to compare", fresh)


def _unbuilt(results: Iterable[CellResult]) -> Iterator[str]:
    groups = defaultdict(list)
    for result in results:
        for stage in (Stage.BUILD, Stage.INSPECT):
            outcome = result.stages[stage]
            if outcome.verdict is Verdict.INCOMPLETE or (outcome.verdict is Verdict.SKIPPED and stage is Stage.BUILD):
                groups[stage, outcome.reason].append(result)
                break
    for (stage, reason), group in groups.items():
        yield from _line(f"no {stage} stage, since {reason}", group)


def _not_proven(search: Search, touched: Sequence[CellResult], why_not_run: str) -> Iterator[str]:
    failing = (each for each in touched if each.verdict is Verdict.FAILED)
    yield from _line("that the edits build where other errors remain", failing)
    compared = {each.cell.case.name for each in touched if _is_compared(search, each)}
    if alone := _cases(each for each in touched if each.cell.case.name not in compared):
        yield f"that device code and results are unchanged, because no toolkit builds the original: {alone}"
    unrun = defaultdict(list)
    for result in touched:
        key = result.cell.key
        both_build = passed(result, Stage.BUILD) and passed(search.original[key], Stage.BUILD)
        if both_build and not _was_rerun(search, key, Stage.RUN):
            outcomes = [
                checked[key].stages.get(Stage.RUN) for checked in (search.recorded, search.ran) if key in checked
            ]
            reasons = (each.reason for each in outcomes if each and each.verdict not in (Verdict.NEW, Verdict.SAME))
            unrun[next(reasons, why_not_run)].append(result)
    for reason, group in unrun.items():
        yield from _line(f"that results and traces are the original's ({reason})", group)
    used = {edit for result in touched for edit in search.touching(result.cell.case.name)}
    if unused := sorted({edit.unit for edit in search.edits if edit not in used}):
        yield f"that the commands in {in_words(unused)} work, since no case runs them"
    if any(edit.retargets for edit in search.edits):
        yield "that you can do without the dropped architectures: older toolkits no longer build for them either"


def _still_broken(search: Search) -> list[SummaryItem]:
    groups = defaultdict(list)
    for failure in search.failures:
        found = failure.diagnosis
        unit = search.checkout.editable(found.file or "") if found.fixable else None
        obstacle = _BARE_RETURNS if unit and re.search(r"\r(?!\n)", search.checkout.text(unit)) else ""
        advice = "; ".join(filter(None, (found.replacement, found.history, obstacle)))
        groups[found.file, found.line, found.rule, found.title, advice].append(failure.result)
    for result in search.ran.values():
        for stage in RUN_STAGES:
            if (outcome := result.stages.get(stage)) and outcome.verdict is Verdict.FAILED:
                groups[None, None, None, f"the {stage} stage fails: {outcome.reason}", ""].append(result)
    return [
        SummaryItem(
            file=file,
            lines=[line] if line else [],
            rule=rule,
            title=f"{title} ({_by_toolkit(results)})",
            detail=advice,
        )
        for (file, line, rule, title, advice), results in groups.items()
    ]
