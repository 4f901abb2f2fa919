import re
from pathlib import PurePosixPath

from hypothesis import given
from hypothesis import strategies as st

from harness.adopt.proposal import program_names, unique


def names(*paths):
    return unique(program_names([PurePosixPath(path) for path in paths]))


def test_namesakes_take_the_folders_that_tell_them_apart():
    assert names("src/add.cu", "src/solution/add.cu", "src/scan.cu") == ["add", "solution-add", "scan"]
    assert names("week 1/cuda/Add.cu", "week 2/cuda/add.cu") == ["week-1-Add", "week-2-add"]


def test_a_file_called_main_is_named_after_its_folder():
    assert names("réduction/src/main.cu", "main.cu") == ["reduction", "main"]
    assert names("scan/main.cu", "scan/solution/main.cu") == ["scan", "scan-solution"]


@given(st.lists(st.lists(st.text("aA-2. é中[", min_size=1, max_size=4), min_size=1, max_size=3), max_size=8))
def test_names_are_always_plain_and_apart(paths):
    found = names(*("/".join(parts) + ".cu" for parts in paths))
    assert len({name.lower() for name in found}) == len(paths)
    assert all(re.fullmatch(r"[A-Za-z0-9]([\w.+-]*[A-Za-z0-9])?", name, re.ASCII) for name in found)


def test_a_name_that_says_nothing_gives_way_to_its_folder():
    assert names("day019-unified-memory/test.cu", "day020/task1/main.cu") == ["day019-unified-memory", "day020"]
    assert names("day1/task1.cu", "day1/task2.cu", "day1/add.cu") == ["day1-task1", "day1-task2", "add"]
    assert names("ex1/main.cu", "ex2/main.cu", "test.cu") == ["ex1", "ex2", "test"]
