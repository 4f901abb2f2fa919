"""Lessons that are moved, renamed, renumbered and dropped."""

import shutil

import pytest

from tests.pages.sites import refresh, region, store
from tests.repositories import commit

SCRIPT = '[case.{}]\ncommand = ["sh", "{}"]\ngpu = false\nsamples = 1\nvalues = {{ sum = "sum" }}\n'


def declare(project, **scripts):
    project.write("harness.toml", "".join(SCRIPT.format(*each) for each in scripts.items()))


def stale(project):
    return [each["case"] for each in project.run("list", "--stale", "--driver", "580", "--json", "-").json["cells"]]


def advice(project):
    return [note.rpartition("cuda-evidence ")[2] for note in project.run("verify", "--json", "-").json["notes"]]


@pytest.mark.parametrize("folder", ["week2", "part 1/week 2", "week1/src"])
def test_a_moved_lesson_is_stale_only_once_it_is_edited(project, folder):
    case = (
        '[case.a]\nsources = ["{0}/a.cu"]\nflags = ["-I{0}/inc"]\nworkdir = "{0}"\ndata = ["{0}/in.txt"]\nargs = ["1"]'
    )
    files = {"a.cu": '#include "a.h"\nauto f = "in.txt";', "inc/a.h": "int a;", "in.txt": "1"}
    for place in ("week1", folder):
        shutil.rmtree(project.root / "week1", ignore_errors=True)
        project.write("harness.toml", 'targets = ["t4"]\n' + case.format(place))
        for name, text in files.items():
            project.write(f"{place}/{name}", text)
        if place == "week1":
            store(project, "a", runs=[["done"]], headers=["week1/inc/a.h"])
    assert stale(project) == []
    for name, old, new in ((f"{folder}/inc/a.h", "int", "long"), ("harness.toml", '"1"', '"2"')):
        project.replace(name, old, new)
        assert stale(project) == ["a"]
        project.replace(name, new, old)


def test_verify_and_record_follow_a_moved_script(project):
    project.write("a/sum.sh", "echo sum 1")
    declare(project, one="a/sum.sh")
    project.run("record")
    (project.root / "a").rename(project.root / "b")
    declare(project, one="b/sum.sh")
    assert project.run("verify", "--strict").status == 0
    project.run("record")
    assert b"b/sum.sh" in project.evidence()["one/none/none/run.json"]


def test_rename_takes_the_table_the_evidence_and_the_markers(project):
    table = (
        '\ufeff[case.scan]  # mine\r\ncommand = ["echo", "{n}"]\r\ngpu = false\r\n[case.scan.sweep]\r\nn = [1, 2]\r\n'
    )
    (project.root / "harness.toml").write_bytes(table.encode())
    page = project.write("README.md", "case=scan\n" + region("stamp case='scan@n=1'") + region("grid case=scan"))
    project.run("record")
    evidence = project.evidence()
    for old, new in (("scna", "sum"), ("scan", "a/b"), ("scan", "scan")):
        assert (project.run("rename", old, new).status, project.evidence()) == (2, evidence)
    assert project.run("rename", "scan", "1.sum").status == 0
    assert (project.root / "harness.toml").read_bytes() == table.replace("scan", '"1.sum"').encode()
    assert {name.replace("scan", "1.sum"): data for name, data in evidence.items()}.items() < project.evidence().items()
    assert (page.read_text("utf-8").count("scan"), refresh(project)) == (1, [])
    assert project.run("verify", "--strict").status == 0


def test_renumbered_lessons_keep_their_own_evidence_and_history(project):
    declare(project, w1="a.sh", w2="b.sh")
    for number in (1, 2):
        project.write("a.sh", f"echo sum 1{number}")
        project.write("b.sh", f"echo sum 2{number}")
        project.run("record")
        commit(project.root, f"Step {number}")
    declare(project, w2="a.sh", w3="b.sh")
    evidence = project.evidence()
    assert advice(project) == ["rename w2 w3", "rename w1 w2"]
    assert (project.run("prune").status, project.run("rename", "w1", "w2").status) == (0, 2)
    assert project.evidence() == evidence
    assert [project.run("rename", *pair).status for pair in (("w2", "w3"), ("w1", "w2"))] == [0, 0]
    assert (advice(project), stale(project)) == ([], [])
    for _ in range(2):
        for case, values in (("w2", [11, 12]), ("w3", [21, 22])):
            steps = project.run("history", case, "sum", "--json", "-").json["steps"]
            assert [step["median"] for step in steps] == values
        project.write("notes.txt", str(_))
        commit(project.root, "Renumber")


