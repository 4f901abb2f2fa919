import hashlib
import random

import pytest

from harness.judge.output.large_files import compare_files
from harness.model.records import OutputFile
from harness.model.settings import CompareSettings
from harness.readers.outline import outline
from tests.judging import changes_in


def changes(before, now, outlined=True):
    def file(data):
        parts = outline(data, str) if outlined else None
        return OutputFile(sha256=hashlib.sha256(data).hexdigest(), size=len(data), outline=parts)

    return changes_in(compare_files("out", list(map(file, before)), [file(now)], CompareSettings()))


def stamped(run):
    return f"# run {run * 997}\n".encode() + b"".join(b"%d\n" % n for n in range(3000))


def timed(run):
    chance = random.Random(run)
    return "".join(f"row {n} {n * n} {chance.random():.4f}\n" for n in range(3000)).encode()


def binary(run):
    return bytes([0, run]) + bytes(range(256)) * 40


@pytest.mark.parametrize(
    ("write", "old", "new", "said"),
    [
        (stamped, b"\n1500\n", b"\n1501\n", "lines 1,429–1,556 differ"),
        (stamped, b"\n1500\n", b"\n", "it had 3,001 lines, and has 3,000"),
        (stamped, b"\n2999\n", b"\n7\n", '"2999" → "7"'),
        (stamped, b"\n1500\n", b"\n\0\n", "no longer text"),
        (timed, b" 2250000 ", b" 2250001 ", "the numbers in column 2 differ"),
        (timed, b" 2250000 ", b" nan ", "the words in lines"),
        (binary, b"\xfe\xff\0", b"\xfe\xfe\0", "bytes 512–1,023 differ"),
    ],
)
def test_a_file_that_varies_is_held_to_its_steady_parts(write, old, new, said):
    before = [write(run) for run in range(3)]
    assert changes(before, write(9)) == []
    assert said in changes(before, write(9).replace(old, new))[0]


def test_evidence_with_no_outline_still_holds_the_size():
    before = [stamped(run) for run in range(3)]
    assert changes(before, stamped(9), outlined=False) == []
    assert changes(before, b"", outlined=False) == ["out: its size was 13,898 bytes, and is 0"]
