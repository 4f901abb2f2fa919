import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.judge.output.failure_text import failure_lines, refusals
from harness.model.settings import CompareSettings

FAILURES = [
    "Corruption detected: yes",
    "Input file not found",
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
    "Scan without bank conflicts FAILED",
    "Zero fill test failed",
    "scan with no checks failed",
    "Copy to device FAIL",
    "Matrix A failed verification",
    "Check failed: expected mean error 1e-3",
    "Error: 0.5 is above the tolerance",
    "2. Launch failed with status 9",
    "- The result is incorrect",
    "❌ Ergebnis falsch",
    "   ✗ 验证失败",
    "max diff: 2.0 ❌",
    "sum = -nan",
    "Difference 2.5 exceeds the tolerance 0.01",
    "Error: 2.5 exceeds 0.01",
    "Not all tests passed",
    "Sum mismatch, got 4",
    "cudaMalloc failure at a.cu:3",
    "0.5 nan 0.25",
    "ASSERT in check(): a.cpp:12",
    "Invalid value at index 7",
    "run.sh: line 3: nvprof: command not found",
    "sh: 1: ./scan: not found",
    "cat: in.bin: No such file or directory",
    "python3: can't open file 'a.py'",
    '"verified": false,',
    "prefix sum incorrect!",
    "the two histograms do not agree",
    "The tiled kernel did not run correctly",
    "Distances differ",
    "Difference at index 12",
    "Wrong cells beyond the error threshold of 0.5 percent: 96",
    "y: relative=2.5e3 > rtol=0.01",
    "Could not open weights.bin",
    "No usable GPU found",
    "FAILED: 0 of 8 correct",
    "0 bytes FAILED",
    "Mismatch at index: 0",
    "Testing: FAIL",
    "12:00:00 FAILED",
    "rank=0 FAILED",
    "GPU:0 test failed",
    "Error: no plan 3 exists",
    "Error: none of the kernels ran",
    "match=0",
    "Mismatches (> 1e-3): 22",
    "error pinned: sum 17 check 2.7",
    "Error at 0",
    "The two are not the same",
    "Matrices are different",
    "Check: NG",
    "Array is unsorted",
    "Completed with errors",
    "Found 12 differences",
    "Sum is not as expected",
    "Values don’t match",
    "✗ Bad result",
    "验证失败",
    "Test fehlgeschlagen",
    "Deviation at (3, 4): 2.5",
    "Inconsistency detected",
    "Output matches the CPU reference: NO",
    "Within tolerance: no",
    "Results: DIFFERENT",
    "The sums are not exactly equal",
    "a[3] != b[3]",
    "There are errors",
    "Bad value at 7",
    "Ошибка в элементе 7",
    "sin mismatch at 3",
    "",
][:-1]

