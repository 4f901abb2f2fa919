"""Every reader as a function of bytes, with real input to start from. The fuzzer and the seeded tests share these."""

import json
import re
import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cache

from harness.adopt.importing import possible_dates
from harness.errors import HarnessError
from harness.evidence.codec import STAGE_FILES, decode_cell, encode_record, transcript_of
from harness.judge.buffers.results import compare_buffers
from harness.judge.output.fields import parse_line
from harness.judge.output.labels import contexts, headings
from harness.judge.output.saved_output import output_blocks
from harness.judge.output.transcript import compare_transcripts, describe, failures_in
from harness.judge.values import read_value
from harness.model.settings import CompareSettings, ValueSource
from harness.readers import cuobjdump, device_symbols, kernel_names, listings
from harness.readers.amd_assembly import read_assembly
from harness.readers.buffers_log import read_buffers_logs
from harness.readers.cmake_api import read_targets
from harness.readers.code_object import bundled_images, read_bundles, read_code_object
from harness.readers.cubin import read_cubin
from harness.readers.cuobjdump import without_identifiers
from harness.readers.diagnostics import read_diagnostics
from harness.readers.ncu import read_ncu
from harness.readers.ncu_source import read_source_page
from harness.readers.notebook import read_notebook
from harness.readers.notebook_json import cell_texts
from harness.readers.nsys import read_nsys
from harness.readers.outline import outline
from harness.readers.ptx import read_ptx
from harness.readers.python_source import calls_of, parse_python, spelled_in, strings_of
from harness.readers.rocprof import read_rocprof
from harness.readers.sanitizer import read_sanitizer
from harness.readers.sanitizer_xml import read_sanitizer_xml
from harness.readers.sass import read_sass, read_source_lines
from harness.readers.shell import compiler_options, simple_commands, without_redirections
from harness.readers.source import as_compiled, kernel_templates, normalised_code, uses_managed_memory, without_stamps
from harness.readers.statements import read_statements
from harness.readers.trace_log import read_trace_logs
from harness.readers.work import count_work
from harness.release.declarations import read_declarations
from harness.reports.tool_files import profile_document, sanitizer_document, trace_document, trace_text
from harness.text import decode_file, decode_output, split_lines
from tests.judge.output.test_formats import NVBENCH, NVBENCH_JSON, RECORDS, TABLE
from tests.readers import test_diagnostics, test_notebook
from tests.release import test_declarations
from tests.stages.profile import rocprof_files
from tests.stages.profile.replay import RECORDED

FROZEN = RECORDED.parent / "frozen"
PROGRAM_OUTPUT = """\
Device 0: "NVIDIA H100 80GB HBM3" at 0000:3b:00.0, pid 4242, Mon Jan  5 10:00:00 2026
| kernel | Time (ms) | GB/s |
|--------|-----------|------|
| tiled  | 0.191     | 2,810.5 |

copy: 0.117 ± 0.004 ms (min: 0.115), 12 M keys/s, 1.7x, ptr 0x7f3a12000000
\x1b[32mPASS\x1b[0m 1024x1024 max error 1.5e-06
"""
NAMES = (
    "void ops::tiled<(bool)1, 4u>(const T1 *, float const*)",
    "(anonymous namespace)::apply<main::[lambda(int) (instance 2)]>(T1)",
    "cub::CUB_200800_SM_900::each<main::'lambda0'(int)>(T1...)",
)
SYMBOLS = (
    "_ZN35_GLOBAL__N__57bdce12_4_a_cu_weights5tiledILi1EEEvPKfPf",
    "__nv_static_19__450861fc_4_b_cu_cc__Z5callsPfi",
    "$__internal_0_$__cuda_sm3x_div_rn_noftz_f32_slowpath",
    "failed in /build/my project/a.cu:12: %s\0",
)
CMAKE_TARGET = """{"name": "a", "type": "EXECUTABLE", "artifacts": [{"path": "bin/a"}],
"sources": [{"path": "a.cu", "compileGroupIndex": 0}], "dependencies": [{"id": "k::@68"}],
"compileGroups": [{"compileCommandFragments": [{"fragment": "-O3 -G"}], "defines": [{"define": "N=1"}]}]}"""
PASTED = f"```console\n# Verified 4 March 2026 on a Tesla T4, driver 595.84\nme@box:~$ time ./a\n{PROGRAM_OUTPUT}```\n"
STAMPED = "#!/bin/sh\n# evidence: stamp case=a\n# Verified.\n\n# end evidence\necho\n"


@dataclass(frozen=True)
class Target:
    read: Callable[[bytes], object]
    seeds: tuple[bytes, ...]
    # The readers of device code refuse with ValueError, which their toolchain turns into `incomplete`.
    refusals: tuple[type[Exception], ...] = (HarnessError,)

    def try_on(self, data):
        """Whether it was read. Any exception but a refusal is a finding."""
        try:
            self.read(data)
        except self.refusals:
            return False
        return True


