"""Telling apart the kernels in a tracer's files: by the module that each is from, and by who launched it."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from msgspec.structs import replace

from harness.model.records import Activity, is_test
from harness.model.tracing import DURATION, Variant
from harness.readers.device_symbols import readable_name
from harness.readers.kernel_names import numbered, without_tags
from harness.text import split_lines

# Launches that take this many times as long as in the autotuner's search were given more work than it.
_OTHER_WORK = 3
# torch.compile tunes these by itself.
_COMPILED_BY_TORCH = ("triton_poi_", "triton_red_", "triton_per_", "triton_tem_", "triton_for_")
# The threads that a test launched, by symbol.
Work = tuple[tuple[str, int], ...]


class Origin(NamedTuple):
    """`module` is empty for a framework's kernel. `search` numbers an autotuner's, and `scope` is a test or range."""

    module: str = ""
    search: str = "0"
    scope: str = ""

    @property
    def is_tuning(self) -> bool:
        return self.search != "0"


class Variants:
    """Kernels of one name are numbered by their first test, and then by their first launch."""

    def __init__(self, logs: Sequence[str], *, by_code: bool = False, names: Mapping[Variant, str] = {}) -> None:
        """`names` are from a run with more tests, whose numbering is kept."""
        self.by_code = by_code
        self.frameworks: dict[str, str] = {}
        self._order: dict[Variant, int] = {}
        # The threads that each scope launched, in the program's own launches and in an autotuner's.
        self._scopes: defaultdict[tuple[Variant, bool], Counter[str]] = defaultdict(Counter)
        # By symbol: the best mean time of each search.
        self._searches: defaultdict[str, dict[tuple[int, str], float]] = defaultdict(dict)
        for process, log in enumerate(logs):
            self._read(process, log)
        counts = Counter[str]()
        self.names: dict[Variant, str] = {}
        for each in sorted(self._order, key=lambda each: (min(self._users(each), default=""), self._order[each], each)):
            counts[name := self._plain(each.symbol)] += 1
            self.names[each] = names.get(each) or numbered(name, counts[name])
        own = {each.symbol for each in self._order}
        self._tuned = {self._plain(symbol): best for symbol, best in self._searches.items() if symbol in own}
        self._launchers: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for (variant, is_tuning), scopes in self._scopes.items():
            self._launchers[self.name(*variant)].update({} if is_tuning else scopes)

    def _read(self, process: int, log: str) -> None:
        """The reader of the trace notices a damaged line."""
        origin, seen = Origin(), 0
        for line in split_lines(log):
            match line.split("\t"):
                case ["framework", name, version]:
                    self.frameworks[name] = version
                case ["code", symbol, module]:
                    self._order[Variant(symbol, module)] = min(self._order.get(Variant(symbol, module), seen), seen)
                    seen += 1
                case ["origin", module, search, scope]:
                    origin = Origin(module, search, scope)
                case ["kernel", symbol, *counts] if len(counts) == 4 and all(map(str.isdecimal, counts)):
                    _, threads, timed, nanoseconds = map(int, counts)
                    self._scopes[Variant(symbol, origin.module), origin.is_tuning][origin.scope] += (
                        1 if origin.is_tuning else threads
                    )
                    if origin.is_tuning and timed:
                        best, key = self._searches[symbol], (process, origin.search)
                        best[key] = min(best.get(key, nanoseconds), nanoseconds / timed)

    def _plain(self, symbol: str) -> str:
        return without_tags(readable_name(symbol)) if self.by_code else readable_name(symbol)

    def _users(self, variant: Variant) -> Counter[str]:
        """Which variant an autotuner chooses is chance, so its search comes first."""
        return self._scopes.get((variant, True)) or self._scopes.get((variant, False)) or Counter()

    def name(self, symbol: str, module: str) -> str:
        """In a trace, the variants of an autotuned kernel are one."""
        plain = self._plain(symbol)
        return plain if plain in self._tuned else self.names.get(Variant(symbol, module), plain)

    def launched_by(self, variant: Variant) -> str:
        return _busiest(self._users(variant))

    def work_by_test(self) -> dict[str, Work]:
        """An autotuned kernel counts as one thread, since its grid is left to chance."""
        tests = defaultdict[str, Counter[str]](Counter)
        for ((symbol, _), is_tuning), scopes in self._scopes.items():
            for test in (scope for scope in scopes if is_test(scope) and not is_tuning):
                tests[test][symbol] = 1 if symbol in self._searches else tests[test][symbol] + scopes[test]
        return {test: tuple(sorted(threads.items())) for test, threads in tests.items()}

    def completed(self, kernel: Activity) -> Activity:
        """An autotuned kernel has no steady grid, and is timed by the best variant of each search, whichever won."""
        kernel = replace(kernel, launched_by=_busiest(self._launchers[kernel.name]))
        best = self._tuned.get(kernel.name)
        if not (best or (self.by_code and kernel.name.startswith(_COMPILED_BY_TORCH))):
            return kernel
        numbers = {name: samples for name, samples in kernel.numbers.items() if name != "threads"}
        if best and numbers.get(DURATION, [0])[0] < _OTHER_WORK * max(best.values()):
            numbers[DURATION] = [round(fmean(best.values()))]
        return replace(kernel, numbers=numbers, shapes={})


def _busiest(scopes: Counter[str]) -> str:
    return min(filter(None, scopes), key=lambda scope: (-scopes[scope], scope), default="")
