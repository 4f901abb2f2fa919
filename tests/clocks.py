"""A wall clock on which waiting takes no time."""

import time

from harness.pipeline import clock


def skip_waits(replace=setattr):
    """From now on, a wait for the next second moves the harness's clock forward. A program's own clock stays real."""
    skipped = 0.0

    def sleep(seconds):
        nonlocal skipped
        skipped += seconds

    replace(clock, "now", lambda: time.time() + skipped)
    replace(clock, "sleep", sleep)
