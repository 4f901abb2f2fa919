"""rocprof: one run for the kernel trace, and one more for each counter and for the HIP API."""

import os
import re
import shutil
from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from harness.errors import Unavailable, UsageError, perhaps
from harness.machine.launch import Launch
from harness.machine.runners.base import Command, Runner, Sandbox
from harness.machine.toolkits.hip.toolchain import Hip
from harness.model.records import Profile, Provenance
from harness.model.settings import ProfileSettings
from harness.readers.profile_page import MetricValue, ProfiledLaunch, ProfilePage
from harness.readers.rocprof import CALLS, read_rocprof
from harness.stages.profile.profiler import ProfileFailed, check_limits, kernel_profiles, wanted_launches
from harness.text import decode_file, decode_output, last_line, lazy_regex, shorten

OVERRIDE = "CUDA_EVIDENCE_ROCPROF"
_CURRENT, _OLDER = "rocprofv3", "rocprof"
# Prints the real path of the first of its arguments that is a program, and the version of the ROCm around it.
_LOCATE = """for name; do
    path=$(command -v "$name") && path=$(readlink -f "$path") && echo "$path" || continue
    cat "${path%/*}/../.info/version"; exit 0
done; exit 1"""
_SETS = {
    "memory": ("FETCH_SIZE", "WRITE_SIZE", "L2CacheHit"),
    "coalescing": ("FETCH_SIZE", "WRITE_SIZE"),
    "bank-conflicts": ("LDSBankConflict",),
    "occupancy": ("OccupancyPercent", "SQ_WAVES"),
}
_L2_HIT_RATE, _L2_COUNTS = "L2CacheHit", ("TCC_HIT_sum", "TCC_MISS_sum")
# What is collected in place of a set's counter where rocprofiler-sdk's counter_defs.yaml does not define it.
_SUBSTITUTES: dict[str, dict[str, tuple[str, ...]]] = {
    _L2_HIT_RATE: dict.fromkeys(("gfx940", "gfx941", "gfx942", "gfx950"), _L2_COUNTS),
    "WRITE_SIZE": dict.fromkeys(("gfx1200", "gfx1201"), ()),
    "LDSBankConflict": dict.fromkeys(("gfx940", "gfx941"), ("SQ_LDS_BANK_CONFLICT",)),
    "OccupancyPercent": dict.fromkeys(("gfx900", "gfx906", "gfx908", "gfx1200", "gfx1201"), ()),
}
_API_SECTION = "hip-api"
# The runtime's own kernels, with which it fills and copies memory.
_RUNTIME_KERNEL = "__amd_rocclr_"
# The older rocprof joins its arguments and has a shell evaluate them.
_SHELL_SAFE = lazy_regex(r"[\w@%+=:,./-]+")


class _Pass(NamedTuple):
    """What one run under the profiler collects: its options, and a pattern for the files that it writes."""

    options: tuple[str, ...]
    output: str


# Each as rocprofv3 and the older rocprof spell it. The former writes a file for each process, in folders that vary.
_KERNELS = _Pass(("--kernel-trace",), "*kernel_trace.csv"), _Pass(("--timestamp", "on"), "run.csv")
_API = _Pass(("--hip-runtime-trace",), "*hip_api_trace.csv"), _Pass(("--hip-trace",), "run.hip_stats.csv")
_COUNTERS = _Pass((), "*counter_collection.csv"), _Pass((), "run.csv")


class RocprofProgram(Struct, frozen=True):
    program: str
    # Of the ROCm that it belongs to; empty where that does not say.
    version: str

    @property
    def name(self) -> str:
        return Path(self.program).name

    @property
    def title(self) -> str:
        return f"{self.name} {self.version}".strip()

    @property
    def is_older(self) -> bool:
        return self.name == _OLDER

    def options(self, subject: _Pass, counters: Path, folder: Path) -> list[str]:
        """`counters` is the file that lists them, for a pass with no options. The output goes into `folder`."""
        into = ["-o", str(folder / "run.csv")] if self.is_older else ["--output-format", "csv", "-d", str(folder), "--"]
        return [*(subject.options or ["-i", str(counters)]), *into]


