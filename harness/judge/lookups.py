"""Finds the number that a claim or a formula asks for, as in `metric("tiled", "l2_hit_rate")`."""

import math
from statistics import median

from harness.errors import UsageError, perhaps
from harness.judge.expressions import Lookup
from harness.judge.stages import numbers_of
from harness.judge.trace import copies_not_made
from harness.model.numbers import Number
from harness.model.records import Evidence
from harness.model.settings import CaseSettings
from harness.readers.kernel_names import select_kernels, short_name

_NAMES_SHOWN = 5


class Lookups:
    """`arch` is the target's, whose code is meant where a build has that of several."""

    def __init__(self, case: CaseSettings, evidence: Evidence, arch: str | None) -> None:
        self.case, self.evidence, self._arch = case, evidence, arch
        self._numbers: dict[str, list[Number]] = {}

    def numbers(self, kind: str) -> list[Number]:
        if kind not in self._numbers:
            self._numbers[kind] = numbers_of(kind, self.evidence, self.case)
            self._numbers[kind] += copies_not_made(self._numbers[kind]) if kind == "trace" else []
        return self._numbers[kind]

    def kernels(self, kind: str) -> set[str]:
        return {number.kernel for number in self.numbers(kind) if number.kernel}

    def value(self, lookup: Lookup) -> float:
        """The median over the runs, and over the launches unless one is named. Raises UsageError if there is none."""
        owner = self._owner(lookup)
        own = [each for each in self.numbers(lookup.function) if owner in (each.kernel, each.subject)]
        if not (own := [each for each in own if lookup.launch in (None, each.launch)]):
            raise UsageError(f"launch {lookup.launch} of {owner} was not profiled", "launches count from 0")
        own = [each for each in own if each.arch == self._arch] or own
        found = [each for each in own if each.name == lookup.name]
        if not (samples := [sample for each in found for sample in each.samples]):
            names = {each.name for each in own}
            raise UsageError(f"{owner} has no {lookup.function} {lookup.name}", perhaps(lookup.name, names))
        if not all(map(math.isfinite, samples)):
            raise UsageError(f"{lookup.name} of {owner} is not a finite number")
        if len(set(samples)) > 1 and (built := [each.arch for each in found if each.arch])[1:]:
            cause = f"{lookup.name} of {owner} differs between {', '.join(built)}"
            raise UsageError(cause, "limit the claim to one of their targets")
        return median(samples)

    def _owner(self, lookup: Lookup) -> str:
        subjects = {number.subject for number in self.numbers(lookup.function) if number.subject}
        if lookup.kernel in subjects:
            return lookup.kernel
        kernels = sorted(self.kernels(lookup.function))
        if not (chosen := select_kernels(lookup.kernel, kernels)):
            known = {*map(short_name, kernels), *subjects}
            raise UsageError(f'no kernel matches "{lookup.kernel}"', perhaps(lookup.kernel, known))
        if len(chosen) > 1:
            names = ", ".join(chosen[:_NAMES_SHOWN])
            raise UsageError(f'"{lookup.kernel}" matches {len(chosen)} kernels: {names}', "name one of them")
        return chosen[0]
