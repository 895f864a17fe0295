"""The report fields that only `mlgate monitor` sets."""

from mlgate.core.schemas.scores import Metrics, ReportModel


def choose_release_metric(metric: str) -> str:
    """Return the metric that is compared with its value at release in place of `metric`.

    A cost is a total, which depends on the length of the period, so MAE replaces it.
    """
    return "mae" if metric == "cost" else metric


class Release(ReportModel):
    """The evaluation that the champion was promoted on."""

    run_id: str
    start: str
    end: str
    metrics: Metrics
    baseline_ratio: float | None = None
    """Its error divided by the best baseline's."""
    champion_version: int | None = None
    """The version that it was compared with."""
    champion_change: float | None = None
    """The relative change in error from that version: -0.1 is 10% lower."""


class PeriodScore(ReportModel):
    """`Monitoring.metric` in one period, which is usually a day."""

    start: str
    value: float | None
    previous_value: float | None = None
    """The previous champion's value, or None if it was not scored."""


class Monitoring(ReportModel):
    """What a look at the champion found, in addition to its checks and scores."""

    last_label: str | None
    """The time of the newest label, or None if the table has none."""
    label_age_seconds: float | None
    pending_reason: str | None = None
    release: Release | None = None
    """None if the version has no evaluation whose run can be read."""
    metric: str = "mae"
    periods: list[PeriodScore] = []
    """The complete periods of the latest window."""
    is_shared_shock: bool = False
    """Whether the previous champion's error grew about as much, which prevents a rollback."""
    rollback_target: int | None = None
    """The previous champion, if it is shown to be better and there is no shared shock."""
    rolled_back: bool = False
    """Whether this run moved the champion alias to `rollback_target`."""
