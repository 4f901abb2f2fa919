"""The files that the digest library writes, one for each process, as one run's record."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from harness.model.elements import FLOAT_TYPES, ElementName
from harness.model.records import Argument, Buffers, Contents, GpuResult, SampledLaunch, Sums
from harness.model.sums import add_up, pack_sums, unpack_sums
from harness.readers.device_symbols import readable_name
from harness.readers.element_types import declared_type, is_read_only, is_vector, possible_types
from harness.readers.kernel_names import short_name, without_tags
from harness.readers.trace_log import OWN_CUPTI
from harness.text import shorten, split_lines

# Results after these are added up with those that are like them, into at most so many groups.
_SEPARATE_RESULTS, _GROUPS = 10, 10
_NAME_WIDTH = 100
_FEW_BYTES, _FLAG_BYTES = 128, 16
_UNSEEN = {
    "arguments": "the driver is older than CUDA 12.4 and does not give kernels' arguments, so no launch was followed",
    "captured": "a buffer was freed while a stream was being captured, and was not read",
    "conditional": "what a graph's conditional nodes copy to the host, or write there, was not read",
    "fills": "memory that was allocated after the first terabyte was not filled",
    "graphs": "launches inside a graph are not followed one by one, though their results are checked",
    "launches": "later launches were too many to follow, so only what they led to on the host is checked",
    "managed": "a managed buffer of more than 4 GiB was not read",
    "results": "some of the program's many buffers were not read",
    "updates": "a graph's copies to the host were updated in a way that was not followed",
}

# The opcodes of each kernel that was inspected, by name.
Opcodes = Mapping[str, Collection[str]]


class BuffersRun(NamedTuple):
    record: Buffers
    copied_bytes: int
    # Why this is not all that the program computed.
    gap: str | None
    # The results before any were added up, each with the name of the file that holds its data, if that was asked for.
    pieces: list[tuple[GpuResult, str | None]]


def read_buffers_logs(logs: Mapping[str, str], opcodes: Opcodes) -> BuffersRun:
    """`logs` are by their files' names."""
    processes = [ProcessLog(name, text, opcodes) for name, text in logs.items()]
    if gap := next(filter(None, (process.gap for process in processes)), None):
        return BuffersRun(Buffers(runs=1), 0, gap, [])
    # Processes start in any order.
    processes.sort(key=lambda process: process.identity())
    pieces = _numbered(results_of(processes))
    leaving, held = ([each for each, _ in pieces if (each.origin == "held") == is_held] for is_held in (False, True))
    record = Buffers(
        runs=1,
        results=[each for part in (leaving, held) for each in _bounded(part)],
        launches=_numbered_once([launch for process in processes for launch in process.launches]),
        unseen=sorted({_UNSEEN.get(word, word) for process in processes for word in process.unseen}),
    )
    return BuffersRun(record, sum(process.copied for process in processes), None, pieces)


_Found = tuple[GpuResult, str | None]


def results_of(processes: Sequence["ProcessLog"]) -> list[_Found]:
    """What stays on the GPU may be scratch. All of it counts if nothing leaves, and final outputs if only flags do."""
    found = [each for process in processes for each in process.results]
    leaving = [each for each in found if each[0].origin != "held"]
    outputs = [each for process in processes for each in process.final_outputs]
    return leaving + outputs * all(process.gives_only_flags for process in processes) if leaving else found


def _numbered(found: Sequence[_Found]) -> list[_Found]:
    numbered, counts = [], Counter[str]()
    for result, dump in found:
        numbered.append((replace(result, number=counts[result.origin] + 1), dump))
        counts[result.origin] += result.parts
    return numbered


