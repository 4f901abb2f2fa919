"""Judged cells, made in memory."""

from harness.judge.cell import judge_cell
from harness.judge.explain import explain
from harness.judge.observation import Observation
from harness.model.baseline import Baseline
from harness.model.cell import Cell, Target, ToolkitSpec
from harness.model.records import Build, Evidence, Run, Sample
from harness.model.results import CellResult, Finding, Results, StageResult
from harness.model.settings import Case
from harness.model.verdicts import Stage, Verdict
from harness.reports import html


def cell(name="demo", target="h100", toolkit="13.0", **settings):
    spec = ToolkitSpec(name=toolkit, kind="locked", version=toolkit)
    return Cell(Case(name=name, sources=("main.cu",), **settings), spec, Target(name=target, arch="sm_90", gpu=target))


def with_verdicts(name="demo", target="h100", toolkit="13.0", *, stale=False, claims_only=False, **verdicts):
    stages = {
        Stage(stage): StageResult(verdict=Verdict(verdict), reason=f"{stage} was {verdict}", stale=stale)
        for stage, verdict in verdicts.items()
    }
    findings = [
        Finding(stage=stage, verdict=each.verdict, message=each.reason)
        for stage, each in stages.items()
        if each.verdict not in (Verdict.SAME, Verdict.SKIPPED)
    ]
    seen = {stage for stage, each in stages.items() if each.verdict not in (Verdict.SKIPPED, Verdict.INCOMPLETE)}
    observed = Evidence(build=Build(), run=run_of("")).only(seen)
    baseline = Baseline(unfit="it is another GPU" if claims_only else None)
    return CellResult(
        cell=cell(name, target, toolkit), stages=stages, findings=findings, baseline=baseline, observed=observed
    )


def results(*cells, command="verify"):
    return Results(command=command, cells=list(cells))


def run_of(*texts):
    return Run(samples=[Sample(stdout=text.split("\n")) for text in texts])


def timed(milliseconds, total=42):
    return run_of(*(f"sum {total}\nkernel time: {milliseconds * (1 + n / 100):.3f} ms" for n in range(5)))


def judged(of, before, now):
    return judge_cell(Observation(cell=of, baseline=Baseline(run=before), observed=Evidence(run=now)))


def render(results, *, strict):
    return html.render(results, strict=strict, explain=explain)