def _find_rocprof(launch: Launch) -> RocprofProgram:
    """It is looked for where the program runs, since it must be of the same ROCm as the program's runtime."""
    sandbox = replace(launch.sandbox, mounts=())
    if chosen := os.environ.get(OVERRIDE):
        return _locate(launch.runner, sandbox, (chosen,))
    homes = [] if sandbox.image else filter(None, map(os.environ.get, Hip.home_variables))
    folders = ["", *(f"{home}/bin/" for home in (*homes, Hip.usual_home))]
    return _locate(launch.runner, sandbox, tuple(folder + name for name in (_CURRENT, _OLDER) for folder in folders))


@cache
def _locate(runner: Runner, sandbox: Sandbox, candidates: tuple[str, ...]) -> RocprofProgram:
    done = runner.run(Command(argv=("/bin/sh", "-c", _LOCATE, "sh", *candidates), cwd=Path("/")), sandbox)
    if done.exit != 0:
        raise Unavailable(
            f"{OVERRIDE} names {candidates[0]}, which is not a program"
            if os.environ.get(OVERRIDE)
            else "neither rocprofv3 nor rocprof is installed",
            f"install ROCm's rocprofiler-sdk, or set {OVERRIDE} to its rocprofv3",
        )
    program, _, rest = decode_output(done.stdout).partition("\n")
    version = re.match(r"[\d.]+", rest)
    return RocprofProgram(program, version[0] if version else "")


def collect(launch: Launch, settings: ProfileSettings, keep_report: Path) -> Profile:
    if unknown := [name for name in settings.sections if name != _API_SECTION]:
        raise ProfileFailed(f"rocprof has no section {unknown[0]!r}", perhaps(unknown[0], [_API_SECTION]))
    runs = _RocprofRuns(_find_rocprof(launch), launch, settings, keep_report.with_suffix(".rocprof"))
    shutil.rmtree(runs.kept, ignore_errors=True)
    launches = runs.kernels()
    # Which counters fit into one run differs between chips, and rocprof does not replay kernels.
    for counters in _counter_groups(settings, launch.sandbox.gpu.arch if launch.sandbox.gpu else ""):
        runs.add_counters(counters, launches)
    calls = runs.calls() if settings.sections else []
    return Profile(
        provenance=Provenance(tool=runs.tool.title, commands=runs.commands),
        kernels=kernel_profiles([*launches.values(), *calls]),
    )


def _counter_groups(settings: ProfileSettings, arch: str) -> list[tuple[str, ...]]:
    """The counters of each run."""
    of_sets = (_SUBSTITUTES.get(name, {}).get(arch, (name,)) for one in settings.sets for name in _SETS[one])
    return [group for group in dict.fromkeys([*of_sets, *((name,) for name in settings.metrics)]) if group]


def _add_l2_hit_rate(launch: ProfiledLaunch) -> None:
    """By AMD's own formula for the chips that have the counter."""
    hits, misses = (launch.numbers[name] for name in _L2_COUNTS)
    if hits + misses:
        launch.add(_L2_HIT_RATE, MetricValue(100 * hits / (hits + misses), "%"))


