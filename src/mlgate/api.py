"""The public functions. `docs/python.md` is generated from their docstrings.

Each imports what it needs when it is called, so that its worker processes start first, and so that
`score` needs neither MLflow nor Feast.
"""

# The annotations name modules that are not imported, and `inspect.signature` must still work.
from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mlgate.config import DEFAULT_CONFIG_PATH
from mlgate.core.errors import GateError
from mlgate.core.feast_import import import_feast
from mlgate.workers.pool import WORKER_COUNTS, start_workers

if TYPE_CHECKING:
    import pandas as pd

    from mlgate.config.loading import ConfigSource
    from mlgate.config.settings import Config
    from mlgate.core.formatting import ProgressCallback
    from mlgate.pipeline.session import Session
    from mlgate.pipeline.split import Split
    from mlgate.registry.alias_change import AliasChange
    from mlgate.registry.proxy import Registry
    from mlgate.registry.status import Status
    from mlgate.report.report import Report


def evaluate(
    config: ConfigSource = DEFAULT_CONFIG_PATH,
    *,
    version: int | str | None = None,
    dry_run: bool = False,
    output: str | os.PathLike[str] | None = None,
    predictions: str | os.PathLike[str] | None = None,
    waive_champion: str | None = None,
    progress: ProgressCallback | None = None,
) -> Report:
    """Evaluate a registered model version, and record the verdict in MLflow.

    A version that fails is a result, and not an exception: see `Report.raise_if_failed`.

    Parameters
    ----------
    config : path, mapping or Config
        The configuration. A mapping's relative paths start from the working directory.
    version : int or str, optional
        The number or the alias of the version. The default is the highest one that is READY.
    dry_run : bool
        If true, nothing is written to MLflow. The reports are still written.
    output : path, optional
        The directory for the reports. The default is `reports` in the project's root.
    predictions : path, optional
        A Parquet file in which to save every scored row, with its forecasts and features.
    waive_champion : str, optional
        A reason to continue if the champion cannot be scored. It is recorded with the verdict.
    progress : callable, optional
        Called with a short description of each step.

    Returns
    -------
    Report
        The verdict, `passed` or `failed`, with its checks and scores.

    Raises
    ------
    GateError
        If there is no verdict. The message names the cause and the remedy.
    """
    with _open_session("evaluate", config, version, output, progress) as session:
        from mlgate.pipeline.gate import run_gate

        waiver = waive_champion and waive_champion.strip()
        if waiver == "":
            raise GateError("--waive-champion needs a reason, which is recorded. Give one.")
        path = Path(predictions) if predictions else None
        return run_gate(session, dry_run=dry_run, waiver=waiver, predictions_path=path)


def monitor(
    config: ConfigSource = DEFAULT_CONFIG_PATH,
    rollback: bool = False,
    *,
    dry_run: bool = False,
    output: str | os.PathLike[str] | None = None,
    progress: ProgressCallback | None = None,
) -> Report:
    """Judge the champion on the labels that followed its release, and log the look as a run.

    The verdict of its release, and that verdict's tags, are not modified.

    Parameters
    ----------
    config : path, mapping or Config
        The configuration. Its `monitoring` section is optional.
    rollback : bool
        If true, the champion alias returns to the previous champion if that is shown to be better.
    dry_run : bool
        If true, nothing is written to MLflow. The reports are still written.
    output : path, optional
        The directory for the reports. The default is `reports/monitor` in the project's root.
    progress : callable, optional
        Called with a short description of each step.

    Returns
    -------
    Report
        The verdict, `healthy`, `pending` or `degraded`. The report is false only if it is
        `degraded`. `monitoring.rolled_back` says whether the alias moved.

    Raises
    ------
    GateError
        If there is no verdict, as when there is no champion or a feature's feed is broken.
    """
    with _open_session("monitor", config, None, output, progress) as session:
        from mlgate.pipeline.monitor import run_monitor

        return run_monitor(session, may_roll_back=rollback, dry_run=dry_run)


def backtest(
    config: ConfigSource, model: Any, windows: int = 3, *, progress: ProgressCallback | None = None
) -> Report:
    """Divide the test period into windows, and forecast each from a fit on all earlier rows.

    It needs no registry, and writes nothing.

    Parameters
    ----------
    config : path, mapping or Config
        The configuration. It must set `feast.features` or `feast.feature_service`.
    model : estimator or callable
        A scikit-learn-style estimator, which is cloned for each window. Or a function
        `fit(inputs, target)` that returns a fitted model, or a function of inputs.
    windows : int
        The number of equally long windows.
    progress : callable, optional
        Called with a short description of each step. The default prints it to standard error.

    Returns
    -------
    Report
        The scores, overall and by cutoff. The verdict is `not_judged` if there is no limit.

    Raises
    ------
    GateError
        If there is no verdict, or `model` cannot be fitted.
    """
    from mlgate.config.loading import load_backtest_settings
    from mlgate.pipeline.backtest import run_backtest

    return run_backtest(load_backtest_settings(config), model, windows, progress or _print_step)


