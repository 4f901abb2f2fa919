import pytest

from harness.judge.failure_text import failure_lines
from harness.model.settings import CompareSettings

FAILURES = [
    "Verification: FAILED",
    "Result = FAIL",
    "[  FAILED  ] Scan.Large",
    "\x1b[31mFAIL\x1b[0m",
    "Test failed!",
    "tiled: 0.191 ms (FAIL)",
    "checking results... fail",
    "GPU 0 failed",
    "Test 0 FAILED",
    "kernel 0 failed to launch",
    "9 passed, 1 failed",
    "0 errors, 2 failures",
    "Passed: 9, Failed: 1",
    "Mismatch at index 7: 1.0 vs 0.0",
    "Mismatches: 12",
    "Results mismatch!",
    "Found 3 mismatches",
    "Results do not match",
    "Output doesn't match the reference",
    "The result is incorrect",
    "Incorrect result",
    "Wrong answer at 5",
    "Correct: NO",
    "Results match: false",
    "Sorted? no",
    "Verification: ✗",
    "✗ test of the tiled kernel",
    "Summary: 3 errors",
    "3 error(s)",
    "Errors: 3",
    "Error at 1: expected 2.0, got 0.0",
    "Error: 1.5 != 2.5",
    "Error: 0 != 1",
    "Error: could not open the file",
    "Error! C[5]=1.0, ref=2.0",
    "Error opening input.bin",
    "ERROR: out of range",
    "Max error: nan",
    "Max error: 0.5 FAILED",
    "CUDA error: an illegal memory access was encountered",
    "CUDA error at scan.cu:40 code=2",
    "CUDA Error: 700",
    "GPUassert: invalid device ordinal scan.cu 12",
    "launch: invalid configuration argument",
    "no kernel image is available for execution on the device",
    "cudaMalloc: out of memory",
    "status cudaErrorLaunchFailure",
    "cuInit gave CUDA_ERROR_NO_DEVICE",
    "gemm gave CUBLAS_STATUS_EXECUTION_FAILED",
    "scan.cu:9: void scan(int *): block: [0,0,0], thread: [3,0,0] Assertion `i < n` failed.",
    "Failed to allocate memory",
    "Traceback (most recent call last):",
    "ValueError: shapes differ",
    "  - tiled: failed",
    "1. naive: FAILED",
    "ERROR SUMMARY: 2 errors",
    "NaN detected in the output",
    "",
][:-1]

HARMLESS = [
    "10 passed, 0 failed",
    "Tests: 10 passed 0 failed",
    "0 failed",
    "0/100 mismatches",
    "0 of 12 tests failed",
    "Finished with 0 errors",
    "Failed: 0",
    "FAILED: 0",
    "Failed tests: 0",
    "Passed: 10 Failed: 0 Skipped: 0",
    "Mismatches: 0",
    "Mismatches: 0 / 1024",
    "Mismatches: 0 out of 1024",
    "Errors found: 0",
    "errors=0 time=3",
    "Error: 2.0e-07",
    "Error: 0",
    "ERROR: 0.000001",
    "Shared: 19.05 (Error: 2.00e-07, Time: 0.255 ms)",
    "Min value (Error: 2.8)",
    "max error 0.001",
    "Max error: 1",
    "MAX ERROR = 3e-5",
    "GPU error : 1.2e-07",
    "Relative error: 0.01%",
    "Status: no error, UserData: done",
    "CUDA error: no error",
    "Last error: cudaSuccess",
    "No errors found",
    "No mismatches detected",
    "Completed without errors",
    "ERROR SUMMARY: 0 errors",
    "Error handling demo",
    "=== ERROR HANDLING ===",
    "Error checking is on",
    "Error recovery: done",
    "Testing invalid configuration argument",
    "- Always check for errors after a launch",
    "- A failed launch is only reported later",
    "2. Out of memory errors come from cudaMalloc",
    "If the check fails, use compute-sanitizer",
    "The launch failed as expected",
    "Kernel | Time (ms) | Error",
    "Kernel  Time  Mismatches",
    "Name  Pass/Fail",
    "CUBLAS_STATUS_SUCCESS",
    "query: cudaErrorNotReady",
    "Misaligned address: 0.120 ms",
    "Device has ECC support: No",
    "Error correction: enabled",
    "✗ AVOID:",
    "❌ Strided access",
    "Verification: PASSED",
    "Correct: YES",
    "Page faults: 1024",
    "Iteration 3 error: 0.25",
    "Iteration 3 error 0.25",
    "",
][:-1]


@pytest.mark.parametrize("line", FAILURES)
def test_a_failure_is_found(line):
    assert failure_lines(["fine", line], CompareSettings()) == [line]


@pytest.mark.parametrize("line", HARMLESS)
def test_harmless_wording_is_not_a_failure(line):
    assert failure_lines([line], CompareSettings()) == []


def test_settings_add_and_remove_wording():
    settings = CompareSettings(failures=("kaputt",), not_failures=("^racy",))
    lines = ["alles kaputt", "racy version: FAILED", "fixed version: FAILED"]
    assert failure_lines(lines, settings) == ["alles kaputt", "fixed version: FAILED"]


@pytest.mark.parametrize("filler", ["1", "- ", "a", "error: 1.0 ", "no "])
def test_a_failure_is_found_after_a_very_long_line(filler):
    line = "ok " + filler * (100_000 // len(filler)) + " cudaErrorUnknown"
    assert failure_lines([line], CompareSettings()) == [line]
