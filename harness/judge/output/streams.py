"""The texts of a program's runs: its two streams, and the small text files that it wrote."""

from collections.abc import Sequence
from typing import NamedTuple

from harness.judge.output.formats.detect import Samples
from harness.judge.output.imported import completed_transcripts
from harness.model.records import Run, Sample
from harness.text import count


class Stream(NamedTuple):
    title: str
    # The words that go before a finding about it.
    prefix: str


STDOUT, STDERR = Stream("standard output", ""), Stream("standard error", "stderr: ")


def file_stream(name: str) -> Stream:
    return Stream(f"file {name}", "./stderr: " if name == "stderr" else f"{name}: ")


def streams_of(samples: Sequence[Sample]) -> dict[Stream, Samples]:
    """A file is among them if every run wrote it as text."""
    streams: dict[Stream, Samples] = {
        STDOUT: [each.stdout for each in samples],
        STDERR: [each.stderr for each in samples],
    }
    for name in samples[0].outputs:
        texts = [file.lines for sample in samples if (file := sample.outputs.get(name)) and file.lines is not None]
        if len(texts) == len(samples):
            streams[file_stream(name)] = texts
    return streams


def baseline_streams(baseline: Run, run: Run) -> tuple[dict[Stream, Samples], list[str]]:
    """The texts that those of `run` are held to, and what that leaves unchecked."""
    if not baseline.provenance.imported:
        return streams_of(baseline.samples), []
    printed, errors, left_out = completed_transcripts(baseline.samples, run.samples[0])
    streams: dict[Stream, Samples] = {STDOUT: printed}
    unchecked = [f"what the imported transcript leaves out of {count(left_out, 'line')}"] if left_out else []
    if all(any(map(str.strip, lines)) for lines in errors):
        streams[STDERR] = errors
    elif any(sample.stderr for sample in run.samples):
        unchecked.append("stderr: the imported transcript has none of it")
    return streams, unchecked
