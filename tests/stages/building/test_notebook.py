"""Notebooks' cases, on the real nvcc."""

from tests.readers.test_notebook import notebook

CASE = '[case.show]\nnotebook = { file = "week/a.ipynb", program = "show" }\ngpu = false\nsamples = 1\n'
PROGRAM = """%%writefile show.cpp
#include <stdio.h>
#include "cell.h"
#include "disk.h"
int main(int, char **argv) {
  printf("%s %d %d %d %s %c\\n", __FILE__, CELL, DISK, FLAG, argv[1], fgetc(fopen("in.txt", "r")));
}
#warning careful
"""
CELLS = ["%%writefile cell.h\n#define CELL 1", "%%writefile in.txt\nx", PROGRAM]
LINE = "!nvcc -arch=sm_75 -DFLAG=3 show.cpp -o show && ./show four"


def test_a_notebook_is_read_at_each_check_and_its_prose_does_not_count(project):
    def verify():
        return project.run("verify", "--strict", "--runner", "host", "--json", "-")

    project.write("harness.toml", CASE)
    project.write("week/disk.h", "#define DISK 2\n")
    project.write("week/cell.h", "#error left by an earlier run of the notebook\n")
    project.write("week/a.ipynb", notebook(*CELLS, LINE))
    assert project.run("record", "--runner", "host").status == 0
    assert project.evidence()["show/none/cuda-13.0/transcript.txt"] == b"show.cpp 1 2 3 four x\n"
    assert "-o" not in project.run("verify", "--runner", "host", "--debug").stderr

    project.write("week/a.ipynb", notebook("# New prose", *CELLS, "%%writefile unused.h\n", LINE))
    assert project.run("list", "--stale", "--json", "-").json["cells"] == []
    assert verify().status == 0

    for name, old, new in (("a.ipynb", "four", "five"), ("a.ipynb", "CELL 1", "CELL 7"), ("disk.h", "2", "8")):
        project.replace(f"week/{name}", old, new)
        assert (verify().cell["verdict"], verify().cell["stale"]) == ("changed", True)
        project.replace(f"week/{name}", new, old)


def test_an_error_names_its_cell_and_line(project):
    project.write("harness.toml", '[case.a]\nnotebook = { file = "a.ipynb", program = "cuda" }\n')
    source = "%%cuda\nint main() {\n  cudaDeviceProp card;\n  return card.clockRate;\n}"
    project.write("a.ipynb", notebook("# Title", source))
    [cause] = project.run("release", "--runner", "host", "--json", "-").json["causes"]
    [place] = cause["places"]
    assert (place["file"], place["line"]) == ("a.ipynb:cell 2", 4)
    assert "cudaDevAttrClockRate" in place["replacement"]

    project.write("a.ipynb", notebook("%%writefile cudo.cu\n"))
    gone = project.run("list")
    assert gone.status == 2
    assert "a.ipynb: no cell builds 'cuda'" in gone.stderr
