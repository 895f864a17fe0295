"""Parsing a model's output columns into a `Forecast`."""

from collections.abc import Sequence
from itertools import takewhile

import numpy as np
import pyarrow as pa

from mlgate.config.output_columns import OutputSpec
from mlgate.core.arrays import FloatArray
from mlgate.core.errors import GateError, format_list
from mlgate.core.forecasts import Forecast, ForecastProblem, validate_forecast
from mlgate.models.host.arrow_bytes import deserialize_table
from mlgate.models.host.output_conversion import MisshapenOutput, PredictReply, UnreadableOutput

# The conventional names of a point forecast's column, in order of precedence.
_DEFAULT_POINT_COLUMNS = (
    *("yhat", "prediction", "predictions", "forecast", "y_pred", "y_hat", "pred", "point"),
    *("predicted_mean", "mean", "median", "p50", "q50", "0.5"),
)


def parse_forecast(reply: PredictReply, output_spec: OutputSpec) -> Forecast | ForecastProblem:
    """Return the forecast in `reply`, which is from `host.output_conversion.convert_output`.

    Output that mlgate cannot read is reported as an error, and not as a failure of the model.
    """
    if isinstance(reply, MisshapenOutput):
        return ForecastProblem(shape_error=reply.description)
    if isinstance(reply, UnreadableOutput):
        return ForecastProblem(
            f"cannot be scored: {reply.description}. Have it return an array or a frame with a "
            "row for each input row."
        )
    try:
        table = deserialize_table(reply.data)
        if reply.classifier_name:
            _require_selected_probability(table, output_spec, reply.classifier_name)
        return validate_forecast(_build_forecast(table, output_spec))
    except GateError as error:
        return ForecastProblem(f"cannot be scored: {error}")


def _require_selected_probability(
    table: pa.Table, output_spec: OutputSpec, classifier_name: str
) -> None:
    point_column = output_spec.outputs.point
    if point_column is None or _find_column_index(table, point_column) is None:
        raise GateError(
            f"it is a classifier ({classifier_name}), and mlgate gates regressions and forecasts. "
            "To score one of its probabilities against a target of 0 and 1, set "
            f"evaluation.outputs.point to one of: {format_list(table.column_names)}."
        )


def _build_forecast(table: pa.Table, output_spec: OutputSpec) -> Forecast:
    outputs = output_spec.outputs
    numeric_names = [field.name for field in table.schema if not pa.types.is_null(field.type)]

    def read_columns(names: Sequence[str], setting: str) -> FloatArray | None:
        """Return shape (names, rows), or None if `names` is empty or may be missing and is."""
        indices = [_find_column_index(table, name) for name in names]
        missing_names = [name for name, index in zip(names, indices, strict=True) if index is None]
        if missing_names and not output_spec.is_lenient:
            raise GateError(
                f"it returns no column of numbers called {missing_names[0]}, which "
                f"evaluation.outputs.{setting} names. Choose from: {format_list(numeric_names)}."
            )
        if missing_names or not names:
            return None
        return np.array([table[index].to_numpy() for index in indices])

    quantiles = read_columns(list((outputs.quantiles or {}).values()), "quantiles")
    step_names = outputs.steps or []
    if output_spec.is_lenient:  # A champion may have a shorter horizon.
        step_names = list(
            takewhile(lambda name: _find_column_index(table, name) is not None, step_names)
        )
    steps = read_columns(step_names, "steps")
    point = read_columns([outputs.point_column] if outputs.point_column else [], "point")
    if point is None:
        point = read_columns([_choose_default_point_column(numeric_names)], "point")
    assert point is not None
    return Forecast(point[0], quantiles, steps)


def _find_column_index(table: pa.Table, name: str) -> int | None:
    """Return the index of the numeric column that has the name, or else the position, `name`."""
    names = table.column_names
    if name in names:
        index = names.index(name)
    elif name.isdecimal() and int(name) < len(names):
        index = int(name)
    else:
        return None
    return None if pa.types.is_null(table[index].type) else index


def _choose_default_point_column(names: Sequence[str]) -> str:
    if len(names) == 1:
        return names[0]
    names_by_lowercase = {name.lower(): name for name in names}
    for default_name in _DEFAULT_POINT_COLUMNS:
        if default_name in names_by_lowercase:
            return names_by_lowercase[default_name]
    raise GateError(
        f"it returns the columns {format_list(names)}, and none has a conventional name for a "
        "forecast. Name the one to score in evaluation.outputs.point."
    )
