"""Tests that a change adds have nothing to be compared with, so the runs that are compared leave them out.

Dropping only their launches would not do, since they also draw the random numbers that later tests would have had.
"""

import shlex
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from harness.judge.observation import Observation
from harness.machine.launch import Launch
from harness.model.results import Finding
from harness.model.verdicts import Stage
from harness.readers.variants import Variants
from harness.stages.buffers import observe_buffers
from harness.stages.trace.stage import traced_run
from harness.text import count

# Linux starts no program with a variable of over 128 KiB.
_MOST_BYTES = 100_000


def without_new_tests(seen: Observation, base: Launch, today: Launch) -> Launch:
    """How to start today's side so that it runs the base's tests. Its buffers in `seen` become those of such runs."""
    variants = Variants(today.trace_logs, by_code=today.by_code)
    if not (now := variants.threads_by_test()):
        return today
    if not base.trace_logs:
        traced_run(base, seen.baseline)
    before = Variants(base.trace_logs).threads_by_test()
    added = [name for name in sorted(now) if not any(_leaves_out(name, old) for old in before)]
    env = _leaving_out(added, today.command.env)
    # A test that was renamed or split is still compared.
    is_only_added = before and before.keys() < now.keys() and before.total() != now.total()
    if not (added and is_only_added) or len("".join(env.values()).encode()) > _MOST_BYTES:
        return today
    command = replace(today.command, env={**today.command.env, **env})
    narrowed = replace(today, command=command, variant_names=variants.names)
    if whole := seen.observed.buffers:
        so_far = replace(seen.observed, trace=None, buffers=None)
        for _ in range(whole.runs):
            so_far.buffers = part = observe_buffers(narrowed, so_far)
        seen.observed.buffers = replace(
            part, inputs=whole.inputs, fingerprint=whole.fingerprint, provenance=whole.provenance
        )
    message = f"{seen.baseline.revision} has no results or times for {count(len(added), 'new test')}: {added[0]}"
    seen.obstacles.append(Finding(stage=Stage.TRACE, message=message + ", …" * (len(added) > 1)))
    return narrowed


def _leaves_out(given: str, test: str) -> bool:
    """pytest leaves out every test whose name starts with the one that it is given."""
    return test.startswith(given) if "::" in given else test == given


def _leaving_out(tests: Sequence[str], env: Mapping[str, str]) -> dict[str, str]:
    """The variables that tell pytest and GoogleTest to."""
    found = {}
    if options := [f"--deselect={name}" for name in tests if "::" in name]:
        found["PYTEST_ADDOPTS"] = f"{env.get('PYTEST_ADDOPTS', '')} {shlex.join(options)}"
    if names := [name for name in tests if "::" not in name]:
        pattern = env.get("GTEST_FILTER", "*")
        found["GTEST_FILTER"] = pattern + (":" if "-" in pattern else "-") + ":".join(names)
    return found
