import pytest

from harness.project.locks import project_lock_path, toolkit_lock, write_lock


def test_install_list_and_remove(project, mirror):
    lock = {group: (mirror.conda_package(group, {"file": group}),) for group in ("core", "cublas", "cufft")}
    write_lock(project_lock_path("14.1", project.root), lock, "a test")
    write_lock(project_lock_path("14.10", project.root), lock, "a test")

    def installed():
        listed = project.run("toolkit", "list", "--json", "-").json["toolkits"]
        return {entry["version"]: entry["installed"] for entry in listed if entry["installed"]}

    assert project.run("toolkit", "install", "14.1", "CUDA 14.10", "--with", "cublaslt").status == 0
    assert installed() == {"14.1": ["core", "cublas"], "14.10": ["core", "cublas"]}
    assert project.run("toolkit", "remove", "14.1").stdout == "removed CUDA 14.1\n"
    assert installed() == {"14.10": ["core", "cublas"]}


def test_a_wrong_hash_is_incomplete(project, mirror):
    write_lock(project_lock_path("14.1", project.root), {"core": (mirror.conda_package("a", {"a": "1"}),)}, "a test")
    mirror.conda_package("a", {"a": "2"})
    outcome = project.run("toolkit", "install", "14.1")
    assert (outcome.status, "refused a-1.0" in outcome.stderr) == (3, True)


def test_a_channel_with_no_index_is_incomplete_and_writes_no_lock(project, mirror):
    outcome = project.run("toolkit", "lock", "13.0")
    assert (outcome.status, "cannot read the index" in outcome.stderr) == (3, True)
    assert not project_lock_path("13.0", project.root).exists()


@pytest.mark.parametrize(
    ("args", "complaint"),
    [
        (["install"], "no version was named"),
        (["remove", "../13.0"], "not a CUDA version"),
        (["install", "12.3"], "toolkit lock 12.3"),
        (["install", "13.0", "--with", "cublass"], "perhaps you meant 'cublas'"),
        (["lock", "11.8"], "too old"),
    ],
)
def test_bad_usage(project, cache, args, complaint):
    outcome = project.run("toolkit", *args)
    assert (outcome.status, complaint in outcome.stderr) == (2, True)


@pytest.mark.full
def test_locking_pins_the_compiler_and_its_libraries(project):
    assert project.run("toolkit", "lock", "12.8").status == 0
    assert project_lock_path("12.8", project.root).is_file()
    lock = toolkit_lock("12.8", project.root)
    assert {package.name: package.version for package in lock["core"]}["cuda-nvcc-impl"].startswith("12.8.")
    assert set(lock) == set(toolkit_lock("12.8", None))
