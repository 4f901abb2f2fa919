"""Which GPU a job runs on, or why it runs on none."""

from collections.abc import Sequence

from msgspec.structs import replace

from harness.errors import NotApplicable, Unavailable
from harness.judge.causes import same_variant
from harness.machine.gpu.device import Gpu
from harness.model.baseline import Baseline
from harness.model.cell import Target
from harness.model.scope import features_in
from harness.pipeline.job import Job
from harness.pipeline.machine import Machine
from harness.project.axes import targets_of
from harness.text import in_words

# To need the first is to need the second.
_IMPLIED = {"concurrent-managed-access": "managed-memory"}


def place(job: Job, machine: Machine, targets: Sequence[Target]) -> Gpu | None:
    """None for a case that uses no GPU. Raises NotApplicable or Unavailable where it must not or cannot run."""
    case = job.cell.case
    needs = features_in(case.needs) | set(job.built.build.features if job.built.build else ())
    needs |= {_IMPLIED[need] for need in needs if need in _IMPLIED}
    if denied := sorted(needs & machine.options.deny):
        raise NotApplicable(f"it needs {in_words(denied)}, which is denied here")
    if not case.gpu:
        return None
    if isinstance(fault := machine.probed, Unavailable):
        raise Unavailable(fault.cause, fault.remedy)
    target = job.cell.target
    suited = [gpu for gpu in machine.gpus if target in targets_of(gpu.product, gpu.arch, targets)]
    if not suited:
        raise _absence(job, machine.gpus)
    gpu = max(suited, key=lambda gpu: _likeness(job, gpu))
    if lacking := sorted(needs - gpu.features):
        raise NotApplicable(f"it needs {in_words(lacking)}, which this {gpu.product} lacks")
    return gpu


def _absence(job: Job, gpus: Sequence[Gpu]) -> NotApplicable | Unavailable:
    has = in_words(sorted({gpu.product for gpu in gpus})) or "no GPU"
    target = job.cell.target
    if job.required:
        wanted = f"the {target.name} GPU" if target else "a GPU"
        return Unavailable(
            f"the GPU stages were not checked: they need {wanted}, and this machine has {has}",
            "run this on a machine that has one, or pass --build-only",
        )
    return NotApplicable(f"it needs a GPU, and this machine has {f'only {has}' if gpus else 'none'}")


def _likeness(job: Job, gpu: Gpu) -> tuple[bool, bool]:
    """The baseline's own card is the best, and then another of its variant."""
    recorded = job.baseline.run.provenance.gpu if job.baseline.run else None
    return recorded == gpu.identity, bool(recorded and same_variant(recorded, gpu.identity))


def baseline_on(job: Job, gpu: Gpu | None) -> Baseline:
    """The job's baseline, marked as unfit where it says nothing about runs on this GPU."""
    baseline, target = job.baseline, job.cell.target
    recorded = baseline.run.provenance.gpu if baseline.run else None
    why = None
    if baseline.revision:
        why = None if job.before else f"{baseline.revision} has no such cell"
    elif target and not target.declared:
        why = f"{target.gpu} is not one of the project's targets"
    elif gpu and recorded and not same_variant(recorded, gpu.identity):
        why = (
            f"the baseline is of a {recorded.product} with {recorded.multiprocessors} SMs and this is a "
            f"{gpu.product} with {gpu.multiprocessors}"
        )
    return replace(baseline, unfit=f"{why}, so only failures and claims count") if why else baseline
