"""The edits themselves, with no compiler."""

import subprocess

import pytest

from harness.model.records import Diagnostic
from harness.release.diagnosis import diagnose
from harness.release.fix import scripts
from harness.release.fix.edits import Edit, Patched
from harness.release.fix.patch import unified_diff
from harness.release.fix.proposals import SOURCE_EDITS
from harness.release.fix.syntax import Source


def patched(text, sites):
    edit = Edit(rule="", name="", title="", unit="", sites=list(sites))
    return Patched(text, [edit], lambda: Source(text), is_cuda=True)


def edited(text, message):
    [diagnosis] = diagnose([Diagnostic(message=message)], "13.0", lambda file, line: None)
    return patched(text, SOURCE_EDITS[diagnosis.fixable.edit](Source(text), range(len(text)), diagnosis))


def gencode(number, kind="sm"):
    return f"-gencode arch=compute_{number},code={kind}_{number}"


@pytest.mark.parametrize(
    ("file", "number", "before", "after"),
    [
        ("Makefile", 52, "ARCH ?= sm_52 # or sm_60", "ARCH ?= sm_75 # or sm_60"),
        ("Makefile", 50, "SMS ?= 50 52 75 80\r\n", "SMS ?= 75 80\r\n"),
        ("Makefile", 60, "ANY ?= 50 60 80", "ANY ?= 75 80"),
        ("Makefile", 60, "SETUP = 60 32 64", "SETUP = 75 32 64"),
        ("Makefile", 50, "LEVEL = 5.0", "LEVEL = 7.5"),
        ("Makefile", 60, f"F = {gencode(60)} \\\n  {gencode(75)} -O2", f"F = {gencode(75)} -O2"),
        ("Makefile", 70, f"F = {gencode(75)} {gencode(70, 'compute')}", f"F = {gencode(75)} {gencode(75, 'compute')}"),
        (
            "Makefile",
            61,
            "F = -gencode=arch=compute_61,code=[sm_61,compute_61]",
            "F = -gencode=arch=compute_75,code=[sm_75,compute_75]",
        ),
        ("Makefile", 50, "F = -arch sm_50 -DN=50 -maxrregcount 50", "F = -arch sm_75 -DN=50 -maxrregcount 50"),
        ("Makefile", 50, "F = $(call code,50) -DSEARCH=50", "F = $(call code,75) -DSEARCH=50"),
        ("CMakeLists.txt", 60, 'set(CMAKE_CUDA_ARCHITECTURES "60;70;86")', 'set(CMAKE_CUDA_ARCHITECTURES "75;86")'),
        ("CMakeLists.txt", 61, "set(CMAKE_CUDA_ARCHITECTURES\n  75 61-real)", "set(CMAKE_CUDA_ARCHITECTURES\n  75)"),
        ("README.md", 70, "cmake -DCMAKE_CUDA_ARCHITECTURES=70 ..", "cmake -DCMAKE_CUDA_ARCHITECTURES=75 .."),
    ],
)
def test_architectures(file, number, before, after):
    [command] = scripts.commands_in(file, before)
    assert patched(before, scripts.architectures(command, range(len(before)), number, 75)).text == after


def test_the_standard_in_cmake():
    text = (
        "set(CMAKE_CUDA_STANDARD 14) # c++14\ntarget_compile_features(a PRIVATE cuda_std_11)\nset(CMAKE_C_STANDARD 11)"
    )
    sites = [site for command in scripts.commands_in("CMakeLists.txt", text) for site in scripts.standard(command)]
    assert patched(text, sites).text == text.replace("STANDARD 14", "STANDARD 17").replace("std_11", "std_17")


@pytest.mark.parametrize(("case", "lines"), [("own", [4]), ("own@n=1", [4]), ("other", [2])])
def test_the_standard_of_one_case_in_the_project_file(case, lines):
    text = '[defaults]\nflags = ["-std=c++14"]\n[case."own"]\nflags = ["-std=c++11"] # -std=c++11\n[case.other]\n'
    sites = [site for options in scripts.options_of_case(text, case) for site in scripts.standard(options)]
    after = patched(text, sites).text.split("\n")
    assert [number for number, line in enumerate(after, 1) if '"-std=c++17"' in line] == lines


@pytest.mark.parametrize(
    ("between", "is_known"),
    [
        ('printf("%d", d + 1);', True),
        ("d++;", False),
        ("choose(d);", False),
        ("std::cin >> d;", False),
        ("cudaGetDevice(&d);", False),
        ("p = other;", False),
        ("if (n) cudaGetDeviceProperties(&p, 1);", False),
    ],
)
def test_a_property_is_asked_of_a_device_number_only_where_that_cannot_have_changed(between, is_known):
    text = f"int f(int d) {{ cudaDeviceProp p; cudaGetDeviceProperties(&p, d); {between} return p.clockRate; }}"
    after = edited(text, 'class "cudaDeviceProp" has no member "clockRate"').text
    assert f"return deviceAttribute(cudaDevAttrClockRate, {'d' if is_known else 'deviceNumberOf(&p)'});" in after


def test_a_name_is_replaced_only_where_it_is_that_name():
    text = "using namespace cub;\nauto a = f(cub::Max(), ::cub::Max(), Max(), own::Max(), own::cub::Max(), x.Max());"
    after = edited(text, 'namespace "cub" has no member "Max"').text
    assert after.endswith(
        "f(thrust::maximum<>(), ::thrust::maximum<>(), thrust::maximum<>(), own::Max(), own::cub::Max(), x.Max());"
    )


@pytest.mark.parametrize(
    ("text", "above", "below"),
    [
        ("// licence\n#ifndef A_H\n#define A_H\nUSE\n#endif\n", "#define A_H", "auto"),
        ("#include <a>\n#ifdef X\n#include <b>\n#endif\nint x;\nUSE\n#include <c>\n", "<b>\n#endif", "int x"),
        ('#include <a>\nnamespace n {\n#include "b"\nUSE\n}\n', "<a>", "namespace"),
    ],
)
def test_a_helper_goes_where_every_use_sees_it(text, above, below):
    result = edited(text.replace("USE", "auto m = cub::Max();"), 'namespace "cub" has no member "Max"')
    assert f"{above}\n#include <thrust/functional.h>\n{below}" in result.text
    line = result.text[: result.text.index("auto")].count("\n") + 1
    assert result.original_line(line) == line - 1


def test_a_helper_is_hidden_from_a_build_without_cuda():
    text = "#include <a>\nvoid f() {\n#ifdef USE_CUDA\ncub::Max m;\n#endif\n}\n"
    after = edited(text, 'namespace "cub" has no member "Max"').text
    assert "#ifdef CUDART_VERSION\n#include <thrust/functional.h>\n#endif\n" in after


@pytest.mark.parametrize("name", ["a b.cu", 'é"\t.cu'])
@pytest.mark.parametrize("before", [b"a\r\nb\r\n", b"\xef\xbb\xbfa\nb", b"\xff\x0c\ra\n\nb\n"])
def test_git_applies_a_patch_in_a_folder_of_a_repository(tmp_path, name, before):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    path, after = tmp_path / "project" / name, before.replace(b"b", b"c")
    path.parent.mkdir()
    path.write_bytes(before)
    subprocess.run(["git", "apply"], input=unified_diff(name, before, after), cwd=path.parent, check=True)
    assert path.read_bytes() == after
