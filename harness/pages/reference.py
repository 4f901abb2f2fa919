"""What a marker refers to: a cell and its evidence, with the captions that say where that is from."""

import posixpath
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from harness.errors import Unavailable, UsageError
from harness.evidence.store import EvidenceStore
from harness.judge.expressions import Expression
from harness.judge.stages import numbers_of
from harness.model.cell import Cell, ToolkitSpec, axis_names
from harness.model.moves import moved_files
from harness.model.numbers import Number
from harness.model.records import Evidence, Run, StageRecord
from harness.model.settings import Case
from harness.model.verdicts import Stage
from harness.pages.markup import paragraphs, plain
from harness.pipeline.error_lines import error_lines
from harness.pipeline.staleness import current_inputs, follow_moves, stale_stages
from harness.project.load import Project
from harness.project.selection import Selection, plan
from harness.stages.building.builders import builder_for
from harness.text import in_words, lazy_regex


@dataclass(frozen=True, eq=False)
class Recorded:
    """A cell with what is stored for it, and why any stage of that is stale."""

    cell: Cell
    evidence: Evidence
    stale: Mapping[Stage, list[str]]
    # Today's name for each file that was moved since.
    moves: Mapping[str, str]

    def at_todays_paths(self, text: str) -> str:
        names = "|".join(map(re.escape, self.moves))
        return re.sub(rf"(?<![\w./-])(?:{names})(?![\w./-])", lambda old: self.moves[old[0]], text) if names else text

    def numbers(self, kind: str) -> list[Number]:
        return numbers_of(kind, self.evidence, self.cell.case)

    def warnings(self, formula: Expression) -> str:
        """What follows a number that was not observed, or not from today's inputs."""
        run = self.evidence.run
        words = ["imported"] * bool(formula.values and run and run.provenance.imported)
        words += ["stale"] * any(stage in self.stale for stage in formula.stages)
        return f" ({', '.join(words)})" if words else ""


@dataclass
class StoredCells:
    """A project's evidence, each cell read once however many markers show it."""

    project: Project
    _read: dict[str, Recorded] = field(default_factory=dict)

    def read(self, cell: Cell) -> Recorded:
        if cell.key not in self._read:
            evidence = EvidenceStore(self.project.root).read(cell.key)
            stale = stale_stages(self.project, cell, evidence) if evidence.records() else {}
            today = current_inputs(self.project, cell, evidence) if evidence.records() else {}
            pairs = ((record.inputs, today.get(stage, record.inputs)) for stage, record in evidence.records().items())
            # What a notebook's cell writes is named like `lesson.ipynb:add.cu`.
            moves = {a.partition(":")[0]: b.partition(":")[0] for pair in pairs for a, b in moved_files(*pair).items()}
            self._read[cell.key] = Recorded(cell, follow_moves(self.project, cell, evidence, today), stale, moves)
        return self._read[cell.key]


