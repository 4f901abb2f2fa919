import pytest

from tests.stages.builds import Builder


@pytest.fixture
def builder(tmp_path, monkeypatch):
    """Toolkits come from the usual cache; builds go to an empty one."""
    monkeypatch.setattr("harness.stages.building.batch.cache_folder", lambda: tmp_path / "cache")
    builder = Builder(tmp_path)
    yield builder
    builder.runner.close()
