"""Keeping an author's own transcripts as a cell's baseline, with what the author states about them."""

import datetime
import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from harness.adopt.transcripts import KeptFile, read_kept_file
from harness.errors import UsageError
from harness.evidence.store import EvidenceStore
from harness.files import cache_folder, read_text
from harness.judge.cell import has_failed, judge_cell
from harness.judge.observation import Observation
from harness.machine.launch import scrubber
from harness.model.cell import Cell, axis_names
from harness.model.records import Evidence, GpuIdentity, Inputs, Provenance, Run, Sample
from harness.model.results import CellResult
from harness.model.scope import applies
from harness.model.verdicts import Stage
from harness.project.axes import targets_of
from harness.project.load import Project
from harness.project.selection import Selection, plan
from harness.readers.source import SOURCE_AND_HEADER_SUFFIXES
from harness.readers.statements import RunStatement, read_statements
from harness.stages.building.builders import builder_for
from harness.stages.building.mirror import project_files
from harness.stages.inputs import build_inputs, data_files, fingerprint, run_inputs
from harness.text import in_words, split_lines

_DAY_FORMATS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%b %d %Y")
_MONTH_FORMATS = ("%Y %m", "%b %Y")


class StatedOptions(NamedTuple):
    """What the command line states. It outweighs any comment."""

    gpu: str | None = None
    driver: str | None = None
    date: str | None = None


class StatedInFile(NamedTuple):
    file: str
    statement: RunStatement

    @property
    def place(self) -> str:
        return f"{self.file}:{self.statement.line}"


class Import(NamedTuple):
    """`result` holds the transcripts to the case's claims and expectations. One that shows a failure is not stored."""

    result: CellResult
    run: Run
    files: list[KeptFile]
    stated: StatedInFile | None
    stored: bool


def import_transcripts(
    project: Project, selection: Selection, names: Sequence[str], given: StatedOptions, *, force: bool
) -> Import:
    cells = plan(project, selection)
    case = cells[0].case
    if len(cases := axis_names(cells)["case"]) > 1:
        raise UsageError(f"{selection.cases[0]!r} selects {len(cases)} cases", f"name one of {', '.join(cases[:10])}")
    if not case.runs:
        raise UsageError(f"case {case.name} is only built, so it prints nothing", "remove its `run = false`")
    files = [read_kept_file(name, case, project.cases.values()) for name in dict.fromkeys(names)]
    statements = list(_statements(project, cells[0], files))
    cell = _one_cell(cells, statements, given)
    stated = _statement_for(cell, statements, given)
    store = EvidenceStore(project.root)
    with store.writing():
        stored = store.read(cell.key)
        if stored.run and not stored.run.provenance.imported and not force:
            raise UsageError(
                f"{cell.title} has a run that was observed on {stored.run.provenance.date}, so nothing was imported",
                "to replace it with the transcript, pass --force",
            )
        inputs = _inputs(project, cell, stored)
        run = Run(
            samples=[_completed(sample, cell, project.root) for file in files for sample in file.samples],
            inputs=inputs,
            fingerprint=fingerprint(inputs),
            provenance=_provenance(cell, stated, given),
        )
        seen = Observation(cell=cell, observed=replace(stored, run=run))
        result, is_sound = judge_cell(seen), not has_failed(seen, Stage.RUN)
        if is_sound:
            store.update(cell.key, {Stage.RUN: result.observed.run})
    return Import(result, run, files, stated, is_sound)


def _statements(project: Project, cell: Cell, files: Sequence[KeptFile]) -> Iterator[StatedInFile]:
    """The nearest to the output come first: the transcripts', the sources', and then a README's beside those."""
    builder = builder_for(cell.case)
    sources = builder.source_files() or [
        name for name in _sources(project, cell) if Path(name).stem == builder.program_name()
    ]
    readmes = [posixpath.normpath(f"{folder}/README.md") for folder in sorted(builder.source_folders())]
    texts = {file.name: file.text for file in files} | {
        name: split_lines(read_text(project.root / name))
        for name in (*sources, *readmes)
        if len(name) < 256 and (project.root / name).is_file()
    }
    return (StatedInFile(name, statement) for name, text in texts.items() for statement in read_statements(text))


def _suits(cell: Cell, gpu: str) -> bool:
    """`RTX4090` is an RTX 4090."""
    if (target := cell.target) is None:
        return True
    spellings = (target.gpu.replace(" ", space) for space in (" ", "", "-"))
    return any(targets_of(gpu, target.arch, [replace(target, gpu=name)]) for name in spellings)


