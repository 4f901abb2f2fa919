"""Whether a change leaves a program asking for the same work, so that further launches are a library's doing."""

import shlex
from collections import Counter
from pathlib import Path

from harness.evidence.revisions import repository_of
from harness.judge.observation import Observation
from harness.pipeline.job import Origin
from harness.stages.building.include_scan import source_text


def asks_the_same(seen: Observation, origin: Origin | None, roots: tuple[Path, Path], *, adds_tests: bool) -> bool:
    """The files that may hold its loop are known, and they and its settings are the same but for new tests."""
    if not (origin and seen.baseline.run and seen.observed.run and seen.observed.trace):
        return False
    before, now = seen.baseline.run.inputs, seen.observed.run.inputs
    keys = ("sources",) if seen.observed.build else ("command", "arguments")
    words = [word for key in keys for word in shlex.split(now.settings.get(key, ""))]
    if tests := [kernel.launched_by for kernel in seen.observed.trace.kernels() if "::" in kernel.launched_by]:
        words += [*tests, "conftest.py"]
    named = {Path(word.partition("::")[0]).name for word in words}
    listed = [name for name in now.files if Path(name).name in named]
    edited = [[root / name for root in roots] for name in listed if before.files.get(name) != now.files[name]]
    # A test's file need not be among the case's inputs.
    others = [Path(name).relative_to(origin.top) for name in origin.changed if tests and Path(name).name in named]
    edited += [[repository_of(root) / name for root in roots] for name in others]
    is_kept = all(_is_kept(old, new, may_gain=adds_tests) for old, new in edited)
    return bool(listed or tests) and before.settings == now.settings and is_kept


def _is_kept(old: Path, new: Path, *, may_gain: bool) -> bool:
    was, now = (source_text(path).splitlines() for path in (old, new))
    return bool(was) and (Counter(was) <= Counter(now) if may_gain else was == now)
