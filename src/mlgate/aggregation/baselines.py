"""The simple forecasts that a model should beat: naive, seasonal naive, mean, drift and zero.

Each baseline uses a series' actuals up to the row's origin. Its quantiles are those of a normal
distribution, with the variance that its in-sample errors up to the origin imply at the row's
horizon. See Hyndman and Athanasopoulos, Forecasting: Principles and Practice, 3rd edition,
sections 5.2 and 5.5. The exception is zero, whose quantiles are all zero.

A table that is not a time series has only zero and the mean of all its training rows.
"""

from statistics import NormalDist

import numpy as np

from mlgate.aggregation.evaluation_spec import EvaluationSpec
from mlgate.aggregation.forecast_pairs import ForecastPairs
from mlgate.aggregation.history import History
from mlgate.core.arrays import FloatArray, IntArray, divide_or_default
from mlgate.core.forecasts import Forecast
from mlgate.core.roles import Baseline, Forecaster
from mlgate.data.cross_section import CrossSection

ZERO_BASELINE_NAME = "zero"

# Seasonal naive searches this many seasons for an observation before it falls back to naive.
_MAX_LOOKBACK_SEASONS = 8


class Baselines:
    """The baseline forecasts of `pairs`, whose series codes are `series`, of shape (pairs,).

    A forecast is NaN where its series has no earlier observation, and outside the calendar's
    opening times. `forecasts` is empty if baselines are not required, or cannot be computed.
    """

    def __init__(
        self, history: History, series: IntArray, pairs: ForecastPairs, spec: EvaluationSpec
    ) -> None:
        self._history = history
        self._series = series
        self._step = pairs.step
        self._origin = pairs.origin
        self.forecasts: dict[Forecaster, Forecast] = {}
        self.fallback_counts: dict[str, int] = {}
        """For each seasonal baseline, the number of rows where it fell back to naive."""
        is_required = spec.has_details or spec.policy.all_required_aggregates.baseline_forecasts
        has_usable_horizon = spec.season or spec.horizon in (1, "from_cutoff")
        self._levels = spec.policy.outputs.levels
        if is_required and spec.split.cross_section:
            self._compute_cross_section_forecasts(spec.split.cross_section)
        elif is_required and len(history.actual) and has_usable_horizon:
            self._compute_forecasts(pairs.rows, spec)

    def _compute_cross_section_forecasts(self, cross_section: CrossSection) -> None:
        ones = np.ones(len(self._series))
        self._add_forecast(
            "training mean", cross_section.mean * ones, cross_section.variance * ones
        )
        self._add_forecast(ZERO_BASELINE_NAME, 0 * ones, 0 * ones)

    def _add_forecast(self, name: str, point: FloatArray, variance: FloatArray | None) -> None:
        """Add the baseline `name`, with normal quantiles if the policy has levels."""
        quantiles = None
        if self._levels and variance is not None:
            z_scores = np.array([[NormalDist().inv_cdf(level)] for level in self._levels])
            quantiles = point + z_scores * np.sqrt(variance.clip(min=0))  # (levels, pairs)
        self.forecasts[Baseline(name)] = Forecast(point, quantiles)

    def _compute_forecasts(self, rows: IntArray, spec: EvaluationSpec) -> None:
        """Fill `forecasts` and `fallback_counts` for the panel indices `rows`."""
        history = self._history
        # Each pair's baselines use the observations from `first_index` to `last_index`.
        last_index = history.find_last_observations(self._series, self._origin)
        has_history = (last_index >= history.starts[self._series]) & history.get_open_mask(rows)
        first_index = np.where(has_history, history.starts[self._series], last_index)
        last_step = history.get_observation_steps(last_index)
        self._last_index = last_index
        self._observation_count = last_index - first_index + 1
        self._horizon = self._step - last_step

        naive = np.where(has_history, history.actual[last_index], np.nan)
        self._slope = divide_or_default(
            naive - history.actual[first_index],
            last_step - history.get_observation_steps(first_index),
        )
        point_forecasts = {"naive": naive}
        seasons = _get_seasons_by_baseline(spec)
        for name, season in seasons.items():
            point_forecasts[name], self.fallback_counts[name] = self._forecast_seasonal_naive(
                naive, season
            )
        actual_sum = history.compute_cumulative_sum(history.actual)[last_index]
        point_forecasts["mean"] = np.where(
            has_history, actual_sum / self._observation_count, np.nan
        )
        point_forecasts["drift"] = naive + self._slope * self._horizon

        variances = self._compute_variances(seasons) if self._levels else {}
        for name, point in point_forecasts.items():
            self._add_forecast(name, point, variances.get(name))

        # Zero needs no history, but baselines are only comparable on the same rows.
        zero = np.where(has_history, 0.0, np.nan)
        self._add_forecast(ZERO_BASELINE_NAME, zero, variance=zero)

    def _forecast_seasonal_naive(self, naive: FloatArray, season: int) -> tuple[FloatArray, int]:
        """Return the forecast, and the number of rows where it falls back to `naive`."""
        history = self._history
        forecast = naive.copy()
        pending = np.flatnonzero(~np.isnan(naive))
        season_counts = self._count_seasons_ahead(season)
        for extra_seasons in range(_MAX_LOOKBACK_SEASONS):
            source_step = history.subtract_seasons(
                self._step[pending], season, season_counts[pending] + extra_seasons
            )
            observation = history.find_observations(self._series[pending], source_step)
            is_available = (observation >= 0) & (source_step <= self._origin[pending])
            forecast[pending[is_available]] = history.actual[observation[is_available]]
            pending = pending[~is_available]
            if not len(pending):
                break
        return forecast, len(pending)

    def _count_seasons_ahead(self, season: int) -> IntArray:
        """Return `ceil((step - origin) / season)` for each pair."""
        return -((self._origin - self._step) // season)

    def _compute_variances(self, seasons: dict[str, int]) -> dict[str, FloatArray]:
        """Return each baseline's forecast variance, of shape (pairs,).

        At horizon h after n observations, naive has v h, seasonal naive has v times the number of
        seasons ahead, the mean has s²(1 + 1/n), and drift has v h(1 + h/span). Each v is the
        variance of that method's one-step errors.
        """
        history = self._history
        last_index = self._last_index
        n = self._observation_count
        h = self._horizon

        def sum_up_to_origin(values: FloatArray) -> FloatArray:
            return history.compute_cumulative_sum(values)[last_index]

        naive_variance = divide_or_default(
            sum_up_to_origin(history.compute_scaled_differences() ** 2), n - 1
        )
        variances = {"naive": naive_variance * h}
        for name, season in seasons.items():
            _, season_variance = history.compute_scales_up_to(season, self._series, self._origin)
            seasonal_variance = season_variance * self._count_seasons_ahead(season)
            variances[name] = np.where(season_variance > 0, seasonal_variance, variances["naive"])

        offsets = history.compute_offsets_from_first()
        offset_sum = sum_up_to_origin(offsets)
        square_sum = sum_up_to_origin(offsets**2)
        variances["mean"] = divide_or_default(square_sum - offset_sum**2 / n, n - 1) * (1 + 1 / n)

        span = history.get_observation_steps(last_index)
        span -= history.get_observation_steps(last_index - n + 1)
        drift_residual_variance = naive_variance - self._slope**2 * divide_or_default(
            span.astype(float), n - 1
        )
        variances["drift"] = (
            drift_residual_variance * h * (1 + divide_or_default(h.astype(float), span))
        )
        return variances


def _get_seasons_by_baseline(spec: EvaluationSpec) -> dict[str, int]:
    """Return the season of each seasonal baseline, in steps.

    If a step is shorter than a day, both the daily and the weekly season give a baseline,
    regardless of `spec.season`.
    """
    calendar_seasons = zip(
        ("same time yesterday", "same time last week"),
        spec.split.calendar.steps_per_day_and_week or (),
        strict=False,
    )
    seasons = {"seasonal naive": spec.season or 1}
    seasons |= {name: length for name, length in calendar_seasons if length != spec.season}
    return {name: length for name, length in seasons.items() if length > 1}
