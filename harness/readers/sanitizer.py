"""compute-sanitizer's text output, and that of cuda-memcheck before it."""

import re
from collections.abc import Iterable

from msgspec import Struct, field

from harness.model.records import SanitizerError
from harness.model.tracing import is_probe
from harness.readers.device_symbols import demangle
from harness.text import lazy_regex

_LINE = lazy_regex(r"(?<!=)={9}(?: (.*))?$")
_BANNER = lazy_regex(r"COMPUTE-SANITIZER|CUDA-MEMCHECK")
_SUMMARY = lazy_regex(r"(?:ERROR|RACECHECK|LEAK) SUMMARY: .*")
_CLEAN = lazy_regex(r"ERROR SUMMARY: 0 errors|RACECHECK SUMMARY: 0 hazards displayed \(0 errors, 0 warnings\)")
_NO_LEAK = "LEAK SUMMARY: 0 bytes"
# What the tool says of itself or of the process, not of the program's device code.
_TROUBLE = lazy_regex(
    r"Internal Sanitizer Error|(?:Error: )?(?:Target application|process didn't terminate|Device not supported"
    r"|No attachable process|Could not connect|Couldn't|Failed to|Unable to|Error launching)"
    r"|Warning: Detected overflow"
    r"|(?!Program hit|CUDA API Error).*\b(?:not supported|unsupported|(?:be|is|are) disabled)",
    re.IGNORECASE,
)
_REMARK = lazy_regex(r"This tool is deprecated|Please use the compute-sanitizer|Info:|INFO:|.*Leakcheck will be")
_FAILED_CALL = lazy_regex(r"Program hit .*\(error (\d{1,10})\).* on CUDA API call to (\w+)")
_SEVERITY = lazy_regex(r"^(?:error|fatal): ", re.IGNORECASE)
_FRAME_LINE = lazy_regex(
    r"(?:at |Device Frame: ?|(?:Read|Write) Thread (?:\([\d, ]+\)|\S+) (?:\(block rank \d+\) )?at )(.*)"
)
_RACE_ACCESS = lazy_regex(r"\b(\w+) access at (.*?)(?: \[\d[\d,]* hazards?\])?$")
_OFFSET = r"(?:\+|:| ?\[)0x[0-9a-f]+\]?"
_PLACE_LAST = r"(?P<file>.*):(?P<line>\d{1,10})"
_PLACE_FIRST = r"(?>(?P<file>.*?):(?P<line>\d{1,10}):)"
# The first that fits decides. Atomic groups keep each from trying every pair of separators in a long line.
_FRAMES = tuple(
    lazy_regex(pattern)
    for pattern in (
        rf"(?>(?P<function>.*?){_OFFSET} in ){_PLACE_LAST}",
        rf"{_PLACE_FIRST}(?P<function>.*) \[0x[0-9a-f]+\]",
        rf"(?P<function>.*?){_OFFSET}",
        rf"0x[0-9a-f]+ in {_PLACE_FIRST}?(?P<function>.*)",
        rf"{_PLACE_FIRST}(?>(?P<function>.*?) \().* : 0x[0-9a-f]+\)",
        rf"(?>(?P<function>.*?) in ){_PLACE_LAST}",
        r"(?P<function>.*)",
    )
)
_ADDRESS_FAULT = lazy_regex(r"(?:Address|Access (?:to|at)) 0x[0-9a-f]+ (is .*)|(Uninitialized access .*)")
_VOLATILE = lazy_regex(r" (?:at|to|with handle|in allocation)(?: __\w+__)? 0x[0-9a-f]+| in block \([\d, ]+\)| ?:$|\.$")


class Frame(Struct, frozen=True):
    function: str | None = None
    file: str | None = None
    line: int | None = None


class Fault(Struct, frozen=True):
    """One error. `frames` run from the faulting code out to the kernel; `others` are a race's other accesses."""

    message: str
    frames: tuple[Frame, ...] = ()
    others: tuple[tuple[str, Frame], ...] = ()

    def as_error(self, preferred: Frame | None = None) -> SanitizerError:
        """Placed at `preferred`, or else at the innermost frame that has a line."""
        place = preferred or next((frame for frame in self.frames if frame.file), Frame())
        others = (f"{access} at line {frame.line}" if frame.line else access for access, frame in self.others)
        return SanitizerError(
            message=" and ".join([self.message, *dict.fromkeys(others)]),
            kernel=self.frames[-1].function if self.frames else None,
            file=place.file,
            line=place.line,
        )


