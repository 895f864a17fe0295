"""`mlgate score`: run the evaluation on forecasts that were made elsewhere."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from mlgate.aggregation.batch_aggregates import BatchAggregates
from mlgate.config.loading import ConfigSource, get_project_root, load_policy
from mlgate.core.formatting import format_count
from mlgate.core.roles import ForecastColumn, Role
from mlgate.core.schemas.checks import ModelName
from mlgate.data.labels import LabelColumns, LabelSchema
from mlgate.data.time_split import TimeSplit
from mlgate.data.window import EvaluationWindow
from mlgate.engines.forecast_file.engine import ForecastFileEngine
from mlgate.engines.forecast_file.file_columns import FileColumns
from mlgate.engines.forecast_file.parsed_file import ForecastFile
from mlgate.engines.forecast_file.raw_table import RawTable
from mlgate.engines.forecast_file.reader import read_forecast_file, read_quantile_levels
from mlgate.pipeline.evaluation import LoadedModels, RequiredInputs, run_evaluation
from mlgate.report.builder import build_report
from mlgate.report.provenance import collect_provenance
from mlgate.report.report import Report


def score_forecasts(
    data: pd.DataFrame | str | os.PathLike[str],
    columns: FileColumns,
    config: ConfigSource | None,
    overrides: Mapping[str, Any],
    *,
    has_details: bool,
) -> Report:
    """Read a frame or a file of forecasts, and evaluate its first prediction column.

    The policy is the `evaluation` section of `config`, with `overrides` applied.
    """
    raw_table = RawTable.open(data, known_column=columns.actual)
    levels = read_quantile_levels(raw_table, columns.quantile) if columns.quantile else []
    policy = load_policy(config, overrides, default_levels=levels)
    project_root = Path.cwd() if config is None else get_project_root(config)
    file = read_forecast_file(raw_table, columns, policy)
    engine = ForecastFileEngine(file, raw_table, policy)
    result = run_evaluation(
        StoredForecasts(file.columns),
        EvaluationWindow(),
        engine=engine,
        policy=policy,
        metrics=policy.load_metrics(project_root),
        has_details=has_details,
    )
    aggregates = result.context.aggregates
    settings = {"evaluation": policy.model_dump(mode="json", exclude_none=True)}
    provenance = collect_provenance(file.name, aggregates.digest, project_root, policy=settings)
    result = replace(result, is_ranked=len(file.columns.predictions) > 1)
    notes = [*_describe_column_problems(aggregates, file), *engine.notes]
    if columns.model and not columns.candidate_model and result.is_ranked:
        notes.append(
            f"The scores are those of {result.model.name}, the first {columns.model} in the table. "
            "--model selects another."
        )
    return build_report(result, provenance, notes)


@dataclass(frozen=True)
class StoredForecasts:
    """A `VersionProvider` with no model to run: its forecasts are already in the table."""

    columns: FileColumns

    @property
    def name(self) -> ModelName:
        return ModelName(name=self.columns.predictions[0])

    def resolve_inputs(self, schema: LabelSchema) -> RequiredInputs:
        """Return the time, actual and series columns of the file."""
        keys = tuple(self.columns.series)
        columns = LabelColumns(schema.table_name, schema.time_column, self.columns.actual, keys)
        return RequiredInputs(columns)

    def load_models(self, columns: LabelColumns, split: TimeSplit) -> LoadedModels:
        """Return no models, since `ForecastFileEngine` reads the forecasts."""
        return LoadedModels()


def _describe_column_problems(aggregates: BatchAggregates, file: ForecastFile) -> Iterator[str]:
    """Yield the report's notes on prediction columns that have missing or infinite values."""
    for forecaster, problem in aggregates.problems.items():
        if isinstance(forecaster, ForecastColumn):
            missing_forecasts = format_count(problem.non_finite_count, "forecast")
            yield f"{forecaster.name} is not ranked: it lacks {missing_forecasts}."
    if Role.CANDIDATE in aggregates.problems and not file.columns.series:
        yield "If these rows are of several series, name the column that identifies them."
