"""What the real unittest prints."""

import re
import subprocess
import sys

import pytest

from harness.judge.output.transcript import compare_transcripts, failures_in, has_measurements
from harness.model.records import Run, Sample
from harness.model.settings import CompareSettings
from tests.judging import judged_stage

PASSES, FAILS, SKIPS = "pass", "self.fail()", "self.skipTest('no GPU')"
SKIPPED_CLASS = """
class Other(unittest.TestCase):
    @classmethod
    def setUpClass(cls): raise unittest.SkipTest("one GPU")
    def test(self): pass
"""


def printed(*bodies, more="", flags=()):
    tests = "".join(f"    def test_{number}(self): {body}\n" for number, body in enumerate(bodies))
    script = f"import unittest\nclass Tests(unittest.TestCase):\n{tests}{more}\nunittest.main()"
    return subprocess.run([sys.executable, "-c", script, *flags], capture_output=True, text=True).stderr.splitlines()


@pytest.mark.parametrize("flags", [(), ("-v",), *[("-v", "--durations", "0")] * (sys.version_info >= (3, 12))])
def test_the_runners_own_times_are_not_measurements(flags):
    lines = printed(PASSES, flags=flags)
    runs = [[re.sub(r"\d\.\d{3}s", time, line) for line in lines] for time in ("1.398s", "1.015s", "9.000s")]
    assert not has_measurements(runs, CompareSettings())
    assert not compare_transcripts(runs[:2], runs[2:], CompareSettings()).changes


def test_a_test_that_is_lost_skipped_or_fails_is_seen_and_an_added_one_is_no_change():
    before = [printed(PASSES, PASSES)]
    after = ([PASSES], [PASSES, SKIPS], [PASSES] * 3)
    changes = [compare_transcripts(before, [printed(*each)], CompareSettings()).changes for each in after]
    assert list(map(bool, changes)) == [True, True, False]
    assert failures_in(printed(PASSES, FAILS), CompareSettings())


@pytest.mark.parametrize(("body", "verdict"), [(SKIPS, "incomplete"), (PASSES, "same")])
def test_a_suite_that_skipped_every_test_checked_nothing(body, verdict):
    run = Run(samples=[Sample(exit=0, stderr=printed(body, more=SKIPPED_CLASS))])
    assert judged_stage("run", run, None).verdict == verdict