def test_a_page_that_was_named_after_its_case_keeps_showing_it(project):
    project.write("a.sh", "echo sum 1")
    declare(project, one="a.sh", two="a.sh")
    page = project.write("one.md", region("transcript"))
    assert project.run("rename", "one", "first", "--json", "-").json["notes"] == []
    assert "transcript case=first -->" in page.read_text("utf-8")


def test_a_quoted_error_follows_its_file_and_is_outdated_by_a_comment(project):
    script = '[case.a]\ncommand = ["sh", "{}/a.sh"]\ngpu = false\nsamples = 1\nexpect = {{ exit = 1 }}'
    project.write("harness.toml", script.format("w1"))
    project.write("w1/a.sh", 'echo "a.sh:$(grep -n [e]xit $0 | cut -d: -f1): no device"; exit 1')
    project.write("README.md", region("transcript") + region("command"))
    project.run("record")
    (project.root / "w1").rename(project.root / "w2")
    project.write("harness.toml", script.format("w2"))
    refresh(project)
    assert "sh w2/a.sh" in (project.root / "README.md").read_text("utf-8")
    assert project.run("docs", "--check", "--strict").status == 0
    project.replace("w2/a.sh", "echo", "# Week 2.\necho")
    refresh(project)
    assert project.run("docs", "--check").status == 1
    project.run("record")
    refresh(project)
    assert project.run("docs", "--check", "--strict").status == 0


def test_a_run_is_kept_though_the_new_name_has_recorded_its_build(project):
    project.write("a.cu", "int main() {}")
    project.write("harness.toml", 'targets = ["t4"]\n[case.old]\nsources = ["a.cu"]')
    store(project, "old", runs=[["done"]])
    project.replace("harness.toml", "old", "new")
    store(project, "new")
    assert project.run("prune", "--json", "-").json["renamed"] == {"old": "new"}
    project.run("rename", "old", "new")
    assert project.run("prune", "--json", "-").json["cases"] == ["old"]
    assert project.evidence()["new/t4/cuda-13.0/transcript.txt"] == b"done\n"
    assert not (project.root / "evidence/old").exists()


def test_prune_covers_a_dropped_toolkit_and_leaves_what_it_did_not_write(project):
    project.write("a.cu", "int main() {}")
    project.write("harness.toml", 'toolkits = ["13.0"]\ntargets = ["t4"]\n[case.a]\nsources = ["a.cu"]')
    store(project, "a")
    project.write("evidence/a/t4/cuda-12.6/NOTES.txt", "from the lab")
    project.write("evidence/mine/lab/monday/run.json", "{}")
    kept = project.evidence()
    store(project, "a", toolkit="12.6", runs=[["done"]])
    whole = project.evidence()
    assert "not committed" in project.run("prune").stdout
    assert project.evidence() == whole
    commit(project.root, "Record")
    assert project.run("prune", "--dry-run", "--json", "-").json["cells"] == ["a/t4/cuda-12.6"]
    assert project.evidence() == whole
    assert (project.run("prune").status, project.evidence()) == (0, kept)


def test_strict_fails_on_a_lesson_with_no_case(project):
    project.write("a.sh", "echo sum 1")
    declare(project, one="a.sh")
    project.run("record")
    project.write("week9/new.cu", "int main() {}")
    assert [project.run("verify", *flags).status for flags in ([], ["--strict"])] == [0, 3]
    for flags, errors in (([], 0), (["--strict"], 1)):
        project.run("verify", "--junit", "junit.xml", *flags)
        assert (project.root / "junit.xml").read_text("utf-8").count("<error") == errors


def test_prune_keeps_the_run_of_a_lesson_that_may_have_been_rewritten(project):
    project.write("a.cu", "int main() {}")
    project.write("harness.toml", 'targets = ["t4"]\n[case.old]\nsources = ["a.cu"]')
    store(project, "old", runs=[["done"]])
    commit(project.root, "Record")
    (project.root / "a.cu").unlink()
    project.write("w2/b.cu", "int main() { return 0; }")
    project.write("harness.toml", 'targets = ["t4"]\n[case.new]\nsources = ["w2/b.cu"]')
    evidence = project.evidence()
    assert ("such as new" in project.run("prune").stdout, project.evidence()) == (True, evidence)
    assert (project.run("prune", "old").status, project.evidence()) == (0, {})


