"""The report fields that describe scores."""

from pydantic import BaseModel, ConfigDict

Metrics = dict[str, float | None]


class ReportModel(BaseModel):
    """The immutable base class of every part of a report."""

    model_config = ConfigDict(frozen=True, defer_build=True, protected_namespaces=())


class MetricLabel(ReportModel):
    """The display properties of a metric."""

    label: str
    percent: bool
    setting: str | None
    """The key of `evaluation` that enables the metric, or None if it is always computed."""


class Comparison(ReportModel):
    """The scores of a reference forecast and of the model, on the same rows."""

    name: str
    rows: int
    metrics: Metrics
    model_metrics: Metrics
    metric: str
    change: float | None
    """The relative change in `metric` from the reference to the model: -0.1 is 10% lower."""
    saving: float | None
    """The reference's cost minus the model's cost."""
    fallback_rows: int = 0
    """The number of rows with no earlier season, where a seasonal baseline fell back to naive."""
    win_rate: float | None = None
    """In a backtest's ranking, the fraction of windows in which it was best. Ties are split."""


class GroupScore(ReportModel):
    """The scores of the forecasts with one horizon, or with one cutoff."""

    name: str
    rows: int
    metrics: Metrics
    metric: str
    """The metric of `baseline_value` and `change`."""
    baseline: str | None
    baseline_value: float | None
    change: float | None
    """The relative change from the best baseline, `baseline`, on the rows that it forecast."""
    baseline_rows: int | None = None
    """The rows that `baseline` forecast."""
    model_value: float | None = None
    """The model's `metric` on `baseline_rows`."""


class LevelScore(ReportModel):
    """The scores of the sums at one level. In its comparisons, a row is one sum."""

    name: str
    """As in check ids, such as `sum:all` or `sum:state:week`."""
    by: list[str]
    period: str | None
    groups: int
    rows: int
    """The number of sums that were scored."""
    incomplete: int
    """The number of sums that were left out, because their period is incomplete."""
    metrics: Metrics
    baselines: list[Comparison] = []
    """Sorted with the best first."""
    champion: Comparison | None = None


class QuantileScore(ReportModel):
    """The loss and calibration of one quantile."""

    level: float
    pinball: float
    share_below: float
    """The fraction of actuals below the quantile. If it is calibrated, this is at most `level`."""
    share_at_or_below: float
    """The fraction at or below the quantile. If it is calibrated, this is at least `level`."""


class Quantiles(ReportModel):
    """The scores of all quantile levels."""

    levels: list[QuantileScore]
    crossed: int
    """The number of rows in which a lower quantile exceeds a higher one."""


class Scale(ReportModel):
    """A summary of the series that MASE and RMSSE are averaged over."""

    series: int
    left_out: int
    median_mase: float | None
    median_rmsse: float | None


class Prices(ReportModel):
    """The cost of one unit of over-forecast and of under-forecast."""

    over: float
    under: float
    currency: str


class SeriesScore(ReportModel):
    """The scores of one series."""

    name: str
    rows: int
    mean_actual: float
    mae: float
    bias: float
    wape: float | None
    mase: float | None
    error_share: float
    champion_mae: float | None
    change: float | None
    champion_rows: int | None = None
    """The rows behind `champion_mae` and `change`, or None if the champion was not compared."""
    model_mae: float | None = None
    """The model's MAE on `champion_rows`."""


class ChampionTrace(ReportModel):
    """The part of a `Trace` that the champion was scored on. It is None at times with no rows."""

    rows: list[int]
    actual: list[float | None]
    forecast: list[float | None]
    """The champion's forecast."""
    model_forecast: list[float | None]


class Trace(ReportModel):
    """Actuals, forecasts and errors over time, for a chart."""

    name: str
    times: list[str]
    actual: list[float]
    forecast: list[float]
    bias: list[float]
    mae: list[float]
    is_mean: bool = False
    """Whether `actual` and `forecast` are means over the rows at each time, rather than sums."""
    quantiles: list[list[float]] = []
    """For a single series, the values over time of each quantile level."""
    rows: list[int] = []
    """The number of rows at each time."""
    champion: ChampionTrace | None = None
    """It is comparable with `actual` and `forecast` only at times where `rows` are equal."""


class Histogram(ReportModel):
    """The distribution of the residuals."""

    edges: list[float]
    counts: list[int]
    outside: int
    meaning: str


class Autocorrelation(ReportModel):
    """The autocorrelation function of the residuals."""

    values: list[float]
    """The coefficients from lag 1, averaged over series."""
    band: float
    meaning: str


class LjungBox(ReportModel):
    """The results of the Ljung-Box test for autocorrelation in each series' residuals."""

    series: int
    rejected: int
    lags: int
    statistic: float | None
    """This and `p_value` are set only if exactly one series was tested."""
    p_value: float | None
    meaning: str


class Residuals(ReportModel):
    """The residual diagnostics."""

    rmse_mae_ratio: float | None
    large_misses: str
    over_time: str
    histogram: Histogram
    autocorrelation: Autocorrelation | None
    ljung_box: LjungBox
