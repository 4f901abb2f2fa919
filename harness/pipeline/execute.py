"""The half that runs programs: from jobs to results."""

import time
from collections.abc import Callable, Sequence

from harness.judge.run import is_timed
from harness.model.results import CellResult
from harness.pipeline.cell_check import CellCheck
from harness.pipeline.job import Job, Site
from harness.pipeline.machine import Machine

_POLL_SECONDS = 0.1


def execute(
    jobs: Sequence[Job], site: Site, machine: Machine, on_result: Callable[[CellResult], None] | None = None
) -> list[CellResult]:
    """Programs that time nothing run side by side; after them, each of the others has the machine to itself."""
    machine.runs.mkdir(exist_ok=True)
    targets = list(dict.fromkeys(job.cell.target for job in jobs if job.cell.target))
    results: dict[str, CellResult] = {}
    waiting: list[CellCheck] = []
    with machine.progress.task("checking", len(jobs)) as advance:

        def proceed(cell_check: CellCheck) -> None:
            if result := cell_check.proceed():
                results[result.cell.key] = result
                advance(1)
                if on_result:
                    on_result(result)
            else:
                waiting.append(cell_check)

        def begin(job: Job) -> None:
            proceed(CellCheck(job, site, machine, targets))

        together = {job.cell.key: job for job in jobs if machine.options.jobs > 1 and _untimed(job)}
        _side_by_side(begin, list(together.values()), machine)
        for job in jobs:
            if job.cell.key not in together:
                begin(job)
        while waiting:
            time.sleep(_POLL_SECONDS)
            for cell_check in [waiting.pop() for _ in range(len(waiting))]:
                proceed(cell_check)
    return [results[job.cell.key] for job in jobs]


def _untimed(job: Job) -> bool:
    """Known from the baseline, and only while the baseline's inputs are today's."""
    case, run = job.cell.case, job.baseline.run
    return not case.gpu and run is not None and run.inputs in job.inputs.values() and not is_timed(case, run)


def _side_by_side(check: Callable[[Job], None], jobs: Sequence[Job], machine: Machine) -> None:
    if not jobs:
        return
    from concurrent.futures import ThreadPoolExecutor

    queue = iter(jobs)

    def work() -> None:
        for job in queue:
            check(job)

    with ThreadPoolExecutor(machine.options.jobs) as pool:
        try:
            for worker in [pool.submit(work) for _ in range(machine.options.jobs)]:
                worker.result()
        except BaseException:
            list(queue)
            machine.stop()
            raise
