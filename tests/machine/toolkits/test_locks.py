import pytest

from harness.errors import UsageError
from harness.files import containers_folder
from harness.machine.toolkits.locked import TOOLS
from harness.project.libraries import LIBRARIES
from harness.project.locks import CORE, lock_digest, locked_versions, project_lock_path, toolkit_lock, write_lock

SHIPPED = (containers_folder() / "locks" / "13.0.toml").read_text()


def own_lock(root, version, text):
    path = project_lock_path(version, root)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())


@pytest.mark.parametrize("version", locked_versions())
def test_a_shipped_lock_has_every_library_and_no_address(version):
    groups = {library.group for library in LIBRARIES.values() if library.group}
    assert set(toolkit_lock(version, None)) == {CORE, *groups, *TOOLS}
    assert "://" not in (containers_folder() / "locks" / f"{version}.toml").read_text()


def test_a_projects_locks_are_added_in_version_order(tmp_path):
    own_lock(tmp_path, "12.10", SHIPPED)
    own_lock(tmp_path, "notes", "")
    versions = locked_versions(tmp_path)
    assert set(versions) == {*locked_versions(), "12.10"}
    assert versions[versions.index("12.9") + 1] == "12.10"


def test_a_projects_lock_wins(tmp_path):
    own_lock(tmp_path, "12.6", SHIPPED)
    assert lock_digest("12.6", tmp_path) == lock_digest("13.0") != lock_digest("12.6")


def test_the_digest_ignores_how_the_file_was_saved(tmp_path):
    own_lock(tmp_path, "14.0", "\ufeff" + SHIPPED.replace("\n", "\r\n"))
    assert lock_digest("14.0", tmp_path) == lock_digest("13.0")


def test_the_digest_ignores_libraries(tmp_path):
    write_lock(project_lock_path("14.0", tmp_path), {CORE: toolkit_lock("13.0", None)[CORE]}, "a test")
    assert lock_digest("14.0", tmp_path) == lock_digest("13.0")


def test_an_unlocked_version_says_how_to_lock_it():
    with pytest.raises(UsageError, match=r"toolkit lock 12\.3"):
        lock_digest("12.3")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("<<<<<<< HEAD\n" + SHIPPED, "not a valid lock"),
        (SHIPPED.replace("format = 1", "format = 2"), "not a lock of format 1"),
        (SHIPPED.replace('name = "gcc"', 'name = "../gcc"'), "not a valid lock"),
        (SHIPPED.replace('name = "gcc"', 'name = "--gcc"'), "not a valid lock"),
        (SHIPPED.replace('sha256 = "', 'sha256 = "x', 1), "not a valid lock"),
        ("format = 1", "lists no core"),
    ],
    ids=["conflict", "newer", "path", "option", "hash", "empty"],
)
def test_a_bad_lock_is_refused(tmp_path, text, complaint):
    own_lock(tmp_path, "14.0", text)
    with pytest.raises(UsageError, match=complaint):
        lock_digest("14.0", tmp_path)