@dataclass
class Reference:
    """One marker of the page named `page`. `shown` gathers the cells that it turned out to mean."""

    stored: StoredCells
    page: str
    options: Mapping[str, str]
    # The toolkit to show, where several have recorded what the marker asks for.
    preferred: ToolkitSpec | None = None
    shown: list[Recorded] = field(default_factory=list)
    # What the marker asks for is not recorded.
    lacking: bool = False
    # What the region shows that must not be published.
    faults: list[str] = field(default_factory=list)

    def listed(self, key: str) -> list[str]:
        return [name.strip() for name in self.options.get(key, "").split(",") if name.strip()]

    def every_cell(self) -> list[Recorded]:
        self.shown = self._candidates(self.nearby_cases())
        return self.shown

    def one_cell(self, stage: Stage) -> Recorded:
        """The only cell that suits the marker, or else the only one that has recorded `stage`, or anything."""
        candidates = self._candidates(self._likeliest(self.nearby_cases()))
        having = self.with_one_toolkit([each for each in candidates if each.evidence.get(stage)])
        rivals = candidates if len({each.cell.case.name for each in candidates}) > 1 else having
        if len(rivals) > 1:
            axes = axis_names([each.cell for each in rivals]).items()
            open_axes = [f"{axis}= ({', '.join(names[:10])})" for axis, names in axes if len(names) > 1]
            raise UsageError("this marker could mean several cells", f"add {in_words(open_axes)}")
        self.shown = (having or [each for each in candidates if each.evidence.records()] or candidates)[:1]
        return self.shown[0]

    def with_one_toolkit(self, cells: Sequence[Recorded]) -> list[Recorded]:
        """One for each case and target, unless the marker names its toolkits."""
        chosen: dict[object, Recorded] = {}
        for each in cells:
            key = (each.cell.case.name, each.cell.target, "toolkit" in self.options and each.cell.toolkit)
            if key not in chosen or each.cell.toolkit == self.preferred:
                chosen[key] = each
        return list(chosen.values())

    def check_error_lines(self, record: StageRecord) -> None:
        if record.error_lines and record.error_lines != error_lines(self.stored.project.root, record):
            self.faults.append(f"an error whose line has moved or changed; record {self.shown[0].cell.title} again")

    def absent(self, stage: Stage) -> list[str]:
        self.lacking = True
        return [f"*No {_NOUNS.get(stage, stage)} is recorded for {plain(self.shown[0].cell.title)}.*"]

    def nearby_cases(self) -> list[Case]:
        """The cases that this file is a source of, or else those in its folder, or else all."""
        cases = list(self.stored.project.cases.values())
        folder = posixpath.dirname(self.page) or "."
        own = [case for case in cases if self.page in builder_for(case).source_files()]
        return own or [case for case in cases if folder in {case.folder, *builder_for(case).source_folders()}] or cases

    def _likeliest(self, cases: Sequence[Case]) -> Sequence[Case]:
        page = PurePosixPath(self.page)
        for name in (page.stem, page.parent.name):
            if namesakes := [case for case in cases if case.name == name]:
                return namesakes
        return cases

    def _candidates(self, cases: Sequence[Case]) -> list[Recorded]:
        # A comma before KEY= belongs to the name of a sweep's case.
        named = self.options.get("case")
        names = re.split(r"\s*,\s*+(?![\w-]+=)", named) if named else [case.name for case in cases]
        try:
            cells = plan(self.stored.project, Selection(names, self.listed("toolkit"), self.listed("target")))
        except Unavailable as error:
            raise UsageError(error.cause, error.remedy) from error
        return [self.stored.read(cell) for cell in cells]


_NOUNS = {Stage.INSPECT: "device code", Stage.SANITIZE: "sanitizer run"}
# Each caption, each notice that nothing is recorded, and a stamp's link.
_LAST_LINE = lazy_regex(
    r"\*(?:(?:Output|Part of the output|No output) (?:of|from) (?:`.*|the program.*)"
    r"|The build fails, as it is meant to.*"
    r"|From \d+ runs?\b.*|As reported by .*|Medians (?:from|of \d+ traced) .*|As built\b.*|No kernel has machine code.*"
    r"|No [\w ]+ is recorded for .*|.*\(imported from the author's transcript\))\.\*"
    r"|Transcript: (?:none|\[?`?evidence/.*)"
)


def framed(recorded: Recorded, stages: Collection[Stage], *blocks: Sequence[str]) -> list[str]:
    """The blocks, below a warning if any of the stages that they show is stale."""
    return paragraphs(stale_note([recorded], stages, "this was"), *blocks)


def stale_note(
    shown: Sequence[Recorded], stages: Collection[Stage] = tuple(Stage), what: str = "the marked cells were"
) -> list[str]:
    reasons = dict.fromkeys(reason for each in shown for stage in stages for reason in each.stale.get(stage, ()))
    return [f"> **Stale:** since {what} recorded, {plain('; '.join(reasons))}."] if reasons else []


def is_generated(lines: Sequence[str]) -> bool:
    """Whether a region holds what `docs` once wrote, and so nothing of the author's."""
    last = next(filter(None, reversed(lines)), "")
    return not last or bool(_LAST_LINE.fullmatch(last)) or "No run is recorded." in lines


def caption(what: str, record: StageRecord) -> list[str]:
    """`what` is Markdown."""
    made = record.provenance
    origin = [f"on {made.gpu.product}" if made.gpu else "", f"with CUDA {made.cuda}" if made.cuda else ""]
    origin.append("(seeds pinned)" if isinstance(record, Run) and record.seeds == "pinned" else "")
    origin.append("(imported from the author's transcript)" if made.imported else "")
    return [f"*{' '.join([what, *map(plain, filter(None, origin))]).removesuffix(',')}.*"]
