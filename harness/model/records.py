"""What each stage observed. These types are the evidence format: a released field never changes meaning."""

from collections.abc import Collection
from typing import Literal, Self

from msgspec import Struct, field
from msgspec.structs import replace

from harness.model.elements import ElementName
from harness.model.verdicts import ALL_STAGES, PerStage, Stage

FORMAT = 1
# Separates the sizes of a launch whose grid or block was not the same in every run.
ALTERNATIVE = " or "


class Record(Struct, omit_defaults=True):
    pass


class Inputs(Record, kw_only=True):
    """All that a stage's result depends on. Files are named from the project's root."""

    files: dict[str, str] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)


class GpuIdentity(Record, kw_only=True):
    product: str
    arch: str
    multiprocessors: int
    uuid_hash: str


class Provenance(Record, kw_only=True):
    date: str = ""
    compiler: str | None = None
    cuda: str | None = None
    host_compiler: str | None = None
    image: str | None = None
    runner: str | None = None
    gpu: GpuIdentity | None = None
    driver: str | None = None
    driver_api: str | None = None
    tool: str | None = None
    commands: list[str] = field(default_factory=list)
    # The versions of Python packages such as torch, by name.
    frameworks: dict[str, str] = field(default_factory=dict)
    # The author's own transcript, which the harness did not observe. The rest is what the author states.
    imported: bool = False


class StageRecord(Record, kw_only=True):
    fingerprint: str = ""
    inputs: Inputs = field(default_factory=Inputs)
    provenance: Provenance = field(default_factory=Provenance)
    # The expectation that this stage met, in words.
    expected: str | None = None
    # A hash of the lines of source that its errors pointed to when it was stored.
    error_lines: str = ""

    @property
    def sample_count(self) -> int:
        return 1

    def missing_part(self) -> str | None:
        """What this lacks that every observed record has; such a baseline would hold nothing."""
        return None if self.fingerprint else "it has no fingerprint"


class Place(Struct, frozen=True):
    """`file` is named from the project's root."""

    file: str
    line: int | None


class Diagnostic(Record, kw_only=True):
    """One compiler message. `file` is named from the project's root; `tool` says which compiler spoke."""

    message: str
    file: str | None = None
    line: int | None = None
    tool: str | None = None
    # The includes and templates that led to an error, innermost first. A record keeps only the project's first line.
    reached_from: list[Place] = field(default_factory=list)

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part)
        return f"{place}: {self.message}" if place else self.message


class Build(StageRecord, kw_only=True):
    """`exit` is None after a timeout. `features` are needs that were detected; `libraries` are shared ones."""

    exit: int | None = 0
    errors: list[Diagnostic] = field(default_factory=list)
    warnings: list[Diagnostic] = field(default_factory=list)
    features: list[str] = field(default_factory=list)
    libraries: list[str] = field(default_factory=list)


class Kernel(Record, kw_only=True):
    """One kernel for one architecture. `code` is a hash of the normalised `listing`."""

    name: str
    arch: str
    resources: dict[str, int] = field(default_factory=dict)
    code: str = ""
    mix: dict[str, int] = field(default_factory=dict)
    listing: list[str] = field(default_factory=list)
    # As in `Activity`, for a kernel that a command loaded.
    launched_by: str = ""
    # Its instructions by kind of work, where the listing is cut and so cannot give them.
    work: dict[str, dict[str, int]] = field(default_factory=dict)
    # It was built with -G.
    debug: bool = False
    # What ptxas said of its performance.
    notes: list[str] = field(default_factory=list)


class Inspect(StageRecord, kw_only=True):
    """`embedded` names machine code as `sm_90` or `gfx90a`, and PTX as `compute_90`."""

    embedded: list[str] = field(default_factory=list)
    ptx_version: str | None = None
    kernels: list[Kernel] = field(default_factory=list)
    # A hash of the device code together with `kernels`. A build that gives it again need not be disassembled.
    digest: str = ""


class Conditions(Record, kw_only=True):
    """The state of the GPU as a run ended."""

    sm_clock_mhz: int | None = None
    memory_clock_mhz: int | None = None
    temperature_c: int | None = None
    throttled: list[str] = field(default_factory=list)
    other_processes: int = 0


class Outline(Record, kw_only=True):
    """Hashes, separated by spaces, of each `step` lines or bytes of a file. `lines` is None where it is not text.

    Of text, `ends` has the first and last lines. The hashes are of the rest: `words` less its numbers, and `columns` of
    the nth number of every line.
    """

    step: int
    parts: str
    lines: int | None = None
    words: str = ""
    columns: str = ""
    ends: list[str] = field(default_factory=list)


