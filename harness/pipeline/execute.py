"""The half that runs programs: from jobs to results."""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import chain

from msgspec.structs import replace

from harness.errors import HarnessError
from harness.judge.run import is_timed
from harness.model.cell import Target
from harness.model.results import CellResult
from harness.pipeline import clock
from harness.pipeline.cell_check import CellCheck
from harness.pipeline.job import Job, Workspace
from harness.pipeline.machine import Machine
from harness.pipeline.pair_check import check_pair
from harness.pipeline.placement import place
from harness.stages.building.builders import builder_for
from harness.text import lazy_regex

# The most work that a kill can take from a cell other than the one that is running.
_QUICK_SECONDS = 0.1
_RUNS_CODE = lazy_regex(
    r"(?:[a-z]{0,2}sh|env|time(?:out)?|xargs|[gm]?awk|python[\d.]*|pytest|perl|ruby|node|julia|Rscript|java|jupyter"
    r"|g?make|ninja|cmake|ctest|cargo|go|npm|npx|uv|nox|tox|just|prove|mpi(?:run|exec))"
)


def execute(
    jobs: Sequence[Job], workspace: Workspace, machine: Machine, on_result: Callable[[CellResult], None] | None = None
) -> list[CellResult]:
    """Programs that time nothing run side by side; after them, each of the others has the machine to itself."""
    machine.runs.mkdir(exist_ok=True)
    targets = list(dict.fromkeys(job.cell.target for job in jobs if job.cell.target))
    # Only these count as progress: the others take no time, and would spoil the estimate.
    running = {job.cell.key for job in jobs if _will_run(job, machine, targets)}
    if machine.options.policy.needs_gpu and not any(job.cell.case.gpu and job.cell.key in running for job in jobs):
        jobs = [replace(job, required=True) for job in jobs]
    with machine.progress.task("checking", len(running)) as advance:
        stopped, results = threading.Event(), {}

        def finish(result: CellResult) -> None:
            # A program that the harness has just killed did not fail.
            if not stopped.is_set():
                results[result.cell.key] = result
                advance(result.cell.key in running)
                if on_result:
                    on_result(result)

        # Cells whose last run must wait for the clock's next second, each with the second in which it began to.
        waiting: deque[tuple[int, CellCheck]] = deque()

        def begin(job: Job) -> None:
            advance(0, job.cell.title)
            if job.before:
                finish(check_pair(job, workspace, machine, targets))
            elif result := _check_or_queue(CellCheck(job, workspace, machine, targets), waiting):
                finish(result)

        together = {job.cell.key: job for job in jobs if machine.options.jobs > 1 and _untimed(job)}
        _side_by_side(begin, _lanes(together.values()), machine, stopped)
        alone = (job for job in jobs if job.cell.key not in together)
        for job in sorted(alone, key=lambda job: job.cell.key in running):
            while waiting and waiting[0][0] != int(clock.now()):
                finish(waiting.popleft()[1].finish())
            begin(job)
        for _, check in waiting:
            finish(check.finish())
    return [results[job.cell.key] for job in jobs]


def _check_or_queue(check: CellCheck, waiting: deque[tuple[int, CellCheck]]) -> CellResult | None:
    """Only the quickest let others go first."""
    began = time.monotonic()
    result = check.proceed()
    if result is None and time.monotonic() - began < _QUICK_SECONDS:
        waiting.append((int(clock.now()), check))
        return None
    return result or check.finish()


def _will_run(job: Job, machine: Machine, targets: Sequence[Target]) -> bool:
    with suppress(HarnessError):
        if job.can_run(machine.options):
            place(job, machine, targets)
            return True
    return False


def _untimed(job: Job) -> bool:
    """Known from the baseline, and only while the baseline's inputs are today's."""
    case, run = job.cell.case, job.baseline.run
    return not case.gpu and run is not None and run.inputs in job.inputs.values() and not is_timed(case, run)


def _lanes(jobs: Iterable[Job]) -> list[list[Job]]:
    """Jobs that may write to one folder take turns, as they did while they were recorded."""
    lanes: defaultdict[tuple[str, str], list[Job]] = defaultdict(list)
    for job in jobs:
        lane = ("folder", job.cell.case.start_folder) if _may_write_in_place(job) else ("cell", job.cell.key)
        lanes[lane].append(job)
    return sorted(lanes.values(), key=len, reverse=True)


def _may_write_in_place(job: Job) -> bool:
    """A compiled program, or one with `outputs`, has a folder of its own. `seq 3` runs none of the project's code."""
    case = job.cell.case
    if (job.cell.toolkit or case.outputs) and not case.setup:
        return False
    program = builder_for(case).argv(job.program)[0]
    return bool(job.data or case.setup or "/" in program or "@" in case.name or _RUNS_CODE.fullmatch(program))


def _side_by_side(
    check: Callable[[Job], None], lanes: Sequence[Sequence[Job]], machine: Machine, stopped: threading.Event
) -> None:
    if not lanes:
        return
    from concurrent.futures import ThreadPoolExecutor

    queue = iter(lanes)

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
