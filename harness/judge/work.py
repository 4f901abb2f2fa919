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
from harness.text import lazy_regex

_NAMES_DOUBLE = lazy_regex(r"double\w* \*|<.*\bdouble.*>\(")


class Rule(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: RuleName
    # A regular expression for what follows `sm_`.
    architectures: str = r"\w+"
    move: Literal["appears", "promotes", "vanishes", "narrows", "narrows entirely", "debug", "note"]
    kinds: tuple[str, ...] = ()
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
    counts = {words: (before.get(kind, {}), now.get(kind, {})) for kind, (words, _) in KINDS.items() if words}
    for words, sides in ({"instructions": (old.mix, new.mix)} | counts).items():
        was, has = (sum(side.values()) for side in sides)
        if was != has:
            yield f"{words} {was:,} → {has:,}"


def work_findings(old: Kernel, new: Kernel, gpu: str | None) -> Iterator[tuple[Rule, Difference]]:
    """`gpu` is the architecture that runs this code, if one does. Each sentence follows the kernel's name."""
    if old.code in (new.code, ""):
        return
    work, notes = work_of(old, new), "; ".join(note for note in new.notes if note not in old.notes)
    for rule in rules_for(gpu or new.arch).values():
        was, has = (sum((Counter(side.get(kind, {})) for kind in rule.kinds), Counter[str]()) for side in work)
        moves = {
            "debug": new.debug and not old.debug,
            "note": notes,
            "appears": has and not was,
            "vanishes": was and not has,
            "promotes": _is_promoted(old, new, work, was, has),
            "narrows": _is_narrower(was, has, in_part=True, in_a_loop=old.name == new.name),
            "narrows entirely": _is_narrower(was, has),
        }
        if not moves[rule.move]:
            continue
        labels = [each for each in sorted(was | has) if was[each] != has[each]]
        labels.sort(key=lambda each: -int(each) if each.isdigit() else 0)
        counts = ", ".join(f"{each}{'-bit' * each.isdigit()} {was[each]:,} → {has[each]:,}" for each in labels)
        sought = has if rule.move == "note" else has - was
        difference = Difference(
            what=rule.says.format(counts=counts, notes=notes, gpu="this GPU" if gpu else new.arch),
            severity=Severity.REGRESSION if rule.worse else Severity.WORK,
            kernel=new.name,
            quantity=rule.name,
            old=was.total(),
            new=has.total(),
            site=Site(arch=new.arch, kinds=rule.kinds, labels=tuple(sought), count=(has - was).total()),
        )
        yield rule, difference


def _is_promoted(old: Kernel, new: Kernel, work: list[Work], was: Counter[str], has: Counter[str]) -> bool:
    """Doubles that nobody asked for are a kernel's first, or are rounded to float again."""
    had_rounded, rounds = (sum(side.get("rounding", {}).values()) for side in work)
    if not (was or _NAMES_DOUBLE.search(new.name)):
        return bool(has)
    had_floats, floats = (sum(each.mix.get(name, 0) for name in ("FADD", "FMUL", "FFMA")) for each in (old, new))
    # Unrolling only repeats what was there.
    is_other_work = floats < had_floats or not has.keys() <= was.keys()
    is_rounded = rounds > (had_rounded if _NAMES_DOUBLE.search(new.name) else 0)
    return is_rounded and is_other_work and has.total() >= max(2 * was.total(), 1)


def _is_narrower(was: Counter[str], has: Counter[str], *, in_part: bool = False, in_a_loop: bool = False) -> bool:
    gained = {int(bits): (has[bits] - was[bits]) * int(bits) for bits in was | has if bits.isdigit()}
    for width in gained:
        lost = -sum(gain for bits, gain in gained.items() if bits >= width)
        narrow = sum(gain for bits, gain in gained.items() if bits < width)
        is_gone = not any(has[str(bits)] for bits in gained if bits >= width)
        # No scalar has 128 bits, so such accesses may go to a loop that moves fewer bytes in each turn.
        is_devectorised = in_a_loop and is_gone and width >= 128 and min(lost, narrow) > 0
        if is_devectorised or (0 < lost <= narrow and (is_gone or in_part)):
            return True
    return False
