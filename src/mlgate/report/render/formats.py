"""The files of a report directory."""

import json

from mlgate.core.schemas.report import ReportData
from mlgate.report.render.html import render_error_html, render_html
from mlgate.report.render.junit import render_error_junit, render_junit
from mlgate.report.render.markdown import render_error_markdown, render_markdown


def render_files(report: ReportData) -> dict[str, str]:
    """Return `report` in every format, by file name."""
    return {
        "report.html": render_html(report),
        "report.md": render_markdown(report),
        "junit.xml": render_junit(report),
        "report.json": report.to_json() + "\n",
    }


def render_error_files(message: str, check_id: str | None) -> dict[str, str]:
    """Return the files of a run with no verdict. `check_id` is the guard that raised, if any."""
    record = {
        "schema_version": 1,
        "generator": "mlgate",
        "verdict": "error",
        "error": message,
        "check": check_id,
    }
    return {
        "report.html": render_error_html(message),
        "report.md": render_error_markdown(message),
        "junit.xml": render_error_junit(message, check_id or "evaluate"),
        "report.json": json.dumps(record, indent=2) + "\n",
    }
