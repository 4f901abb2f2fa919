from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from harness.model.results import exit_status
from harness.model.verdicts import Verdict
from harness.reports.junit import render
from tests.reports.cells import results, with_verdicts

verdicts = st.sampled_from(Verdict)
cells = st.builds(with_verdicts, build=verdicts, run=verdicts, stale=st.booleans(), claims_only=st.booleans())


def parsed(of, strict=False):
    return ElementTree.fromstring(render(of, strict=strict).encode())


@given(st.lists(cells, max_size=3), st.sampled_from(["verify", "record", "release"]), st.booleans())
def test_it_agrees_with_the_exit_status(some, command, strict):
    whole = results(*some, command=command)
    root = parsed(whole, strict)
    failures, errors = len(root.findall(".//failure")), len(root.findall(".//error"))
    assert exit_status(whole, strict=strict) == (1 if failures else 3 if errors else 0)
    assert [root.get(name) for name in ("tests", "failures", "errors")] == [
        str(n) for n in (len(some), failures, errors)
    ]


@pytest.mark.parametrize(
    ("result", "strict", "tag", "kind"),
    [
        (with_verdicts(run="changed"), False, "failure", "changed"),
        (with_verdicts(build="same", run="incomplete"), False, "error", "incomplete"),
        (with_verdicts(run="new"), False, "error", "new"),
        (with_verdicts(build="new", run="drift"), True, "failure", "drift"),
        (with_verdicts(run="same", stale=True), True, "error", "stale"),
        (with_verdicts(run="skipped"), False, "skipped", None),
    ],
)
def test_it_names_the_trouble(result, strict, tag, kind):
    assert parsed(results(result), strict).find(f".//testcase/{tag}").get("type") == kind


def test_a_cell_that_was_only_built_is_no_pass():
    root = parsed(results(with_verdicts(build="same", run="skipped"), with_verdicts("library", build="same")))
    program, library = root.iter("testcase")
    assert program.find("skipped").get("message") == "built only: run was skipped"
    assert (library.find("skipped"), library.findtext("system-out").split("\n")[0]) == (None, "built only")
    assert root.find("testsuite").get("skipped") == "1"


def test_a_pass_tells_what_it_left_out():
    [output] = parsed(results(with_verdicts(run="same", profile="skipped"))).find(".//testcase")
    assert "profile: skipped: profile was skipped" in output.text


# What junit-10.xsd allows of each element that is written here: its required and other attributes, and its children.
TOTALS = {"name", "tests", "failures", "errors"}
SCHEMA = {
    "testsuites": (set(), TOTALS | {"time"}, {"testsuite"}),
    "testsuite": (TOTALS, {"skipped", "time", "timestamp", "hostname"}, {"testcase", "properties", "system-out"}),
    "testcase": ({"name"}, {"classname", "time", "group"}, {"failure", "error", "skipped", "system-out"}),
    **dict.fromkeys(("failure", "error", "skipped"), (set(), {"type", "message"}, set())),
    "system-out": (set(), set(), set()),
}


@given(st.lists(cells, max_size=3), st.sampled_from(["verify", "release", "report"]), st.booleans())
def test_it_keeps_to_the_schema_of_jenkins(some, command, strict):
    for element in parsed(results(*some, command=command), strict).iter():
        required, optional, children = SCHEMA[element.tag]
        assert required <= set(element.attrib) <= required | optional
        assert {child.tag for child in element} <= children


@given(st.text())
def test_any_message_gives_well_formed_xml(text):
    result = with_verdicts(run="failed")
    result.stages["run"], result.cause = replace(result.stages["run"], reason=text), text
    assert parsed(results(result)).get("failures") == "1"
