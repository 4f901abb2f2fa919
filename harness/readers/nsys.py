"""The SQLite export of a report of Nsight Systems. A table is there only if it has rows."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from harness.errors import UsageError
from harness.model.records import Trace
from harness.model.tracing import UNIFIED_MEMORY
from harness.readers.device_symbols import readable_name
from harness.readers.kernel_names import normalise
from harness.readers.trace_log import TraceSums
from harness.text import lazy_regex

if TYPE_CHECKING:
    from sqlite3 import Connection

SQLITE_MARK = b"SQLite format 3\0"
_PINNED = 1
_MIGRATIONS = {11: "bytes_to_device", 12: "bytes_to_host", 13: "bytes_between_devices"}
# As in the tracer: these repeat an earlier call's error, or ask whether a function exists.
_NO_STATUS = lazy_regex("GetError|CreateChannelDesc|LastError|GetProcAddress|GetExportTable")
_NOT_READY, _UNLOADING = 600, 4
_LOSS = lazy_regex(r"(?i)not all CUDA events|CUDA events.* (?:dropped|lost)|CUPTI.*(?:dropped|failed|error)")
_KERNELS = """
    SELECT value, gridX, gridY, gridZ, blockX, blockY, blockZ, count(*), sum(end - start)
    FROM CUPTI_ACTIVITY_KIND_KERNEL JOIN StringIds ON StringIds.id = {name} GROUP BY 1, 2, 3, 4, 5, 6, 7"""
# Unless --cuda-graph-trace=node is given, a graph's kernels are in no table.
_GRAPHS = "SELECT count(*), sum(end - start) FROM CUPTI_ACTIVITY_KIND_GRAPH_TRACE GROUP BY graphId ORDER BY min(start)"
_COPIES = f"""
    SELECT copyKind, sum(bytes), sum(CASE WHEN {_PINNED} IN (srcKind, dstKind) THEN bytes ELSE 0 END)
    FROM CUPTI_ACTIVITY_KIND_MEMCPY GROUP BY 1"""
_CALLS = """
    SELECT value, returnValue, count(*) FROM CUPTI_ACTIVITY_KIND_RUNTIME JOIN StringIds ON StringIds.id = nameId
    WHERE returnValue != 0 GROUP BY 1, 2 ORDER BY min(start)"""
_RANGES = """
    SELECT coalesce(text, value), count(*), sum(end - start)
    FROM NVTX_EVENTS LEFT JOIN StringIds ON StringIds.id = textId
    WHERE end IS NOT NULL AND coalesce(text, value) IS NOT NULL GROUP BY 1"""
_PAGE_FAULTS = {
    "cpu_page_faults": ("CUDA_UM_CPU_PAGE_FAULT_EVENTS", "count(*)"),
    "gpu_page_faults": ("CUDA_UM_GPU_PAGE_FAULT_EVENTS", "sum(numberOfPageFaults)"),
}


def read_nsys(database: "Connection") -> Trace:
    import sqlite3  # slow to import, and every command loads this module

    try:
        return _Export(database).trace()
    except (sqlite3.Error, TypeError, ValueError, OverflowError) as error:
        remedy = "export it again with `nsys export --type sqlite`, and copy the whole file"
        raise UsageError(f"it is not a complete SQLite export from Nsight Systems ({error})", remedy) from error


class _Export:
    def __init__(self, database: "Connection") -> None:
        self._database = database
        self._tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
        self._sums = TraceSums()
        if "StringIds" not in self._tables:
            raise ValueError("it has no table StringIds")

    def trace(self) -> Trace:
        self._add_kernels()
        self._add_copies()
        for name, code, times in self._rows("CUPTI_ACTIVITY_KIND_RUNTIME", _CALLS):
            if code not in (_NOT_READY, _UNLOADING) and not _NO_STATUS.search(name):
                self._sums.add_failure(name, int(code), times)
        for name, times, nanoseconds in self._rows("NVTX_EVENTS", _RANGES):
            self._sums.add("range", str(name), count=times)
            self._sums.add_time("range", str(name), times, int(nanoseconds))
        for quantity, (table, total) in _PAGE_FAULTS.items():
            for (faults,) in self._rows(table, f"SELECT {total} FROM {table}"):
                self._sums.add("unified memory", UNIFIED_MEMORY, **{quantity: int(faults or 0)})
        # The low 24 bits number a process's threads.
        processes = self._rows(
            "CUPTI_ACTIVITY_KIND_RUNTIME", "SELECT DISTINCT globalTid >> 24 FROM CUPTI_ACTIVITY_KIND_RUNTIME"
        )
        said = self._rows("DIAGNOSTIC_EVENT", "SELECT text FROM DIAGNOSTIC_EVENT")
        gap = next((f"Nsight Systems says: {text}" for (text,) in said if _LOSS.search(text)), None)
        return self._sums.trace(len(list(processes)), gap)

    def _rows(self, table: str, query: str) -> Iterator[Any]:
        return self._database.execute(query) if table in self._tables else iter(())

    def _add_kernels(self) -> None:
        columns = {row[1] for row in self._database.execute("PRAGMA table_info(CUPTI_ACTIVITY_KIND_KERNEL)")}
        # Older exports have only the demangled name.
        mangled = "mangledName" in columns
        query = _KERNELS.format(name="coalesce(mangledName, demangledName)" if mangled else "demangledName")
        for symbol, *sides, launches, nanoseconds in self._rows("CUPTI_ACTIVITY_KIND_KERNEL", query):
            name = normalise(symbol) if "(" in symbol else readable_name(symbol)
            self._sums.add("kernel", name, launches=launches, threads=launches * math.prod(map(int, sides)))
            self._sums.add_time("kernel", name, launches, int(nanoseconds))
            self._sums.add_shape(name, sides, launches)
        for number, (launches, nanoseconds) in enumerate(self._rows("CUPTI_ACTIVITY_KIND_GRAPH_TRACE", _GRAPHS), 1):
            self._sums.add("kernel", f"cuda_graph_{number}", launches=launches)
            self._sums.add_time("kernel", f"cuda_graph_{number}", launches, int(nanoseconds))

    def _add_copies(self) -> None:
        for kind, size, pinned in self._rows("CUPTI_ACTIVITY_KIND_MEMCPY", _COPIES):
            if kind in _MIGRATIONS:
                self._sums.add("unified memory", UNIFIED_MEMORY, **{_MIGRATIONS[kind]: int(size)})
            else:
                self._sums.add_copy(kind, int(size), int(pinned))
