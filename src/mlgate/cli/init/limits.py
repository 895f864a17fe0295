"""Initial limits for MAE and RMSE, which are independent of the version to be evaluated."""

import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from decimal import ROUND_DOWN, Context

import pandas as pd

from mlgate import api
from mlgate.aggregation.baselines import ZERO_BASELINE_NAME
from mlgate.cli.init.discovery import DiscoveredLabels
from mlgate.config.loading import validate_settings
from mlgate.config.settings import Config, FeastSettings
from mlgate.core.errors import GateError
from mlgate.core.schemas.run_details import Holdout
from mlgate.core.schemas.scores import Metrics
from mlgate.data.label_table import LocalLabelTable, load_and_split_labels
from mlgate.data.labels import LabelColumns
from mlgate.data.window import EvaluationWindow
from mlgate.features.selection import FeatureSelection
from mlgate.io.columns import has_column
from mlgate.pipeline.split import Split
from mlgate.report.report import Report

_CHAMPION_ERROR_FACTOR = 1.1  # The champion's error varies between test periods.
_MEAN_FORECAST_COLUMN = "mlgate:mean"


@dataclass(frozen=True)
class ProposedLimits:
    """The limits for the `evaluation` section of a new configuration."""

    max_errors: dict[str, float]
    """The limit of each metric, by name. It is empty if they depend on an unknown horizon."""
    source_description: str
    """The errors from which the limits are derived, as a noun phrase."""
    supports_baseline_rule: bool
    is_intermittent: bool
    """Whether zero is the best baseline on MAE, so that only RMSE is limited and compared."""
    step_description: str | None
    """A sentence on one step of the horizon, or None if the labels are not a time series."""


@dataclass(frozen=True)
class _Reference:
    """A forecast from whose errors the limits are derived."""

    description: str
    metrics: Metrics
    error_factor: float = 1.0


def propose_limits(
    config: Config,
    split: Split,
    labels: DiscoveredLabels,
    selection: FeatureSelection,
    champion_version: int | None,
) -> ProposedLimits:
    """Derive limits from the champion, or else the best baseline, or else the training mean.

    On a time series the baselines depend on the horizon, so they give no limits without one.
    """
    mean_report = _score_training_mean(config, split, labels, selection)
    baselines = mean_report.baselines
    is_time_series = mean_report.holdout.is_time_series
    supports_baseline_rule = bool(baselines) and not (is_time_series and mean_report.rows.repeated)
    # A report without rules lists the zero baseline only if it is the best on MAE.
    is_intermittent = any(baseline.name == ZERO_BASELINE_NAME for baseline in baselines)
    zero_rmse = float((split.test[labels.target_column] ** 2).mean() ** 0.5)

    reference = None if champion_version is None else _score_champion(config, champion_version)
    if reference and is_intermittent and (reference.metrics["rmse"] or 0) >= zero_rmse:
        reference = None
    if reference is None and not baselines:
        reference = _Reference("the errors of forecasting the training mean", mean_report.metrics)
    if reference is None and (config.evaluation.horizon is not None or not is_time_series):
        metric_name = "rmse" if is_intermittent else "mae"
        best = min(baselines, key=lambda baseline: baseline.metrics[metric_name] or 0)
        reference = _Reference(f"the errors of the best baseline, {best.name}", best.metrics)
    if reference is None and not supports_baseline_rule:
        raise GateError(
            "The limits are derived from the baselines, whose errors depend on how many steps "
            "ahead the model forecasts. Give that number with --horizon. "
            f"{_describe_step(mean_report.holdout)}"
        )

    max_errors = {}
    if reference and is_intermittent:
        max_errors = {"rmse": _compute_limit_below_zero_rmse(reference, zero_rmse)}
    elif reference:
        max_errors = {name: _compute_limit(reference, name) for name in ("mae", "rmse")}
    return ProposedLimits(
        max_errors,
        source_description=reference.description if reference else "",
        supports_baseline_rule=supports_baseline_rule,
        is_intermittent=is_intermittent,
        step_description=_describe_step(mean_report.holdout) if is_time_series else None,
    )


