"""The logs are excerpts of what nvcc 13.0, gcc, ld, make and CMake printed, with shorter paths."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.readers.diagnostics import read_diagnostics

FRONT_END = """\
front.cu(5): error: variable "twice" has already been defined (previous definition at line 5)
  int twice; int twice;
                 ^

my dir/front.cu(8): error: no instance of overloaded function "f" matches the argument list
            argument types are: (const char [5], int)
              f("text", 2);
              ^
front.cu(1): note #3322-D: number of parameters of function "f(float)" does not match the call
  void f(int); void f(float);
                    ^

2 errors detected in the compilation of "front.cu".
"""
WARNINGS = """\
In file included from a/k.cu:2:
i n/h.h:4:2: warning: #warning hello [-Wcpp]
    4 | #warning hello
      |  ^~~~~~~
a/k.cu(3): warning #177-D: variable "unused" was declared but never referenced
  __attribute__((global)) void k(int*p){int unused; *p=1;}
                                            ^

Remark: The warnings can be suppressed with "-diag-suppress <warning-number>"

ptxas info    : Used 4 registers, used 0 barriers, 360 bytes cmem[0]
i n/h.h:4:2: warning: #warning hello [-Wcpp]
/usr/bin/ld: /tmp/tmpxft_000021b0_00000000-11_k.o: reference to cudaMallocManaged
"""
LINKER = """\
/kit/bin/x86_64-conda-linux-gnu-ld: /tmp/tmpxft_0000725b_00000000-5_l.o: definition of main
/kit/bin/x86_64-conda-linux-gnu-ld: /tmp/tmpxft_0000725b_00000000-5_l.o: in function `main':
l.cpp:(.text+0x5): undefined reference to `gone()'
collect2: error: ld returned 1 exit status
make: *** [Makefile:2: app] Error 1
"""


def spelled(diagnostics):
    return [(each.tool, each.file, each.line, each.message) for each in diagnostics]


def test_details_are_kept_without_the_echoed_source():
    errors, warnings = read_diagnostics(FRONT_END)
    overload = 'no instance of overloaded function "f" matches the argument list'
    assert spelled(errors) == [
        ("cudafe", "front.cu", 5, 'variable "twice" has already been defined (previous definition)'),
        ("cudafe", "my dir/front.cu", 8, f"{overload}\nargument types are: (const char [5], int)"),
    ]
    assert warnings == []


def test_warnings_come_once_and_in_order_of_place():
    errors, warnings = read_diagnostics(WARNINGS)
    assert errors == []
    assert spelled(warnings) == [
        ("cudafe", "a/k.cu", 3, 'variable "unused" was declared but never referenced'),
        ("host", "i n/h.h", 4, "#warning hello [-Wcpp]"),
    ]


def test_a_link_failure_is_its_cause_alone():
    assert spelled(read_diagnostics(LINKER)[0]) == [("linker", None, None, "undefined reference to `gone()'")]


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        (
            "nvcc fatal   : Unsupported gpu architecture 'sm_70'",
            ("nvcc", None, None, "Unsupported gpu architecture 'sm_70'"),
        ),
        (
            "ptxas /tmp/tmpxft_000071a1_00000000-6_asm.ptx, line 21; error   : Not a name of any known instruction\n"
            "ptxas fatal   : Ptx assembly aborted due to errors",
            ("ptxas", None, None, "Not a name of any known instruction"),
        ),
        (
            "nvlink error   : Undefined reference to '_Z3farv' in '/tmp/tmpxft_0000729b_00000000-11_r.o'",
            ("linker", None, None, "Undefined reference to '_Z3farv' in 'r.o'"),
        ),
        ("/usr/bin/ld: cannot find -lnope: No such file", ("linker", None, None, "cannot find -lnope: No such file")),
        ("collect2: error: ld returned 1 exit status", ("linker", None, None, "ld returned 1 exit status")),
        ("h.cu:1:10: fatal error: nvToolsExt.h: No such file", ("host", "h.cu", 1, "nvToolsExt.h: No such file")),
        ("cc1plus: fatal error: absent.cu: No such file", ("host", None, None, "absent.cu: No such file")),
        ("Command-line error: invalid option: --bogus", ("cudafe", None, None, "invalid option: --bogus")),
        ("Makefile:2: *** missing separator.  Stop.", ("make", "Makefile", 2, "missing separator")),
        ("make: *** No rule to make target 'app'.  Stop.", ("make", None, None, "No rule to make target 'app'")),
        (
            'CMake Error at CMakeLists.txt:3 (nope):\n  Unknown CMake command "nope".\n\n\n-- Configuring incomplete',
            ("cmake", "CMakeLists.txt", 3, 'Unknown CMake command "nope".'),
        ),
    ],
)
def test_each_tool_is_told_apart(log, expected):
    assert spelled(read_diagnostics(log)[0]) == [expected]


@given(st.lists(st.sampled_from((FRONT_END + WARNINGS + LINKER).split("\n")) | st.text()))
def test_a_second_pass_over_the_same_file_adds_nothing(lines):
    log = "\n".join([*lines, "done\n"])
    assert read_diagnostics(log + log) == read_diagnostics(log)
