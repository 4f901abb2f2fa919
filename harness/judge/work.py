"""How the work that a kernel does moved, and what the rules of review.toml say of that."""

import re
import tomllib
from collections import Counter
from collections.abc import Iterator
from functools import cache
from importlib import resources
from typing import Literal

import msgspec

from harness.model.numbers import Difference, Severity, Site
from harness.model.records import Kernel
from harness.model.settings import RuleName
from harness.readers.listings import REMAINDER
from harness.readers.work import KINDS, Work, count_work


class Rule(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: RuleName
    # A regular expression for what follows `sm_`.
    architectures: str = r"\w+"
    move: Literal["appears", "vanishes", "narrows", "narrows entirely", "debug", "note"]
    kinds: tuple[str, ...] = ()
    # It was meant if the kernel's parameters or template arguments match this.
    unless_named: str | None = None
    says: str
    # Otherwise it is only a remark.
    worse: bool = True
    # It only predicts a slowdown, so a measurement outranks it.
    predicts: bool = False
    # Every other move follows from this one.
    explains_all: bool = False


@cache
def rules_for(arch: str) -> dict[str, Rule]:
    text = resources.files("harness.judge").joinpath("review.toml").read_text(encoding="utf-8")
    chosen: dict[str, Rule] = {}
    for rule in msgspec.convert(tomllib.loads(text)["rule"], list[Rule]):
        if re.fullmatch(rf"(?:sm|compute)_(?:{rule.architectures})", arch):
            chosen.setdefault(rule.name, rule)
    return chosen


def work_of(old: Kernel, new: Kernel) -> list[Work]:
    """Earlier releases stored only opcodes for what a listing leaves out. Both sides are then read from those."""
    if any(each.listing[-1].startswith(REMAINDER) and not each.work for each in (old, new) if each.listing):
        return [count_work(list(Counter(each.mix).elements())) for each in (old, new)]
    return [each.work or count_work(each.listing) for each in (old, new)]


def moved_work(old: Kernel, new: Kernel) -> Iterator[str]:
    """The size of the code, and each kind of work that there is more or less of."""
    before, now = work_of(old, new)
    counts = {words: (before.get(kind, {}), now.get(kind, {})) for kind, (words, _) in KINDS.items()}
    for words, sides in ({"instructions": (old.mix, new.mix)} | counts).items():
        was, has = (sum(side.values()) for side in sides)
        if was != has:
            yield f"{words} {was:,} → {has:,}"


def work_findings(old: Kernel, new: Kernel, arch: str) -> Iterator[tuple[Rule, Difference]]:
    """`arch` is the GPU's. Each sentence follows the kernel's name."""
    if old.code == new.code:
        return
    before, now = work_of(old, new)
    for rule in rules_for(arch).values():
        was, has = (sum((Counter(side.get(kind, {})) for kind in rule.kinds), Counter[str]()) for side in (before, now))
        is_meant = rule.unless_named and re.search(rule.unless_named, new.name)
        if not is_meant and (found := _move(rule, old, new, was, has)):
            counts, labels = found
            grown = sum(has[label] - was[label] for label in labels)
            difference = Difference(
                what=rule.says.format(counts=counts),
                severity=Severity.REGRESSION if rule.worse else Severity.WORK,
                kernel=new.name,
                quantity=rule.name,
                old=was.total(),
                new=has.total(),
                site=Site(arch=new.arch, kinds=rule.kinds, labels=labels, count=grown),
            )
            yield rule, difference


def _move(
    rule: Rule, old: Kernel, new: Kernel, was: Counter[str], has: Counter[str]
) -> tuple[str, tuple[str, ...]] | None:
    """What moved, in words, and the opcodes or widths to look for in the new code."""

    def counts(labels: list[str]) -> str:
        return ", ".join(f"{each}{'-bit' * each.isdigit()} {was[each]:,} → {has[each]:,}" for each in labels)

    match rule.move:
        case "debug" if new.debug and not old.debug:
            return "", ()
        case "note" if notes := [note for note in new.notes if note not in old.notes]:
            return "; ".join(notes), tuple(has)
        case "appears" if has and not was:
            return counts(sorted(has)), tuple(has)
        case "vanishes" if was and not has:
            return counts(sorted(was)), ()
        case "narrows" | "narrows entirely":
            gained = {int(bits): (has[bits] - was[bits]) * int(bits) for bits in was | has}
            for width in sorted(gained, reverse=True):
                lost = -sum(gain for bits, gain in gained.items() if bits >= width)
                narrow = sum(gain for bits, gain in gained.items() if bits < width)
                is_gone = all(int(bits) < width for bits in has)
                # No scalar has 128 bits, so such accesses may go to a loop that moves fewer bytes in each turn.
                is_devectorised = is_gone and width >= 128 and old.name == new.name and min(lost, narrow) > 0
                is_split = 0 < lost <= narrow
                if (is_split or is_devectorised) if rule.move == "narrows" else (is_split and is_gone):
                    moved = [str(bits) for bits in sorted(gained, reverse=True) if gained[bits]]
                    return counts(moved), tuple(bits for bits in moved if int(bits) < width and gained[int(bits)] > 0)
    return None
