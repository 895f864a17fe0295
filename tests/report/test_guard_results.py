"""Rendering the guards' results in each format."""

import re
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from mlgate import Report
from mlgate.core.schemas.diagnosis import Cause, Diagnosis
from mlgate.report.render.formats import render_files
from tests.report.test_render import INJECTION_NAME
from tests.support.frames import create_panel, score_frame
from tests.support.guard_results import CANDIDATE_GUARD_IDS, CLAIM, add_guards, create_guard

FINDING = create_guard("frozen_feed", "finding", "Its feature z is constant.", "champion")
UNKNOWN = create_guard("season", "unknown", "The timestamps are irregular.")


@pytest.fixture(scope="module")
def plain_report():
    return score_frame(create_panel(), max_mae=9).model_copy(update={"guards": []})


def render_texts(report):
    files = render_files(report)
    return {
        "terminal": " ".join(str(report).split()),
        "markdown": MarkdownIt("commonmark").enable("table").render(files["report.md"]),
        "html": files["report.html"].partition("<body>")[2].partition("<script>")[0],
        "notebook": report._repr_html_(),
        "junit": ElementTree.fromstring(files["junit.xml"]).findtext("testsuite/system-out", ""),
    }


def test_each_guard_follows_the_label_of_its_status(plain_report):
    statuses_by_text = {
        FINDING.message: "finding",
        UNKNOWN.message: "unknown",
        CLAIM: "claimed",
        "target_copy": "tested",
    }
    for name, text in render_texts(add_guards(plain_report, FINDING, UNKNOWN)).items():
        text = re.sub("(?s)could not be tested|<header.*</header>", "", text)
        for guard_text, expected_status in statuses_by_text.items():
            preceding_text = text[: text.index(guard_text)].lower()
            labels = re.findall("finding|unknown|claimed|tested", preceding_text)
            assert labels[-1] == expected_status, name


def test_report_without_guards_has_no_guard_section(plain_report):
    for text in render_texts(plain_report).values():
        assert not re.search("(?i)guard|tested|claimed", text)


def test_guard_messages_are_escaped(plain_report):
    statuses = ("finding", "unknown", "claimed", "tested")
    guards = [create_guard(INJECTION_NAME, status, INJECTION_NAME) for status in statuses]
    report = add_guards(plain_report, *guards)
    texts = render_texts(report)
    for name in ("markdown", "html", "notebook"):
        assert "<img" not in texts[name]
        assert texts[name].count("&lt;img src=x") == 8
    assert not re.search(r"(?m)^\s*::|##\[|[\x00\x1b]", str(report))


def test_guards_are_in_json_and_frames(plain_report):
    report = Report.model_validate_json(add_guards(plain_report, FINDING).to_json())
    frame = report.frames()["guards"]
    assert frame["status"].value_counts().to_dict() == {"tested": 10, "claimed": 1, "finding": 1}
    assert frame.iloc[-1].tolist() == ["frozen_feed", "champion", "finding", FINDING.message]


def test_pass_has_no_likely_causes(plain_report):
    diagnosis = Diagnosis(causes=[Cause(kind="leak", sentence="x equals the target.", share=1)])
    report = plain_report.model_copy(update={"diagnosis": diagnosis})
    assert "x equals the target." not in str(report)
    failed_report = report.model_copy(update={"verdict": "failed"})
    assert "Likely causes\n- x equals the target." in str(failed_report)


def test_terminal_report_with_guards_fits_80x24(project):
    project.register("return rows['x'] + 1")
    first_report = add_guards(project.evaluate().model_copy(update={"guards": []}))
    assert CLAIM in " ".join(str(first_report).split())
    assert all(guard_id in str(first_report) for guard_id in CANDIDATE_GUARD_IDS)

    project.set_alias("champion", 1)
    project.set("evaluation", champion={}).register("return rows['x'] + 6")
    failed_report = add_guards(project.evaluate().model_copy(update={"guards": []}))
    assert "claimed holdout; 1 for the champion" in str(failed_report)
    for report in (first_report, failed_report):
        lines = str(report).splitlines()
        assert len(lines) <= 24
        assert max(map(len, lines)) <= 80
        assert "pass  holdout" not in lines
        assert "| pass | holdout |" not in render_files(report)["report.md"]
