"""A program's source and output, in any spelling."""

import math

from hypothesis import given
from hypothesis import strategies as st

from harness.judge.output.fields import parse_line
from harness.judge.output.labels import contexts, headings
from harness.readers.source import normalised_code, without_stamps

UNITS = st.sampled_from(
    [
        *(("ns", "ns", 1), ("µs", "ns", 1e3), ("ms", "ns", 1e6), ("seconds", "ns", 1e9), ("%", "%", 1)),
        *(("MiB", "byte", 2**20), ("GB/s", "byte/s", 1e9), ("TFLOPS", "flop/s", 1e12), ("MHz", "Hz", 1e6)),
    ]
)
FORMATS = st.sampled_from(["{:.0f}", "{:.3f}", "{:+.2f}", "{:,.1f}", "{:e}", "{:.2E}", "{:g}", "{!r}"])
NUMBERS = st.builds(str.format, FORMATS, st.floats(-1e12, 1e12))
LAYOUTS = [
    "copy: {0} {1}",
    "copy = {0}{1}",
    "copy {0} ({1})",
    "copy [{1}]: {0}",
    "copy\t\x1b[1;32m{0} {1}\x1b[0m, done",
]


@given(NUMBERS, UNITS, st.sampled_from(LAYOUTS))
def test_a_value_reads_back_with_its_unit(number, unit, layout):
    line = parse_line(layout.format(number, unit[0]))
    [field], [context] = line.fields, contexts(line)
    assert field.value == float(number.replace(",", ""))
    assert (context.unit.base, context.unit.scale) == unit[1:]


@given(st.lists(UNITS, min_size=1, max_size=4), st.sampled_from([" | ", "\t", ",", ";", "    "]), st.floats(0, 1e6))
def test_a_column_has_the_unit_of_its_heading(units, gap, value):
    heading = gap.join(["kernel", *(f"mean ({name})" for name, _, _ in units)])
    lines = [parse_line(text) for text in (heading, "-" * 20, gap.join(["copy", *[f"{value:.2f}"] * len(units)]))]
    assert [context.unit.name for context in contexts(lines[-1], headings(lines)[-1])] == [unit[0] for unit in units]


@given(st.lists(NUMBERS | st.sampled_from([*"ax-+.,:( ", "ms", "0x1f", "12:00:01"])).map("".join))
def test_no_character_of_a_line_is_lost_or_read_twice(text):
    line, left = parse_line(text), list(text)
    for field in line.fields:
        assert "".join(left[field.start : field.end]).startswith(field.text)
        assert field.incidental or field.text.lower().startswith("0x") or not math.isnan(field.value)
        left[field.start : field.end] = "\n" * (field.end - field.start)
    assert [word for word in line.shape.split(" ") if word and word[0] != "\n"] == "".join(left).split()


TOKENS = st.sampled_from(["int", "x", "1'000", "+", "/", "*", "(", ")", ";", "'\"'", '"// \\" /*"', 'R"x(")/* )x"'])
REMARKS = st.lists(st.sampled_from(["a", " ", "'", '"', "//", "/* ", 'R"(', "é"])).map("".join)
GAPS = st.sampled_from([" ", "\t  "]) | REMARKS.map(" /* {} */".format)
LINE_ENDS = st.sampled_from(["\n", " \n\n\t"]) | REMARKS.map(" // {}\n".format)


@given(st.lists(st.lists(TOKENS, min_size=1, max_size=4), max_size=3), st.data())
def test_comments_and_spacing_never_count(lines, data):
    dressed = "".join("".join(data.draw(GAPS) + token for token in line) + data.draw(LINE_ENDS) for line in lines)
    assert normalised_code(dressed) == normalised_code("\n".join(map(" ".join, lines)))


@given(st.lists(TOKENS, min_size=1), st.data())
def test_every_token_counts(tokens, data):
    at = data.draw(st.integers(0, len(tokens) - 1))
    assert normalised_code(" ".join(tokens)) != normalised_code(" ".join(tokens[:at] + tokens[at + 1 :]))


@given(st.sampled_from(["//", "#", " *"]), st.lists(REMARKS, max_size=3))
def test_a_stamp_never_counts_and_the_code_around_it_does(leader, remarks):
    def stamped(lines):
        comments = "".join(f"{leader} {line}\n" for line in ["evidence: stamp", *lines, "end evidence"])
        return f"before\n{comments}between\n{comments}after\n".encode()

    assert without_stamps(stamped(remarks)) == stamped([])