def _bounded(numbered: list[GpuResult]) -> list[GpuResult]:
    if len(numbered) <= _SEPARATE_RESULTS + _GROUPS:
        return numbered
    for key in (
        lambda each: (each.origin, each.contents.type, each.kernel, each.bytes // each.parts),
        lambda each: (each.origin, each.contents.type, each.kernel),
        lambda each: (each.origin, each.contents.type),
    ):
        groups = defaultdict(list)
        for result in numbered[_SEPARATE_RESULTS:]:
            groups[key(result)].append(result)
        if len(groups) <= _GROUPS:
            break
    return numbered[:_SEPARATE_RESULTS] + [_as_one(group) for group in groups.values()]


def _as_one(group: Sequence[GpuResult]) -> GpuResult:
    return replace(
        group[0],
        bytes=sum(each.bytes for each in group),
        parts=sum(each.parts for each in group),
        kernel=group[0].kernel if len({each.kernel for each in group}) == 1 else "",
        contents=add_up([each.contents for each in group]),
    )


def _numbered_once(launches: Sequence[SampledLaunch]) -> list[SampledLaunch]:
    """Of several processes that launch one kernel, the first speaks for it."""
    return list({each.key: each for each in reversed(launches)}.values())[::-1]


class ProcessLog:
    def __init__(self, name: str, text: str, opcodes: Opcodes) -> None:
        self._name, self._opcodes = name, opcodes
        self._lines: defaultdict[str, list[list[str]]] = defaultdict(list)
        for line in split_lines(text):
            kind, *fields = line.split("\t")
            self._lines[kind].append(fields)
        self.results: list[_Found] = []
        self.launches: list[SampledLaunch] = []
        self.gives_only_flags, self.final_outputs = True, list[_Found]()
        self.unseen, self.copied = [word for fields in self._lines["unseen"] for word in fields], 0
        self.gap = self._gap()
        try:
            if not self.gap and self._lines["end"]:
                self._read()
        except (ValueError, IndexError, KeyError, OverflowError, ZeroDivisionError):
            self.gap = "the digests of a process were lost or damaged"

    def _gap(self) -> str | None:
        if self._lines["shared"]:
            return OWN_CUPTI
        if self._lines["error"]:
            return ": ".join(self._lines["error"][0])
        if not self._lines["end"] and self._lines["kernel"]:
            return "a process that used the GPU was killed, or ended without running its exit handlers"
        return None

    def _read(self) -> None:
        self.copied = int(self._lines["end"][0][0])
        self._digests = {fields[0]: fields[1:] for fields in self._lines["digest"]}
        self._kernels = {number: readable_name(symbol) for number, symbol in self._lines["kernel"]} | {"-1": ""}
        self._labels = _labels(self._kernels)
        arguments, writers, written = defaultdict(list), {}, defaultdict[str, set[str]](set)
        for kernel, number, position, size, before, after, *scope in self._lines["argument"]:
            argument = Argument(position=int(position), bytes=int(size), before=self._digests[before][0])
            if self._digests[after][0] != argument.before:
                argument.after = self._contents(after, kernel, argument.position, argument.bytes)
                argument.is_read_by_host = [after] in self._lines["awaited"]
                writers[argument.after.digest] = self._labels[kernel]
                written[kernel] |= {position} if argument.bytes > _FLAG_BYTES else set()
            arguments[kernel, int(number), "".join(scope)].append(argument)
        self.launches = [
            SampledLaunch(kernel=self._labels[kernel], number=number, arguments=found, launched_by=scope)
            for (kernel, number, scope), found in arguments.items()
        ]
        for origin, _, kernel, position, size, parts, slot in sorted(
            self._lines["result"], key=lambda each: int(each[1])
        ):
            contents, label = self._contents(slot, kernel, int(position), int(size)), self._labels[kernel]
            if is_read_only(self._kernels[kernel], int(position)):
                # Many results are grouped by kernel, which must then not depend on their data.
                label = writers.get(contents.digest, "") if len(self._lines["result"]) <= _SEPARATE_RESULTS else ""
            # The library adds up what is beyond its limit with no regard to size, so a small part could drown in it.
            fields: dict[str, object] = {
                "contents": contents if parts == "1" else replace(contents, floats=None),
                "kernel": label,
            }
            fields |= {"origin": origin, "number": 0, "bytes": int(size), "parts": max(int(parts), 1)}
            self.results.append((msgspec.convert(fields, GpuResult), f"{self._name}.{slot}" if parts == "1" else None))
            # Its last kernel only read it, to write another buffer, so it is an input or scratch.
            if origin != "copied" and written[kernel] and position not in {"0", *written[kernel]}:
                continue
            if origin != "held":
                # Read as floats, 0 and 1 are below the peak given here, and -1 is a NaN, which a peak leaves out.
                words = _sums(self._digests[slot][2 + FLOAT_TYPES.index("float")])
                self.gives_only_flags &= int(size) <= _FLAG_BYTES * int(parts) and words.peak < 2e-45 and not words.huge
            elif int(size) > _FLAG_BYTES and (position != "0" or contents.bag.strip("0")):
                self.final_outputs.append(self.results[-1])

    def identity(self) -> list[tuple[str, int, tuple[float, ...], str]]:
        """An order for processes that rounding does not change."""
        return [
            (
                each.origin,
                each.bytes,
                unpack_sums(floats) if (floats := each.contents.floats) else (),
                each.contents.digest,
            )
            for each, _ in self.results
        ]

    def _contents(self, slot: str, kernel: str, position: int, size: int) -> Contents:
        (digest, bag, *views), name = self._digests[slot], self._kernels[kernel]
        if (kind := declared_type(name, position)) is None:
            kind, floats = _guess(
                dict(zip(FLOAT_TYPES, views, strict=True)), possible_types(name, self._opcodes.get(name)), size
            )
        elif floats := _sums(views[FLOAT_TYPES.index(kind)]) if kind in FLOAT_TYPES else None:
            # Floats that are all denormal are integers in disguise.
            floats = None if 0 < floats.peak < 1e-38 and kind != "double" else floats
            floats = floats if floats is None or is_vector(name, position) else replace(floats, odd="")
        return Contents(type=kind, digest=digest, bag=bag, floats=floats)


def _guess(
    views: Mapping[ElementName, str], possible: Sequence[ElementName], size: int
) -> tuple[ElementName, Sums | None]:
    """Small integers read as tiny floats, though as likely halves. Random bits read as huge floats.

    No half is huge, so there only NaNs and infinities give random bits away. In wider types they may be markers.
    """
    are_integers = size % 4 == 0 and 0 < _sums(views["float"]).peak < 1e-38
    readings = {kind: _sums(views[kind]) for kind in possible if not are_integers}
    plausible = [
        (kind, floats)
        for kind, floats in readings.items()
        if not ((floats.not_finite and "half" in readings) or floats.huge or 0 < floats.peak < 1e-15)
    ]
    # A few doubles or 64-bit integers may well read as floats too.
    is_unclear = len(readings) > 1 and size <= _FEW_BYTES and size % 8 == 0
    if not plausible or (is_unclear and (len(plausible) > 1 or plausible[0][1].odd)):
        return "bytes", None
    return plausible[0]


def _labels(kernels: Mapping[str, str]) -> dict[str, str]:
    """Short names, numbered where they would be alike."""
    labels, seen = {}, Counter[str]()
    for number, name in kernels.items():
        seen[label := shorten(without_tags(short_name(name)), _NAME_WIDTH)] += 1
        labels[number] = label if seen[label] == 1 else f"{label} #{seen[label]}"
    return labels


def _sums(text: str) -> Sums:
    special, odd, large, not_finite, huge, *numbers = text.split()
    squares, small_squares, peak, logs, *sums = map(float.fromhex, numbers)
    if not all(map(math.isfinite, (squares, small_squares, peak, logs, *sums))):
        raise ValueError(text)
    return Sums(
        sums=pack_sums(sums),
        norm=float(f"{math.sqrt(squares):.4g}"),
        peak=float(f"{peak:.4g}"),
        special=special.lstrip("0"),
        not_finite=int(not_finite, 16),
        huge=int(huge, 16),
        logs=logs,
        large=large.lstrip("0"),
        small_norm=float(f"{math.sqrt(small_squares):.4g}") if large != "0" else 0,
        odd=odd.lstrip("0"),
    )
