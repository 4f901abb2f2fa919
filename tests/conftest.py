import os

import pytest
from hypothesis import settings

from tests.projects import Project

pytest_plugins = ["tests.engines"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI has every real part, so a skip there means that something went unchecked."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"skipped in CI: {report.longrepr[2]}"
    return report


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "my project")
