"""The metrics that have a meaning here: named sets, their names on each chip, and values derived from them."""

from collections.abc import Mapping
from typing import NamedTuple

from harness.text import lazy_regex

DURATION = "gpu__time_duration.sum"
INSTRUCTIONS = "smsp__inst_executed.sum"
REGISTERS = "launch__registers_per_thread"
DRAM_READ = "dram__bytes_read.sum"
DRAM_WRITTEN = "dram__bytes_write.sum"
DRAM_THROUGHPUT = "dram__throughput.avg.pct_of_peak_sustained_elapsed"
GPU_DRAM_THROUGHPUT = "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed"
L1_THROUGHPUT = "l1tex__throughput.avg.pct_of_peak_sustained_elapsed"
L1_HITS = "l1tex__t_sector_hit_rate.pct"
L2_HITS = "lts__t_sector_hit_rate.pct"
LOAD_SECTORS = "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum"
LOAD_REQUESTS = "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum"
STORE_SECTORS = "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum"
STORE_REQUESTS = "l1tex__t_requests_pipe_lsu_mem_global_op_st.sum"
LOAD_CONFLICTS = "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_ld.sum"
STORE_CONFLICTS = "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_st.sum"
SHARED_LOADS = "smsp__inst_executed_op_shared_ld.sum"
SHARED_STORES = "smsp__inst_executed_op_shared_st.sum"
ACHIEVED_OCCUPANCY = "sm__warps_active.avg.pct_of_peak_sustained_active"
THEORETICAL_OCCUPANCY = "sm__maximum_warps_per_active_cycle_pct"

# Totals that the program and its input decide. Traffic beyond L1 also depends on what the caches held.
COUNTED = lazy_regex(
    r"l1tex__t_(?:sectors|requests)_pipe_lsu_mem_(?:global|local)_op_(?:ld|st|atom|red)\.sum"
    r"|sm(?:sp)?__(?:sass_)?(?:thread_)?inst_executed\w*\.sum"
    r"|launch__(?:registers_per_thread|shared_mem_per_block_(?:static|dynamic)|grid_size|block_size)"
    r"|(?:Static|Dynamic) Shared Memory Per Block|Grid Size|Block Size"
    r"|Calls|SGPR_Count|Scratch_Size|SQ_WAVES"
)

SETS = {
    "memory": (DURATION, DRAM_READ, DRAM_WRITTEN, DRAM_THROUGHPUT, L1_THROUGHPUT, L1_HITS, L2_HITS),
    "coalescing": (LOAD_SECTORS, LOAD_REQUESTS, STORE_SECTORS, STORE_REQUESTS),
    "bank-conflicts": (LOAD_CONFLICTS, SHARED_LOADS, STORE_CONFLICTS, SHARED_STORES),
    "occupancy": (ACHIEVED_OCCUPANCY, THEORETICAL_OCCUPANCY, REGISTERS),
}

WORDS = {
    DURATION: "duration",
    INSTRUCTIONS: "executed instructions",
    REGISTERS: "registers per thread",
    DRAM_READ: "DRAM reads",
    DRAM_WRITTEN: "DRAM writes",
    DRAM_THROUGHPUT: "DRAM throughput",
    L1_THROUGHPUT: "L1 throughput",
    L1_HITS: "L1 hit rate",
    L2_HITS: "L2 hit rate",
    LOAD_SECTORS: "global-load sectors",
    LOAD_REQUESTS: "global-load requests",
    STORE_SECTORS: "global-store sectors",
    STORE_REQUESTS: "global-store requests",
    LOAD_CONFLICTS: "shared-load bank conflicts",
    STORE_CONFLICTS: "shared-store bank conflicts",
    SHARED_LOADS: "shared loads",
    SHARED_STORES: "shared stores",
    ACHIEVED_OCCUPANCY: "achieved occupancy",
    THEORETICAL_OCCUPANCY: "theoretical occupancy",
}

