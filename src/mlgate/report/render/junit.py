"""JUnit XML, with a test case for each check. The guards are in the output of the suite."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple
from xml.etree import ElementTree as ET

from mlgate.core.schemas.report import ReportData
from mlgate.report.render.change_text import summarize_changes
from mlgate.report.render.escaping import escape_unprintable
from mlgate.report.render.guard_text import describe_guard, group_guards
from mlgate.report.render.look_text import describe_look

_TAGS_BY_STATUS = {"passed": "system-out", "failed": "failure", "not_applicable": "skipped"}


class _TestCase(NamedTuple):
    name: str
    result_tag: str
    message: str


def render_junit(report: ReportData) -> str:
    """Return the checks of `report` as one test suite."""
    cases = [
        _TestCase(check.id, _TAGS_BY_STATUS[check.status], check.message) for check in report.checks
    ]
    if report.monitoring and report.monitoring.pending_reason:
        cases.append(_TestCase("pending", "skipped", report.monitoring.pending_reason))
    output_lines = [*describe_look(report)]
    output_lines += [
        f"{status}: {describe_guard(guard)}"
        for status, group in group_guards(report).items()
        for guard in group.guards
    ]
    if report.champion_changes:
        output_lines.append(summarize_changes(report.champion_changes))
    return _render_suite(report.subject, report.model.name, cases, output_lines)


def render_error_junit(message: str, check_id: str) -> str:
    """Return the test suite of a run with no verdict, which has a single error."""
    return _render_suite("no verdict", "mlgate", [_TestCase(check_id, "error", message)])


def _render_suite(
    suite_name: str, class_name: str, cases: Sequence[_TestCase], output_lines: Sequence[str] = ()
) -> str:
    tag_counts = Counter(case.result_tag for case in cases)
    counts = {
        "tests": str(len(cases)),
        "failures": str(tag_counts["failure"]),
        "errors": str(tag_counts["error"]),
    }
    root = ET.Element("testsuites", {"name": "mlgate"} | counts)
    # The JUnit 10 schema allows `skipped` on a suite, and not on the root.
    counts["skipped"] = str(tag_counts["skipped"])
    suite = ET.SubElement(root, "testsuite", {"name": escape_unprintable(suite_name)} | counts)
    for case in cases:
        element = ET.SubElement(
            suite,
            "testcase",
            name=escape_unprintable(case.name),
            classname=escape_unprintable(class_name),
        )
        message = escape_unprintable(case.message)
        attributes = {} if case.result_tag == "system-out" else {"message": message}
        ET.SubElement(element, case.result_tag, attributes).text = message
    if output_lines:
        ET.SubElement(suite, "system-out").text = "\n".join(map(escape_unprintable, output_lines))
    ET.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ET.tostring(root, "unicode")}\n'
