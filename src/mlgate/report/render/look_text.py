"""What a look at the champion adds to a report, as plain text for every renderer."""

from collections.abc import Iterator

from mlgate.core.formatting import (
    format_duration,
    format_number,
    format_quantity,
    format_short_time,
)
from mlgate.core.schemas.monitoring import Monitoring, choose_release_metric
from mlgate.core.schemas.report import ReportData


def describe_look(report: ReportData) -> Iterator[str]:
    """Yield why it is pending, the change since the release, a shock, and the labels' age."""
    monitoring = report.monitoring
    if not monitoring:
        return
    if monitoring.pending_reason:
        yield monitoring.pending_reason
    yield from _describe_change_since_release(report, monitoring)
    if monitoring.is_shared_shock:
        yield (
            "The previous champion's error has grown about as much, so the cause is in the data, "
            "and a rollback would not remove it."
        )
    if monitoring.last_label and monitoring.label_age_seconds is not None:
        age = format_duration(monitoring.label_age_seconds)
        yield f"The newest label, at {format_short_time(monitoring.last_label)}, is {age} old."


def get_release_value(report: ReportData) -> float | None:
    """Return the release's value of the periods' metric, unless it is a total such as a cost."""
    monitoring = report.monitoring
    if not monitoring or not monitoring.release or monitoring.metric == "cost":
        return None
    return monitoring.release.metrics.get(monitoring.metric)


def _describe_change_since_release(report: ReportData, monitoring: Monitoring) -> Iterator[str]:
    release = monitoring.release
    if release is None:
        yield "No evaluation of this version is on record, so it has no scores at release."
        return
    changes = []
    for name in dict.fromkeys((choose_release_metric(monitoring.metric), "wape")):
        value = report.metrics.get(name)
        release_value = release.metrics.get(name)
        if value is not None and release_value is not None:
            label = report.metric_labels[name]
            values = (format_quantity(number, label.percent) for number in (release_value, value))
            changes.append(f"{label.label} from {' to '.join(values)}")
    if report.baseline_ratio is not None and release.baseline_ratio is not None:
        ratios = (
            format_number(ratio, 2) for ratio in (release.baseline_ratio, report.baseline_ratio)
        )
        changes.append(f"the ratio to the best baseline from {' to '.join(ratios)}")
    if changes:
        yield f"Since the release: {'; '.join(changes)}."
