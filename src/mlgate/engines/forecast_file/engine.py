"""An `Engine` for a table of forecasts, which aggregates its batches in several threads."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from mlgate.aggregation.aggregator import BatchAggregator, merge_batches
from mlgate.aggregation.batch_aggregates import BatchAggregates
from mlgate.aggregation.evaluation_spec import EvaluationSpec
from mlgate.aggregation.panel import Panel
from mlgate.config.policy import Policy
from mlgate.core.arrays import IntArray
from mlgate.core.concurrency import map_in_threads
from mlgate.core.forecasts import Forecast, ForecastProblem, validate_forecast
from mlgate.core.roles import ForecastColumn, Forecaster, Role
from mlgate.data.labels import LabelColumns, LabelSchema
from mlgate.data.time_split import TimeSplit
from mlgate.data.window import EvaluationWindow
from mlgate.engines.forecast_file.file_repeats import check_repeated_rows, check_stacked_rows
from mlgate.engines.forecast_file.file_split import FileSplit, split_file
from mlgate.engines.forecast_file.parsed_file import FILE_TIME_COLUMN, ForecastFile
from mlgate.engines.forecast_file.raw_table import RawTable
from mlgate.engines.forecast_file.series_names import check_similar_series_names
from mlgate.engines.job import RowSink, ScoringJob
from mlgate.features.selection import FeatureSelection
from mlgate.models.predictor import Predictor

BATCH_ROWS = 600_000


class ForecastFileEngine:
    """An `Engine` that runs no model: the file's forecasts are scored, and define the test rows."""

    def __init__(self, file: ForecastFile, raw_table: RawTable, policy: Policy) -> None:
        self.label_schema = LabelSchema(file.name, file.table.column_names, FILE_TIME_COLUMN)
        self.notes: list[str] = []
        """Notes about the file for the report, which `load_and_split_labels` sets."""
        self._file = file
        self._raw_table = raw_table
        self._policy = policy

    def load_and_split_labels(
        self, columns: LabelColumns, window: EvaluationWindow, feature_count: int
    ) -> tuple[LabelColumns, TimeSplit]:
        """Return `columns`, and the split that the forecasts imply. `window` is not used."""
        file = self._file
        self._panel = Panel.from_table(
            file.table, columns.keys, columns.time_column, columns.target_column
        )
        # A long file was checked before it was reshaped.
        if file.columns.time is None:
            check_stacked_rows(file, self._raw_table)
        elif not file.columns.is_long and _has_repeated_times(self._panel):
            check_repeated_rows(file, self._raw_table)
        names_note = check_similar_series_names(
            self._panel, file.name, has_times=file.columns.time is not None
        )
        self._file_split = split_file(file, self._panel, self._policy)
        self.notes = [note for note in (self._file_split.note, names_note) if note]
        return columns, self._file_split.split

    def score(
        self, job: ScoringJob, predictors: Mapping[Role, Predictor], row_sink: RowSink | None
    ) -> BatchAggregates:
        """Aggregate the file's forecasts. `predictors` and `row_sink` are not used."""
        return _aggregate_file(self._file, self._panel, self._file_split, job.spec)

    def find_late_values(
        self, selection: FeatureSelection, requests: pa.Table
    ) -> dict[str, pa.Table]:
        """Return no views, since a forecast file has no features."""
        return {}


def _has_repeated_times(panel: Panel) -> bool:
    """Return whether two rows of `panel` have the same series and time."""
    rows = np.flatnonzero(panel.time_codes[1:] == panel.time_codes[:-1])
    return bool((panel.series[rows] == panel.series[rows + 1]).any())


def _aggregate_file(
    file: ForecastFile, panel: Panel, file_split: FileSplit, spec: EvaluationSpec
) -> BatchAggregates:
    test_rows = np.flatnonzero(file_split.is_test)
    if spec.policy.outputs.steps:  # An unlabelled row still has later steps, up to the last label.
        needs_forecast = panel.get_times(test_rows) <= spec.split.end
    else:
        needs_forecast = ~np.isnan(panel.actual[test_rows])
    forecast_rows = test_rows[needs_forecast]
    unlabelled_rows = test_rows[~needs_forecast]
    candidate_column, *other_columns = file.columns.predictions
    columns: dict[Forecaster, str] = {Role.CANDIDATE: candidate_column}
    columns |= {ForecastColumn(name): name for name in other_columns}

    table_indices = panel.get_table_indices(forecast_rows)
    forecasts: dict[Forecaster, Forecast] = {}
    problems: dict[Forecaster, ForecastProblem] = {}
    for forecaster, column in columns.items():
        outcome = validate_forecast(_read_forecast(file, column, table_indices, spec))
        if isinstance(outcome, Forecast):
            forecasts[forecaster] = outcome
        else:
            problems[forecaster] = outcome

    def aggregate_batch(rows: slice) -> BatchAggregates:
        forecast_range = slice(*np.searchsorted(forecast_rows, [rows.start, rows.stop]))
        aggregator = BatchAggregator(
            panel.select_batch(rows),
            file_split.is_test[rows],
            forecast_rows[forecast_range] - rows.start,
            spec,
            None if file_split.cutoffs is None else file_split.cutoffs[rows],
        )
        batch_forecasts = {
            forecaster: forecast.select(forecast_range)
            for forecaster, forecast in forecasts.items()
        }
        aggregates = aggregator.aggregate(batch_forecasts)
        unscored_range = slice(*np.searchsorted(unlabelled_rows, [rows.start, rows.stop]))
        unscored_rows = unlabelled_rows[unscored_range]
        if len(unscored_rows) and spec.policy.has_prediction_limits:
            unscored_indices = panel.get_table_indices(unscored_rows)
            forecast = _read_forecast(file, candidate_column, unscored_indices, spec)
            aggregates += aggregator.aggregate_unscored(
                Role.CANDIDATE, unscored_rows - rows.start, forecast
            )
        return aggregates

    aggregates = BatchAggregates(problems=problems)
    for batch_aggregates in map_in_threads(aggregate_batch, panel.list_batches(BATCH_ROWS)):
        aggregates = merge_batches(aggregates, batch_aggregates, spec)
    return aggregates


def _read_forecast(
    file: ForecastFile, column: str, table_indices: IntArray, spec: EvaluationSpec
) -> Forecast:
    """Return the forecast in `column` at `table_indices`, with its quantiles or steps."""
    names = [column, *file.columns.output_columns.get(column, ())]
    point, *outputs = (file.table[name].to_numpy()[table_indices] for name in names)
    stacked_outputs = np.array(outputs) if outputs else None
    if spec.policy.outputs.steps:
        return Forecast(point, steps=stacked_outputs)
    return Forecast(point, quantiles=stacked_outputs)