def _score_training_mean(
    config: Config, split: Split, labels: DiscoveredLabels, selection: FeatureSelection
) -> Report:
    """Return the report of forecasting the training mean, which also has the baselines' errors."""
    training_mean = split.train[labels.target_column].mean()
    test = split.test.assign(**{_MEAN_FORECAST_COLUMN: training_mean})
    frame = pd.concat([split.train, test], ignore_index=True)
    # Without the other columns, a repeated series and time is counted and is not an error.
    keys = _infer_series_keys(config, selection)
    names = [*keys, labels.time_column, labels.target_column, _MEAN_FORECAST_COLUMN]
    return api.score(
        frame[[name for name in frame if has_column(names, name)]],
        labels.target_column,
        _MEAN_FORECAST_COLUMN,
        time=labels.time_column,
        series=list(keys),
        cutoff="",
        horizon=config.evaluation.horizon,
    )


def _infer_series_keys(config: Config, selection: FeatureSelection) -> tuple[str, ...]:
    """Return those of the keys of `selection` by which the gate will identify a series."""
    table = LocalLabelTable.open(config)
    schema = table.schema
    columns = LabelColumns(
        schema.table_name,
        schema.time_column,
        config.training.target_column,
        tuple(selection.keys),
        decimal_mark=schema.decimal_mark,
    )
    window = EvaluationWindow.from_settings(config.training)
    with suppress(GateError):  # The first evaluation reports repeated rows, with their remedy.
        columns, _ = load_and_split_labels(table, columns, window, batch_rows=sys.maxsize)
    return columns.keys


def _score_champion(config: Config, version: int) -> _Reference | None:
    """Return the errors of `version`, or None if it cannot be scored or fails a guard."""
    # Without a feature list, the champion is scored on the features that it was trained on.
    feast_settings = validate_settings(FeastSettings, {"repo_path": config.feast.repo_path}, "")
    champion_config = config.model_copy(update={"feast": feast_settings})
    with suppress(GateError), tempfile.TemporaryDirectory() as output_directory:
        report = api.evaluate(
            champion_config, version=version, dry_run=True, output=output_directory
        )
        if report.passed:
            description = f"the errors of the champion, version {version}, plus up to 10%"
            return _Reference(description, report.metrics, _CHAMPION_ERROR_FACTOR)
    return None


def _compute_limit(reference: _Reference, metric_name: str) -> float:
    """Return the reference's error times its factor, rounded to three significant digits."""
    return float(f"{(reference.metrics[metric_name] or 0) * reference.error_factor:.3g}")


def _compute_limit_below_zero_rmse(reference: _Reference, zero_rmse: float) -> float:
    """Return a limit on RMSE that is below `zero_rmse`, the RMSE of a forecast of zero.

    On intermittent demand a good forecast's RMSE is only a few percent lower, so the limit is at
    most midway between the two, and is rounded down to four significant digits.
    """
    rmse = reference.metrics["rmse"] or 0
    limit = min(rmse * reference.error_factor, (rmse + zero_rmse) / 2, zero_rmse * (1 - 1e-9))
    return float(Context(prec=4, rounding=ROUND_DOWN).create_decimal(repr(limit)))


def _describe_step(holdout: Holdout) -> str:
    """Return a sentence that says what a horizon means at the frequency of the labels."""
    if holdout.season is None:
        return "The labels have no regular frequency, so baselines need 1 or from_cutoff."
    # Below a day, the default season is one day.
    if holdout.frequency.startswith(("hourly", "every")) and holdout.season > 1:
        return f"The labels are {holdout.frequency}, so a day ahead is {holdout.season}."
    return f"The labels are {holdout.frequency}, and 1 is the next step."
