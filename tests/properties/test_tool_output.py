"""What a compiler, profiler or sanitizer says reads back, in each of its layouts."""

import csv
import io
from xml.sax.saxutils import escape

from hypothesis import given
from hypothesis import strategies as st

from harness.readers.cuobjdump import read_entries
from harness.readers.diagnostics import read_diagnostics
from harness.readers.ncu import read_ncu
from harness.readers.rocprof import read_rocprof
from harness.readers.sanitizer import Frame, read_sanitizer
from harness.readers.sanitizer_xml import read_sanitizer_xml

KERNELS = st.sampled_from(["k", "ops::tiled<1, 2>(const float *, int)", "f(int(*)[4], Box<int> &)", "größe()"])
FILES = st.sampled_from(["a.cu", "my dir/a b.cuh", "/src/größe (1)/k.cu", "../x-1.2/k.h"])
LINES = st.integers(1, 2**31)
COUNTS = st.integers(0, 2**64 - 1)
METRICS = ("dram__bytes_read.sum", "smsp__inst_executed.sum")


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def details_page(launches, delimiter):
    rows = [(at, name, metric, "", value) for at, (name, values) in enumerate(launches) for metric, value in values]
    header = ("ID", "Kernel Name", "Metric Name", "Metric Unit", "Metric Value")
    return as_csv([header, *rows], delimiter=delimiter, quoting=csv.QUOTE_ALL)


def raw_page(launches, delimiter):
    rows = [(at, name, *(value for _, value in values)) for at, (name, values) in enumerate(launches)]
    return as_csv([("ID", "Kernel Name", *METRICS), [""] * 4, *rows], delimiter=delimiter)


def text_page(launches, _delimiter):
    ruler = f"    {'-' * 30} {'-' * 11} {'-' * 30}"
    lines = []
    for name, values in launches:
        lines += [f"  {name} (1, 1, 1)x(32, 1, 1), Context 1, Stream 7, Device 0, CC 9.0", "    Section: Metrics"]
        lines += [ruler, f"    {'Metric Name':30} Metric Unit {'Metric Value':>30}", ruler]
        lines += [*(f"    {metric:42} {value:>30}" for metric, value in values), ruler, ""]
    return "\n".join(lines)


@given(
    st.lists(st.tuples(KERNELS, st.tuples(COUNTS, COUNTS)), min_size=1, max_size=3),
    st.sampled_from([details_page, raw_page, text_page]),
    st.sampled_from(",;\t"),
    st.sampled_from(["", ",", ".", "\u202f", "'"]),
)
def test_every_page_of_ncu_gives_the_same_counts(launches, page, delimiter, grouping):
    printed = [
        (name, [(metric, f"{count:,}".replace(",", grouping)) for metric, count in zip(METRICS, counts, strict=True)])
        for name, counts in launches
    ]
    read = read_ncu(page(printed, delimiter)).launches
    assert [(launch.name, tuple(launch.numbers[metric] for metric in METRICS)) for launch in read] == launches


@given(st.lists(st.tuples(KERNELS, st.integers(1, 2**63), st.integers(0, 2**62)), max_size=4), st.data())
def test_a_rocprof_trace_reads_back_in_any_order_of_rows_and_columns(launches, data):
    header = ("Dispatch_Id", "Kernel_Name", "Start_Timestamp", "End_Timestamp", "Workgroup_Size")
    rows = [(at, name, start, start + time, 64) for at, (name, start, time) in enumerate(launches)]
    order = data.draw(st.permutations(range(len(header))))
    table = [[row[column] for column in order] for row in (header, *data.draw(st.permutations(rows)))]
    read = read_rocprof(as_csv(table, quoting=data.draw(st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]))))
    assert [(one.name, one.numbers["Duration"]) for one in read.launches] == [
        (name, time) for name, _, time in launches
    ]


FRAME_LAYOUTS = [
    "at {0}+0x1f0 in {1}:{2}",
    "at 0x000001f0 in {1}:{2}:{0}",
    "Device Frame:{1}:{2}:{0} (outer : 0x1f0)",
    "Device Frame:{1}:{2}:{0} [0x1f0]",
    "Device Frame: {0} in {1}:{2}",
]


@given(st.sampled_from(FRAME_LAYOUTS), KERNELS, FILES, LINES, st.integers(0, 1))
def test_a_faults_place_reads_back_and_no_summary_makes_it_clean(layout, kernel, file, line, errors):
    lines = ["COMPUTE-SANITIZER", "Invalid read", f"    {layout.format(kernel, file, line)}"]
    log = read_sanitizer("".join(f"========= {text}\n" for text in [*lines, f"ERROR SUMMARY: {errors} errors"]))
    assert [fault.frames for fault in log.faults] == [(Frame(kernel, file, line),)]
    assert not log.clean


@given(st.lists(st.builds(Frame, KERNELS, FILES, LINES), max_size=3))
def test_the_sanitizers_xml_reads_back_and_is_never_clean(frames):
    records = "".join(
        f"<record><where><func>{escape(frame.function)}</func><path>{frame.file}</path><line>{frame.line}</line>"
        "</where></record>"
        for frame in frames
    )
    log = read_sanitizer_xml(f"<ComputeSanitizerOutput>{records}</ComputeSanitizerOutput>")
    assert [fault.frames for fault in log.faults] == [(frame,) for frame in frames]
    assert not log.clean


@given(
    st.sampled_from(["{0}({1}): {2}: {3}", "{0}({1}): {2} #177-D: {3}", "{0}:{1}: {2}: {3}", "{0}:{1}:7: {2}: {3}"]),
    FILES,
    LINES,
    st.sampled_from(["error", "warning"]),
    st.sampled_from(['identifier "x" is undefined', "‘f(int)’ is deprecated [-Wdeprecated]", "a/b.h: No such file"]),
)
def test_a_diagnostic_reads_back(layout, file, line, level, message):
    errors, warnings = read_diagnostics(layout.format(file, line, level, message))
    [found], none = (errors, warnings) if level == "error" else (warnings, errors)
    assert (found.file, found.line, found.message, none) == (file, line, message, [])


@given(st.lists(st.tuples(st.sampled_from(["sm_75", "sm_90a", "sm_100f"]), st.integers(0, 255), st.integers(0, 2**32))))
def test_each_cubin_keeps_its_own_resources(cubins):
    text = "".join(
        f"\nFatbin elf code:\narch = {arch}\ncode version = [1,8]\n Function k:\n"
        f"  REG:{registers} STACK:UNKNOWN SHARED:{shared} CONSTANT[0]:540\n"
        for arch, registers, shared in cubins
    )
    expected = [(arch, {"k": {"registers": registers, "shared": shared}}) for arch, registers, shared in cubins]
    assert [(entry.arch, entry.resources) for entry in read_entries(text)] == expected