def _one_cell(cells: Sequence[Cell], statements: Sequence[StatedInFile], given: StatedOptions) -> Cell:
    """What the command line leaves open, the author's statement may settle."""
    gpus = [given.gpu] if given.gpu else [each.statement.gpu for each in statements]
    cells = [cell for cell in cells if any(_suits(cell, gpu) for gpu in gpus)] or cells
    versions = {each.statement.cuda for each in statements if _suits(cells[0], each.statement.gpu)} - {None}
    if len({cell.target for cell in cells}) == 1:
        cells = [cell for cell in cells if cell.toolkit and cell.toolkit.version in versions] or cells
    if choices := [f"--{axis} ({', '.join(names)})" for axis, names in axis_names(cells).items() if len(names) > 1]:
        raise UsageError("a transcript belongs to one target and one toolkit", f"choose with {in_words(choices)}")
    return cells[0]


def _statement_for(cell: Cell, statements: Sequence[StatedInFile], given: StatedOptions) -> StatedInFile | None:
    suited = [each for each in statements if _suits(cell, each.statement.gpu)]
    stated = reduce(_joined, suited) if suited else None
    target = cell.target.name if cell.target else ""
    if given.gpu and not _suits(cell, given.gpu):
        raise UsageError(f"--gpu is {given.gpu}, which is not the target {target}", "choose that GPU's --target")
    if statements and not stated and not given.gpu:
        raise UsageError(
            f"{statements[0].place} says that it was run on {statements[0].statement.gpu}, but the target is {target}",
            "choose that GPU's --target; if the transcript is of another run, name its GPU with --gpu",
        )
    return stated


def _joined(first: StatedInFile, second: StatedInFile) -> StatedInFile:
    """A program may print only its GPU. A statement that differs in anything is of another run, and adds nothing."""
    old, new = first.statement, second.statement
    short, long = sorted((old.gpu, new.gpu), key=len)
    pairs = list(zip(old[2:], new[2:], strict=True))
    is_same_gpu = set(re.findall(r"\w+", short.lower())) <= {"nvidia", *re.findall(r"\w+", long.lower())}
    if not is_same_gpu or any(a and b and a != b for a, b in pairs):
        return first
    nearest = first if any(old[2:]) else second
    return StatedInFile(nearest.file, RunStatement(nearest.statement.line, long, *(a or b for a, b in pairs)))


def _provenance(cell: Cell, stated: StatedInFile | None, given: StatedOptions) -> Provenance:
    said = stated.statement if stated else RunStatement(0, "", None, None, None)
    target, date = cell.target, given.date or said.date
    product = given.gpu or said.gpu or (target and cell.case.gpu and (target.gpu or target.name))
    return Provenance(
        date=_iso_date(date, "--date" if given.date or not stated else stated.place) if date else "",
        cuda=said.cuda or (cell.toolkit.version if cell.toolkit else None),
        gpu=GpuIdentity(product=product, arch=target.arch if target else "", multiprocessors=0, uuid_hash="")
        if product
        else None,
        driver=given.driver or said.driver,
        imported=True,
    )


def _iso_date(text: str, place: str) -> str:
    dates = possible_dates(text)
    if len(dates) != 1:
        fault = f"may be {' or '.join(dates)}" if dates else "cannot be read"
        raise UsageError(f"{place}: the date {text} {fault}", "give it as --date YYYY-MM-DD")
    return dates[0]


def possible_dates(text: str) -> list[str]:
    """In ISO form. 03/04/2026 has two, and what is no date has none."""
    words = " ".join(word[:3] if word.isalpha() else word for word in re.findall(r"\d+|[A-Za-z]{3,}", text))
    dates = []
    for form in (*_DAY_FORMATS, *_MONTH_FORMATS):
        with suppress(ValueError):
            date = datetime.datetime.strptime(words, form).replace(tzinfo=datetime.UTC).date().isoformat()
            dates.append(date if form in _DAY_FORMATS else date[:7])
    return list(dict.fromkeys(dates))


def _completed(sample: Sample, cell: Cell, root: Path) -> Sample:
    """A transcript does not say how the program ended, so it is taken to have ended as the case says."""
    scrub = scrubber({root: "<project>"})
    sample = replace(sample, stdout=list(map(scrub, sample.stdout)))
    for each in cell.case.expect:
        if Stage(each.stage) is Stage.RUN and applies(each, cell) and (each.signal or each.exit is not None):
            return replace(sample, exit=each.exit, signal=each.signal)
    return sample


def _inputs(project: Project, cell: Cell, stored: Evidence) -> Inputs:
    """Those of today, so that a later edit makes the transcript stale. Nothing is built to find the headers."""
    files = {*_sources(project, cell), *(stored.build.inputs.files if stored.build else ())}
    built = build_inputs(project.root, cell, files) if cell.toolkit else None
    return run_inputs(project.root, cell.case, built, data_files(project.root, cell.case))


def _sources(project: Project, cell: Cell) -> list[str]:
    if not builder_for(cell.case).compiles:
        return []
    names = (
        name for name in project_files(project.root, cache_folder()) if Path(name).suffix in SOURCE_AND_HEADER_SUFFIXES
    )
    return sorted(builder_for(cell.case).may_compile(project.root, names))
