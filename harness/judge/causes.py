"""What may have caused a difference from a baseline."""

from collections.abc import Iterable

from msgspec.structs import replace

from harness.model.compatibility import capability
from harness.model.provenance import circumstances_of, differences_since, provenance_differences
from harness.model.records import Conditions, GpuIdentity, Run, StageRecord
from harness.text import in_words


def explains_a_move(before: StageRecord, now: StageRecord) -> bool:
    """The inputs or the frameworks differ, or the driver does on the same card."""
    old, new = before.provenance, now.provenance
    if old.imported:
        return bool(differences_since(before, now.inputs))
    if before.fingerprint != now.fingerprint or (old.compiler, old.host_compiler) != (new.compiler, new.host_compiler):
        return True
    if any(new.frameworks.get(name, version) != version for name, version in old.frameworks.items()):
        return True
    return old.gpu == new.gpu and old.driver != new.driver


def same_variant(first: GpuIdentity, second: GpuIdentity) -> bool:
    # An author names a GPU loosely, and an import has already held that name to the cell's target.
    if not (first.multiprocessors and second.multiprocessors):
        return (capability(first.arch) or first.arch) == (capability(second.arch) or second.arch)
    return (first.product, first.multiprocessors) == (second.product, second.multiprocessors)


def cause_of(pairs: Iterable[tuple[StageRecord, StageRecord]]) -> str:
    """One sentence over the (baseline, observed) records of a cell."""
    differences: list[str] = []
    steady, imported = {"the source": True}, False
    for before, now in pairs:
        old, new = before.provenance, now.provenance
        imported |= old.imported
        differences += differences_since(before, now.inputs) + provenance_differences(old, new)
        if old.gpu and new.gpu and not old.imported and old.gpu.uuid_hash != new.gpu.uuid_hash:
            differences.append("it is another card")
        if old.image and new.image and old.image != new.image:
            differences.append("the image changed")
        steady["the source"] &= not differences_since(before, replace(before.inputs, files=now.inputs.files))
        for name in ("toolkit", "driver"):
            if value := circumstances_of(old)[name]:
                steady[name] = steady.get(name, True) and value == circumstances_of(new)[name]
    if imported and not differences:
        return "no source or flag has changed since the import, but the transcript may be older than they are"
    if not differences:
        return "since the baseline: no source, flag, toolkit, driver or GPU differs"
    held = in_words([name for name, same in steady.items() if same])
    return f"since the baseline: {'; '.join(dict.fromkeys(differences))}" + (f"; {held} did not change" if held else "")


def conditions_of(before: Run, now: Run) -> str | None:
    """The GPU's state, which may account for a moved timing."""
    old, new = ([sample.conditions for sample in run.samples if sample.conditions] for run in (before, now))
    if not new:
        return None
    throttled = sorted({reason for conditions in new for reason in conditions.throttled})
    others = max(conditions.other_processes for conditions in new)
    throttling = f"throttled: {', '.join(throttled)}" if throttled else "not throttled"
    return f"SM clock {_clocks(new)} (recorded {_clocks(old)}); {throttling}; other processes on the GPU: {others}"


def _clocks(conditions: list[Conditions]) -> str:
    clocks = sorted({each.sm_clock_mhz for each in conditions if each.sm_clock_mhz})
    return f"{'–'.join(map(str, dict.fromkeys([clocks[0], clocks[-1]])))} MHz" if clocks else "unknown"
