"""What a run's expected failures do not cover, and how runs compare where a failure shows only in some."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from harness.judge.output.transcript import failures_in
from harness.model.records import Run, Sample
from harness.model.settings import Case, Expectation
from harness.text import lazy_regex, shorten

_BARE_VERDICT = lazy_regex(r"(?i)(?:\W*(?:tests?|results?|fail(?:ed|ure)?|abort(?:ing|ed)|exiting)\b)+\W*")
# How a shell reports that its child was killed.
_SHELL_ABORT, _SHELL_SIGNALS = 134, range(129, 160)


def uncovered(case: Case, sample: Sample, met: Sequence[Expectation]) -> Iterator[str]:
    """The failures of a run beside those that it was expected to have, and had.

    An entry that names nothing stands for the way in which this run ended.
    """
    names_nothing = any((each.error, each.exit, each.signal) == (None, None, None) for each in met)
    covers_ending = names_nothing or any((each.signal, each.exit) != (None, None) for each in met)
    named = [each.error for each in met if each.error]

    def is_named(line: str) -> bool:
        return any(error in line for error in named)

    is_killed = sample.signal or sample.exit in _SHELL_SIGNALS
    is_aborted = sample.signal == "SIGABRT" or sample.exit == _SHELL_ABORT
    # An assertion or an uncaught exception prints its message, and then aborts.
    dying = sample.stderr[-1 - any("what():" in line for line in sample.stderr[-1:]) :] if is_aborted else []
    if is_killed and not covers_ending and not any(map(is_named, dying)):
        yield f"the program crashed with {sample.signal or f'exit status {sample.exit}'}"
    # An exit status alone stands for one printed failure, and for a bare "FAILED".
    is_by_status = not named and not sample.signal
    for text in (sample.stdout, sample.stderr):
        failures = set(failures_in(text, case.compare)) - set(dying)
        for before, line in zip(["", *text], text, strict=False):
            is_echo = line.startswith("Traceback (") or (
                (is_by_status or is_named(before)) and _BARE_VERDICT.fullmatch(line)
            )
            if line in failures and not (is_named(line) or is_echo):
                if named or not is_by_status:
                    yield f'the program printed "{shorten(line.strip())}"'
                named.append(line)
    if sample.exit == 0:
        missing = [f"the program did not write {name}" for name in case.outputs if name not in sample.outputs]
        yield from missing[1:] if names_nothing and not named else missing


def steady_parts(baseline: Run, run: Run, case: Case) -> tuple[Run, Run]:
    """Only the lines that every recorded run printed, in the order of each run, and not how the runs ended."""
    steady = set.intersection(*({*each.stdout, *each.stderr} for each in baseline.samples))
    # The failure may have shown in all of them.
    steady = {line for line in steady if not any(each.error and each.error in line for each in case.expect)}
    steady -= set(failures_in(sorted(steady), case.compare))

    def part(sample: Sample) -> Sample:
        stdout, stderr = ([line for line in text if line in steady] for text in (sample.stdout, sample.stderr))
        return replace(sample, stdout=stdout, stderr=stderr, exit=0, signal=None)

    return replace(baseline, samples=[*map(part, baseline.samples)]), replace(run, samples=[*map(part, run.samples)])
