"""Which cells share a Slurm job."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from harness.model.cell import Target
from harness.model.settings import SlurmSettings
from harness.pipeline.job import Job

_UNSET = SlurmSettings()


class Batch(Struct, frozen=True):
    jobs: Sequence[Job]
    settings: SlurmSettings
    attempt: int = 0

    @property
    def needs_gpu(self) -> bool:
        return any(job.cell.case.gpu for job in self.jobs)


def plan_batches(jobs: Sequence[Job], declared: Sequence[Target]) -> tuple[list[Batch], list[Job]]:
    """The batches, and the jobs whose target the cluster is taken not to have.

    Once one target has a slurm table, those with none are left out unless they were asked for by name.
    """
    selected = list(dict.fromkeys(job.cell.target for job in jobs if job.cell.target))
    # Cells that need no particular GPU still need somebody's partition and account.
    host = next((target for target in (*selected, *declared) if target.slurm != _UNSET), None)
    groups: dict[Target | None, list[Job]] = defaultdict(list)
    left_out = []
    for job in jobs:
        target = job.cell.target
        if target and target.slurm != _UNSET:
            groups[target].append(replace(job, required=job.required or _names_a_gpu(target.slurm)))
        elif not target or not job.cell.case.gpu:
            groups[host or next(iter(selected), None)].append(job)
        elif host and not job.required:
            left_out.append(job)
        else:
            groups[target].append(job)
    batches = [
        Batch(group[start : start + settings.cells_per_job], settings)
        for target, group in groups.items()
        for settings in [target.slurm if target else _UNSET]
        for start in range(0, len(group), settings.cells_per_job)
    ]
    return batches, left_out


def _names_a_gpu(settings: SlurmSettings) -> bool:
    """If the table says where the GPU is, a node without it is a fault and no mere skip."""
    return bool(settings.partition or settings.gres or settings.constraint)
