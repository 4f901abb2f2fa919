"""The rules that a change loosened, and the case with the stricter of each."""

import re
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from harness.judge.budgets import limits_in
from harness.judge.judgement import describe
from harness.model.settings import KERNEL_LIMITS, Budget, Case, Claim, KernelBudget

T = TypeVar("T", bound=Struct)

# Limits that are looser when higher. None has no number, so only 0 is surely stricter, unless a default is given here.
_LIMITS = {
    "budget": KERNEL_LIMITS,
    "compare": ("band", "tolerance"),
    "trace": ("band",),
    "buffers": ("tolerance",),
}
_DEFAULTS = {"compare.band": 0.33, "compare.tolerance": 0, "trace.band": 0.1}
# Lists that are looser with one more entry, and with one fewer.
_EXCUSES = {
    "compare": ("ignore", "unordered", "measurements", "not_failures"),
    "buffers": ("ignore",),
    "budget": ("allow",),
}
_DEMANDS = {"compare": ("facts", "failures"), "": ("sanitize", "outputs")}


def stricter(before: Case, now: Case, *, approved: bool) -> tuple[Case, list[str]]:
    """Approval keeps the limits, so that what exceeds them is listed, and drops the rules that would fail the case."""
    loosened: list[str] = []
    tables: dict[str, Any] = {}
    for name in _LIMITS:
        old, new = getattr(before, name), getattr(now, name)
        tables[name] = _stricter_table(name, old, new, loosened) if old and new else new
    case = replace(now, **tables, samples=max(before.samples, now.samples))
    kernels = _stricter_kernel_budgets(before.budget, now.budget, loosened)
    seconds = max(before.budget.seconds, now.budget.seconds)
    case = replace(case, budget=replace(case.budget, seconds=seconds, kernels=kernels))
    strict = _with_checks_of(before, _stricter_table("", before, case, loosened), loosened)
    if approved:
        compare = replace(case.compare, failures=now.compare.failures, not_failures=now.compare.not_failures)
        return replace(case, compare=compare), loosened
    return strict, loosened


def _stricter_table(table: str, old: T, new: T, loosened: list[str]) -> T:
    kept: dict[str, Any] = {}
    for key in (*_LIMITS.get(table, ()), *_EXCUSES.get(table, ()), *_DEMANDS.get(table, ())):
        name, was, now = f"{table}.{key}".lstrip("."), getattr(old, key), getattr(new, key)
        if key in _EXCUSES.get(table, ()):
            loosened += [f"{name} now has {each!r}" for each in now if each not in was]
            kept[key] = tuple(each for each in now if each in was)
        elif key in _DEMANDS.get(table, ()):
            loosened += [f"{name} no longer has {each!r}" for each in was if each not in now]
            kept[key] = tuple(dict.fromkeys((*now, *was)))
        elif _is_raised(*(_DEFAULTS.get(name) if each is None else each for each in (was, now))):
            loosened.append(f"{name} " + " → ".join("unset" if each is None else f"{each:g}" for each in (was, now)))
            kept[key] = was
    return replace(new, **kept)


def _stricter_kernel_budgets(before: Budget, now: Budget, loosened: list[str]) -> dict[str, KernelBudget]:
    """A limit that only one side's entry sets is held against the one that those kernels have on the other side."""
    kept = {}
    for pattern in before.kernels | now.kernels:
        old, new = (each.kernels.get(pattern, KernelBudget()) for each in (before, now))
        wider = [entry for glob, entry in before.kernels.items() if glob[-1:] == "*" and pattern.startswith(glob[:-1])]
        rivals = [entry for glob, entry in now.kernels.items() if _may_overlap(glob, pattern)]
        for key in KERNEL_LIMITS:
            was, limit = getattr(old, key), getattr(new, key)
            if was is None and limit is not None:
                old = replace(old, **{key: min(limits_in(wider, key), default=getattr(before, key))})
            elif was is not None and limit is None and getattr(now, key) is not None:
                new = replace(new, **{key: max(limits_in([now, *rivals], key))})
        found: list[str] = []
        kept[pattern] = _stricter_table("budget", replace(old, allow=(*before.allow, *old.allow)), new, found)
        loosened += [words.replace("budget", f'budget.kernels."{pattern}"', 1) for words in found]
    return kept


def _may_overlap(a: str, b: str) -> bool:
    """Whether one kernel may match both. A pattern may leave out its namespace."""
    shorter, longer = sorted(re.split(r"[*?[<(]", each)[0] for each in (a, b))
    return longer.startswith(shorter) or ("::" in a) != ("::" in b)


def _is_raised(was: float | None, now: float | None) -> bool:
    return was != now and now != 0 and (was is None or now is None or now > was)


def _with_checks_of(before: Case, now: Case, loosened: list[str]) -> Case:
    kept: dict[str, Any] = {}
    for key in ("trace", "buffers", "profile"):
        if before.runs and before.gpu and getattr(before, key) and not getattr(now, key):
            loosened.append(f"the {key} stage is turned off")
            kept[key] = getattr(before, key)
    if before.inspects_loaded_code and now.trace and now.trace.timeline:
        loosened.append("trace.timeline turns off the review of a command's kernels")
        kept["trace"] = replace(now.trace, timeline=False)
    for is_looser, words in (
        (before.runs and not now.runs, "the run stage is turned off"),
        (before.runs and before.gpu and not now.gpu, "gpu = false turns off the stages that watch the GPU"),
        (before.pins_seeds and not now.pins_seeds, "the seeds are no longer pinned"),
        (now.waived not in (None, before.waived), f"waived = {now.waived} is new"),
    ):
        loosened += [words] * bool(is_looser)
    loosened += [f"it now needs {need}, and is skipped without it" for need in now.needs if need not in before.needs]
    loosened += [f"expect now has {describe(each)}" for each in now.expect if each not in before.expect]
    lost = {
        sentence: claim
        for sentence, claim in before.claims.items()
        if not any(_implies(each, claim) for each in now.claims.values())
    }
    loosened += [f'the claim "{each}" is {"altered" if each in now.claims else "deleted"}' for each in lost]
    checks = " ".join(claim.check for claim in before.claims.values())
    read = {name: source for name, source in before.values.items() if re.search(rf"\b{re.escape(name)}\b", checks)}
    loosened += [
        f"values.{name}, which a claim reads, is altered"
        for name in read
        if now.values.get(name, read[name]) != read[name]
    ]
    return replace(
        now,
        **kept,
        claims=now.claims | lost,
        values=now.values | (before.values if lost else {}),
        expect=tuple(each for each in now.expect if each in before.expect),
        waived=now.waived if now.waived == before.waived else None,
        seeds=before.seeds if before.pins_seeds else now.seeds,
    )


def _implies(new: Claim, old: Claim) -> bool:
    """It is the same claim, or one comparison whose bound was tightened."""
    a, b = (
        re.fullmatch(r"([^<>=]*([<>])=?)(-?\d+(?:\.\d+)?)(\D*)", "".join(each.check.split())) for each in (old, new)
    )
    if replace(new, check=old.check) != old:
        return False
    if a and b and (a[1], a[4]) == (b[1], b[4]) and not re.search(r"\bnot\b", old.check):
        return float(b[3]) <= float(a[3]) if a[2] == "<" else float(b[3]) >= float(a[3])
    return new.check.split() == old.check.split()
