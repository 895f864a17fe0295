"""HTML: a self-contained page that works offline, and a fragment without scripts for notebooks."""

from functools import cache
from importlib import resources
from typing import Any

import jinja2

from mlgate.core import formatting
from mlgate.core.schemas.report import ReportData
from mlgate.report.render import (
    change_text,
    comparisons,
    content,
    diagnosis_text,
    guard_text,
    level_text,
    look_text,
)
from mlgate.report.render.escaping import escape_unprintable

_PLOTLY_PLACEHOLDER = "<!-- plotly -->"
_CHART_FIELDS: dict[str, Any] = {
    "timeline": True,
    "traces": True,
    "residuals": True,
    "champion": True,
    "checks": True,
    "quantiles": True,
    "by_horizon": True,
    "by_cutoff": True,
    "monitoring": {"periods"},
    "diagnosis": {"step": {"start", "until"}},
}
"""The fields that `charts.js` reads, in the format of pydantic's `include`."""


def render_html(report: ReportData) -> str:
    """Return `report` as a page with its styles, scripts and chart data inlined."""
    chart_data = report.model_dump(mode="json", include=_CHART_FIELDS)
    chart_data["champion_name"] = report.champion_name
    chart_data["release_value"] = look_text.get_release_value(report)
    return render_page("report.html", report=report, chart_data=chart_data)


def render_page(template_name: str, **variables: object) -> str:
    """Render the template of a page, and inline Plotly where it has the placeholder."""
    page = _render_template(template_name, plotly_placeholder=_PLOTLY_PLACEHOLDER, **variables)
    # Plotly is inserted after rendering, because Jinja would copy its 5 MB several times.
    # User-provided text is escaped, so it cannot contain the placeholder.
    return page.replace(_PLOTLY_PLACEHOLDER, _load_plotly_script(), 1)


def render_notebook(report: ReportData) -> str:
    """Return the checks and the scores of `report` as an HTML fragment."""
    return _render_template("notebook.html", report=report)


def render_error_html(message: str) -> str:
    """Return the page of a run with no verdict."""
    return _render_template("no_verdict.html", lines=message.splitlines())


def preload_templates() -> None:
    """Compile the templates and read Plotly, so that a later `render_html` is faster."""
    environment = _get_jinja_environment()
    for template_name in environment.list_templates(["html"]):
        environment.get_template(template_name)
    _load_plotly_script()


def _render_template(template_name: str, **variables: object) -> str:
    template = _get_jinja_environment().get_template(template_name)
    return template.render(
        change_text=change_text,
        comparisons=comparisons,
        content=content,
        diagnosis_text=diagnosis_text,
        formatting=formatting,
        guard_text=guard_text,
        level_text=level_text,
        look_text=look_text,
        **variables,
    )


@cache
def _get_jinja_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mlgate.report.render"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.finalize = lambda value: escape_unprintable(value) if type(value) is str else value
    return environment


@cache
def _load_plotly_script() -> str:
    return (resources.files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8")