def files(*patterns, folder=RECORDED):
    return tuple(path.read_bytes() for pattern in patterns for path in sorted(folder.glob(pattern)))


def texts(*strings):
    return tuple(string.encode() for string in strings)


[CUBIN], [SASS], [BUNDLE], [ASSEMBLY] = map(
    files, ("cuda/kernels.cubin", "cuda/kernels.txt", "hip/kernels.bundle", "hip/kernels.txt")
)
[(AMD_TARGET, CODE_OBJECT)] = read_bundles(BUNDLE)


@cache
def recorded_cubin():
    return read_cubin(CUBIN)


@cache
def recorded_code_object():
    return read_code_object(AMD_TARGET, CODE_OBJECT)


def listed(definitions):
    kernels = [listings.list_kernel(one, "", {}) for one in definitions if one.kind is device_symbols.SymbolKind.KERNEL]
    masked = [listings.without_line_numbers(kernel.listing) for kernel in kernels]
    return list(listings.with_unique_names(kernels)), masked, listings.list_unreached([definitions], "")


def tool_file(read, as_document):
    """As `read --json` has it: what cannot be written as strict JSON is a fault too."""

    def read_file(data):
        found = read(decode_file(data))
        return found and json.dumps(as_document(found), allow_nan=False)

    return read_file


def transcript(data):
    lines = [parse_line(line) for line in split_lines(decode_output(data))]
    return lines, [contexts(line, heading) for line, heading in zip(lines, headings(lines), strict=True)]


def buffers_log(data):
    record = read_buffers_logs({"log": decode_output(data)}, {}).record
    assert not compare_buffers(record, record, None).changes
    return encode_record(record)


def trace_log(data):
    trace = read_trace_logs([decode_output(data)])
    return trace_document(trace), trace_text(trace)


def nsys_export(data):
    with closing(sqlite3.connect(":memory:")) as database:
        database.deserialize(data or b" ")
        return json.dumps(trace_document(read_nsys(database)))


def formats(data):
    """Judged against itself too, which reaches every value that a reader placed."""
    lines = split_lines(decode_output(data))
    settings = CompareSettings()
    assert not compare_transcripts([lines], [lines], settings).changes
    assert ["".join(span.text for span in line.spans) for line in describe([lines], settings)] == lines
    return [failures_in(lines, settings)]


def values(data):
    lines = split_lines(decode_output(data))
    found = []
    for source in ("copy", ValueSource(row="tiled", column="Time"), ValueSource(path="results[tiled].ms")):
        with suppress(HarnessError):
            found.append(read_value(source, lines))
    return found


def shell_line(data):
    return [list(compiler_options(without_redirections(words)[0])) for words in simple_commands(decode_file(data))]


def python_calls(data):
    module = parse_python(decode_file(data))
    given = [each.value for call in calls_of(module, ["RawModule"]) for each in call.keywords]
    return [(strings_of(each, module), list(spelled_in(each, module))) for each in given]


def notebook_cells(data):
    """As its callers do, which first have the notebook read."""
    return read_notebook(decode_file(data)) and cell_texts(data)


def kernel_name(data):
    name = decode_output(data)
    return kernel_names.normalise(name), kernel_names.select_kernels("no such*", [name])


def symbol(data):
    name = decode_output(data)
    return (
        device_symbols.operand_name(name),
        device_symbols.source_file(name),
        device_symbols.quote(data),
        device_symbols.describe_data("name", data),
    )


def cuobjdump_output(data):
    text = decode_output(data)
    bare = cuobjdump.read_cubin_entry(text, text), cuobjdump.read_ptx_header(text)
    return bare, cuobjdump.read_entries(text), cuobjdump.read_extracted(text), cuobjdump.read_spills(text)


def code_object(data):
    return listed(read_assembly(read_code_object(AMD_TARGET, data), ASSEMBLY.decode()))


def evidence(data):
    """A file that opens as some stage must be written and opened again with no change."""
    opened = []
    for name, stage in STAGE_FILES.items():
        with suppress(HarnessError):
            opened.append((name, decode_cell({name: data}, "cell").get(stage)))
    for name, record in opened:
        cell = {name: encode_record(record)}
        if name == "run.json":
            cell["transcript.txt"] = transcript_of(record).encode()
        try:
            assert decode_cell(cell, "cell").get(STAGE_FILES[name]) == record
        except HarnessError as error:
            raise AssertionError("what was written does not open") from error
    return opened


def device_code(read, *seeds):
    return Target(read, seeds, (ValueError, HarnessError))


