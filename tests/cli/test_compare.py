import json

import pytest

from harness.cli.main import run_command

OLD = "Größe: 4096\ncopy 1.000 ms\n"


@pytest.fixture
def compare(tmp_path, capsys):
    def run(old, new, *flags):
        paths = [tmp_path / "old run.txt", tmp_path / "new run.txt"]
        for path, text in zip(paths, (old, new), strict=True):
            if text is not None:
                path.write_bytes(text if isinstance(text, bytes) else text.encode())
        status = run_command(
            ["compare", "--baseline", str(paths[0]), "--candidate", str(paths[1]), "--json", "-", *flags]
        )
        printed = capsys.readouterr()
        return status, json.loads(printed.out) if printed.out else printed.err

    return run


@pytest.mark.parametrize(
    ("new", "flags", "status", "verdict"),
    [
        (OLD.replace("1.000", "1.100"), [], 0, "same"),
        (OLD.replace("\n", "\r\n").encode("utf-16"), [], 0, "same"),
        (OLD.encode("utf-8-sig").rstrip(), [], 0, "same"),
        (OLD.replace("\n", "\r"), [], 0, "same"),
        (OLD.replace("1.000", "1.500"), [], 0, "drift"),
        (OLD.replace("1.000", "9.000"), ["--strict"], 1, "drift"),
        (OLD.replace("1.000", "1.100"), ["--band", "0.05"], 0, "drift"),
        (OLD.replace("4096", "4095"), [], 1, "changed"),
        (OLD.replace("4096", "4095"), ["--ignore", "Größe"], 0, "same"),
        ("", [], 1, "changed"),
    ],
)
def test_verdict_and_exit_status(compare, new, flags, status, verdict):
    found, document = compare(OLD, new, *flags)
    assert (found, document["format"], document["verdict"]) == (status, 1, verdict)
    assert bool(document["findings"]) == (verdict != "same")


def test_failure_text_counts_only_where_it_is_new(compare):
    status, document = compare("Test FAILED\n", "Test FAILED\n")
    assert (status, document["notes"]) == (0, ['both sides print failure text: "Test FAILED"'])
    status, document = compare("ok\nTest passed\n", "ok\nTest FAILED\n", "--ignore", "^Test")
    assert (status, document["findings"]) == (1, [{"message": 'new failure text: "Test FAILED"'}])


@pytest.mark.parametrize(
    ("old", "new", "flags", "complaint"),
    [
        ("", "", [], "is empty"),
        (" \n\n", OLD, [], "is empty"),
        (OLD, None, [], "cannot read"),
        (OLD, OLD.encode("utf-16-le"), [], "not text"),
        (OLD, OLD, ["--facts", "("], "not a regular expression"),
        (OLD, OLD, ["--ignore", ""], "empty pattern"),
        (OLD, OLD, ["--ignore", "."], "leaves nothing"),
        (OLD, OLD, ["--band", "nan"], "compare.band"),
        (OLD, OLD, ["--tolerance", "2"], "compare.tolerance"),
    ],
)
def test_bad_input_is_refused(compare, old, new, flags, complaint):
    status, message = compare(old, new, *flags)
    assert status == 2
    assert complaint in message


def profile(registers):
    return (
        '"ID","Kernel Name","Block Size","Grid Size","launch__registers_per_thread"\n'
        '"","","","","register/thread"\n'
        f'"0","scale(float *)","(256, 1, 1)","(4, 1, 1)","{registers}"\n'
    )


def test_profiles_are_compared_as_profiles(compare):
    assert compare(profile(16), profile(16))[0] == 0
    status, document = compare(profile(16), profile(32))
    assert (status, document["verdict"]) == (1, "changed")
    assert "one kind" in compare(profile(16), OLD)[1]
