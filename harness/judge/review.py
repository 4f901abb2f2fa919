"""The review of two builds' kernels: what got worse, within the case's budgets and unless a measurement says no."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from harness.judge.budgets import budget_for
from harness.judge.kernel_pairs import labeller, pair_with_instances
from harness.judge.resources import OCCUPANCY, worse_resources
from harness.judge.work import work_findings
from harness.model.compatibility import capability, native_code
from harness.model.numbers import Difference, Severity
from harness.model.records import Inspect, Kernel, Trace
from harness.model.settings import Budget
from harness.readers.kernel_names import function_name, short_name
from harness.readers.listings import UNREACHED


class Review(Struct, frozen=True, kw_only=True):
    """All that it needs is two records, whoever compiled their code."""

    # The target's.
    arch: str | None = None
    budget: Budget = Budget()
    # How each build launched its kernels, where that was seen.
    traces: Sequence[Trace | None] = (None, None)
    # Today's kernels that were timed against the other build, and were not slower.
    not_slower: Collection[str] = ()

    def findings(self, before: Inspect, now: Inspect) -> list[Difference]:
        """Those with the severity of a regression are worse, and the others are remarks."""
        if "-G" in before.inputs.settings.get("flags", "").split():
            # Earlier releases did not store this.
            before = replace(before, kernels=[replace(each, debug=True) for each in before.kernels])
        label, pairs = labeller([*before.kernels, *now.kernels]), pair_with_instances(before, now)
        found = [
            (old, new, predicts, each)
            for old, new in pairs
            if new.name != UNREACHED
            for predicts, each in self._of_kernel(old, new, label(new), self._runs(new, now))
        ]
        instances = Counter((old.name, old.arch) for old, _ in pairs)
        sharing = Counter((old.name, old.arch, each.quantity) for old, _, _, each in found)
        findings = []
        for old, new, predicts, each in found:
            excuse = None
            if new.name in self.not_slower and self._runs(new, now):
                excuse = "it was timed, and is not slower"
            elif sharing[old.name, old.arch, each.quantity] < instances[old.name, old.arch]:
                excuse = "another instance of the template does not"
            elif each.quantity in new.resources and _is_retuned(old, new):
                excuse = "its template arguments changed, so only a timing can judge that"
            if predicts and excuse:
                what, detail = each.what.removeprefix("worse: "), f"{each.detail}; {excuse}"
                each = replace(each, what=what, detail=detail, severity=Severity.WORK)
            findings.append(each)
        return sorted(findings, key=lambda each: each.severity)

    def _runs(self, kernel: Kernel, now: Inspect) -> bool:
        """Whether this is the code that the target would run."""
        return self.arch is None or native_code(now.embedded, self.arch) in (kernel.arch, None)

    def _of_kernel(self, old: Kernel, new: Kernel, label: str, runs: bool) -> Iterator[tuple[bool, Difference]]:
        """Each finding, after whether it only predicts a slowdown."""
        budget = budget_for(self.budget, new.name)
        gpu = (self.arch if self.arch and capability(new.arch) else new.arch) if runs else None
        for rule, each in work_findings(old, new, gpu):
            if rule.name not in budget.allow:
                yield rule.predicts, replace(each.prefixed(f"{label} "), detail=f" [{rule.name}]")
                if rule.explains_all:
                    return
        for name, each in worse_resources(old, new, budget, self.traces):
            if name not in budget.allow and (runs or name != OCCUPANCY):
                detail = each.detail + (f" [{name}]" if name else "")
                yield name == OCCUPANCY, replace(each.prefixed(f"worse: {label}: "), detail=detail)


def _is_retuned(old: Kernel, new: Kernel) -> bool:
    """Another tile size trades occupancy for work in each thread on purpose, and is launched in another way."""
    before, now = short_name(old.name), short_name(new.name)
    return before != now and before.endswith(">") and function_name(before) == function_name(now)
