"""`reference` prints the tables that the manual leaves out. tests/test_manual.py checks its JSON keys."""

import re

from harness.project.json_schema import project_schema
from harness.release.breaks import known_breaks


def test_every_key_of_the_project_file_is_printed_once_with_its_meaning(project):
    entries = re.findall(r"^(\S+).*\n    (.*)", project.run("reference", "keys").stdout, re.MULTILINE)
    schema = project_schema()
    keys = {key for table in (schema, *schema["definitions"].values()) for key in table["properties"]}
    assert {path.rpartition(".")[2] for path, meaning in entries if meaning} == keys
    assert len(dict(entries)) == len(entries)


def test_a_key_has_its_whole_path_and_its_default(project):
    lines = project.run("reference", "keys").stdout.splitlines()
    assert {"case.NAME.budget.slowdown (default: 0.02)", "case.NAME.expect.signal"} <= set(lines)


def test_every_known_break_is_printed_with_its_replacement(project):
    printed = project.run("reference", "breaks").stdout
    assert re.findall(r"^\S.* \[([\w-]+)", printed, re.MULTILINE) == [rule.id for rule in known_breaks().rules]
    assert "    replace cudaThreadSynchronize with cudaDeviceSynchronize\n" in printed
    assert "$" not in printed
