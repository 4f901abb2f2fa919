"""The regions that show what a run did: `transcript`, `command` and `claims`."""

import math
import re
from collections.abc import Mapping, Sequence
from statistics import median

from msgspec.structs import replace

from harness.errors import UsageError
from harness.evidence.codec import transcript_of
from harness.judge.claims import check_claims
from harness.judge.output.rows import collapse_spaces
from harness.model.records import Run
from harness.model.results import ClaimResult
from harness.model.scope import claims_for, features_in
from harness.model.settings import Claim
from harness.model.verdicts import Stage
from harness.pages.markup import code, fenced, plain
from harness.pages.page import is_mdx
from harness.pages.reference import Recorded, Reference, caption, framed
from harness.stages.registry import stages_of
from harness.text import count, split_lines


def transcript(reference: Reference) -> list[str]:
    recorded = reference.one_cell(Stage.RUN)
    build, run = recorded.evidence.build, typical_run(recorded)
    if run:
        lines = split_lines(transcript_of(run))
        shown = excerpt(lines, reference.options)
        if any(re.search(r"\.\w+\W+(?:line )?\d", line) for line in shown):
            reference.check_error_lines(recorded.evidence.run or run)
        words = _run_in_words(
            run, "Part of the output of" if shown != lines else "Output of" if lines else "No output from"
        )
        return framed(recorded, [Stage.RUN], fenced(shown) if shown else [], caption(words, run))
    if build and build.expected:
        reference.check_error_lines(build)
        errors = fenced(recorded.at_todays_paths(str(error)) for error in build.errors)
        return framed(recorded, [Stage.BUILD], errors, caption("The build fails, as it is meant to,", build))
    return reference.absent(Stage.RUN)


def typical_run(recorded: Recorded) -> Run | None:
    """With only the sample that is nearest the medians of the named values, which are what a page's prose quotes."""
    if (run := recorded.evidence.run) is None:
        return None
    numbers = [each for each in recorded.numbers("value") if len(set(each.samples)) > 1] or recorded.numbers(
        "measurement"
    )
    series = [(each.samples, median(each.samples)) for each in numbers if len(each.samples) == len(run.samples)]
    distances = [
        sum(abs(samples[index] / middle - 1) for samples, middle in series if middle and math.isfinite(middle))
        for index in range(len(run.samples))
    ]
    return replace(run, samples=[run.samples[distances.index(min(distances))]])


def excerpt(lines: list[str], options: Mapping[str, str]) -> list[str]:
    """`from` and `to` are words in the first and the last line, and `lines` gives those by number."""
    if "lines" in options:
        if options.keys() & {"from", "to"}:
            raise UsageError("lines= cannot go with from= or to=", "keep one way to choose the lines")
        span = re.fullmatch(r"(\d{1,9})(?:[-–](\d{1,9}))?", options["lines"])
        if not span or not 1 <= int(span[1]) <= int(span[2] or span[1]) <= len(lines):
            cause = f"lines={options['lines']} is no part of a text of {count(len(lines), 'line')}"
            raise UsageError(cause, "give the first and the last, as in lines=2-5")
        return lines[int(span[1]) - 1 : int(span[2] or span[1])]
    start = line_with(options["from"], lines, 0) if "from" in options else 0
    return lines[start : line_with(options["to"], lines, start) + 1 if "to" in options else None]


def line_with(words: str, lines: Sequence[str], start: int) -> int:
    """The index of the first line from `start` on that has the words, however they are spaced."""
    for index in range(start, len(lines)):
        if collapse_spaces(words) in collapse_spaces(lines[index]):
            return index
    where = f" from line {start + 1} on" if start else ""
    raise UsageError(f"no line{where} has {words!r}", "give words that were recorded")


def command(reference: Reference) -> list[str]:
    """The compile command; for a case with nothing to build, the one that ran."""
    recorded = reference.one_cell(Stage.BUILD)
    stage = Stage.BUILD if Stage.BUILD in stages_of(recorded.cell.case) else Stage.RUN
    if (record := recorded.evidence.get(stage)) is None or record.provenance.imported:
        return reference.absent(stage)
    return framed(recorded, [stage], fenced(map(recorded.at_todays_paths, record.provenance.commands), "sh"))


def _run_in_words(run: Run, opening: str) -> str:
    sample = run.samples[0]
    program = " ".join(map(code, run.provenance.commands)) or "the program"
    words = f"{opening} {program}"
    if sample.exit == 0:
        return words
    ending = plain(sample.signal or f"exit status {sample.exit}")
    return f"{words}, which ends with {ending}{' as it is meant to' if run.expected else ''},"


def claims(reference: Reference) -> list[str]:
    recorded = reference.one_cell(Stage.RUN)
    cell, evidence = recorded.cell, recorded.evidence
    if not cell.case.claims:
        raise UsageError(f"case {cell.case.name} has no claims", "give it a `claims` table")
    made = claims_for(cell, evidence.build.provenance.cuda if evidence.build else None)
    results = check_claims(made, cell.case, evidence, cell.target.arch if cell.target else None)
    if not results:
        return [f"*No claim applies to {plain(cell.title)}.*"]
    items = [line for result in results for line in _item(result, made[result.sentence], reference)]
    source = ", from the author's imported transcript" if evidence.run and evidence.run.provenance.imported else ""
    return framed(recorded, [result.stage for result in results], [f"Claims for {plain(cell.title)}{source}:"], items)


def _item(result: ClaimResult, claim: Claim, reference: Reference) -> list[str]:
    features = ", ".join(sorted(features_in(claim.needs)))
    if result.holds is None:
        outcome, detail = "Not checked", f"needs a recorded {result.stage} stage"
    elif features and not result.holds:
        # Evidence does not say which features its GPU had.
        outcome, detail = "Not shown", f"needs {features}; recorded: {code(result.numbers)}"
    else:
        outcome, detail = "Holds" if result.holds else "Broken", f"with {code(result.numbers)}"
    reference.faults += [f'the broken claim "{result.sentence}"'] * (outcome == "Broken")
    line_break = "<br />" if is_mdx(reference.page) else "<br>"
    return [f"- **{outcome}:** {plain(result.sentence)}{line_break}", f"  {code(result.check)} {detail}"]
