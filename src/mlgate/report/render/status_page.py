"""The output of `mlgate status --format html`: the history as one page that works offline."""

from dataclasses import replace
from datetime import datetime

from mlgate.registry.status import Status
from mlgate.report.render import status_text
from mlgate.report.render.html import render_page

_CHART_FIELDS = {
    "versions": {"__all__": {"version", "verdict", "metrics", "baseline_ratio", "test_end"}},
    "looks": {"__all__": {"version", "verdict", "metrics", "baseline_ratio", "end"}},
}


def render_status_page(status: Status) -> str:
    """Return the page, with its styles, scripts and chart data inlined."""
    chart_data = status.model_dump(mode="json", include=_CHART_FIELDS)
    chart_data["moves"] = [
        {
            "action": change.action,
            "champion": change.champion,
            "previous": change.previous,
            "time": _find_label_time(status, change.at),
        }
        for change in status.moves
    ]
    table = status_text.build_version_table(status.versions)
    rows = [
        [*row, " ".join(status_text.generate_version_notes(version))]
        for row, version in zip(table.rows, status.versions, strict=True)
    ]
    return render_page(
        "status.html",
        status=status,
        status_text=status_text,
        table=replace(table, header=[*table.header, "Notes"], rows=rows),
        chart_data=chart_data,
    )


def _find_label_time(status: Status, time: datetime) -> str | None:
    """Return the end of the latest labels that had been scored at `time`, if any had.

    The chart's axis has the labels' times, which may lag the clock by any amount.
    """
    ends = [look.end for look in status.looks if look.at <= time]
    ends += [
        version.test_end
        for version in status.versions
        if version.test_end
        and version.evaluated_at
        and datetime.fromisoformat(version.evaluated_at) <= time
    ]
    return max(ends, key=datetime.fromisoformat, default=None)