@dataclass
class _RocprofRuns:
    """The runs that make one sample. Their files are kept in the folder `kept`."""

    tool: RocprofProgram
    launch: Launch
    settings: ProfileSettings
    kept: Path
    commands: list[str] = field(default_factory=list)

    def kernels(self) -> dict[tuple[str, int], ProfiledLaunch]:
        """The wanted launches, by name and number."""
        settings = self.settings
        traced = _numbered(self._run(_KERNELS, "kernels"))
        window = {key: one for key, one in traced.items() if 0 <= key[1] - settings.skip < settings.launches}
        page = ProfilePage(launches=list(window.values()), passed_over=[name for name, _ in traced])
        names = {one.name for one in wanted_launches(page, settings)}
        return {key: one for key, one in window.items() if one.name in names}

    def add_counters(self, counters: tuple[str, ...], launches: dict[tuple[str, int], ProfiledLaunch]) -> None:
        counted = _numbered(self._run(_COUNTERS, " ".join(counters)))
        for key, launch in launches.items():
            for counter in counters:
                if key not in counted or counter not in counted[key].numbers:
                    cause = f"{self.tool.name} gave no {counter} for {shorten(launch.name)}"
                    remedy = "name this GPU's counters in profile.metrics; `rocprofv3 -L` lists them"
                    raise (ProfileFailed if counter in self.settings.metrics else Unavailable)(cause, remedy)
                launch.add(counter, counted[key].readings[counter])
            if counters == _L2_COUNTS:
                _add_l2_hit_rate(launch)

    def calls(self) -> list[ProfiledLaunch]:
        """Only how often each function was called: its time is mostly spent waiting for the GPU or the driver."""
        functions = self._run(_API, _API_SECTION)
        if not functions:
            raise Unavailable(f"{self.tool.name} traced no HIP call", "use the rocprof of the program's own ROCm")
        return [replace(one, readings={CALLS: one.readings[CALLS]}) for one in functions]

    def _run(self, spellings: tuple[_Pass, _Pass], title: str) -> list[ProfiledLaunch]:
        tool, launch, subject = self.tool, self.launch, spellings[self.tool.is_older]
        folder, counters = launch.scratch / "rocprof", launch.scratch / "counters.txt"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        counters.write_text(f"pmc: {title}\n" if spellings is _COUNTERS else "", encoding="utf-8")
        options = tool.options(subject, counters, folder)
        if tool.is_older:
            _refuse_shell_words([*options, *launch.command.argv])
        done = launch.start((tool.program, *options), timeout=self.settings.timeout, profiling=True)
        shown = tool.options(subject, Path(f"<{title}>"), Path("<output>"))
        self.commands.append(" ".join([tool.name, *shown, launch.command_line()]))
        shutil.copytree(folder, self.kept / re.sub(r"[^\w-]", "_", title), dirs_exist_ok=True)
        check_limits(done, self.settings, tool.name)
        if done.exit != 0:
            said = shorten(launch.scrub(last_line(decode_output(done.stderr or done.stdout))), 400)
            raise Unavailable(
                f"{tool.name} ended with {done.ending} for {title}: {said or 'no output'}",
                "check that it works on this GPU and knows the counter; `rocprofv3 -L` lists them",
            )
        return [one for file in sorted(folder.rglob(subject.output)) for one in self._read(file)]

    def _read(self, file: Path) -> list[ProfiledLaunch]:
        remedy = f"check that the disk is not full, and that this release of {self.tool.name} writes CSV"
        try:
            page = read_rocprof(decode_file(file.read_bytes()))
        except UsageError as error:
            raise Unavailable(f"{self.tool.name}'s output cannot be read: {error.cause}", remedy) from error
        if page is None:
            raise Unavailable(f"{self.tool.name}'s output has unknown headings", remedy)
        return page.launches


def _numbered(launches: list[ProfiledLaunch]) -> dict[tuple[str, int], ProfiledLaunch]:
    seen: Counter[str] = Counter()
    numbered = {}
    for launch in launches:
        if not launch.name.startswith(_RUNTIME_KERNEL):
            numbered[launch.name, seen[launch.name]] = launch
            seen[launch.name] += 1
    return numbered


def _refuse_shell_words(words: list[str]) -> None:
    for word in words:
        if not _SHELL_SAFE.fullmatch(word):
            raise Unavailable(f"the older rocprof would let a shell interpret {word!r}", "install rocprofv3")
