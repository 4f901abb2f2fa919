"""Tests that a change adds have nothing to be compared with, so the runs that are compared leave them out.

Dropping only their launches would not do, since they also draw the random numbers that later tests would have had.
"""

import shlex
from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from harness.judge.observation import Observation
from harness.judge.run import tests_passed
from harness.machine.launch import Launch
from harness.model.results import Finding
from harness.model.verdicts import Stage
from harness.readers.variants import Variants, Work
from harness.stages.buffers import observe_buffers
from harness.stages.trace.stage import traced_run
from harness.text import count, lazy_regex

# Linux starts no program with a variable of over 128 KiB.
_MOST_BYTES = 100_000
# As in pytest's `test_add[shape2]`, and GoogleTest's `Sizes.Add/2`.
_NUMBERED_PARAMETERS = lazy_regex(r"\[.*[A-Za-z_]\d+[\]-].*|/\d+$")


def without_new_tests(seen: Observation, base: Launch, today: Launch) -> Launch:
    """How to start today's side so that it runs the base's tests. Its buffers in `seen` become those of such runs."""
    if (gained := tests_passed(seen.observed) - tests_passed(seen.baseline)) <= 0:
        return today
    variants = Variants(today.trace_logs, by_code=today.by_code)
    if not (now := variants.work_by_test()):
        return today
    if not base.trace_logs:
        traced_run(base, seen.baseline)
    before = Variants(base.trace_logs).work_by_test()
    env = _leaving_out(added := _added(before, now), today.command.env)
    # Otherwise one of them was renamed, launched nothing before, or was split from an old one.
    are_new = 0 < len(added) <= gained and _threads(before) != _threads(now)
    if not are_new or len("".join(env.values()).encode()) > _MOST_BYTES:
        return today
    narrowed = replace(today, command=replace(today.command, env={**today.command.env, **env}))
    # A script may set these variables itself, and pytest drops every test whose name starts with one that it is given.
    gap, left = traced_run(narrowed, seen.observed).gap, Variants(narrowed.trace_logs).work_by_test()
    if gap or len(left) != len(before) or left.keys() & set(added):
        return today
    if whole := seen.observed.buffers:
        so_far = replace(seen.observed, trace=None, buffers=None)
        for _ in range(whole.runs):
            so_far.buffers = part = observe_buffers(narrowed, so_far)
        seen.observed.buffers = replace(
            part, inputs=whole.inputs, fingerprint=whole.fingerprint, provenance=whole.provenance
        )
    message = f"{seen.baseline.revision} has no results or times for {count(len(added), 'new test')}: {added[0]}"
    seen.obstacles.append(Finding(stage=Stage.TRACE, message=message + ", …" * (len(added) > 1)))
    return replace(narrowed, variant_names=variants.names)


def _added(before: Mapping[str, Work], now: Mapping[str, Work]) -> list[str]:
    """A new parameter renumbers those after it, so numbered tests are known by their work if their names mislead."""
    function_of = {name: _NUMBERED_PARAMETERS.sub("[]", name) for name in (*before, *now)}
    grown = {function_of[name] for name in now if name not in before}
    renumbered = grown & {function_of[name] for name in before if before[name] != now.get(name)}
    waiting, added = Counter((function_of[name], work) for name, work in before.items()), []
    for name, work in sorted(now.items()):
        function = function_of[name]
        waiting[function, work] -= 1
        has_partner = waiting[function, work] >= 0 if function in renumbered else name in before
        if not has_partner:
            added.append(name)
    return added


def _threads(tests: Mapping[str, Work]) -> int:
    return sum(threads for work in tests.values() for _, threads in work)


def _leaving_out(tests: Sequence[str], env: Mapping[str, str]) -> dict[str, str]:
    """The variables that tell pytest and GoogleTest to."""
    found = {}
    if options := [f"--deselect={name}" for name in tests if "::" in name]:
        found["PYTEST_ADDOPTS"] = f"{env.get('PYTEST_ADDOPTS', '')} {shlex.join(options)}"
    if names := [name for name in tests if "::" not in name]:
        pattern = env.get("GTEST_FILTER", "*")
        found["GTEST_FILTER"] = pattern + (":" if "-" in pattern else "-") + ":".join(names)
    return found
