import pytest
from msgspec import json

from harness.errors import Unavailable
from harness.judge.sanitize import sanitizer_findings
from harness.model.records import Sanitize, SanitizerError
from harness.model.verdicts import Verdict
from harness.stages.sanitize import project_file, sanitize
from tests.stages.profile.replay import Replay, launch_in, recorded

SOURCE = "src/faults.cu"
BANNER = "========= COMPUTE-SANITIZER\n"
CLEAN = recorded("sanitizer/memcheck_sound.log")


@pytest.fixture
def check(tmp_path, monkeypatch):
    def run(*logs, tools=("memcheck",), ending="exit 0", timeout=60):
        tool = Replay(tmp_path / "compute-sanitizer", *logs, ending=ending)
        monkeypatch.setenv("CUDA_EVIDENCE_SANITIZER", str(tool.path))
        return sanitize(launch_in(tmp_path, files=(SOURCE,), timeout=timeout, sanitize=tools))

    return run


def test_clean_summaries_pass(check):
    record = check(CLEAN, recorded("sanitizer/racecheck_sound.log"), tools=("memcheck", "racecheck"))
    assert [report.clean for report in record.reports.values()] == [True, True]
    assert sanitizer_findings(record) == []
    assert record.provenance.commands[1].startswith("compute-sanitizer --tool racecheck ")


@pytest.mark.parametrize(
    ("log", "message", "kernel", "line"),
    [
        ("memcheck_overrun", "Invalid __global__ write of size 4 bytes is out of bounds", "overrun<4>(int *)", 10),
        ("memcheck_library", "Invalid __global__ atomic of size 4 bytes is out of bounds", "library(int *)", 17),
        ("racecheck_race", "Race reported between Write access and Read access at line 22", "race(int *)", 21),
        ("initcheck_unset", "Uninitialized __global__ memory read of size 4 bytes", "unset(int *)", 25),
        ("synccheck_diverge", "Barrier error detected. Invalid arguments", "diverge(int *)", 28),
    ],
)
def test_planted_faults_fail_at_their_lines(check, log, message, kernel, line):
    tool = log.partition("_")[0]
    record = check(recorded(f"sanitizer/{log}.log"), tools=(tool,))
    placed = [error for error in record.reports[tool].errors if error.kernel]
    assert placed == [SanitizerError(message=message, kernel=kernel, file=SOURCE, line=line)]
    finding = sanitizer_findings(record)[0]
    assert (finding.verdict, finding.file, finding.line) == (Verdict.FAILED, SOURCE, line)
    assert finding.message.endswith(f" at {SOURCE}:{line}")
    assert b"0x" not in json.encode(record)


@pytest.mark.parametrize(("log", "status"), [("fail", 3), ("crash", 6), ("sound", 1)])
def test_no_errors_do_not_pass_a_failing_program(check, log, status):
    [finding] = sanitizer_findings(check(recorded(f"sanitizer/memcheck_{log}.log"), ending=f"exit {status}"))
    assert finding.verdict is Verdict.FAILED
    assert finding.message == f"memcheck: the program failed under the sanitizer (exit status {status})"


def test_errors_that_were_counted_but_not_printed_fail(check):
    [finding] = sanitizer_findings(check(CLEAN.replace("0 errors", "10 errors")))
    assert finding.message == "memcheck: ERROR SUMMARY: 10 errors"


def test_a_hang_fails(check):
    [finding] = sanitizer_findings(check(BANNER, ending="sleep 600", timeout=0.02))
    assert "did not end within 0.2 s" in finding.message


@pytest.mark.parametrize(
    ("log", "said"),
    [
        (recorded("sanitizer/memcheck_host.log"), "checked nothing"),
        (BANNER, "no summary"),
        ("", "no summary"),
        (BANNER + "========= Internal Sanitizer Error: didn't track the launch\n" + CLEAN, "Internal Sanitizer Error"),
        (BANNER + "========= Error: Device not supported\n========= ERROR SUMMARY: 1 error\n", "Device not supported"),
    ],
)
def test_a_sanitizer_that_could_not_check(check, log, said):
    with pytest.raises(Unavailable, match=said):
        check(log)


