"""The JUnit report uses only what the JUnit 10 schema of Jenkins' xUnit plugin allows."""

from typing import NamedTuple
from xml.etree import ElementTree

import pytest

from mlgate.report.render.junit import render_error_junit, render_junit
from tests.support.frames import create_panel, score_frame


class ElementRule(NamedTuple):
    required_attributes: str = ""
    optional_attributes: str = ""
    child_tags: str = ""


# A subset of what the schema allows. `time` is omitted, because its values have a pattern.
RULES_BY_TAG = {
    "testsuites": ElementRule("", "name tests failures errors", "testsuite"),
    "testsuite": ElementRule(
        "name tests failures errors", "skipped timestamp id", "testcase system-out"
    ),
    "testcase": ElementRule("name", "classname group", "skipped error failure system-out"),
    "skipped": ElementRule("", "type message"),
    "error": ElementRule("", "type message"),
    "failure": ElementRule("", "type message"),
    "system-out": ElementRule(),
}


def render_checks():
    return render_junit(score_frame(create_panel(), max_mae=0, max_rmse=99, champion={}))


@pytest.mark.parametrize(
    ("render", "expected_result_tags"),
    [
        (render_checks, {"system-out", "failure", "skipped"}),
        (lambda: render_error_junit("No \x1b <labels>.", "labels"), {"error"}),
    ],
)
def test_report_conforms_to_junit_10(render, expected_result_tags):
    root = ElementTree.fromstring(render())
    for element in root.iter():
        required, optional, child_tags = (set(names.split()) for names in RULES_BY_TAG[element.tag])
        assert required <= set(element.attrib) <= required | optional
        assert {child.tag for child in element} <= child_tags
        assert not (child_tags and element.text.strip())
    assert {element.tag for element in root.findall(".//testcase/*")} == expected_result_tags
    assert root.find("testsuite").get("skipped") == str(len(root.findall(".//skipped")))