def score(
    data: pd.DataFrame | str | os.PathLike[str],
    actual: str,
    prediction: str | Sequence[str] = (),
    *,
    time: str | None = None,
    series: str | Sequence[str] = (),
    cutoff: str | None = None,
    model_column: str | None = None,
    model: str | None = None,
    quantile_column: str | None = None,
    revision_column: str | None = None,
    weight: str | None = None,
    config: ConfigSource | None = None,
    output: str | os.PathLike[str] | None = None,
    details: bool = True,
    **evaluation: Any,
) -> Report:
    """Score forecasts that were made elsewhere, without MLflow or Feast.

    A series' leading rows that have no forecast are its history, for MASE and the baselines.

    Parameters
    ----------
    data : DataFrame or path
        The actuals and the forecasts. A path names a Parquet, Delta or CSV table.
    actual : str
        The column of actuals.
    prediction : str or list of str
        The column of forecasts. Of several, all are ranked and the limits apply to the first.
        It may be omitted if `outputs` names the column.
    time : str, optional
        The column of timestamps or step numbers. Without it, rows are consecutive steps.
    series : str or list of str
        The columns that identify a series.
    cutoff : str, optional
        The column of a backtest's cutoffs. The default is a column named `cutoff`, if there is
        one, and an empty string means that there is none.
    model_column : str, optional
        The column that names each row's model, if the models are in rows. All are ranked.
    model : str, optional
        The value of `model_column` that the limits apply to. The default is the first in `data`.
    quantile_column : str, optional
        The column of each row's quantile level, if the quantiles are in rows.
    revision_column : str, optional
        A column of times or numbers. Of rows that share a series and a time, the latest counts.
    weight : str, optional
        The column of each row's weight. It overrides `evaluation.weight_column`.
    config : path, mapping or Config, optional
        A configuration whose `evaluation` section holds the limits.
    output : path, optional
        A directory for the reports. By default none is written.
    details : bool
        If false, only the metrics and what the rules need are computed, which is faster.
    **evaluation
        Settings of the `evaluation` section, such as `max_mae`. They override those of `config`.

    Returns
    -------
    Report
        The scores. The verdict is `not_judged` if there is no limit.

    Raises
    ------
    GateError
        If there is no verdict, as when the table cannot be read.

    Examples
    --------
    >>> import pandas as pd
    >>> frame = pd.DataFrame({"sales": [1, 3, 5, 7], "forecast": [None, None, 4, 9]})
    >>> report = score(frame, "sales", "forecast", max_mae=2)
    >>> report.verdict, report.metrics["mae"], report.metrics["mase"]
    ('passed', 1.5, 0.75)
    """
    from mlgate.engines.forecast_file.file_columns import FileColumns
    from mlgate.pipeline.score import score_forecasts
    from mlgate.report.directory import ReportDirectory

    with ReportDirectory(Path(output)) if output else nullcontext() as directory:
        columns = FileColumns(
            actual,
            _to_list(prediction),
            time,
            _to_list(series),
            cutoff,
            model=model_column,
            quantile=quantile_column,
            revision=revision_column,
            candidate_model=None if model is None else str(model),
        )
        if weight is not None:
            evaluation["weight_column"] = weight
        report = score_forecasts(data, columns, config, evaluation, has_details=details)
        if directory:
            from mlgate.report.render.formats import render_files

            directory.stage(render_files(report))
            directory.commit()
        return report


def split(config: ConfigSource = DEFAULT_CONFIG_PATH) -> Split:
    """Split the label table exactly as the gate will, for a trainer.

    Parameters
    ----------
    config : path, mapping or Config
        The configuration. Only its `features` and `training` sections are needed. With
        `features.revision_column`, the join keys are read from the Feast repository too.

    Returns
    -------
    Split
        The frames `train` and `test`, with timestamps in UTC; it also unpacks as that pair.
        `train_end` and `test_end` are their last timestamps, as text for the `train_end` tag.
        Trailing rows whose labels are not yet due are in neither frame.

    Raises
    ------
    GateError
        If the table cannot be read, or one side of the split would be empty.
    """
    from mlgate.config.loading import load_data_settings
    from mlgate.pipeline.split import split_label_table

    return split_label_table(load_data_settings(config))


