"""The tables of harness.toml."""

import math
import posixpath
import re
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from harness.errors import UsageError, perhaps
from harness.model.metrics import SETS

PATTERN_KEYS = ("facts", "measurements", "ignore", "unordered", "failures", "not_failures")
# Each profiled launch is replayed several times and stored in git.
MOST_LAUNCHES = 1000


class CompareSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """Each list holds regular expressions, searched for in each line.

    In `facts`, `measurements` and `ignore`, a pattern with groups applies only to what they capture.
    """

    facts: tuple[str, ...] = ()
    measurements: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    unordered: tuple[str, ...] = ()
    failures: tuple[str, ...] = ()
    not_failures: tuple[str, ...] = ()
    band: float | None = None
    tolerance: float | None = None

    def validate(self) -> None:
        """Raise UsageError for a setting that cannot work."""
        for key in PATTERN_KEYS:
            for pattern in getattr(self, key):
                _validate_pattern(key, pattern)
        if self.band is not None and not 0 < self.band < math.inf:
            raise UsageError(f"compare.band is {self.band}", "give a fraction above 0, such as 0.1 for 10%")
        if self.tolerance is not None and not 0 <= self.tolerance < 1:
            raise UsageError(f"compare.tolerance is {self.tolerance}", "give a fraction below 1, such as 1e-5")


def _validate_pattern(key: str, pattern: str) -> None:
    if not pattern:
        raise UsageError(f"compare.{key} has an empty pattern, which matches every line", "remove it")
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise UsageError(
            f"compare.{key} has {pattern!r}, which is not a regular expression: {error}",
            "put a backslash before punctuation that should match literally",
        ) from error


class ProfileSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """`skip` and `launches` apply to each kernel separately. If nothing is named, every set is collected."""

    sets: tuple[str, ...] = ()
    metrics: tuple[str, ...] = ()
    sections: tuple[str, ...] = ()
    kernels: tuple[str, ...] = ()
    skip: int = 0
    launches: int = 1
    samples: int = 3
    timeout: float = 600

    def validate(self) -> None:
        """Raise UsageError for a setting that cannot work."""
        for name in self.sets:
            if name not in SETS:
                raise UsageError(f"profile.sets: there is no metric set {name!r}", perhaps(name, SETS))
        for key, names in (("metrics", self.metrics), ("sections", self.sections)):
            for name in names:
                if not re.fullmatch(r"\w[^\s,]*", name):
                    raise UsageError(
                        f"profile.{key}: {name!r} is not a single name", "give each name as a separate string"
                    )
        if not all(map(str.strip, self.kernels)):
            raise UsageError("profile.kernels holds an empty pattern", "give a kernel's name or a glob")
        for key, holds, remedy in (
            ("skip", self.skip >= 0, "use 0 or more"),
            ("launches", 1 <= self.launches <= MOST_LAUNCHES, f"use 1 to {MOST_LAUNCHES}"),
            ("samples", self.samples >= 1, "use 1 or more"),
            ("timeout", 0 < self.timeout <= 1e6, "use a number of seconds above 0, up to 1000000"),
        ):
            if not holds:
                raise UsageError(f"profile.{key} cannot be {getattr(self, key)}", remedy)


DEFAULT_FLAGS = ("-std=c++17", "-O3")

Positive = Annotated[int, Meta(gt=0)]
Seconds = Annotated[float, Meta(gt=0, le=1e6)]
OneLine = Annotated[str, Meta(pattern=r"^[^\x00-\x1f]*\Z")]
ToolchainName = Literal["cuda", "hip"]
SanitizerName = Literal["memcheck", "racecheck", "initcheck", "synccheck"]


