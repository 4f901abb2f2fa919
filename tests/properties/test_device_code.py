"""A listing follows every instruction and initial value, and nothing that depends on where it was built."""

import re
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.readers.code_object import read_bundles
from harness.readers.cuobjdump import without_identifiers
from harness.readers.device_symbols import quote, readable_name
from harness.readers.kernel_names import normalise
from tests.properties.targets import CODE_OBJECT, CUBIN, SASS, TARGETS

[PTX] = TARGETS["ptx"].seeds
WEIGHTS = struct.pack("<4f", 1, 2, 3, 4)


def hashes(name, data):
    kernels, _, unreached = TARGETS[name].read(data)
    return [kernel.code for kernel in (*kernels, unreached) if kernel]


@pytest.mark.parametrize(
    ("name", "opcode"),
    [
        ("ptx", rb"(?m)^\s*(?:@\S+ )?(?:ld|st|add|mul|mov|cvt|setp|bar|bra|ret)\b"),
        ("sass", rb"(?m)^\s*/\*\w{4}\*/\s+(?:@\S+ )?[A-Z]\w+"),
        # Zeros pad the gaps between functions.
        ("amd_assembly", rb"(?m)^\t(?:v|ds|global|flat)_\w+(?!.*: 00000000)"),
    ],
)
@settings(max_examples=25)
@given(data=st.data())
def test_any_changed_instruction_changes_a_hash(name, opcode, data):
    [text] = TARGETS[name].seeds
    at = data.draw(st.sampled_from([found.end() for found in re.finditer(opcode, text)]))
    assert hashes(name, text[:at] + b".x" + text[at:]) != hashes(name, text)


@pytest.mark.parametrize(("name", "image"), [("cubin", CUBIN), ("code_object", CODE_OBJECT)], ids=["nvidia", "amd"])
@settings(max_examples=15)
@given(st.integers(0, len(WEIGHTS) * 8 - 1))
def test_any_changed_bit_of_a_constant_changes_a_hash(name, image, bit):
    changed = bytearray(image)
    changed[image.index(WEIGHTS) + bit // 8] ^= 1 << bit % 8
    assert hashes(name, bytes(changed)) != hashes(name, image)


@pytest.mark.parametrize(
    ("name", "text", "counter"),
    [("ptx", PTX, rb"(%(?:p|r|rd|f|fd)|\$L__BB\d_)(\d+)"), ("sass", SASS, rb"(\.L_x_)(\d+)")],
    ids=["ptx", "sass"],
)
@settings(max_examples=15)
@given(st.integers(1, 50), st.integers(1, 1000))
def test_the_compilers_counters_never_count(name, text, counter, step, start):
    renumbered = re.sub(counter, lambda found: b"%s%d" % (found[1], int(found[2]) * step + start), text)
    assert renumbered != text
    assert hashes(name, renumbered) == hashes(name, text)


@settings(max_examples=25)
@given(
    st.sampled_from([found.end() for found in re.finditer(rb";\n", PTX)]),
    st.sampled_from([b"\t.loc\t1 7 3\n", b'.file 1 "/a/*b.cu"\n', b"// ret; }\n", b"/* {\nret; */\n", b"\n\n"]),
)
def test_comments_and_line_information_in_ptx_never_count(at, line):
    assert hashes("ptx", PTX[:at] + line + PTX[at:]) == hashes("ptx", PTX)


@given(st.lists(st.sampled_from(["src", "my project", "v1.2", "größe", "old.cu"])), st.integers(1, 10**6))
def test_a_string_is_the_same_from_any_folder_and_line(folders, line):
    assert quote(f"failed in /{'/'.join([*folders, 'a.cu'])}:{line}: %s\0".encode()) == '"failed in a.cu:<line>: %s"'


@given(st.binary(min_size=4, max_size=4), st.text("abc_1", min_size=1))
def test_a_private_symbol_has_one_name_from_any_file(identity, file):
    tail = f"{identity.hex()}_{len(file)}_{file}"
    scope = f"_GLOBAL__N__{tail}"
    symbols = (f"_ZN{len(scope)}{scope}1kEPf", f"__nv_static_{len(tail) + 1}__{tail}__Z1kPf", "_Z1kPf")
    assert set(map(readable_name, symbols)) == {"k(float *)"}


@given(st.booleans(), st.integers(0, 999), st.sampled_from(["float", "unsigned int", "ops::Pair<int, float>"]))
def test_every_tool_spells_a_kernel_alike(flag, size, kind):
    by_llvm = f"void k<{str(flag).lower()}, {size}u, {kind}>({kind} const*, int)"
    by_nvidia = f"void k<(bool){int(flag)}, (unsigned int){size}, {kind}>(const T3 *, int)"
    by_ncu = f"k<{int(flag)}, {size}, {kind}>(const {kind} *, int)"
    assert normalise(by_llvm) == normalise(by_nvidia) == normalise(by_ncu) == by_ncu


@given(st.lists(st.tuples(st.binary(min_size=8, max_size=8), st.binary()), max_size=3), st.binary())
def test_a_fat_binary_loses_its_identifiers_and_nothing_else(entries, host_code):
    def program(identified):
        body = b"".join(
            struct.pack("<HHIQ16x8s24x", 2, 0x101, 64, len(code), identifier * identified) + code
            for identifier, code in entries
        )
        return host_code + struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(body)) + body + host_code

    assert without_identifiers(program(True)) == program(False)


@given(st.lists(st.tuples(st.sampled_from(["gfx90a", "gfx942:xnack-"]), st.binary()), max_size=3), st.integers(0, 9))
def test_offload_bundles_give_back_their_images(images, padding):
    named = [(b"host-x86_64-unknown-linux", b"")]
    named += [(f"hipv4-amdgcn-amd-amdhsa--{target}".encode(), image) for target, image in images]
    table, body, start = b"", b"", 32 + sum(24 + len(name) for name, _ in named)
    for name, image in named:
        table += struct.pack("<QQQ", start + len(body), len(image), len(name)) + name
        body += image
    bundle = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(named)) + table + body + bytes(padding)
    assert read_bundles(bundle * 2) == images * 2
