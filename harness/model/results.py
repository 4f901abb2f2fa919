"""Judged cells and their exit status: what reports show, `accept` stores, and another machine sends back."""

from typing import Literal

from msgspec import Struct, field

from harness.errors import ExitStatus, gravest
from harness.model.baseline import Baseline
from harness.model.cell import Cell
from harness.model.numbers import Difference, Severity
from harness.model.quantities import microseconds
from harness.model.records import Evidence
from harness.model.verdicts import RANK, Stage, Verdict, worst
from harness.text import count

# The chance that any kernel of a cell gets a wrong interval, each time that the intervals are computed.
INTERVAL_RISK = 0.002


class Timing(Struct, frozen=True, kw_only=True):
    """One kernel in two builds that took turns. Times are in ns, and `low` to `high` is the interval of `ratio`."""

    kernel: str
    outcome: Literal["slower", "faster", "same", "undecided"]
    old: float
    new: float
    ratio: float
    low: float
    high: float
    rounds: int

    def __str__(self) -> str:
        return (
            f"{microseconds(self.old)} µs → {microseconds(self.new)} µs, {self.ratio:.3f}× "
            f"({self.low:.3f}–{self.high:.3f}, {count(self.rounds, 'round')})"
        )


class Finding(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One thing to tell the user. `verdict` is None for a remark that decides nothing."""

    stage: Stage
    message: str
    verdict: Verdict | None = None
    file: str | None = None
    line: int | None = None
    difference: Difference | None = field(default=None, name="amounts")

    @property
    def rank(self) -> tuple[int, Severity, float]:
        """Lowest for the worst."""
        difference = self.difference or Difference()
        return RANK[self.verdict or Verdict.SKIPPED], difference.severity, -difference.factor


class StageResult(Struct, frozen=True, kw_only=True, omit_defaults=True):
    verdict: Verdict
    reason: str = ""
    # The stored stage was recorded from other inputs than today's.
    stale: bool = False
    # A fact differs from the baseline's, as opposed to a measurement having moved.
    facts_differ: bool = False
    # A fact that was steady now varies from run to run, so this must not become the baseline.
    unsteady: bool = False
    # A measurement is outside its band, and more runs would tell whether it stays there.
    in_doubt: bool = False


class ClaimResult(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """`holds` is None where the stage that the claim needs was not observed."""

    sentence: str
    check: str
    stage: Stage
    holds: bool | None
    numbers: str = ""


class CellResult(Struct, kw_only=True, omit_defaults=True):
    cell: Cell
    runner: str | None = None
    stages: dict[Stage, StageResult] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    claims: list[ClaimResult] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    # What differs since the baseline, and what does not.
    cause: str = ""
    observed: Evidence = field(default_factory=Evidence)
    baseline: Baseline = field(default_factory=Baseline)
    # What the baseline lacks because it is older than a setting, in words that follow "the baseline".
    lacks: list[str] = field(default_factory=list)
    stored: list[Stage] = field(default_factory=list)
    # The kernels that were timed against another build.
    timings: list[Timing] = field(default_factory=list)

    @property
    def verdict(self) -> Verdict:
        return worst(stage.verdict for stage in self.stages.values())

    @property
    def reason(self) -> str:
        return self.headline(self.verdict)[1]

    def headline(self, verdict: Verdict) -> tuple[Stage | None, str]:
        """Of the stages that have this verdict, the one with the worst finding, and its reason."""
        findings = sorted((each for each in self.findings if each.verdict is verdict), key=lambda each: each.rank)
        for stage in (*(finding.stage for finding in findings), *self.stages):
            if self.stages[stage].verdict is verdict:
                return stage, self.stages[stage].reason
        return None, ""

    def ranked_findings(self) -> list[list[Finding]]:
        """The worst first, and the cause last. A remark, such as a program's last lines, stays with its finding."""
        groups: list[list[Finding]] = []
        for finding in self.findings:
            joins = finding.verdict is None and finding.difference is None and finding.message != self.cause
            if joins and groups and groups[-1][0].stage is finding.stage:
                groups[-1].append(finding)
            else:
                groups.append([finding])
        return sorted(groups, key=lambda group: (group[0].message == self.cause, group[0].rank))

    @property
    def stale(self) -> bool:
        return any(stage.stale for stage in self.stages.values())

    @property
    def imported(self) -> bool:
        """The baseline's run is an author's own transcript. A report of stored evidence has that as `observed`."""
        return any(run is not None and run.provenance.imported for run in (self.baseline.run, self.observed.run))

    @property
    def ran(self) -> bool:
        """The harness itself saw the program run, whether or not it passed."""
        run, outcome = self.observed.run, self.stages.get(Stage.RUN)
        if run is None or outcome is None or run.provenance.imported:
            return False
        return outcome.verdict not in (Verdict.SKIPPED, Verdict.INCOMPLETE)


class CommandPolicy(Struct, frozen=True, kw_only=True):
    """What a command does with its cells. Below the command line, code asks this and never the command's name."""

    # A cell with no baseline has not been checked.
    needs_baseline: bool = False
    # If it has cases to run on a GPU, it must run one.
    needs_gpu: bool = False
    # Every stage gets all the samples that a baseline has.
    full_samples: bool = False
    # Only cells whose evidence is stale, or from another driver, are checked.
    only_outdated: bool = False
    stores: bool = False
    # The cells are only built, to be run elsewhere.
    packs: bool = False
    # The cells were read from evidence/, and not observed.
    from_evidence: bool = False
    # The toolkits are compared with each other, so a cell is described by how far it got.
    across_toolkits: bool = False

    @property
    def compares(self) -> bool:
        """If not, a stage is judged only by what is wrong in it."""
        return not (self.from_evidence or self.packs)

    @property
    def records_afresh(self) -> bool:
        """It makes baselines with today's defaults, whatever the old ones had."""
        return self.full_samples and not self.only_outdated


VERIFY, PACK, ACCEPT, REPORT = "verify", "pack", "accept", "report"
# Results files and requests to other machines hold the name.
POLICIES = {
    VERIFY: CommandPolicy(needs_baseline=True, needs_gpu=True),
    "record": CommandPolicy(full_samples=True, stores=True),
    "regenerate": CommandPolicy(full_samples=True, stores=True, only_outdated=True),
    "release": CommandPolicy(across_toolkits=True),
    ACCEPT: CommandPolicy(stores=True),
    PACK: CommandPolicy(packs=True),
    REPORT: CommandPolicy(needs_baseline=True, from_evidence=True),
}


def policy_of(command: str) -> CommandPolicy:
    """A later release's command is held to the strictest rule."""
    return POLICIES.get(command, POLICIES[VERIFY])


class Detail(Struct, frozen=True):
    """A line under an entry. `cell` is the key of a cell that shows it."""

    kind: Literal["place", "output", "fix", "remark"]
    text: str
    cell: str | None = None


class SectionItem(Struct, frozen=True):
    """`cells` are the keys of those that it is about."""

    text: str
    cells: list[str]
    details: list[Detail] = field(default_factory=list)


class Section(Struct, frozen=True):
    """Findings that span cells, such as the causes of a release's failures. It explains cells that have `verdict`."""

    title: str
    entries: list[SectionItem]
    verdict: Verdict | None = None


class Results(Struct, kw_only=True):
    """One command's cells. `notes` concern the whole run."""

    command: str
    cells: list[CellResult] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # The CUDA sources that no case compiles, where the command looked for them.
    uncompiled: list[str] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)

    @property
    def policy(self) -> CommandPolicy:
        return policy_of(self.command)


def exit_status(results: Results, *, strict: bool) -> ExitStatus:
    statuses = [cell_status(cell, results.policy, strict=strict) for cell in results.cells]
    return gravest([*statuses, ExitStatus.INCOMPLETE if lacks_cases(results, strict=strict) else ExitStatus.OK])


def lacks_cases(results: Results, *, strict: bool) -> bool:
    return strict and bool(results.uncompiled) and results.policy.needs_baseline


def cell_status(cell: CellResult, policy: CommandPolicy, *, strict: bool) -> ExitStatus:
    """Every stage counts: a `new` that is excused must not hide a drift under `--strict`."""
    verdicts = {stage.verdict for stage in cell.stages.values()}
    if verdicts & {Verdict.FAILED, Verdict.CHANGED} or (strict and Verdict.DRIFT in verdicts):
        return ExitStatus.PROBLEM
    lacks_baseline = Verdict.NEW in verdicts and policy.needs_baseline and not cell.baseline.unfit
    if Verdict.INCOMPLETE in verdicts or lacks_baseline or (strict and cell.stale):
        return ExitStatus.INCOMPLETE
    return ExitStatus.OK
