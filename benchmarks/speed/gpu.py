"""How long a verify holds the GPU, beside running each program and its ncu command once by hand."""

import os
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.speed.timing import Call, Row
from harness.errors import Unavailable
from harness.pipeline.remote.bundle import open_bundle
from harness.pipeline.results_file import read_results


def gpu_rows(scratch: Path, bundle: Path | None) -> Iterator[Row]:
    if bundle is None:
        raise Unavailable("it needs a GPU and a bundle", "add --bundle FILE")
    results = scratch / "results.json"
    options = ("--runner=host", "--until=profile", f"--bundle={bundle.resolve()}", f"--results={results}")
    # The whole command counts, unpacking included, since a borrowed GPU is held for all of it.
    ours = Call([sys.executable, "-m", "harness", "verify", *options], Path.cwd()).measure()

    cells = read_results(results).cells
    jobs = {job.cell.key: job for job in open_bundle(bundle, scratch / "bundle").jobs}
    lines, inherited = [], [os.environ["LD_LIBRARY_PATH"]] if os.environ.get("LD_LIBRARY_PATH") else []
    # Only what the harness ran, so that what is denied stays so.
    for result in cells:
        job, seen = jobs[result.cell.key], result.observed
        for record in filter(None, (seen.run, seen.profile)):
            words = shlex.split(record.provenance.commands[0])
            words[-1 - len(job.cell.case.args)] = job.program or ""
            line = shlex.join(["env", f"LD_LIBRARY_PATH={':'.join([*job.library_path, *inherited])}", *words])
            lines.append(f"{line} || true" if record.expected else line)
    by_hand = Call(["sh", "-ec", "\n".join(lines)], scratch).measure()
    reruns = sum(len(run.samples) - 1 for result in cells if (run := result.observed.run))
    yield Row(
        f"holding the GPU, {len(lines)} commands, {reruns} reruns",
        ours.seconds,
        "s",
        "by hand",
        by_hand.seconds,
        limit=1.25,
    )
