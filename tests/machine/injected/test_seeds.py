"""seeds.c, as the product builds it, preloaded into draws.c. Stored evidence depends on these exact values."""

import ctypes
import shutil
import subprocess
import time

import pytest

from harness.machine.injected.libraries import seeds_library
from harness.machine.runners.host import HostRunner
from tests.machine.injected.players import HERE, gcc
from tests.machine.toolkits.compilers import compiler

START = "1700000000"
# SplitMix64's first outputs from the seed 0.
FIRST, SECOND, THIRD = 0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F
ELEVEN_BYTES = (FIRST.to_bytes(8, "little") + SECOND.to_bytes(8, "little"))[:11].hex() + "00"
PINNED = {
    "getrandom=11": f"11 {ELEVEN_BYTES}",
    "getentropy=11": f"0 {ELEVEN_BYTES}",
    "random_device": "7b1dcdaf",
    "arc4random": "7b1dcdaf",
    "arc4random_buf=11": f"0 {ELEVEN_BYTES}",
    "arc4random_uniform=4000000000": str(FIRST % 4_000_000_000),
    "arc4random_uniform=0": "0",
    "time": START,
    "stored_time": START,
}
# glibc has had arc4random since 2.36.
REAL = [
    source
    for source in PINNED
    if not source.endswith(("time", "=0")) and ("arc4" not in source or hasattr(ctypes.CDLL(None), "arc4random"))
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("draws")
    gcc(folder, "draws", HERE / "draws.c", "-pie", "-rdynamic")
    gcc(folder, "draws.so", HERE / "draws.c", "-shared")
    shutil.copy(*seeds_library(compiler("13.0").toolkit, HostRunner()), folder / "seeds.so")
    return folder


@pytest.fixture
def draw(folder):
    def draw(*sources, **env):
        env = {"LD_PRELOAD": "./seeds.so", **env}
        return subprocess.check_output(["./draws", *sources], cwd=folder, env=env, text=True).splitlines()

    return draw


def copy_of(folder, original, name):
    shutil.copy(folder / original, folder / name)
    return f"./{name}"


def is_real(second):
    """An hour's leeway: the pinned clock is years behind."""
    return abs(int(second) - time.time()) < 3600


@pytest.mark.parametrize("source", PINNED)
def test_each_source_starts_at_its_fixed_value(draw, source):
    assert draw(source) == [PINNED[source]]


def test_the_sources_share_one_sequence(draw):
    assert draw("random_device", "arc4random", "random_device") == [f"{n % 2**32:08x}" for n in (FIRST, SECOND, THIRD)]


def test_time_runs_at_the_true_rate_from_its_first_call(draw):
    steps = [step for ms in (5_700, 6_699, 6_700, 65_700) for step in (f"clock={ms}", "time")]
    assert [int(second) - int(START) for second in draw(*steps)] == [0, 0, 1, 60]


@pytest.mark.parametrize("seeding", ["srand", "srandom", "srand48", "srand+1", "srand+7"])
def test_a_slow_host_moves_no_seed_from_the_clock(draw, seeding):
    _, late, later = draw("clock=1000", "time", "clock=4000", seeding, "clock=9000", seeding)
    assert [late] == [later] == draw(seeding)


def test_a_rank_that_is_added_to_the_clock_is_kept(draw):
    assert draw("clock=1000", "time", "clock=4000", "srand+1")[1:] == draw(f"seed={int(START) + 1}", LD_PRELOAD="")


@pytest.mark.parametrize("runtime", ["runtime", "runtime@./draws.so", "time@./libcurand.so.10"])
def test_cudas_runtime_does_not_start_the_clock(draw, folder, runtime):
    copy_of(folder, "draws.so", "libcurand.so.10")
    seconds = draw("clock=1000", runtime, "clock=4000", "time", "clock=6000", "time")
    assert [int(second) - int(START) for second in seconds] == [0, 0, 2]


POLLS = ("clock=1000", "time", "clock=1500", "time", "time", "clock=2000", "time")


@pytest.mark.parametrize("before", [["chrono"], ["srand", "runtime", "chrono", "runtime"]])
def test_a_deadline_from_chrono_comes(draw, before):
    *early, last = draw("clock=1000", *before, *POLLS)[-4:]
    assert (early, is_real(last)) == ([START] * 3, True)


@pytest.mark.parametrize("before", [[], ["stored_time", "chrono"], ["chrono", "stored_time"]])
def test_a_deadline_from_time_does_not_come_early(draw, before):
    assert draw("clock=1000", *before, *POLLS)[-1] == str(int(START) + 1)


def test_each_child_has_a_sequence_of_its_own_that_repeats(draw):
    drawn = draw("fork", "fork", "arc4random")
    assert (len(set(drawn)), drawn[2]) == (3, PINNED["arc4random"])
    assert draw("fork", "fork", "arc4random") == drawn
    assert draw("fork", "fork", CUDA_EVIDENCE_PIN_ALIKE="1") == [PINNED["arc4random"]] * 2


def test_so_has_each_rank(draw):
    drawn = [draw("arc4random", OMPI_COMM_WORLD_RANK=rank)[0] for rank in "0121"]
    assert (drawn[0], len(set(drawn)), drawn[1]) == (PINNED["arc4random"], 3, drawn[3])


@pytest.mark.parametrize("seed", [42, int(START) + 100_000])
def test_a_seed_that_the_clock_did_not_give_is_kept(draw, seed):
    steps = ("clock=1000", "time", "clock=4000", "time", f"seed={seed}")
    assert draw(*steps)[-1] == draw(*steps, LD_PRELOAD="")[-1]


def test_getentropy_keeps_its_limit(draw):
    fits, too_many = draw("getentropy=256", "getentropy=257")
    assert (fits.startswith(f"0 {ELEVEN_BYTES[:-2]}"), too_many) == (True, "-1 " + "00" * 258)


@pytest.mark.parametrize("source", REAL)
def test_the_driver_gets_real_chance_and_takes_none_of_the_programs(draw, folder, source):
    sources = (f"{source}@{copy_of(folder, 'draws.so', 'libcuda.so.1')}", source)
    first, second = draw(*sources), draw(*sources)
    assert first[0] != second[0]
    assert first[1] == second[1] == PINNED[source]


@pytest.mark.parametrize(
    "name",
    [
        *("libcuda.so.1", "libnvidia-ml.so.1", "libcupti.so.13", "libnccl.so.2", "libcrypto.so.3", "libamdhip64.so"),
        *("libhsa-runtime64.so", "libcuda-injection.so", "libsanitizer-collection.so", "libToolsInjection64.so"),
    ],
)
def test_drivers_and_tools_see_the_real_time(draw, folder, name):
    [second] = draw(f"time@{copy_of(folder, 'draws.so', name)}")
    assert is_real(second)


@pytest.mark.parametrize("name", ["libcurand.so.10", "libcudart.so.13", "libnccl/libmine.so"])
def test_any_other_library_is_pinned(draw, folder, name):
    (folder / name).parent.mkdir(exist_ok=True)
    assert draw(f"time@{copy_of(folder, 'draws.so', name)}") == [START]


def test_under_a_tool_pinning_begins_at_the_named_program(draw, folder):
    of_tool, of_program = draw("time", f"exec={copy_of(folder, 'draws', 'lesson')}", CUDA_EVIDENCE_PIN_FROM="lesson")
    assert (is_real(of_tool), of_program) == (True, START)


def test_the_named_programs_children_are_pinned_too(draw, folder):
    assert draw(f"exec={copy_of(folder, 'draws', 'child')}", CUDA_EVIDENCE_PIN_FROM="draws") == [START]
