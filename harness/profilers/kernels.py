"""From a profiler's launches to evidence."""

from collections import Counter
from collections.abc import Iterable

from harness.evidence.records import KernelProfile, Metric
from harness.profilers.metrics import derive
from harness.readers.kernel_names import normalise
from harness.readers.profile_page import ProfiledLaunch

# Parts the sizes of a launch whose grid or block was not the same in every run.
ALTERNATIVE = " or "


def kernel_profiles(launches: Iterable[ProfiledLaunch]) -> list[KernelProfile]:
    """The launches in order of name, each kernel's numbered from 0. A metric with no number has no samples."""
    seen: Counter[str] = Counter()
    kernels = []
    for launch in launches:
        name = normalise(launch.name)
        kernels.append(
            KernelProfile(
                name=name,
                launch=seen[name],
                grid=launch.grid,
                block=launch.block,
                metrics=_metrics(launch),
                advice=list(dict.fromkeys(launch.advice)),
            )
        )
        seen[name] += 1
    return sorted(kernels, key=lambda kernel: (kernel.name, kernel.launch))


def _metrics(launch: ProfiledLaunch) -> dict[str, Metric]:
    numbers = launch.numbers
    metrics = {
        name: Metric(unit=reading.unit, samples=[numbers[name]] if name in numbers else [])
        for name, reading in launch.readings.items()
        if not isinstance(reading.value, str)
    }
    metrics |= {name: Metric(samples=[value]) for name, value in derive(numbers).items()}
    return dict(sorted(metrics.items()))
