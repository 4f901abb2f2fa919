import tomllib

MAIN = "__global__ void k() {}\nint main() { k<<<1, 1>>>(); }\n"


def test_what_init_writes_can_be_planned(project):
    for name in ("week [1]/a.b.cu", 'it\'s "two"/main.cu', "三/naïve.cu"):
        project.write(name, f"// nvcc -O2 x.cu\n{MAIN}")
    project.write("amd.hip", MAIN)
    project.write("task.cu", "int main() { return FIXME; }\n")
    outcome = project.run("init")
    assert outcome.status == 0
    assert r'error = "identifier \"FIXME\" is undefined" }]' in (project.root / "harness.toml").read_text("utf-8")
    assert "\nregister_sessions()" in (project.root / "noxfile.py").read_text()
    cells = project.run("list", "--json", "-").json["cells"]
    assert {cell["case"] for cell in cells} == {"a.b", "it-s-two", "naive", "amd", "task"}
    assert [(cell["toolkit"], cell["target"]) for cell in cells if cell["case"] == "amd"] == [("hip-system", "mi210")]


def test_flags_that_most_cases_share_are_stated_once(project):
    for name in "abcd":
        project.write(f"{name}.cu", f"// nvcc -O2 {name}.cu\n{MAIN}")
    project.write("plain.cu", MAIN)
    settings = tomllib.loads(project.run("init", "--print").stdout)
    assert settings["defaults"] == {"flags": ["-O2"]}
    assert settings["case"]["a"] == {"sources": ["a.cu"]}
    assert settings["case"]["plain"]["flags"] == ["-std=c++17", "-O3"]
    assert not (project.root / "harness.toml").exists()


def test_nothing_is_overwritten(project):
    project.write("a.cu", MAIN)
    noxfile = project.write("noxfile.py", "# mine\n")
    first = project.run("init", "--json", "-")
    assert (first.status, first.json["written"]) == (0, ["harness.toml"])
    assert "harness.register_sessions()" in first.stderr
    edited = project.write("harness.toml", "# edited\n")
    second = project.run("init")
    assert second.status == 2
    assert "init --print" in second.stderr
    assert (noxfile.read_text(), edited.read_text()) == ("# mine\n", "# edited\n")


def test_a_repository_with_no_program_gets_no_file(project):
    project.write("kernels.cu", "#include <pybind11/pybind11.h>\n__global__ void k() {}\n")
    outcome = project.run("init", "--json", "-")
    assert outcome.status == 3
    [left_out] = outcome.json["left_out"]
    assert left_out["path"] == "kernels.cu"
    assert "needs pybind11/pybind11.h" in left_out["reason"] and "command case" in left_out["reason"]
    assert [path.name for path in project.root.iterdir()] == ["kernels.cu"]
    assert "seen: 1 .cu file" in outcome.stderr
    project.write("src/a.cu", "")
    project.write("harness.toml", outcome.stderr[outcome.stderr.index("toolkits = ") :])
    assert project.run("list").status == 0


def test_paths_narrow_the_programs_but_not_the_headers(project):
    project.write("intro/a.cu", f'#include "check.h"\n{MAIN}')
    project.write("advanced/b.cu", MAIN)
    project.write("common/check.h", "")
    assert project.run("init", "absent").status == project.run("init", "..").status == 2
    [case] = project.run("init", "intro", "--json", "-").json["cases"]
    assert (case["name"], case["include_dirs"]) == ("a", ["common"])


def test_what_init_works_out_builds_and_runs(project):
    project.write(
        "linked/main.cpp",
        """
        #include <twice.h>
        __global__ void k(int *out) { *out = twice(2); }
        int main() { k<<<1, 1>>>(nullptr); }
        """,
    )
    project.write("include/twice.h", "__device__ int twice(int);\n")
    project.write("lib/twice.cu", "__device__ int twice(int x) { return 2 * x; }\n")
    project.write(
        "week 2/threads.cu",
        """
        // Run: OMP_NUM_THREADS=3 ./threads
        #include <cstdio>
        int main() {
          int threads = 0;
        #pragma omp parallel reduction(+ : threads)
          threads += 1;
          return threads == 3 && fopen("input.txt", "r") ? 0 : 1;
        }
        """,
    )
    project.write("week 2/input.txt", "1\n")
    project.run("init")
    project.replace("harness.toml", '"t4", "h100"', '"t4"')
    outcome = project.run("release", "--toolkit", "13.0", "--json", "-", env={"CUDA_VISIBLE_DEVICES": ""})
    assert outcome.json["grid"] == {"linked": {"13.0": "built"}, "threads": {"13.0": "ran"}}, outcome
