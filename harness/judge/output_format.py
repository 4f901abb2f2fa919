"""The interface of a format that programs print their results in."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from harness.judge.judgement import Comparison
from harness.judge.noise.description import Line
from harness.model.settings import CompareSettings

# The lines of one stream or file, for each run.
Samples = Sequence[Sequence[str]]


class OutputFormat(ABC):
    @abstractmethod
    def recognises(self, lines: Sequence[str]) -> bool: ...

    @abstractmethod
    def failures(self, lines: Sequence[str], settings: CompareSettings) -> list[str]:
        """Where one run says that it failed, whatever its exit status."""

    @abstractmethod
    def compare(self, baseline: Samples, candidate: Samples, settings: CompareSettings) -> Comparison: ...

    @abstractmethod
    def unchecked(self, samples: Samples, settings: CompareSettings) -> list[str]: ...

    @abstractmethod
    def has_measurements(self, samples: Samples, settings: CompareSettings) -> bool: ...

    @abstractmethod
    def describe(self, samples: Samples, settings: CompareSettings) -> list[Line]: ...
