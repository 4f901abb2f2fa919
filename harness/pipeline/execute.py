"""The half that runs programs: from jobs to results."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import chain

from harness.judge.run import is_timed
from harness.model.results import CellResult
from harness.pipeline.cell_check import CellCheck
from harness.pipeline.job import Job, Site
from harness.pipeline.machine import Machine
from harness.pipeline.pair_check import check_pair
from harness.stages.building.builders import builder_for
from harness.text import lazy_regex

_POLL_SECONDS = 0.1
_RUNS_CODE = lazy_regex(
    r"(?:[a-z]{0,2}sh|env|time(?:out)?|xargs|[gm]?awk|python[\d.]*|pytest|perl|ruby|node|julia|Rscript|java|jupyter"
    r"|g?make|ninja|cmake|ctest|cargo|go|npm|npx|uv|nox|tox|just|prove|mpi(?:run|exec))"
)


def execute(
    jobs: Sequence[Job], site: Site, machine: Machine, on_result: Callable[[CellResult], None] | None = None
) -> list[CellResult]:
    """Programs that time nothing run side by side; after them, each of the others has the machine to itself."""
    machine.runs.mkdir(exist_ok=True)
    targets = list(dict.fromkeys(job.cell.target for job in jobs if job.cell.target))
    results: dict[str, CellResult] = {}
    waiting: list[CellCheck] = []
    with machine.progress.task("checking", len(jobs)) as advance:

        def finish(result: CellResult) -> None:
            results[result.cell.key] = result
            advance(1)
            if on_result:
                on_result(result)

        def proceed(cell_check: CellCheck) -> None:
            if result := cell_check.proceed():
                finish(result)
            else:
                waiting.append(cell_check)

        def begin(job: Job) -> None:
            if job.before:
                finish(check_pair(job, site, machine, targets))
            else:
                proceed(CellCheck(job, site, machine, targets))

        together = {job.cell.key: job for job in jobs if machine.options.jobs > 1 and _untimed(job)}
        _side_by_side(begin, _lanes(together.values()), machine)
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


def _lanes(jobs: Iterable[Job]) -> list[list[Job]]:
    """Jobs that may write to one folder take turns, as they did while they were recorded."""
    lanes: defaultdict[tuple[str, str], list[Job]] = defaultdict(list)
    for job in jobs:
        lanes[("folder", job.cell.case.start_folder) if _may_write_in_place(job) else ("cell", job.cell.key)].append(
            job
        )
    return sorted(lanes.values(), key=len, reverse=True)


def _may_write_in_place(job: Job) -> bool:
    """A compiled program, or one with `outputs`, has a folder of its own. `seq 3` runs none of the project's code."""
    case = job.cell.case
    if job.cell.toolkit or case.outputs:
        return False
    program = builder_for(case).argv(job.program)[0]
    return bool(job.data or "/" in program or "@" in case.name or _RUNS_CODE.fullmatch(program))


def _side_by_side(check: Callable[[Job], None], lanes: Sequence[Sequence[Job]], machine: Machine) -> None:
    if not lanes:
        return
    from concurrent.futures import ThreadPoolExecutor

    queue = iter(lanes)
    stopped = threading.Event()

    def work() -> None:
        for job in chain.from_iterable(queue):
            if stopped.is_set():
                return
            check(job)

    with ThreadPoolExecutor(machine.options.jobs) as pool:
        try:
            for worker in [pool.submit(work) for _ in range(machine.options.jobs)]:
                worker.result()
        except BaseException:
            stopped.set()
            machine.stop()
            raise