def promote(
    config: ConfigSource = DEFAULT_CONFIG_PATH,
    *,
    version: int | str | None = None,
    again: bool = False,
    reason: str | None = None,
) -> AliasChange:
    """Give the champion alias to a version that passed under the current policy.

    Parameters
    ----------
    config : path, mapping or Config
        The configuration.
    version : int or str, optional
        The version to promote, as a number or an alias. The default is the candidate alias.
    again : bool
        If true, a version that was rolled back may be promoted.
    reason : str, optional
        A reason of up to 100 characters, which is recorded with the promotion.

    Returns
    -------
    AliasChange
        The version numbers of the new `champion` and the `previous` one.

    Raises
    ------
    Refused
        If the version has not passed in this model, or its pass is out of date.
    GateError
        If the configuration or the registry cannot be used.
    """
    with _connect_to_registry(config) as (settings, registry):
        from mlgate.registry import promotion

        return promotion.promote(registry, settings, version, again, reason)


def rollback(
    config: ConfigSource = DEFAULT_CONFIG_PATH, *, reason: str | None = None
) -> AliasChange:
    """Return the champion alias to the version that had it before.

    Parameters
    ----------
    config : path, mapping or Config
        The configuration.
    reason : str, optional
        A reason of up to 100 characters, which is recorded with the rollback.

    Returns
    -------
    AliasChange
        The version numbers of the restored `champion` and the `previous` one.

    Raises
    ------
    Refused
        If there is no earlier champion.
    GateError
        If the configuration or the registry cannot be used.
    """
    with _connect_to_registry(config) as (settings, registry):
        from mlgate.registry import promotion

        return promotion.rollback(registry, settings.mlflow.champion_alias, reason)


def status(config: ConfigSource = DEFAULT_CONFIG_PATH) -> Status:
    """Read the verdict and the aliases of every version, and the history of the champion.

    Parameters
    ----------
    config : path, mapping or Config
        The configuration.

    Returns
    -------
    Status
        `versions`, `moves` and `looks`, each the newest first, and the champion's `health`, as in
        `mlgate status --format json`.

    Raises
    ------
    GateError
        If the configuration or the registry cannot be used.
    """
    with _connect_to_registry(config) as (settings, registry):
        from mlgate.registry.status import read_status

        return read_status(registry, settings)


def load_config(source: ConfigSource = DEFAULT_CONFIG_PATH) -> Config:
    """Read and validate a configuration.

    Parameters
    ----------
    source : path, mapping or Config
        A YAML file, or a mapping of the same shape. A `Config` is returned as it is.

    Returns
    -------
    Config
        The settings, with an attribute for each section. Every function here accepts it.

    Raises
    ------
    GateError
        If a setting is invalid. The message lists the problems, one on each line.
    """
    from mlgate.config import loading

    return loading.load_config(source)


@contextmanager
def _open_session(
    command: str,
    source: ConfigSource,
    version: int | str | None,
    output: str | os.PathLike[str] | None,
    progress: ProgressCallback | None,
) -> Iterator[Session]:
    """Start the workers of `evaluate` or `monitor`, and import Feast while they load the models."""
    with start_workers(WORKER_COUNTS[command]) as workers:
        from mlgate.config.loading import get_report_directory
        from mlgate.pipeline.session import open_session
        from mlgate.pipeline.setup_errors import collect_setup_errors, list_setup_steps
        from mlgate.report.directory import ReportDirectory

        is_monitor = command == "monitor"
        directory = get_report_directory(source, output, command if is_monitor else "")
        with ReportDirectory(directory) as reports:
            config = load_config(source)
            progress = progress or _ignore_progress
            with (
                collect_setup_errors(lambda: list_setup_steps(config)),
                open_session(config, version, workers, reports, progress, is_monitor) as session,
            ):
                import_feast()
                yield session


@contextmanager
def _connect_to_registry(source: ConfigSource) -> Iterator[tuple[Config, Registry]]:
    with start_workers(1) as workers:
        from mlgate.registry.proxy import connect_with_config

        config = load_config(source)
        with connect_with_config(config, workers) as registry:
            yield config, registry


def _to_list(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(dict.fromkeys(names))


def _ignore_progress(step: str) -> None:
    pass


def _print_step(step: str) -> None:
    print(step, file=sys.stderr)
