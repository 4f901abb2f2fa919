"""Every reader gives a value or a clean refusal, whatever became of its file."""

import sys
from pathlib import Path
from random import Random

import pytest

from harness import readers
from tests.properties.damage import damaged, stretched
from tests.properties.targets import TARGETS


def test_every_reader_is_reached_from_a_real_file_that_it_accepts():
    reached = set()
    # What an earlier test has cached would not be called again.
    for module in (module for name, module in sys.modules.items() if name.startswith("harness.readers.")):
        for function in vars(module).values():
            getattr(function, "cache_clear", lambda: None)()
    sys.setprofile(lambda frame, *_: reached.add(frame.f_code.co_filename))
    try:
        read = {name: [target.read(seed) for seed in target.seeds] for name, target in TARGETS.items()}
    finally:
        sys.setprofile(None)
    assert [name for name, values in read.items() if not any(values)] == []
    assert {str(path) for path in Path(readers.__file__).parent.glob("[!_]*.py")} - reached == set()


@pytest.mark.parametrize("name", TARGETS)
def test_a_damaged_file_is_read_or_refused(name):
    target, random = TARGETS[name], Random(name)
    inputs = [damaged(random.choice(target.seeds), random) for _ in range(60)]
    inputs += [stretched(random.choice(target.seeds), random, 2000) for _ in range(5)]
    accepted = [data for data in inputs if target.try_on(data)]
    assert accepted, "the damage is too heavy to get past the reader's first check"