@pytest.mark.parametrize("order", ["ba", "cab"], ids=["swapped", "inserted"])
def test_lessons_that_take_each_others_names_keep_their_evidence(project, order):
    for number, name in enumerate("abc"):
        project.write(f"{name}.sh", f"echo sum {number}")
    declare(project, w1="a.sh", w2="b.sh")
    page = project.write("README.md", region("transcript case=w1") + region("grid case='w2, w1'"))
    project.run("record")
    commit(project.root, "Record")
    declare(project, **{f"w{number}": f"{name}.sh" for number, name in enumerate(order, 1)})
    before, refused = project.evidence(), project.run("record")
    assert (refused.status, "cuda-evidence rename" in refused.text, project.evidence()) == (2, True, before)
    assert {project.run(*command.split()).status for command in advice(project)} == {0}
    assert (advice(project), stale(project), project.run("docs", "--check").status) == ([], [], 0)
    assert "sum 0" in page.read_text("utf-8")
    commit(project.root, "Reorder")
    assert [step["median"] for step in project.run("history", "w2", "sum", "--json", "-").json["steps"]] == [0]


@pytest.mark.parametrize(("opened", "is_stale"), [("w1/in.txt", True), ("w1/%s", True), ("%s", False)])
def test_a_moved_data_file_is_stale_if_the_program_spells_out_its_old_path(project, opened, is_stale):
    project.write("a.cu", f'// Reads "w1/in.txt".\nconst char *path = "{opened}";')
    project.write("w1/in.txt", "1")
    project.write("harness.toml", 'targets = ["t4"]\n[case.a]\nsources = ["a.cu"]\ndata = ["w*/in.txt"]')
    store(project, "a", runs=[["done"]])
    (project.root / "w1").rename(project.root / "w2")
    assert stale(project) == ["a"] * is_stale


def record_and_swap(project):
    for number, name in enumerate("ab"):
        project.write(f"{name}.sh", f"echo sum {number}")
    declare(project, w1="a.sh", w2="b.sh")
    project.run("record")
    declare(project, w1="b.sh", w2="a.sh")


def test_force_records_over_lessons_that_look_swapped(project):
    record_and_swap(project)
    assert (project.run("record", "--force").status, stale(project)) == (0, [])


def test_record_and_accept_refuse_alike_though_the_check_never_saw_the_evidence(project, tmp_path):
    for number, name in enumerate("ab"):
        project.write(f"{name}.sh", f"echo sum {number}")
    declare(project, w1="b.sh", w2="a.sh")
    project.run("verify", "--results", tmp_path / "results.json")
    declare(project, w1="a.sh", w2="b.sh")
    project.run("record")
    declare(project, w1="b.sh", w2="a.sh")
    recorded = project.evidence()
    for refused in (project.run("accept", "--results", tmp_path / "results.json"), project.run("record")):
        assert (refused.status, "would overwrite" in refused.text, project.evidence()) == (2, True, recorded)


def test_accept_does_not_overwrite_lessons_that_look_swapped(project):
    record_and_swap(project)
    recorded = project.evidence()
    project.run("verify")
    refused = project.run("accept")
    assert (refused.status, "cuda-evidence rename" in refused.text, project.evidence()) == (2, True, recorded)
    assert (project.run("accept", "--force").status, stale(project)) == (0, [])


def test_a_case_that_was_recorded_under_its_new_name_still_looks_renamed(project):
    project.write("a.sh", "echo sum 1")
    for name in ("old", "new"):
        declare(project, **{name: "a.sh"})
        project.run("record")
    assert (advice(project), project.run("prune", "--json", "-").json["cells"]) == (["rename old new"], [])
    project.run("rename", "old", "new")
    assert advice(project) == ["prune"]


def test_one_gpu_s_fresh_run_does_not_hide_that_another_s_is_of_a_deleted_lesson(project):
    cases = 'targets = ["h100", "t4"]\n[case.w1]\nsources = ["a.cu"]\n[case.w2]\nsources = ["b.cu"]'
    project.write("harness.toml", cases)
    for case, name in (("w1", "a.cu"), ("w2", "b.cu")):
        project.write(name, f"int {case}; int main() {{}}")
        store(project, case, target="h100", runs=[[case]])
    commit(project.root, "Record")
    project.write("harness.toml", cases.partition("\n[case.w2]")[0].replace("a.cu", "b.cu"))
    store(project, "w1", target="t4", runs=[["w2"]])
    pruned = project.run("prune", "--json", "-").json
    assert (pruned["renamed"], pruned["cells"]) == ({"w2": "w1"}, [])