class Table(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class Scoped(Table, frozen=True, kw_only=True):
    """Applies to the named targets and toolkits (names, or ranges such as ">=13"); to all if none is named."""

    targets: tuple[str, ...] = ()
    toolkits: tuple[str, ...] = ()


class Expectation(Scoped, frozen=True, kw_only=True):
    """A failure that must happen. All of `error`, `exit` and `signal` that are given must match."""

    stage: Literal["build", "run", "trace", "sanitize"] = "run"
    error: str | None = None
    exit: int | None = None
    signal: str | None = None
    sometimes: bool = False


class Claim(Scoped, frozen=True, kw_only=True):
    """A check on named values, profiler metrics and kernel resources."""

    check: str
    needs: tuple[str, ...] = ()


class TraceSettings(Table, frozen=True, kw_only=True):
    """How a run is traced. `timeline` uses Nsight Systems, and keeps its report."""

    timeline: bool = False
    band: Annotated[float, Meta(gt=0, le=1e6)] | None = None


class BufferSettings(Table, frozen=True, kw_only=True):
    """How what the kernels computed is compared. `ignore` has globs of kernels, and copies such as "copy 3"."""

    tolerance: Annotated[float, Meta(ge=0, lt=1)] | None = None
    ignore: tuple[Annotated[str, Meta(min_length=1)], ...] = ()


class ValueSource(Table, frozen=True, kw_only=True):
    """Where a named value comes from: one of `label`, `row` with `column`, `path`, `pattern` and `formula`."""

    label: str = ""
    row: str = ""
    column: str = ""
    path: str = ""
    pattern: str = ""
    formula: str = ""
    occurrence: int | None = None
    unit: str = ""
    file: str = ""

    def __str__(self) -> str:
        return ", ".join(filter(None, (self.label, self.row, self.column, self.path, self.pattern, self.formula)))


RuleName = Literal[
    "debug", "no-stores", "ptxas", "tensor", "fp64", "narrow-loads", "narrow-stores", "narrow-shared",
    "spills", "stack", "occupancy", "division", "atomics", "calls",
]  # fmt: skip
KERNEL_LIMITS = ("slowdown", "spill_bytes", "stack_bytes", "registers", "shared_bytes")


class KernelBudget(Table, frozen=True, kw_only=True):
    """The budget of some kernels. What it does not set is the case's."""

    slowdown: Annotated[float, Meta(gt=0, le=1e6)] | None = None
    spill_bytes: Annotated[int, Meta(ge=0)] | None = None
    stack_bytes: Annotated[int, Meta(ge=0)] | None = None
    registers: Annotated[int, Meta(ge=0)] | None = None
    shared_bytes: Annotated[int, Meta(ge=0)] | None = None
    allow: tuple[RuleName, ...] = ()


class Budget(Table, frozen=True, kw_only=True):
    """How much worse a kernel may get in `verify --against`, and how long its timing may take."""

    slowdown: Annotated[float, Meta(gt=0, le=1e6)] = 0.02
    seconds: Seconds = 30
    spill_bytes: Annotated[int, Meta(ge=0)] = 0
    stack_bytes: Annotated[int, Meta(ge=0)] = 0
    # If unset, any increase passes that does not lower the occupancy.
    registers: Annotated[int, Meta(ge=0)] | None = None
    shared_bytes: Annotated[int, Meta(ge=0)] | None = None
    allow: tuple[RuleName, ...] = ()
    kernels: dict[str, KernelBudget] = field(default_factory=dict)


class ExternalBuild(Table, frozen=True, kw_only=True):
    """A Make or CMake build of `folder`, which must leave `program` behind."""

    system: Literal["make", "cmake"]
    program: str
    folder: str = "."
    target: str | None = None
    args: tuple[str, ...] = ()


class NotebookSettings(Table, frozen=True, kw_only=True):
    """One program of a notebook: the `nth` that is built under that name, started by its `run_line`th line."""

    file: str
    program: str
    nth: Positive = 1
    run_line: Positive = 1


class CellFile(Struct, frozen=True):
    """What one cell of a notebook writes to a file, or appends to it. The text starts on `line` of the cell."""

    name: str
    text: str
    cell: int
    line: int


class CaseSettings(Scoped, frozen=True, kw_only=True):
    """One program, with how to build and run it. Paths are relative to the file that names them."""

    sources: tuple[str, ...] = ()
    build: ExternalBuild | None = None
    notebook: NotebookSettings | None = None
    command: tuple[str, ...] = ()
    setup: tuple[Annotated[tuple[str, ...], Meta(min_length=1)], ...] = ()
    toolchain: ToolchainName = "cuda"
    compiler: Literal["nvrtc"] | None = None
    flags: tuple[str, ...] = DEFAULT_FLAGS
    include_dirs: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()
    code: tuple[str, ...] = ()
    build_env: dict[str, str] = field(default_factory=dict)
    build_timeout: Seconds = 1800

    run: bool | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    pass_env: tuple[str, ...] = ()
    workdir: str = "."
    stdin: str | None = None
    data: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    timeout: Seconds = 60
    gpu: bool = True
    needs: tuple[str, ...] = ()
    waived: int | None = None
    samples: Positive = 5
    sweep: dict[str, tuple[str, ...]] = field(default_factory=dict)

    values: dict[str, str | ValueSource] = field(default_factory=dict)
    claims: dict[str, Claim] = field(default_factory=dict)
    expect: tuple[Expectation, ...] = ()
    compare: CompareSettings = CompareSettings()
    budget: Budget = Budget()
    seeds: Literal["pinned", "free"] | None = None
    trace: TraceSettings | None = TraceSettings()
    buffers: BufferSettings | None = BufferSettings()
    profile: ProfileSettings | None = None
    sanitize: tuple[SanitizerName, ...] = ()
    answer: tuple[str, ...] = ()

    @property
    def kernel_band(self) -> float | None:
        return self.trace.band if self.trace else None


class Case(CaseSettings, frozen=True, kw_only=True):
    """A case with defaults and its sweep applied. `folder` and `file` are relative to the project's root."""

    name: str
    folder: str = "."
    file: str = "harness.toml"
    # For a notebook's case. These and `sources` are then named from the notebook's folder.
    cell_files: tuple[CellFile, ...] = ()

    @property
    def compiled(self) -> bool:
        return not self.command

    @property
    def traced(self) -> bool:
        return self.trace is not None and self.runs_on_nvidia

    @property
    def inspects_loaded_code(self) -> bool:
        """A command has no build, so its device code comes from the tracer."""
        return not self.compiled and self.traced and not (self.trace and self.trace.timeline)

    @property
    def runs_on_nvidia(self) -> bool:
        return self.runs and self.gpu and self.toolchain == "cuda"

    @property
    def pins_seeds(self) -> bool:
        return self.seeds == "pinned" if self.seeds else self.compiled

    @property
    def runs(self) -> bool:
        """False for a case that is only built and inspected."""
        return self.run is not False

    @property
    def start_folder(self) -> str:
        """Where the program starts, named from the project's root."""
        return posixpath.normpath(posixpath.join(self.folder, self.workdir))


class ToolkitSettings(Table, frozen=True, kw_only=True):
    """A declared toolkit: a container image, or a compiler on this machine."""

    image: str | None = None
    compiler: str | None = None
    toolchain: ToolchainName = "cuda"
    version: str | None = None


class SlurmSettings(Table, frozen=True, kw_only=True):
    """How `--on slurm` asks for a target's GPU."""

    # Each of these becomes a line of a batch script.
    partition: OneLine | None = None
    gres: OneLine | None = None
    minutes: Positive = 30
    account: OneLine | None = None
    qos: OneLine | None = None
    constraint: OneLine | None = None
    cpus: Positive | None = None
    memory: OneLine | None = None
    cells_per_job: Positive = 50
    retries: Annotated[int, Meta(ge=0)] = 1


class TargetSettings(Table, frozen=True, kw_only=True):
    """A declared target, or additions to a built-in one. `gpu` is part of the product's name."""

    arch: str | None = None
    gpu: str | None = None
    slurm: SlurmSettings = SlurmSettings()


class Limits(Table, frozen=True, kw_only=True):
    """Limits that stop a runaway program or an oversized input. Sizes are in MiB."""

    output_mib: Positive = 8
    file_mib: Positive = 1024
    bundle_mib: Positive = 8192
    cache_mib: Positive = 5120
    cells: Positive = 100_000


class ProjectSettings(Table, frozen=True, kw_only=True):
    """harness.toml. Cases stay plain tables here: defaults and sweeps are applied before they are checked."""

    toolkits: tuple[str, ...] = ("13.0",)
    targets: tuple[str, ...] = ()
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    pages: tuple[str, ...] = ()
    limits: Limits = Limits()
    toolkit: dict[str, ToolkitSettings] = field(default_factory=dict)
    target: dict[str, TargetSettings] = field(default_factory=dict)
    # For each source, the flags that `init` copied, by the file that they came from.
    copied: dict[str, dict[str, str]] = field(default_factory=dict)
    defaults: dict[str, Any] = field(default_factory=dict)
    case: dict[str, Any] = field(default_factory=dict)
