"""Parsing a model's output into a forecast."""

import numpy as np
import pandas as pd
import pytest

from mlgate.config.output_columns import OutputColumns, OutputSpec
from mlgate.models.forecast_parsing import parse_forecast
from mlgate.models.host.output_conversion import convert_output


def parse_output(output, is_lenient=False, **outputs):
    return parse_forecast(
        convert_output(output, 2), OutputSpec(OutputColumns(**outputs), is_lenient)
    )


@pytest.mark.parametrize(
    "output",
    [
        [1, 2],
        np.array([[1], [2]], np.uint8),
        np.array([[[1.0]], [[2.0]]]),
        pd.DataFrame({"p": [2.0, 1.0]}, [1, 0]),
        pd.Series([1, 2], pd.to_datetime(["2024-02-01", "2024-01-01"]), "Int64"),
        {"output": np.array([1, 2], np.float32)},
        [{"id": "a", "value": 1}, {"id": "b", "value": 2}],
        pd.DataFrame({"ds": pd.date_range("2024", periods=2), "lo": 0, "yhat": [1, 2], "hi": 9}),
        {"p10": [0, 0], "p50": [1, 2], "p90": [5, 5]},
    ],
)
def test_forecast_is_parsed_from_any_container(output):
    assert parse_output(output).point.tolist() == [1.0, 2.0]


@pytest.mark.parametrize("point", ["b", 1])
def test_output_column_is_selected_by_name_or_index(point):
    assert parse_output({"a": [0, 0], "b": [1, 2]}, point=point).point.tolist() == [1, 2]


@pytest.mark.parametrize(
    "output",
    [
        None,
        1.0,
        [[1, 2], [3]],
        ["1", "2"],
        [True, False],
        [1j, 2],
        np.ones((2, 3)),
        np.ones((2, 3, 3)),
    ],
)
def test_unparsable_output_is_an_error_not_a_failure(output):
    assert parse_output(output).error.startswith("cannot be scored")


def test_missing_output_column_is_an_error_unless_lenient():
    assert (
        "called mid, which evaluation.outputs.point names"
        in parse_output([1, 2], point="mid").error
    )
    assert parse_output([1, 2], is_lenient=True, point="mid").point.tolist() == [1, 2]


@pytest.mark.parametrize("output", [[1], pd.Series([1, 2, 3]), np.ones((1, 2))])
def test_output_with_wrong_row_count_is_misshapen(output):
    assert parse_output(output).shape_error


@pytest.mark.parametrize(
    "output", [[1, None], pd.Series([1, None], dtype="Int64"), np.ma.array([1, 2], mask=[0, 1])]
)
def test_missing_output_value_counts_as_non_finite(output):
    assert parse_output(output).non_finite_count == 1
