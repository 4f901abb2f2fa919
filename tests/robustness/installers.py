"""A project whose own lock names a tiny toolkit on a local mirror."""

from pathlib import Path

from harness.project.locks import write_lock

VERSION = "99.0"
HEADERS = {f"include/{number}.h": f"int x{number};" for number in range(200)}


def lock_tiny_toolkit(project, mirror):
    project.write("harness.toml", "")
    packages = (mirror.conda_package("headers", HEADERS),)
    write_lock(project.root / f"containers/locks/{VERSION}.toml", {"core": packages}, "a test")


def assert_installs(project, env=None):
    outcome = project.run("toolkit", "install", VERSION, env=env)
    assert outcome.status == 0, outcome
    prefix = Path(outcome.stdout.strip().partition(" is in ")[2])
    assert {name: (prefix / name).read_text() for name in HEADERS} == HEADERS
    assert [path for path in prefix.parent.iterdir() if path.is_dir()] == [prefix]
    return prefix