# Other spellings of the same quantity; the details page prints labels unless it is told otherwise.
_SYNONYMS = {
    "Duration": DURATION,
    "Executed Instructions": INSTRUCTIONS,
    "Registers Per Thread": REGISTERS,
    "DRAM Throughput": DRAM_THROUGHPUT,
    "L1/TEX Hit Rate": L1_HITS,
    "L2 Hit Rate": L2_HITS,
    "Achieved Occupancy": ACHIEVED_OCCUPANCY,
    "Theoretical Occupancy": THEORETICAL_OCCUPANCY,
    GPU_DRAM_THROUGHPUT: DRAM_THROUGHPUT,
    "smsp__sass_inst_executed_op_shared_ld.sum": SHARED_LOADS,
    "smsp__sass_inst_executed_op_shared_st.sum": SHARED_STORES,
    # rocprof's
    "VGPR_Count": REGISTERS,
    "LDS_Block_Size": "launch__shared_mem_per_block_static",
    "FETCH_SIZE": DRAM_READ,
    "WRITE_SIZE": DRAM_WRITTEN,
    "L2CacheHit": L2_HITS,
    "OccupancyPercent": ACHIEVED_OCCUPANCY,
}

# Chips that share the host's memory have no DRAM counters.
_WITHOUT_DRAM = frozenset({"sm_72", "sm_87", "sm_101", "sm_110", "sm_121"})
_RENAMED = {"sm_120": {"dram__bytes_read": "dram__bytes_op_read", "dram__bytes_write": "dram__bytes_op_write"}}


class Derivation(NamedTuple):
    """`numerator` over `denominator`; with no denominator, a percentage as a fraction."""

    numerator: str
    denominator: str | None = None


DERIVED = {
    "load_sectors_per_request": Derivation(LOAD_SECTORS, LOAD_REQUESTS),
    "store_sectors_per_request": Derivation(STORE_SECTORS, STORE_REQUESTS),
    "load_conflicts_per_request": Derivation(LOAD_CONFLICTS, SHARED_LOADS),
    "store_conflicts_per_request": Derivation(STORE_CONFLICTS, SHARED_STORES),
    "peak_bandwidth_share": Derivation(DRAM_THROUGHPUT),
    "l1_hit_rate": Derivation(L1_HITS),
    "l2_hit_rate": Derivation(L2_HITS),
    "achieved_occupancy": Derivation(ACHIEVED_OCCUPANCY),
    "theoretical_occupancy": Derivation(THEORETICAL_OCCUPANCY),
}


def usual_name(name: str) -> str:
    return _SYNONYMS.get(name, name)


def set_on_chip(name: str, arch: str) -> list[str]:
    """The members of a set that the chip can count."""
    return [metric for metric in SETS[name] if not (arch in _WITHOUT_DRAM and metric.startswith("dram__"))]


def name_on_chip(metric: str, arch: str) -> str:
    counter, dot, suffix = metric.partition(".")
    return _RENAMED.get(arch, {}).get(counter, counter) + dot + suffix


def derive(values: Mapping[str, float]) -> dict[str, float]:
    """Every derived value whose metrics are there. With no requests there is no ratio, so that no claim holds idly."""
    known = {**{usual_name(name): value for name, value in values.items()}, **values}
    derived = {}
    for name, (numerator, denominator) in DERIVED.items():
        divisor = known.get(denominator) if denominator else 100
        if numerator in known and divisor:
            ratio = known[numerator] / divisor
            # Counters from different replay passes can put a percentage a little outside its range.
            derived[name] = round(ratio if denominator else min(max(ratio, 0.0), 1.0), 4)
    return derived


def shown_unit(unit: str) -> str:
    """Nothing for the unit of a count, such as "sector", which the metric's name already gives."""
    return unit if unit in ("%", "ns", "byte") or "/" in unit else ""
