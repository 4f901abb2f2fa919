"""What every report calls a cell or a stage. A verdict alone would call a cell that never ran the same."""

from typing import NamedTuple

from harness.model.milestones import Milestone, milestone_of
from harness.model.results import CellResult, CommandPolicy
from harness.model.verdicts import Stage, Verdict

# Each tone has a shape of its own, so that none depends on colour. Summaries count them in this order.
GLYPHS: dict[str, str] = {
    Verdict.FAILED: "✕",
    Verdict.CHANGED: "≠",
    Verdict.INCOMPLETE: "!",
    Verdict.NEW: "+",
    Verdict.DRIFT: "≈",
    Verdict.SAME: "✓",
    "imported": "↓",
    "expected": "⊘",
    "built": "○",
    Verdict.SKIPPED: "–",
}


class Label(NamedTuple):
    """What a cell or a stage is called. `tone` chooses its colour and shape, and is a key of GLYPHS."""

    word: str
    tone: str

    @property
    def glyph(self) -> str:
        return GLYPHS[self.tone]


BUILT_ONLY = Label("built only", "built")
_EXPECTED = Label("failed as expected", "expected")
_IMPORTED = Label("imported", "imported")
NOT_RUN, IMPORTED_BASELINE = "not run", "imported baseline"
_STANDING_TONES = {
    Milestone.BUILD_FAILED: Verdict.FAILED,
    Milestone.EXPECTED: _EXPECTED.tone,
    Milestone.RAN: Verdict.SAME,
    Milestone.BUILT: BUILT_ONLY.tone,
}


def label_of(result: CellResult, policy: CommandPolicy) -> Label:
    """A cell that passed is called the same only if it ran."""
    if policy.across_toolkits:
        standing = milestone_of(result)
        return Label(standing.value, str(_STANDING_TONES.get(standing, standing)))
    if result.verdict is not Verdict.SAME:
        return _plain_label(result.verdict, policy)
    if policy.packs:
        return Label("packed", BUILT_ONLY.tone)
    if result.observed.run and result.observed.run.provenance.imported:
        return _IMPORTED
    if any(record.expected for record in result.observed.records().values()):
        return _EXPECTED
    return _plain_label(Verdict.SAME, policy) if result.ran else BUILT_ONLY


def stage_label(result: CellResult, stage: Stage, policy: CommandPolicy) -> Label:
    """A stage is called the same only if there was a baseline to compare it with."""
    verdict, record = result.stages[stage].verdict, result.observed.get(stage)
    if record and (verdict is Verdict.SAME or (verdict is Verdict.NEW and policy.across_toolkits)):
        if record.provenance.imported:
            return _IMPORTED
        if record.expected:
            return _EXPECTED
        if not policy.from_evidence and result.baseline.get(stage) is None:
            return Label("passed", Verdict.SAME.value)
        if result.baseline.revision:
            return Label("no worse", Verdict.SAME.value)
    return _plain_label(verdict, policy)


def _plain_label(verdict: Verdict, policy: CommandPolicy) -> Label:
    """Stored evidence was compared with nothing, so it cannot be called the same."""
    words = {Verdict.SAME: "recorded", Verdict.SKIPPED: "never recorded"} if policy.from_evidence else {}
    return Label(words.get(verdict, verdict.value), verdict.value)


def caveats(result: CellResult, policy: CommandPolicy) -> list[str]:
    """What a cell's label leaves unsaid."""
    label = label_of(result, policy)
    found = {
        "drift": result.verdict is Verdict.DRIFT and label.tone != Verdict.DRIFT,
        NOT_RUN: not result.ran and label.tone in (Verdict.CHANGED, Verdict.NEW, Verdict.DRIFT),
        IMPORTED_BASELINE: rests_on_import(result) and label != _IMPORTED,
        "stale": result.stale,
    }
    return [text for text, applies in found.items() if applies]


def rests_on_import(result: CellResult) -> bool:
    """False once a real run has been stored in the imported one's place."""
    return result.imported and not (result.ran and Stage.RUN in result.stored)
