"""The interface of a profiler."""

from abc import ABC, abstractmethod
from pathlib import Path

from harness.errors import ExitStatus, HarnessError
from harness.evidence.records import Profile
from harness.project.profile import ProfileSettings
from harness.readers.profile_page import ProfilePage
from harness.stages.launch import Launch


class ProfileFailed(HarnessError):
    """The case, not the machine, is why there is no profile, which makes it `failed`."""

    status = ExitStatus.PROBLEM


class Profiler(ABC):
    @abstractmethod
    def collect(self, launch: Launch, settings: ProfileSettings, keep_report: Path) -> Profile:
        """Profile one run. Raises Unavailable for the machine's faults and ProfileFailed for the case's."""

    @abstractmethod
    def read(self, path: Path, data: bytes) -> ProfilePage | None:
        """A file that someone saved, which holds `data`; None where it is not this profiler's."""