HARMLESS = [
    "Corruption detected: no",
    "Difference detected: none",
    "Config file not found, using defaults",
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
    "No tests failed",
    "The launch did not fail",
    '"passed": 12, "failed": 0',
    "No NaN values found",
    "NaN check: passed",
    "NaN count: 0",
    "cudaPeekAtLastError: cudaSuccess",
    "Error in energy norm: 3.0e-09",
    "Outputs differ by less than 1e-5",
    "Error: 2 ULP",
    "Values outside tolerance: 0",
    "Total error: 12",
    "Error (max): 1e-7",
    "Quantization error: 0.02 per element",
    "SIZE   TIME(us)   ERROR",
    "| Suite | Passed | Failed |",
    "CUDA error: invalid configuration argument (expected)",
    "Expected error: invalid configuration argument",
    "- Races can cause incorrect results",
    "Tensor cores: ✗ not supported",
    "wrote nan_test.txt",
    "All tests passed (1 assertion in 1 test case)",
    "Got 42, expected 42",
    "total = 0.9999 (expected 1.0)",
    "N: 1024, expected: 523776",
    "Result: 310 GB/s, expected: 400 GB/s",
    "Wrong cells beyond the error threshold of 0.5 percent: 0",
    "0 systems converged and failed the residual check.",
    "Count above threshold: 512",
    "L2 cache misses: 4096",
    "Summary: 0 failed",
    "Error tolerance: 1e-5",
    "Warning: could not open the cache, using default sizes",
    "Not coalesced: Success!",
    "10/10 passed",
    "Test 3/10 passed",
    "Correct: 92/100 (92.0%)",
    "Test accuracy: 92/100 correct",
    "PASSED: 0/1024 mismatches",
    "PASS: 0 wrong",
    "Mismatches (> 1e-3): 0",
    "ERROR REPORT: all runs passed",
    "Matches: 0",
    "verify=0 n=1024",
    "CPU: 12.3, GPU: 0.4",
    "CPU sum: 17, GPU sum: 17",
    "No differences found",
    "Same device: no",
    "Error code: 0",
    "Error string: no error",
    "Raise eps if the check fails",
    "✗ Forget to free the buffer",
    "(matrix too large to print)",
    "失败: 0",
    "错误数: 0",
    "Keine Fehler",
    "Max difference found: 1e-6",
    "Difference for 256 threads: 0.0",
    "No issues detected",
    "Different values in each block",
    "Bad for performance",
    "scan<float> (tolerance 0.01)",
    "",
][:-1]


@pytest.mark.parametrize("line", FAILURES)
def test_a_failure_is_found(line):
    assert failure_lines(["fine", line], CompareSettings()) == [line]


@pytest.mark.parametrize("line", HARMLESS)
def test_harmless_wording_is_not_a_failure(line):
    assert failure_lines([line], CompareSettings()) == []


@pytest.mark.parametrize(
    "line",
    [
        "Got 41, expected 42",
        "total = 0.5 (expected 1.0)",
        "row 3: 7 != 9",
        "c[5] = 3, expected 4",
        "i=2 CPU: 3, GPU: 4",
    ],
)
def test_values_that_disagree_fail_unless_the_program_accepts_them(line):
    assert failure_lines(["Got 73, expected 73", line, f"{line}: PASS"], CompareSettings()) == [line]


@pytest.mark.parametrize("line", ["9/10 passed", "Passed 9 of 10 tests", "Summary: 1020/1024 elements match"])
def test_a_count_short_of_its_total_fails(line):
    assert failure_lines([line], CompareSettings()) == [line]


@pytest.mark.parametrize(
    ("text", "failing"),
    [
        ("Expected: 42\nGot: 41", ["Expected: 42"]),
        ("GPU sum = 22.5\nCPU sum = 17.0\nTime: 3 ms", ["CPU sum = 17.0"]),
        ("Expected: 42\nGot: 42\nExpected: 7\nGot: 7", []),
        ("CPU result: 16.5\nGPU result: 17.0\nPASSED", []),
        ("Common mistakes:\n  ✗ Tiny blocks\n  ✗ Pageable copies", []),
        ("Common mistakes:\n  ✗ Tiny blocks\n  ✗ scan failed", ["  ✗ scan failed"]),
        ("Results:\n  ✓ naive\n  ✗ tiled", ["  ✗ tiled"]),
    ],
)
def test_a_line_is_read_with_its_neighbours(text, failing):
    assert failure_lines(text.split("\n"), CompareSettings()) == failing


@pytest.mark.parametrize("line", ["This example requires sm_89", "FP8 is not supported.", "Usage: ./scan <n>"])
def test_a_refusal_counts_only_where_the_run_shows_no_work(line):
    assert refusals([["Device 0: Tesla T4", line, ""]], CompareSettings()) == [line]
    assert refusals([["Test passed"], [line]], CompareSettings()) == []
    assert refusals([["copy: 1.5 ms", line]], CompareSettings()) == []
    assert refusals([[line, "c[0] = 1", "c[1] = 2"]], CompareSettings()) == []
    assert refusals([[line]], CompareSettings(not_failures=(".",))) == []


