"""Stored evidence as one tidy table, with a row for each number that was observed."""

import re
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, NamedTuple

from harness.evidence.store import EvidenceStore
from harness.judge.stages import numbers_of
from harness.model.cell import NO_AXIS
from harness.model.records import Evidence
from harness.model.settings import CaseSettings
from harness.model.verdicts import NUMBER_KINDS
from harness.project.load import Project

if TYPE_CHECKING:
    import pandas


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
    for kind, stage in NUMBER_KINDS.items():
        if (record := evidence.get(stage)) is None:
            continue
        made, gpu = record.provenance, record.provenance.gpu
        for number in numbers_of(kind, evidence, case):
            for sample, value in enumerate(number.samples):
                yield ExportRow(
                    *axes,
                    stage=stage.value,
                    kind=kind,
                    name=number.full_name,
                    kernel=number.kernel,
                    launch=number.launch,
                    sample=sample,
                    value=float(value),
                    unit=number.unit,
                    date=made.date,
                    gpu=gpu.product if gpu else None,
                    arch=gpu.arch if gpu else number.arch,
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