class SanitizerLog(Struct, kw_only=True):
    """Any `troubles` mean that the check was incomplete. `said_clean` needs an explicit clean summary."""

    faults: list[Fault] = field(default_factory=list)
    troubles: list[str] = field(default_factory=list)
    summary: str = ""
    said_clean: bool = False

    @property
    def clean(self) -> bool:
        return self.said_clean and not self.faults and not self.troubles


def read_sanitizer(text: str) -> SanitizerLog | None:
    """None where the text is not the sanitizer's."""
    lines = [match[1] or "" for line in re.split(r"\r\n?|\n", text) if (match := _LINE.search(line.rstrip()))]
    log = SanitizerLog()
    summaries: list[str] = []
    runs = 0
    for headline, *details in _paragraphs(lines):
        if _BANNER.fullmatch(headline):
            runs += 1
        elif _SUMMARY.fullmatch(headline):
            summaries.append(headline)
        elif _REMARK.match(headline):
            pass
        elif _TROUBLE.match(headline):
            log.troubles.append(_SEVERITY.sub("", headline))
        else:
            log.faults.append(_fault(headline, details))
    if not runs and not summaries and not any(fault.frames for fault in log.faults):
        return None
    verdicts = [summary for summary in summaries if not summary.startswith(_NO_LEAK)]
    log.summary = "; ".join(dict.fromkeys(verdicts))
    # A file may hold several runs, and each must have ended clean.
    log.said_clean = len(verdicts) >= max(runs, 1) and all(map(_CLEAN.fullmatch, verdicts))
    _excuse_probes(log, verdicts if len(verdicts) >= runs else [])
    if log.said_clean:
        # What the tool neither counted nor placed in device code is a remark, or the program's own banner.
        log.faults = [fault for fault in log.faults if fault.frames]
    return log


def _excuse_probes(log: SanitizerLog, verdicts: list[str]) -> None:
    """memcheck counts a query that is expected to fail as an error. A log is clean if they are all that it counted."""
    calls = {fault: _FAILED_CALL.match(fault.message) for fault in log.faults}
    probes = {fault for fault, call in calls.items() if call and is_probe(call[2], int(call[1]))}
    if probes and probes == set(filter(calls.get, calls)):
        # Since 2026.1, the driver's own account of a failed call is counted too.
        probes |= {fault for fault in calls if fault.message.startswith("CUDA API Error")}
    rest = [fault for fault in log.faults if fault not in probes]
    counts = [re.fullmatch(r"ERROR SUMMARY: (\d{1,10}) errors?", verdict) for verdict in verdicts]
    if probes and all(counts) and sum(int(each[1]) for each in counts if each) == len(log.faults) - len(rest):
        log.said_clean, log.summary = True, "no errors, apart from queries that are expected to fail"
    log.faults = rest


def fold(errors: Iterable[SanitizerError]) -> list[SanitizerError]:
    """Each distinct error once, in an order that does not depend on which thread came first."""
    distinct = {
        (not error.kernel, error.file or "", error.line or 0, error.kernel or "", error.message): error
        for error in errors
    }
    return [distinct[key] for key in sorted(distinct)]


def without_addresses(message: str) -> str:
    return _VOLATILE.sub("", _SEVERITY.sub("", message))


def _paragraphs(lines: Iterable[str]) -> list[list[str]]:
    """Each headline with the indented lines under it."""
    paragraphs: list[list[str]] = []
    for line in filter(str.strip, lines):
        if not paragraphs or not line.startswith("  "):
            paragraphs.append([])
        paragraphs[-1].append(line.strip())
    return paragraphs


def _fault(headline: str, details: list[str]) -> Fault:
    if access := _RACE_ACCESS.search(headline):
        others = [(f"{found[1]} access", _frame(found[2])) for line in details if (found := _RACE_ACCESS.search(line))]
        return Fault(without_addresses(f"{headline[: access.end(1)]} access"), (_frame(access[2]),), tuple(others))
    frames = tuple(_frame(found[1]) for line in details if (found := _FRAME_LINE.fullmatch(line)))
    reasons = [
        found[1] or f"({without_addresses(found[2])})" for line in details if (found := _ADDRESS_FAULT.fullmatch(line))
    ]
    return Fault(" ".join([without_addresses(headline), *reasons[:1]]), frames)


def _frame(text: str) -> Frame:
    parts = next(match.groupdict() for pattern in _FRAMES if (match := pattern.fullmatch(text)))
    function = None if re.fullmatch(r"0x[0-9a-f]+", parts["function"]) else parts["function"]
    # cuda-memcheck prints names as the linker has them.
    if function and function.startswith("_Z"):
        function = re.sub(r"(?<=\w)\*", " *", demangle(function) or function)
    return Frame(function or None, parts.get("file"), int(parts["line"]) if parts.get("line") else None)
