"""The HTML report in Chromium."""

import shutil

import numpy as np
import pytest

import mlgate
from benchmarks.diagnosis import create_tabular_dataset, inject_fault, inject_null_feature
from mlgate import Report
from mlgate.core.ci_commands import escape_ci_commands
from mlgate.report.render.html import render_html
from mlgate.report.render.status_page import render_status_page
from tests.pipeline.test_backtest_files import create_naive_backtest, create_random_walks
from tests.report.test_render import INJECTION_NAME
from tests.report.test_same_rows import CHAMPION, create_champion_report
from tests.support.deployment import Deployment
from tests.support.frames import create_panel, create_series, score_frame
from tests.support.guard_results import add_guards
from tests.support.project import CHECKOUT

pytestmark = pytest.mark.services
OFFLINE_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
QUANTILES = {"outputs": {"quantiles": {0.1: "lo", 0.9: "hi"}}}


def create_report_with_partial_champion():
    """The champion is scored from step 30, and lacks the last series until step 35."""
    champion_forecast = CHAMPION.copy()
    champion_forecast[-1, :35] = np.nan
    return create_champion_report(champion_forecast, slices=[{"by": "series", "max_mae": 9}])


REPORTS = {
    "gate": (lambda: Report.load(CHECKOUT / "tests/compatibility/0.1.0/report-failed.json"), 9),
    "injection": (
        lambda: score_frame(create_panel().replace({"id": {"s3": INJECTION_NAME}}), max_mae=9),
        8,
    ),
    "quantiles": (
        lambda: score_frame(create_panel().eval("lo = f - 2").eval("hi = f + 2"), **QUANTILES),
        10,
    ),
    "backtest": (
        lambda: mlgate.score(create_naive_backtest(create_random_walks()), "y", "Naive"),
        8,
    ),
    "diagnosis": (lambda: inject_fault(create_tabular_dataset, inject_null_feature, 1)[0], 4),
    "partial champion": (lambda: add_guards(create_report_with_partial_champion()), 10),
    "one row": (lambda: score_frame(create_series([1], [1])), 3),
    "unusable": (lambda: score_frame(create_series([1, 2], [1, None]), max_mae=9), 0),
}


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=OFFLINE_FLAGS
        )


@pytest.mark.parametrize(
    ("name", "width"),
    [*((name, 390) for name in REPORTS), ("gate", 1280), ("partial champion", 1280)],
)
def test_html_report_renders_offline_without_errors(browser, tmp_path, name, width):
    create_report, chart_count = REPORTS[name]
    assert_renders_offline(browser, tmp_path, render_html(create_report()), width, chart_count)


def test_look_and_history_render_offline_without_errors(browser, tmp_path, empty_project):
    deployment = Deployment(empty_project).release_both()
    assert_renders_offline(browser, tmp_path, render_html(deployment.monitor()), 390, 0)
    report = deployment.add_days(14, z=3).monitor(rollback=True)
    assert_renders_offline(browser, tmp_path, render_html(report), 390, 9)
    mlgate.promote(empty_project.config, version=2, again=True, reason=INJECTION_NAME)
    page = render_status_page(mlgate.status(empty_project.config))
    assert_renders_offline(browser, tmp_path, escape_ci_commands(page), 390, 4)


def assert_renders_offline(browser, directory, html, width, chart_count):
    file = directory / "report.html"
    file.write_text(html, "utf-8")
    page = browser.new_page(viewport={"width": width, "height": 800})
    errors = []
    requests = []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("dialog", lambda dialog: errors.append(dialog) or dialog.dismiss())
    page.on("request", lambda request: requests.append(request.url))
    page.goto(file.as_uri(), wait_until="networkidle")
    assert (errors, requests) == ([], [file.as_uri()])
    assert (
        page.locator(".chart:has(.trace)").count() == page.locator(".chart").count() == chart_count
    )
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.close()


def test_champion_is_drawn_only_against_the_same_rows(browser):
    page = browser.new_page()
    page.set_content(render_html(create_report_with_partial_champion()))
    script = "id => document.getElementById(id).data.find(line => line.name === 'champion').y"
    timeline = page.evaluate(script, "timeline")
    shared_rows = page.evaluate(script, "shared-rows")
    page.close()
    full_totals = CHAMPION[:, 35:].sum(axis=0).tolist()
    partial_totals = CHAMPION[:-1, 30:35].sum(axis=0).tolist()
    assert timeline == pytest.approx([None] * 15 + full_totals)
    assert shared_rows == pytest.approx([None] * 10 + partial_totals + full_totals)