class OutputFile(Record, kw_only=True):
    """A file that a program wrote. Small text keeps its lines, and is judged like a transcript."""

    sha256: str
    size: int
    lines: list[str] | None = None
    outline: Outline | None = None


class Sample(Record, kw_only=True):
    """One run. `exit` is None where a signal ended it, or the harness did for the reason in `stopped`."""

    exit: int | None = 0
    signal: str | None = None
    stopped: str | None = None
    stdout: list[str] = field(default_factory=list)
    stderr: list[str] = field(default_factory=list)
    outputs: dict[str, OutputFile] = field(default_factory=dict)
    conditions: Conditions | None = None

    def share_lines(self, other: "Sample") -> None:
        """Equal output is held in memory once."""
        self.stdout = other.stdout if self.stdout == other.stdout else self.stdout
        self.stderr = other.stderr if self.stderr == other.stderr else self.stderr


class Run(StageRecord, kw_only=True):
    samples: list[Sample] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    seeds: Literal["pinned", "free"] = "free"
    # Whether forks and ranks drew from sequences of their own. In earlier evidence, they all drew from one.
    seeds_by_process: bool = False

    @property
    def sample_count(self) -> int:
        return len(self.samples)

    def missing_part(self) -> str | None:
        return super().missing_part() or (None if self.samples else "it has no samples")


ActivityKind = Literal["kernel", "copy", "range", "unified memory"]


class Activity(Record, kw_only=True):
    """A kernel, a direction of copying, an NVTX range, or page faults. Each list has a number for each traced run.

    `duration` is the mean in ns, and lacks the runs that did not show it. `shapes` counts launches by grid and block.
    """

    kind: ActivityKind
    name: str
    numbers: dict[str, list[int]] = field(default_factory=dict)
    shapes: dict[str, list[int]] = field(default_factory=dict)
    # The test, or else the NVTX range, that launched most of a kernel's threads.
    launched_by: str = ""
    # The most dynamic shared memory that a launch had, in bytes. It is used for occupancy, and is not compared.
    dynamic_shared: int | None = None


class FailedCall(Record, kw_only=True):
    """`library` is set where one of NVIDIA's or a framework's made the call, and not the program."""

    name: str
    code: int
    kernel: str | None = None
    library: str | None = None
    counts: list[int] = field(default_factory=list)
    launched_by: str = ""


class Trace(StageRecord, kw_only=True):
    runs: int
    # Those that started CUDA, in the run that had fewest.
    processes: int
    activities: list[Activity] = field(default_factory=list)
    failed_calls: list[FailedCall] = field(default_factory=list)
    # Why this is not all that the GPU did. Such a trace is never stored.
    gap: str | None = None
    # Kernels that share a name were told apart by their code, and an autotuner's launches were left out.
    by_code: bool = False

    @property
    def sample_count(self) -> int:
        return self.runs

    def missing_part(self) -> str | None:
        lists = [each.counts for each in self.failed_calls]
        lists += [numbers for each in self.activities for numbers in (*each.numbers.values(), *each.shapes.values())]
        return super().missing_part() or (None if self.runs > 0 and all(lists) else "a number has no samples")

    def kernels(self) -> list[Activity]:
        return [activity for activity in self.activities if activity.kind == "kernel"]


class Sums(Record, kw_only=True):
    """Floating-point data as sums of its elements, each with a pseudo-random weight. `sums` are little-endian doubles.

    `norm` and `peak` are the root of the sum of squares, and the largest size. All three leave out what is huge or
    not finite; `special` is a hash of where those are, and `logs` sums the huge ones' logarithms.
    """

    sums: bytes
    norm: float
    peak: float
    special: str = ""
    not_finite: int = 0
    huge: int = 0
    logs: float = 0
    # A hash of the values of 9,999 and more, and the norm of the others, if there are any such values.
    large: str = ""
    small_norm: float = 0
    # Where integers may be among the floats: a hash of the words that look like no float, which must match exactly.
    odd: str = ""
    # There were more sums, which were added up into these.
    folded: bool = False


class Contents(Record, kw_only=True):
    """What a buffer held. `digest` and `floats` are of the first run, and `others` are the other runs' digests."""

    type: ElementName
    digest: str
    # A digest of its 32-bit words in any order; empty if that varied too.
    bag: str = ""
    floats: Sums | None = None
    others: list[str] = field(default_factory=list)
    # How far the other runs' sums were from the first's; None if they differed in a way that sums do not measure.
    noise: float | None = 0
    # Many sums moved, so that the noise is well measured.
    is_spread: bool = False


class GpuResult(Record, kw_only=True):
    """Data that was copied to the host, that kernels left where the host can read it, or that a buffer last held.

    `number` counts those of one origin, from 1. Many that are alike are added up, and `bytes` is of all their `parts`.
    """

    origin: Literal["copied", "mapped", "held"]
    number: int
    bytes: int
    parts: int = 1
    # The one that wrote it, as far as is known.
    kernel: str = ""
    contents: Contents


