import os
import signal

import pytest
from hypothesis import settings

from tests.clocks import skip_waits
from tests.projects import Project

pytest_plugins = ["tests.buffers", "tests.engines"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_configure():
    """A shell's `&` and nohup leave these ignored, here and in every child, and a test's signal would do nothing."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI has every real part, so a skip there means that something went unchecked."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"skipped in CI: {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session", autouse=True)
def no_waits_for_the_clock():
    """For commands that run in this process."""
    with pytest.MonkeyPatch.context() as patch:
        skip_waits(patch.setattr)
        yield


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "my project")