@pytest.mark.parametrize("line", ["Clusters: not supported", "- N must be even", "P2P not supported, using the host"])
def test_a_property_a_tip_or_a_fallback_is_no_refusal(line):
    assert refusals([[line]], CompareSettings()) == []


def test_settings_add_and_remove_wording():
    overrides = CompareSettings(failures=("kaputt",), not_failures=("^racy",))
    lines = ["alles kaputt", "racy version: FAILED", "fixed version: FAILED"]
    assert failure_lines(lines, overrides) == ["alles kaputt", "fixed version: FAILED"]


@pytest.mark.parametrize("filler", ["1", "- ", "a", "error: 1.0 ", "no "])
def test_a_failure_is_found_after_a_very_long_line(filler):
    line = "ok " + filler * (100_000 // len(filler)) + " cudaErrorUnknown"
    assert failure_lines([line], CompareSettings()) == [line]


PHRASES = [
    "without padding",
    "zero copy",
    "no atomics",
    "on GPU",
    "to host",
    "if any",
    "max error 1e-6",
    "with 0 errors",
]
PHRASES += ["timing as expected", "error handling", "never mind", "not tuned", "warm-up PASSED", "mismatches: 0"]
OPENINGS = ["", "1. ", "- ", "Note: ", "Testing ", "[rank 0] ", "✓ "]


@given(st.sampled_from(FAILURES), st.sampled_from(OPENINGS), *[st.lists(st.sampled_from(PHRASES), max_size=2)] * 2)
@settings(max_examples=400)
def test_harmless_clauses_never_make_a_failing_line_pass(line, opening, before, after):
    dressed = (opening if before else "") + "; ".join([*before, line, *after])
    assert failure_lines([dressed], CompareSettings()) == [dressed]


@pytest.mark.parametrize(
    "line", ["Note: no padding; Could not open a.bin", "Check: NG; zero copy", "warm-up PASSED; a[3] != b[3]"]
)
def test_an_excuse_does_not_reach_into_the_next_clause(line):
    assert failure_lines([line], CompareSettings()) == [line]


@given(st.sampled_from(["failed", "FAILED", "FAIL", "MISMATCH", "❌", "mismatch at 3", "is nan"]), st.data())
@settings(max_examples=400)
def test_harmless_words_beside_a_verdict_never_make_it_pass(verdict, data):
    before, after = (data.draw(st.lists(st.sampled_from(PHRASES), max_size=2)) for _ in range(2))
    line = data.draw(st.sampled_from(OPENINGS)) + " ".join(["scan", *before, verdict, *after])
    assert failure_lines([line], CompareSettings()) == [line]


@pytest.mark.parametrize(
    ("table", "failing"),
    [
        ("Size   ERROR\n64   1.5e-07", []),
        ("| Suite | Passed | Failed |\n|---|---|---|\n| scan | 9 | 0 |\n| sort | 7 | 2 |", ["| sort | 7 | 2 |"]),
        ("scan   FAILED\nsort   0.12", ["scan   FAILED"]),
        ("Kernel   FAILED\ndone", ["Kernel   FAILED"]),
    ],
)
def test_a_heading_is_no_verdict_but_the_counts_under_it_are(table, failing):
    assert failure_lines(table.split("\n"), CompareSettings()) == failing


@pytest.mark.parametrize(("indent", "gap"), [("", []), ("  ", ["  Use the other.", "  "])], ids=["Python", "pytest"])
def test_the_code_that_a_python_warning_quotes_is_no_failure_but_the_next_line_is(indent, gap):
    warning, code = f"{indent}lib/io.py:14: UserWarning: slow path", f'{indent}  warn_or_fail("Test failed")'
    assert failure_lines([warning, *gap, code, f"{indent}  FAILED"], CompareSettings()) == [f"{indent}  FAILED"]
    assert failure_lines([warning, "FAILED"], CompareSettings()) == ["FAILED"]