class Argument(Record, kw_only=True):
    """A buffer that a launch was given. `before` is a digest, or empty if it varied. `after` is None if it is equal."""

    position: int
    bytes: int
    before: str
    after: Contents | None = None
    # It is mapped or managed memory, and the host waited before another launch was given it.
    is_read_by_host: bool = False


def is_test(launched_by: str) -> bool:
    return bool(launched_by) and not launched_by.startswith('range "')


class SampledLaunch(Record, kw_only=True):
    kernel: str
    # Counts this kernel's launches from 1, and starts again in each test.
    number: int
    arguments: list[Argument]
    launched_by: str = ""

    @property
    def test(self) -> str:
        """A range's name may differ in another run, and a test's does not."""
        return self.launched_by if is_test(self.launched_by) else ""

    @property
    def key(self) -> tuple[str, int, str]:
        """Equal for the same launch in another run."""
        return self.kernel, self.number, self.test


class Buffers(StageRecord, kw_only=True):
    runs: int
    results: list[GpuResult] = field(default_factory=list)
    launches: list[SampledLaunch] = field(default_factory=list)
    # The runs did not all have the same results in number and size. `results` are those that they began with.
    irregular: bool = False
    unseen: list[str] = field(default_factory=list)
    # New memory was left as it was, because the program does not survive zeros there.
    unfilled: bool = False
    # PyTorch's and CuPy's pools were turned off, so that each tensor was an allocation of its own.
    unpooled: bool = False
    # The kernels whose results depend on uninitialised memory; None until that has been tried.
    uninitialised: list[str] | None = None

    @property
    def sample_count(self) -> int:
        return self.runs

    def missing_part(self) -> str | None:
        contents = [each.contents for each in self.results]
        contents += [each.after for launch in self.launches for each in launch.arguments if each.after]
        if any(each.floats and len(each.floats.sums) % 8 for each in contents):
            return super().missing_part() or "a digest's sums are cut short"
        return super().missing_part() or (None if self.runs > 0 else "it has no samples")


class Metric(Record, kw_only=True):
    """One value for each profiled run, in base units."""

    unit: str = ""
    samples: list[float] = field(default_factory=list)


class KernelProfile(Record, kw_only=True):
    """One launch. `launch` counts the profiled launches of this kernel, from 0."""

    name: str
    launch: int = 0
    grid: str = ""
    block: str = ""
    metrics: dict[str, Metric] = field(default_factory=dict)
    advice: list[str] = field(default_factory=list)


class Profile(StageRecord, kw_only=True):
    kernels: list[KernelProfile] = field(default_factory=list)

    @property
    def sample_count(self) -> int:
        return max((len(metric.samples) for kernel in self.kernels for metric in kernel.metrics.values()), default=0)

    def missing_part(self) -> str | None:
        if not all(metric.samples for kernel in self.kernels for metric in kernel.metrics.values()):
            return super().missing_part() or "a metric has no samples"
        return super().missing_part() or (None if self.kernels else "it has no kernels")


class SanitizerError(Record, kw_only=True):
    message: str
    kernel: str | None = None
    file: str | None = None
    line: int | None = None


class SanitizerReport(Record, kw_only=True):
    """`clean` is true only where the tool said so in its summary."""

    clean: bool
    summary: str
    errors: list[SanitizerError] = field(default_factory=list)


class Sanitize(StageRecord, kw_only=True):
    reports: dict[str, SanitizerReport] = field(default_factory=dict)


RECORD_TYPES: PerStage[type[StageRecord]] = PerStage(
    build=Build, inspect=Inspect, run=Run, trace=Trace, buffers=Buffers, profile=Profile, sanitize=Sanitize
)


class Evidence(Record, kw_only=True):
    """All that is known of one cell, stored or just observed. Each stage has the field of its name."""

    build: Build | None = None
    inspect: Inspect | None = None
    run: Run | None = None
    trace: Trace | None = None
    buffers: Buffers | None = None
    profile: Profile | None = None
    sanitize: Sanitize | None = None

    def get(self, stage: Stage) -> StageRecord | None:
        record: StageRecord | None = getattr(self, stage)
        return record

    def only(self, stages: Collection[Stage]) -> Self:
        return replace(self, **{stage: None for stage in ALL_STAGES if stage not in stages})

    def records(self) -> dict[Stage, StageRecord]:
        return {stage: record for stage in ALL_STAGES if (record := getattr(self, stage)) is not None}


class Versioned(Struct):
    """The one key that is read before any other, in every stored file."""

    format: int
