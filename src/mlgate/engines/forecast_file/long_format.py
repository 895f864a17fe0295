"""Reshaping a file that has a row for each model, quantile level or revision."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mlgate.config.output_columns import OutputColumns
from mlgate.core.arrays import BoolArray, FloatArray, IntArray
from mlgate.core.errors import GateError, format_list, suggest_name
from mlgate.core.grouping import Groups, compute_dense_rank
from mlgate.data.revisions import REVISION_COLUMN, mark_latest_revisions
from mlgate.engines.forecast_file.parsed_file import (
    FILE_CUTOFF_COLUMN,
    FILE_LEVEL_COLUMN,
    FILE_MODEL_COLUMN,
    FILE_TIME_COLUMN,
    ForecastFile,
)

_LABEL_KEYS = (FILE_TIME_COLUMN, FILE_CUTOFF_COLUMN)
_FORECAST_KEYS = (*_LABEL_KEYS, FILE_MODEL_COLUMN, FILE_LEVEL_COLUMN)


def reshape_long_file(file: ForecastFile, outputs: OutputColumns) -> ForecastFile:
    """Return `file` with the latest revisions only, and a column for each model and level."""
    if file.columns.revision:
        file = _select_latest_revisions(file)
    if file.columns.model or file.columns.quantile:
        file = _pivot_forecasts(file, outputs)
    return file


def _select_latest_revisions(file: ForecastFile) -> ForecastFile:
    """Keep each forecast's latest row, with the latest actual of its series and time.

    A revision that has no forecast revises only the actual.
    """
    table = file.table
    revisions = table[REVISION_COLUMN].to_numpy()
    actual = table[file.columns.actual].to_numpy()
    label_codes = file.encode_rows([FILE_TIME_COLUMN])
    is_latest = mark_latest_revisions(label_codes, revisions)
    latest_actuals = pd.Series(np.where(is_latest, actual, np.nan)).groupby(label_codes)
    actual = np.where(is_latest, actual, latest_actuals.transform("mean"))

    # The rank puts every row that has a forecast after every row that has none.
    ranks = np.unique(revisions, return_inverse=True)[1] + len(table) * _mark_forecast_rows(file)
    is_kept = mark_latest_revisions(file.encode_rows(_FORECAST_KEYS), ranks.astype(float))
    table = table.drop_columns([REVISION_COLUMN, file.columns.actual])
    return replace(file, table=table.append_column(file.columns.actual, [actual]).filter(is_kept))


def _pivot_forecasts(file: ForecastFile, outputs: OutputColumns) -> ForecastFile:
    """Return one row for each series, time and cutoff, with its forecasts in columns."""
    table = file.table
    columns = file.columns
    row_codes = _encode_output_rows(file)
    row_count = int(row_codes.max()) + 1
    model_masks = _get_model_masks(file)

    # The other columns, which slices may use, come from the candidate's rows where it has them.
    representative_rows = np.empty(row_count, np.int64)
    representative_rows[row_codes] = np.arange(len(table))
    candidate_rows = np.flatnonzero(next(iter(model_masks.values())))
    representative_rows[row_codes[candidate_rows]] = candidate_rows
    pivoted_names = {columns.actual, *columns.forecast_names, FILE_MODEL_COLUMN, FILE_LEVEL_COLUMN}
    arrays = {
        name: table[name].take(representative_rows)
        for name in table.column_names
        if name not in pivoted_names
    }
    arrays[columns.actual] = _merge_actuals(file, row_codes)

    def add_column(name: str, source_name: str, mask: BoolArray) -> str:
        if name in arrays:
            raise GateError(f"{file.name} has both a model and a column named {name}. Rename one.")
        arrays[name] = np.full(row_count, np.nan)
        arrays[name][row_codes[mask]] = table[source_name].to_numpy()[mask]
        return name

    predictions: list[str] = []
    output_columns = {}
    level_masks = _get_level_masks(file, outputs) if columns.quantile else []
    for model_name, is_model in model_masks.items():
        for source_name in columns.predictions:
            # The values of an output are a column of the file, in the rows of a mask.
            if columns.quantile:
                is_point = is_model & _get_point_mask(file, source_name, is_model, level_masks)
                sources = [(source_name, is_model & is_level) for is_level in level_masks]
            else:
                is_point = is_model
                sources = [(name, is_model) for name in columns.output_columns.get(source_name, ())]
            name = model_name or source_name
            predictions.append(add_column(name, source_name, is_point))
            output_names = [
                add_column(f"mlgate:{name}:{index}", *source)
                for index, source in enumerate(sources)
            ]
            # A model that has only point forecasts is still ranked on those.
            has_outputs = any(not np.isnan(arrays[output]).all() for output in output_names)
            if has_outputs or len(predictions) == 1:
                output_columns[name] = output_names
    if columns.quantile and np.isnan(arrays[predictions[0]]).all():
        raise GateError(
            f"{file.name} has no point forecast of {predictions[0]}. Add rows whose "
            f"{columns.quantile} is 0.5, or rows in which it is empty."
        )
    columns = replace(columns, predictions=predictions, output_columns=output_columns)
    return replace(file, columns=columns, table=pa.table(arrays))


def _encode_output_rows(file: ForecastFile) -> IntArray:
    """Return each row's index in the pivoted table.

    Rows that repeat within a model and level stay separate, and are matched in order of actual.
    """
    actual = pd.Series(file.table[file.columns.actual].to_numpy())
    ranks = actual.groupby(file.encode_rows(_FORECAST_KEYS)).rank("first", na_option="bottom")
    occurrences = ranks.to_numpy(np.int64)
    label_codes = file.encode_rows(_LABEL_KEYS)
    return compute_dense_rank(label_codes * occurrences.max() + occurrences)[0]


def _merge_actuals(file: ForecastFile, row_codes: IntArray) -> FloatArray:
    """Return the actual of each pivoted row. Raise `GateError` if its source rows disagree."""
    groups = Groups(row_codes)
    actual = file.table[file.columns.actual].to_numpy()
    is_missing = np.isnan(actual)
    highest = groups.max(np.where(is_missing, -np.inf, actual))
    lowest = -groups.max(np.where(is_missing, -np.inf, -actual))
    has_actual = np.isfinite(highest)
    # The tolerance allows for a model's pipeline that stored the actuals as float32.
    conflicts = np.flatnonzero(has_actual & ~np.isclose(lowest, highest, rtol=1e-6, atol=0))
    if len(conflicts):
        names = " and ".join(filter(None, (file.columns.model, file.columns.quantile)))
        raise GateError(
            f"{file.name}: rows that differ only in {names} have different values of "
            f"{file.columns.actual}, such as {lowest[conflicts[0]]:g} and "
            f"{highest[conflicts[0]]:g}. Give them one actual or, if they are different series, "
            "name their column with --series instead.",
            check="repeated_rows",
        )
    return np.where(has_actual, highest, np.nan)


def _mark_forecast_rows(file: ForecastFile) -> BoolArray:
    """Return which rows have a value in the first prediction column."""
    return ~np.isnan(file.table[file.columns.predictions[0]].to_numpy())


def _get_model_masks(file: ForecastFile) -> dict[str | None, BoolArray]:
    """Return the rows of each model that has a forecast, by name, with the candidate first.

    A file with no model column has one entry, under None.
    """
    columns = file.columns
    if not columns.model:
        return {None: np.ones(len(file.table), bool)}
    models = file.table[FILE_MODEL_COLUMN]
    names: Sequence[str] = pc.unique(models.filter(_mark_forecast_rows(file))).to_pylist()
    if not names:
        raise GateError(f"{file.name} has no forecasts. Check the prediction column.")
    if None in names:
        raise GateError(
            f"{file.name}: {columns.model} is empty in some rows that have a forecast. Name their "
            "model, or remove them."
        )
    candidate = columns.candidate_model or names[0]
    if candidate not in names:
        raise GateError(
            f"{file.name} has no forecast whose {columns.model} is {candidate}. "
            f"{suggest_name(candidate, names)}"
        )
    return {
        name: pc.equal(models, name).fill_null(False).to_numpy()
        for name in dict.fromkeys([candidate, *names])
    }


def _get_level_masks(file: ForecastFile, outputs: OutputColumns) -> list[BoolArray]:
    """Return the rows of each of `outputs.levels`."""
    levels = file.table[FILE_LEVEL_COLUMN].to_numpy()
    masks = {level: np.isclose(levels, level, rtol=0, atol=1e-6) for level in outputs.levels}
    absent_levels = [f"{level:g}" for level, mask in masks.items() if not mask.any()]
    if absent_levels:
        raise GateError(
            f"{file.name}: {file.columns.quantile} lacks {format_list(absent_levels)}, which "
            "evaluation.outputs.quantiles lists. Add those forecasts to the file."
        )
    return list(masks.values())


def _get_point_mask(
    file: ForecastFile, source_name: str, is_model: BoolArray, level_masks: list[BoolArray]
) -> BoolArray:
    """Return the rows of a model's median, or else with no level, or else of the only level."""
    levels = file.table[FILE_LEVEL_COLUMN].to_numpy()
    has_forecast = is_model & ~np.isnan(file.table[source_name].to_numpy())
    masks = [levels == 0.5, np.isnan(levels), *(level_masks if len(level_masks) == 1 else ())]
    return next((mask for mask in masks if (mask & has_forecast).any()), masks[0])
