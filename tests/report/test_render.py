"""Rendering reports as Markdown, HTML, JUnit XML, terminal text and GitHub outputs."""

import json
import re
from xml.etree import ElementTree

import pandas as pd
import pytest
from markdown_it import MarkdownIt

from mlgate import GateError
from mlgate.report.render.github import write_github_outputs
from mlgate.report.render.html import render_html
from mlgate.report.render.markdown import render_markdown
from tests.support.frames import create_panel, score_frame

INJECTION_NAME = "</script><img src=x onerror=alert(1)>|[red][a](http://x) **b**"
INJECTION_NAME += "\n::error::c ##[error]\x1b[2J\x00"


@pytest.fixture(scope="module")
def injection_report(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("reports")
    frame = (
        create_panel().replace({"id": {"s3": INJECTION_NAME}}).rename(columns={"f": INJECTION_NAME})
    )
    return score_frame(
        frame, INJECTION_NAME, slices=[{"by": "id", "max_mae": 0}], output=output_directory
    ), output_directory


def test_names_are_escaped_in_markdown(injection_report):
    page = MarkdownIt("commonmark").enable("table").render(render_markdown(injection_report[0]))
    assert not {"img", "a", "script"} & set(re.findall(r"</?(\w+)", page))
    assert "<strong>b" not in page
    assert "<td>&lt;/script&gt;&lt;img src=x onerror=alert(1)&gt;|[red][a](http://x) **b**" in page


def test_names_are_escaped_in_html_and_xml(injection_report):
    report, output_directory = injection_report
    for page in ((output_directory / "report.html").read_text(), report._repr_html_()):
        assert "<img src=x" not in page
        assert "&lt;img src=x" in page
    suite = ElementTree.parse(output_directory / "junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    assert "<img src=x" in suite.find("testcase/failure").get("message")


def test_names_are_escaped_in_terminal_and_ci_log(injection_report, tmp_path, monkeypatch, capsys):
    text = str(injection_report[0])
    assert "[red]" in text
    assert not re.search(r"(?m)^\s*::|##\[|[\x00\x1b]", text)
    monkeypatch.setenv("GITHUB_OUTPUT", str(tmp_path / "output"))
    write_github_outputs(injection_report[0])
    [annotation] = capsys.readouterr().err.splitlines()
    assert annotation.split("::")[1].endswith("max_mae[id]")
    assert (tmp_path / "output").read_text() == "verdict=failed\nversion=\n"


def test_tenth_github_annotation_counts_remaining_failures(capsys):
    write_github_outputs(score_frame(create_panel(), slices=[{"by": "id", "max_mae": 0}] * 12))
    lines = capsys.readouterr().err.splitlines()
    last_line = lines[-1]
    assert (len(lines), last_line.split("::")[2][:37]) == (
        10,
        "3 more checks failed: max_mae[id]#10,",
    )


def test_html_size_is_independent_of_row_count():
    small_size, large_size = (
        len(
            render_html(
                score_frame(
                    create_panel(
                        series_count=series_count,
                        step_count=step_count,
                        test_step_count=step_count,
                        freq="h",
                    )
                )
            )
        )
        for series_count, step_count in ((5, 2000), (20, 20_000))
    )
    assert large_size < small_size * 1.01


def test_error_report_replaces_an_earlier_pass(tmp_path):
    assert score_frame(create_panel(), max_mae=99, output=tmp_path).passed
    with pytest.raises(GateError):
        score_frame(create_panel(), max_mea=99, output=tmp_path)
    assert len(list(tmp_path.iterdir())) == 4
    for file in tmp_path.iterdir():
        assert "mea is not a setting" in file.read_text()
    assert json.loads((tmp_path / "report.json").read_text())["verdict"] == "error"
    assert ElementTree.parse(tmp_path / "junit.xml").getroot().get("errors") == "1"


def test_file_of_another_tool_with_the_same_name_is_backed_up(tmp_path):
    (tmp_path / "junit.xml").write_text('<testsuite name="test_mlgate"/>')
    score_frame(create_panel(), output=tmp_path)
    score_frame(create_panel(), output=tmp_path)
    assert [file.read_text() for file in tmp_path.glob("junit.xml.*")] == [
        '<testsuite name="test_mlgate"/>'
    ]


def test_report_frames_returns_dataframes(injection_report):
    report = injection_report[0]
    frames = report.frames()
    assert frames["checks"].loc["max_mae[id]", "status"] == "failed"
    assert frames["metrics"].loc[INJECTION_NAME, "mae"] == report.metrics["mae"]
    assert frames["timeline"]["actual"].tolist() == pytest.approx(
        list(create_panel().dropna().groupby("t")["y"].sum())
    )
    assert all(isinstance(frame, pd.DataFrame) for frame in frames.values())


@pytest.mark.parametrize("rules", [{"max_mase": 9}, {"horizon": 1, "baseline": {}}])
def test_disabling_details_keeps_metrics_and_verdict(tmp_path, rules):
    detailed = score_frame(create_panel(), **rules)
    brief = score_frame(create_panel(), details=False, output=tmp_path, **rules)
    assert brief.metrics == pytest.approx(detailed.metrics)
    assert [check.message for check in brief.checks] == [check.message for check in detailed.checks]
    assert (brief.residuals, bool(brief.baselines)) == (None, "baseline" in rules)
    assert all("RMSSE" in (tmp_path / name).read_text() for name in ("report.md", "report.html"))
