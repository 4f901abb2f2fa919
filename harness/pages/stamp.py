"""The regions that say where a program was seen to work: `stamp` and `grid`."""

import posixpath
from collections.abc import Sequence
from urllib.parse import quote

from harness.evidence.codec import TRANSCRIPT
from harness.files import EVIDENCE_FOLDER
from harness.model.cell import Cell
from harness.model.compatibility import capability
from harness.model.records import Evidence, Provenance
from harness.model.scope import unmet_capability
from harness.model.verdicts import Stage
from harness.pages.markup import code, paragraphs, plain, table
from harness.pages.reference import Recorded, Reference, framed, stale_note
from harness.text import visible

_SITE_FILES = ("mkdocs.y*ml", "_quarto.y*ml", "docusaurus.config.*")


def stamp(reference: Reference) -> list[str]:
    recorded = reference.one_cell(Stage.RUN)
    evidence = recorded.evidence
    if not evidence.records():
        return reference.absent(Stage.RUN)
    reference.lacking = evidence.run is None
    lines = [plain(sentence) for sentence in _sentences(evidence) if sentence]
    if evidence.run:
        path = _transcript_path(recorded)
        link = posixpath.relpath(f"/{path}", posixpath.dirname(f"/{reference.page}"))
        # A site is made of its pages alone, so the link would lead nowhere.
        is_site = any(any(reference.stored.project.root.glob(name)) for name in _SITE_FILES)
        lines.append(f"Transcript: {code(path)}" if is_site else f"Transcript: [{code(path)}]({quote(link)})")
    return framed(recorded, tuple(Stage), lines)


def comment_stamp(reference: Reference) -> list[str]:
    """Always three lines, so that a refresh moves no line number that a program may print."""
    recorded = reference.one_cell(Stage.RUN)
    reference.lacking = recorded.evidence.run is None
    seen, built = _sentences(recorded.evidence)
    lines = [
        ("STALE: the inputs have changed since. " if recorded.stale else "") + seen,
        built or "No build is recorded.",
        f"Transcript: {_transcript_path(recorded) if recorded.evidence.run else 'none'}",
    ]
    # No line ends in a backslash, which would carry a comment on; and none may end a block comment.
    return [" " + visible(line.replace("\n", " ")).replace("*/", "* /") for line in lines]


def _transcript_path(recorded: Recorded) -> str:
    return f"{EVIDENCE_FOLDER}/{recorded.cell.key}/{TRANSCRIPT}"


def _sentences(evidence: Evidence) -> tuple[str, str]:
    """Of the run and of the build."""
    run, build = evidence.run, evidence.build
    seen = "No run is recorded."
    if run and run.provenance.imported:
        seen, run = _statement(run.provenance), None
    elif run:
        verb = "Failed as expected" if run.expected else "Verified"
        seen = f"{verb} on {run.provenance.date}{_machine(run.provenance)}."
    if made := run or build:
        tools = made.provenance
        cuda = f"CUDA {tools.cuda}" if tools.cuda else None
        if toolkit := ", ".join(filter(None, [cuda, tools.compiler, tools.host_compiler])):
            verb = "Failed to build, as expected," if build and build.expected else "Built"
            return seen, f"{verb}{'' if run else f' on {tools.date}'} with {toolkit}."
    return seen, ""


def _statement(stated: Provenance) -> str:
    """In a form that `import` reads again, since this may stand where the author's own words did."""
    parts = [
        stated.date,
        stated.gpu.product if stated.gpu else None,
        stated.driver and f"driver {stated.driver}",
        stated.cuda and f"CUDA {stated.cuda}",
    ]
    return f"Imported, not observed. Verified by the author: {', '.join(filter(None, parts)) or 'no details'}."


def _machine(provenance: Provenance) -> str:
    if (gpu := provenance.gpu) is None:
        return ", with no GPU"
    number = capability(gpu.arch)
    kind = f"compute capability {number[0]}.{number[1]}" if number else gpu.arch
    return f": {gpu.product} ({kind}), driver {provenance.driver}"


def grid(reference: Reference) -> list[str]:
    shown = reference.every_cell()
    entries = {_axes(each.cell): _furthest(each) + (" (**stale**)" if each.stale else "") for each in shown}
    targets = list(dict.fromkeys(target for _, _, target in entries))
    rows = [
        [code(case), plain(toolkit), *(entries.get((case, toolkit, target), "–") for target in targets)]
        for case, toolkit in dict.fromkeys((case, toolkit) for case, toolkit, _ in entries)
    ]
    return paragraphs(table(["Case", "Toolkit", *map(plain, targets)], rows), _expectations(shown), stale_note(shown))


def _expectations(shown: Sequence[Recorded]) -> list[str]:
    """Their words are too long for the table."""
    items = (
        f"- The expected {stage} failure of {code(each.cell.case.name)}: {code(record.expected)}"
        for each in shown
        for stage, record in each.evidence.records().items()
        if record.expected
    )
    return list(dict.fromkeys(items))


def _axes(cell: Cell) -> tuple[str, str, str]:
    toolkit = cell.toolkit.title if cell.toolkit else "none"
    if (target := cell.target) is None:
        return cell.case.name, toolkit, "any machine"
    return cell.case.name, toolkit, target.name if target.name == target.arch else f"{target.name} ({target.arch})"


def _furthest(recorded: Recorded) -> str:
    cell, evidence = recorded.cell, recorded.evidence
    if evidence.run and evidence.run.provenance.imported:
        return "imported; not run"
    for stage, record in evidence.records().items():
        if record.expected:
            return f"{stage} fails, as expected"
    if evidence.run:
        return "runs"
    if evidence.build:
        return "builds; not run"
    need = unmet_capability(cell.case.needs, cell.target.arch) if cell.target else None
    return f"needs {plain(need)}" if need else "not recorded"
