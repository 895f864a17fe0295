"""`--predictions`: each scored row with its forecasts and features, as one Parquet file."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from mlgate.core.arrays import FloatArray
from mlgate.core.errors import GateError, wrap_errors
from mlgate.core.forecasts import Forecast, ForecastProblem
from mlgate.core.roles import Forecaster, Role
from mlgate.data.labels import WEIGHT_COLUMN
from mlgate.data.time_split import TimeSplit
from mlgate.engines.job import ScoringJob

_METADATA_KEY = b"mlgate.predictions"  # It identifies the files that may be overwritten.


def build_predictions_table(
    job: ScoringJob,
    labels: pa.Table,
    features: Mapping[Role, pa.Table],
    outcomes: Mapping[Forecaster, Forecast | ForecastProblem],
) -> pa.Table:
    """Join `labels`, the forecasts in `outcomes` and `features`, which all have the same rows.

    A duplicate column name gets underscores appended until it is unique.
    """
    label_columns = job.columns
    columns = [(name, labels[name]) for name in label_columns.keys]
    columns.append(
        (label_columns.time_column, _cast_times(labels[label_columns.time_column], job.spec.split))
    )
    columns.append((label_columns.target_column, labels[label_columns.target_column]))
    columns += _list_policy_columns(job, labels)
    for role in job.models:
        forecast = outcomes.get(role)
        if isinstance(forecast, Forecast):
            columns += [
                (name, pa.array(values, from_pandas=True))
                for name, values in _get_forecast_columns(job, role, forecast).items()
            ]
    feature_columns = {
        column: (name, table[column])
        for role, table in features.items()
        for name, column in job.models[role].selection.columns_by_name.items()
    }
    columns_by_name: dict[str, pa.ChunkedArray] = {}
    for name, values in (*columns, *feature_columns.values()):
        while name in columns_by_name:
            name += "_"
        columns_by_name[name] = values
    return pa.table(columns_by_name)


def _list_policy_columns(job: ScoringJob, labels: pa.Table) -> list[tuple[str, pa.ChunkedArray]]:
    """Return the weights, and the label columns that define groups, unless they are keys."""
    policy = job.spec.policy
    group_names = (name for rules in policy.grouped_rules.values() for name in rules.by)
    columns = {name: labels[name] for name in group_names if name in job.columns.extra_columns}
    if policy.weight_column:
        columns[policy.weight_column] = labels[WEIGHT_COLUMN]
    written_names = (*job.columns.keys, job.columns.time_column, job.columns.target_column)
    return [(name, values) for name, values in columns.items() if name not in written_names]


def _get_forecast_columns(job: ScoringJob, role: Role, forecast: Forecast) -> dict[str, FloatArray]:
    """Return the point forecast and each quantile or step, by output column name."""
    columns = {role.value: forecast.point}
    if forecast.quantiles is not None:
        names = (f"{role.value}_q{level:g}" for level in job.spec.policy.outputs.levels)
        columns |= zip(names, forecast.quantiles, strict=True)
    if forecast.steps is not None:
        for step_number, values in enumerate(forecast.steps, 1):
            columns[f"{role.value}_step_{step_number}"] = values
    return columns


def _cast_times(times: pa.ChunkedArray, split: TimeSplit) -> pa.ChunkedArray:
    """Return `times` in UTC if the label table has a time zone, and otherwise without a zone."""
    return times.cast(pa.int64()).cast(pa.timestamp("ns", "UTC" if split.label_zone else None))


class PredictionsWriter:
    """Buffers batches on disk until all have arrived, because their column types may differ."""

    def __init__(self, path: Path, scratch_directory: Path) -> None:
        self._path = path
        self._scratch_directory = scratch_directory
        self._batch_paths: list[Path] = []

    @classmethod
    def open(cls, path: Path, scratch_directory: Path) -> PredictionsWriter:
        """Validate `path`, delete an earlier run's predictions there, and return a writer."""
        if path.suffix.lower() != ".parquet":
            raise GateError(
                f"--predictions writes Parquet. Name a file such as {path.stem}.parquet."
            )
        if path.exists() and not is_predictions_file(path):
            raise GateError(f"{path} exists, and is not a predictions file. Name another file.")
        with wrap_errors(f"{path} cannot be written", "Name another file."):
            path.parent.mkdir(parents=True, exist_ok=True)
            # Otherwise a run that stops early would appear to have written the old file.
            path.unlink(missing_ok=True)
        return cls(path, scratch_directory)

    def add_rows(self, rows: pa.Table) -> None:
        """Buffer one batch of `rows` in the scratch directory."""
        batch_path = self._scratch_directory / f"predictions-{len(self._batch_paths)}.arrow"
        self._batch_paths.append(batch_path)
        with pa.ipc.new_stream(batch_path, rows.schema) as writer:
            writer.write_table(rows)

    def discard_rows(self) -> None:
        """Discard the buffered batches, before a job is retried."""
        self._batch_paths.clear()

    def write_file(self) -> None:
        """Write the buffered batches to the Parquet file atomically, if there are any."""
        if not self._batch_paths:
            return
        partial_path = self._path.with_name(f".{self._path.name}.partial")
        remedy = "Free some space, or name another file."
        with wrap_errors(f"{self._path} cannot be written", remedy):
            schemas = [reader.schema for reader in self._open_batches()]
            schema = pa.unify_schemas(schemas, promote_options="permissive")
            schema = schema.with_metadata({_METADATA_KEY: b""})
            try:
                with pq.ParquetWriter(partial_path, schema) as writer:
                    for reader in self._open_batches():
                        # Concatenation with an empty table promotes the batch to `schema`.
                        tables = [schema.empty_table(), reader.read_all()]
                        writer.write_table(pa.concat_tables(tables, promote_options="permissive"))
                partial_path.replace(self._path)
            finally:
                partial_path.unlink(missing_ok=True)

    def _open_batches(self) -> Iterator[pa.RecordBatchReader]:
        for batch_path in self._batch_paths:
            with pa.OSFile(str(batch_path)) as file:
                yield pa.ipc.open_stream(file)


def is_predictions_file(path: Path) -> bool:
    """Return whether `--predictions` wrote the file at `path`."""
    try:
        return _METADATA_KEY in (pq.read_schema(path).metadata or {})
    except OSError, pa.ArrowException:
        return False