def test_a_busy_gpu_is_not_the_programs_fault(check):
    with pytest.raises(Unavailable, match="error 46: the GPU is busy"):
        check(recorded("sanitizer/memcheck_fail.log"), ending="echo cudaErrorDevicesUnavailable; exit 3")


def test_a_later_tools_trouble_does_not_hide_a_fault(check):
    record = check(recorded("sanitizer/memcheck_overrun.log"), BANNER, tools=("memcheck", "racecheck"))
    assert sanitizer_findings(record)[0].line == 10
    assert not record.reports["racecheck"].clean


def test_an_empty_record_does_not_pass():
    assert [finding.verdict for finding in sanitizer_findings(Sanitize())] == [Verdict.INCOMPLETE]


@pytest.mark.parametrize(
    ("path", "file"),
    [
        ("/build/7f/b/main.cu", "b/main.cu"),
        ("/build/7f/main.cu", "main.cu"),
        ("/build/7f/a/../shared/tile.cuh", "shared/tile.cuh"),
        ("/build/7f/vendor/fast.cuh", "../vendor/fast.cuh"),
        ("tile.cuh", "shared/tile.cuh"),
        ("/usr/local/cuda/include/tile.cuh", None),
    ],
)
def test_build_paths_become_project_files(path, file):
    assert project_file(path, ("a/main.cu", "b/main.cu", "main.cu", "shared/tile.cuh", "../vendor/fast.cuh")) == file


def hit(call, code=1):
    return f'========= Program hit CUDA_ERROR (error {code}) due to "not supported" on CUDA API call to {call}.\n'


PROBES = hit("cuMemRetainAllocationHandle") + hit("cuCtxGetDevice_v2", 201)
ACCOUNT = "========= CUDA API Error: No CUDA context is current to the calling thread\n"


def counted(errors, number):
    return f"{BANNER}{errors}========= ERROR SUMMARY: {number} errors\n"


@pytest.mark.parametrize("log", [counted(PROBES, 2), counted(PROBES * 2, 4), counted(ACCOUNT + PROBES, 3)])
def test_queries_that_are_expected_to_fail_pass(check, log):
    assert sanitizer_findings(check(log)) == []


@pytest.mark.parametrize(
    ("log", "said"),
    [
        (counted(PROBES + hit("cudaMemcpy"), 3), "cudaMemcpy"),
        (counted(PROBES + hit("cuPointerGetAttribute", 700), 3), "error 700"),
        (counted(PROBES, 3), "3 errors"),
        (counted(ACCOUNT, 1), "No CUDA context"),
    ],
)
def test_such_queries_excuse_nothing_else(check, log, said):
    [finding] = sanitizer_findings(check(log))
    assert (finding.verdict, said in finding.message) == (Verdict.FAILED, True)


def test_such_queries_do_not_use_up_the_print_limit(check):
    cut = counted(PROBES, 9) + "========= ERROR SUMMARY: 7 errors were not printed. Use --print-limit option\n"
    assert sanitizer_findings(check(cut, recorded("sanitizer/memcheck_overrun.log")))[0].line == 10


@pytest.mark.parametrize("errors", [0, 1])
@pytest.mark.parametrize(
    "said",
    [
        "Warning: CUDA Dynamic Parallelism is not supported by the selected tool",
        "Warning: Confidential compute mode detected. compute-sanitizer will be disabled.",
        "Warning: CUDA initialized before the Sanitizer. The Sanitizer will be disabled",
        "Error: GPU debugging features are disabled",
        "Error: Detected an unsupported driver version",
    ],
)
def test_a_sanitizer_that_was_disabled_checked_nothing(check, said, errors):
    with pytest.raises(Unavailable, match=said.partition(": ")[2]):
        check(counted(f"========= {said}\n", errors))
