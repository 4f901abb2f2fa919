"""What differs between the making of two records."""

from msgspec.structs import replace

from harness.model.moves import after_moves
from harness.model.records import Inputs, Provenance, StageRecord
from harness.text import count, shorten

_FILES_NAMED = 5


def input_differences(before: Inputs, now: Inputs) -> list[str]:
    before = after_moves(before, now)
    files = [name for name in sorted({*before.files, *now.files}) if before.files.get(name) != now.files.get(name)]
    found = [f"{name} changed" for name in files[:_FILES_NAMED]]
    if len(files) > _FILES_NAMED:
        found.append(f"{count(len(files) - _FILES_NAMED, 'more file')} changed")
    for name in sorted({*before.settings, *now.settings}):
        old, new = before.settings.get(name), now.settings.get(name)
        if old != new:
            found.append(f"{name} {shorten(old or 'none', 80)} → {shorten(new or 'none', 80)}")
    return found


def differences_since(before: StageRecord, now: Inputs) -> list[str]:
    """An import builds nothing, so it may list other headers than a build does. Only files in both lists count then."""
    old = after_moves(before.inputs, now)
    if before.provenance.imported:
        shared = old.files.keys() & now.files.keys()
        old, now = (replace(each, files={name: each.files[name] for name in shared}) for each in (old, now))
    return input_differences(old, now)


def circumstances_of(provenance: Provenance) -> dict[str, str | None]:
    return {
        "toolkit": provenance.compiler,
        "host compiler": provenance.host_compiler,
        "driver": provenance.driver,
        "GPU": provenance.gpu.product if provenance.gpu and not provenance.imported else None,
        "tool": provenance.tool,
        **provenance.frameworks,
    }


def provenance_differences(before: Provenance, now: Provenance) -> list[str]:
    old, new = circumstances_of(before), circumstances_of(now)
    return [
        f"{name} {old[name]} → {new[name]}" for name in old if old[name] and new.get(name) not in (None, "", old[name])
    ]