def stated_dates(data):
    return [possible_dates(each.date or "") for each in read_statements(split_lines(decode_file(data)))]


TARGETS = {
    "transcript": Target(transcript, texts(PROGRAM_OUTPUT)),
    "formats": Target(formats, files("formats/*") + texts(NVBENCH, NVBENCH_JSON, RECORDS, TABLE)),
    "values": Target(values, texts(PROGRAM_OUTPUT, RECORDS)),
    "outline": Target(lambda data: outline(data, str), texts(PROGRAM_OUTPUT * 20)),
    "ncu": Target(tool_file(read_ncu, profile_document), files("ncu/*.csv", "ncu/*.txt", "ncu/[fnsu]*.log")),
    "ncu_source": Target(lambda data: read_source_page(decode_output(data)), files("ncu/strided_source.page")),
    "source_lines": Target(
        lambda data: read_source_lines(text := decode_output(data), re.findall(r"\w+", text), lambda at: at), (SASS,)
    ),
    "rocprof": Target(
        tool_file(read_rocprof, profile_document),
        texts(*(text for name, text in vars(rocprof_files).items() if name[0].isupper() and "\n" in text)),
    ),
    "sanitizer": Target(tool_file(read_sanitizer, sanitizer_document), files("sanitizer/*.log", "sanitizer/*.txt")),
    "sanitizer_xml": Target(tool_file(read_sanitizer_xml, sanitizer_document), files("sanitizer/*.xml")),
    "diagnostics": Target(
        lambda data: read_diagnostics(decode_output(data)),
        files("cuda/build.log") + texts(test_diagnostics.FRONT_END, test_diagnostics.WARNINGS, test_diagnostics.LINKER),
    ),
    "headers": Target(lambda data: read_declarations(decode_file(data)), texts(test_declarations.HEADER)),
    "source": Target(lambda data: normalised_code(decode_file(data)), files("*/*.cu")),
    "managed_memory": Target(lambda data: [uses_managed_memory(None, [decode_file(data)])], files("*/*.cu")),
    "cmake_api": Target(lambda data: read_targets({"target-a": decode_file(data)}), texts(CMAKE_TARGET)),
    "notebook": Target(lambda data: read_notebook(decode_file(data)), texts(test_notebook.LESSON)),
    "notebook_json": Target(notebook_cells, texts(test_notebook.LESSON)),
    "shell": Target(shell_line, texts("N=1 nvcc -I inc -arch sm_75 'a b.cu' -o a 2>&1 && ./a < in.txt")),
    "kernel_templates": Target(
        lambda data: kernel_templates(decode_file(data)),
        texts('#if A\ntemplate <int N> __global__ void __launch_bounds__(N) k(int *a) { printf("}"); }\n#endif\n'),
    ),
    "python_source": Target(
        python_calls, texts('N = 8\nM = cupy.RawModule(path="a.cu", options=("-O3", f"-DN={N}"))\n')
    ),
    "work": Target(
        lambda data: count_work(decode_output(data).splitlines()), texts("DADD R2, R2, R4\nSTG.E.64 [R6], R2")
    ),
    "stamps": Target(lambda data: (without_stamps(data), as_compiled(data)), texts(STAMPED)),
    "saved_output": Target(lambda data: output_blocks(decode_file(data)), texts(PASTED)),
    "statements": Target(stated_dates, texts(PASTED)),
    "trace_log": Target(trace_log, files("trace/bad-*.log", "trace/torch.log")),
    "buffers_log": Target(buffers_log, files("buffers/*.log")),
    "nsys": Target(nsys_export, files("trace/*.sqlite")),
    "kernel_names": Target(kernel_name, texts(*NAMES)),
    "device_symbols": device_code(symbol, *texts(*SYMBOLS)),
    "cuobjdump": Target(cuobjdump_output, files("cuda/usage.txt", "cuda/build.log")),
    "fatbin": Target(without_identifiers, files("cuda/kernels.fatbin")),
    "ptx": device_code(lambda data: listed(read_ptx(decode_output(data))), *files("cuda/kernels.ptx")),
    "cubin": device_code(lambda data: listed(read_sass(read_cubin(data), SASS.decode())), CUBIN),
    "sass": device_code(lambda data: listed(read_sass(recorded_cubin(), decode_output(data))), SASS),
    "offload_bundle": device_code(
        lambda data: (bundled_images if data.startswith(b"\x7fELF") else read_bundles)(data), BUNDLE, CODE_OBJECT
    ),
    "code_object": device_code(code_object, CODE_OBJECT),
    "amd_assembly": device_code(
        lambda data: listed(read_assembly(recorded_code_object(), decode_output(data))), ASSEMBLY
    ),
    "evidence": Target(evidence, files("*/*/evidence/*/*/*/*.json", folder=FROZEN)),
}
