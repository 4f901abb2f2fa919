import os
from concurrent.futures import ThreadPoolExecutor

from hypothesis import given
from hypothesis import strategies as st

from harness.model.records import Build
from harness.stages.building.cache import BuildCache, CacheEntry


def product(data=b"x" * 1000):
    return CacheEntry(build=Build(), files=["main.cu"], watch=None, binaries={"main": memoryview(data)})


def test_the_least_recently_used_go_first(tmp_path):
    cache = BuildCache(tmp_path, limit_bytes=2500)
    for age, key in enumerate("abc"):
        cache.store(key, product())
        os.utime(tmp_path / key, (age, age))
    cache.load("a")
    cache.trim()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "c"]


def test_only_abandoned_drafts_are_removed(tmp_path):
    for name in (".old.draft", ".live.draft"):
        (tmp_path / name).write_bytes(b"half")
    os.utime(tmp_path / ".old.draft", (0, 0))
    BuildCache(tmp_path, limit_bytes=1).trim()
    assert [path.name for path in tmp_path.iterdir()] == [".live.draft"]


@given(st.data())
def test_no_damaged_entry_is_believed(tmp_path_factory, data):
    folder = tmp_path_factory.mktemp("cache")
    cache = BuildCache(folder, limit_bytes=1 << 20)
    cache.store("key", product())
    assert cache.load("key") == product()
    whole = (folder / "key").read_bytes()
    place = data.draw(st.integers(0, len(whole) - 1))
    flipped = whole[:place] + bytes([whole[place] ^ data.draw(st.integers(1, 255))]) + whole[place + 1 :]
    (folder / "key").write_bytes(data.draw(st.sampled_from([whole[:place], flipped])))
    assert cache.load("key") is None


def test_an_entry_under_another_key_is_not_believed(tmp_path):
    cache = BuildCache(tmp_path, limit_bytes=1 << 20)
    cache.store("one", product())
    (tmp_path / "one").rename(tmp_path / "two")
    assert cache.load("two") is None


def test_a_reader_sees_a_whole_entry_while_others_write(tmp_path):
    versions = [product(bytes([byte]) * 100_000) for byte in range(4)]

    def churn(version):
        cache = BuildCache(tmp_path, limit_bytes=1 << 20)
        for _ in range(30):
            cache.store("key", version)
            cache.trim()
            assert cache.load("key") in versions

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(churn, versions))


def test_a_cache_that_cannot_be_written_is_only_empty(tmp_path):
    (tmp_path / "file").touch()
    cache = BuildCache(tmp_path / "file" / "builds", limit_bytes=1)
    cache.store("key", product())
    cache.trim()
    assert cache.load("key") is None
