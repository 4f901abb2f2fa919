"""Stored evidence as one tidy table, with a row for each number that was observed."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from harness.evidence.store import EvidenceStore
from harness.judge.output.transcript import describe
from harness.judge.values import named_values
from harness.model.cell import NO_AXIS
from harness.model.records import Evidence
from harness.model.settings import CaseSettings
from harness.model.tracing import unit_of
from harness.model.verdicts import Stage
from harness.project.load import Project
from harness.readers.units import unit_named

if TYPE_CHECKING:
    import pandas

RESOURCES_IN_BYTES = frozenset({"shared", "stack", "local", "spill_stores", "spill_loads"})


class ExportRow(NamedTuple):
    """These columns are public: more may be added at the end, and none may change its meaning."""

    case: str
    target: str | None
    toolkit: str | None
    stage: str
    kind: str
    name: str
    kernel: str | None
    launch: int | None
    sample: int
    value: float
    unit: str
    date: str
    gpu: str | None
    arch: str | None
    driver: str | None
    cuda: str | None
    compiler: str | None
    host_compiler: str | None
    tool: str | None
    fingerprint: str
    imported: bool


class Quantity(NamedTuple):
    """One number of a cell with all of its samples, in the base unit `unit`."""

    name: str
    unit: str
    samples: Sequence[float]
    kernel: str | None = None
    launch: int | None = None
    arch: str | None = None


def _values(evidence: Evidence, case: CaseSettings) -> Iterator[Quantity]:
    for name, value in named_values(case.values, evidence).items():
        yield Quantity(name, value.unit, value.samples)


def _metrics(evidence: Evidence, _: CaseSettings) -> Iterator[Quantity]:
    for kernel in evidence.profile.kernels if evidence.profile else ():
        for name, metric in kernel.metrics.items():
            yield Quantity(name, metric.unit, metric.samples, kernel.name, kernel.launch)


def _traced(evidence: Evidence, _: CaseSettings) -> Iterator[Quantity]:
    for activity in evidence.trace.activities if evidence.trace else ():
        for name, samples in activity.numbers.items():
            if activity.kind == "kernel":
                yield Quantity(name, unit_of(name), samples, activity.name)
            else:
                yield Quantity(f"{activity.name} {name}", unit_of(name), samples)


def _resources(evidence: Evidence, _: CaseSettings) -> Iterator[Quantity]:
    for kernel in evidence.inspect.kernels if evidence.inspect else ():
        for name, amount in kernel.resources.items():
            yield Quantity(name, "byte" if name in RESOURCES_IN_BYTES else "", [amount], kernel.name, arch=kernel.arch)


def _measurements(evidence: Evidence, case: CaseSettings) -> Iterator[Quantity]:
    runs = evidence.run.samples if evidence.run else []
    streams = ([run.stdout for run in runs], [run.stderr for run in runs])
    seen: Counter[str] = Counter()
    for each in (each for stream in streams for line in describe(stream, case.compare) for each in line.measurements):
        seen[each.label] += 1
        name = each.label if seen[each.label] == 1 else f"{each.label} #{seen[each.label]}"
        unit = unit_named(each.unit)
        base, scale = (unit.base, unit.scale) if unit else (each.unit, 1.0)
        # Rounding keeps 1.1 ms equal to 1100 us.
        yield Quantity(name, base, [float(f"{sample * scale:.15g}") for sample in each.samples])


class Kind(NamedTuple):
    stage: Stage
    quantities: Callable[[Evidence, CaseSettings], Iterator[Quantity]]


KINDS = {
    "value": Kind(Stage.RUN, _values),
    "metric": Kind(Stage.PROFILE, _metrics),
    "resource": Kind(Stage.INSPECT, _resources),
    "measurement": Kind(Stage.RUN, _measurements),
    "trace": Kind(Stage.TRACE, _traced),
}


def axes_of(key: str) -> tuple[str, str | None, str | None]:
    """The case, target and toolkit of an evidence folder, named as everywhere in JSON."""
    case, target, folder = key.split("/")
    toolkit = re.sub(r"^cuda-(?=\d+\.\d+$|system$)", "", folder)
    return case, None if target == NO_AXIS else target, None if toolkit == NO_AXIS else toolkit


def stored_rows(project: Project, cases: Collection[str] | None = None) -> Iterator[ExportRow]:
    """Of these cases or of all that have evidence, whether or not the project still declares them."""
    store = EvidenceStore(project.root)
    for key in store.keys():  # noqa: SIM118
        name = axes_of(key)[0]
        if cases is None or name in cases:
            yield from _rows(key, store.read(key), project.cases.get(name) or CaseSettings())


def _rows(key: str, evidence: Evidence, case: CaseSettings) -> Iterator[ExportRow]:
    axes = axes_of(key)
    for kind, (stage, quantities) in KINDS.items():
        if (record := evidence.get(stage)) is None:
            continue
        made, gpu = record.provenance, record.provenance.gpu
        for quantity in quantities(evidence, case):
            for sample, value in enumerate(quantity.samples):
                yield ExportRow(
                    *axes,
                    stage=stage.value,
                    kind=kind,
                    name=quantity.name,
                    kernel=quantity.kernel,
                    launch=quantity.launch,
                    sample=sample,
                    value=float(value),
                    unit=quantity.unit,
                    date=made.date,
                    gpu=gpu.product if gpu else None,
                    arch=gpu.arch if gpu else quantity.arch,
                    driver=made.driver,
                    cuda=made.cuda,
                    compiler=made.compiler,
                    host_compiler=made.host_compiler,
                    tool=made.tool,
                    fingerprint=record.fingerprint,
                    imported=made.imported,
                )


def data_frame(project: Project) -> "pandas.DataFrame":
    """The types of its columns are the same whatever it holds."""
    import pandas

    types = dict.fromkeys(ExportRow._fields, "string")
    types |= {"launch": "Int64", "sample": "int64", "value": "float64", "date": "datetime64[s]", "imported": "bool"}
    return pandas.DataFrame(list(stored_rows(project)), columns=list(ExportRow._fields)).astype(types)
