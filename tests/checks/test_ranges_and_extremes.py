"""Slice rules on numeric ranges, and limits on the predicted values."""

import pytest

from benchmarks.frame_gate import evaluate_frame
from mlgate import GateError
from tests.support.frames import create_panel, create_series, score_frame

FRAME = create_series([1, 2, 3, 4, 5], [-1, 2, 2, 8, 5]).assign(
    price=[-0.5, 10, 19.99, 20, None], area=["a / b", "a / b", "c", "c", "c"]
)


@pytest.mark.parametrize(
    ("by", "values", "row_counts"),
    [
        ("price", ["..10", "10..20", "20.."], [1, 2, 1]),
        ("price", ["-1 .. 1e1", "20", "(null)"], [1, 1, 1]),
        (["price", "area"], ["..20 / a / b", "15.. / c"], [2, 2]),
    ],
)
def test_slice_range_includes_start_and_excludes_end(by, values, row_counts):
    [result] = score_frame(FRAME, slices=[{"by": by, "values": values, "max_mae": 3}]).slices
    assert {slice_result.name: slice_result.rows for slice_result in result.worst} == dict(
        zip(values, row_counts, strict=True)
    )


def test_overlapping_or_empty_slice_ranges_raise():
    rule = {"by": "price", "values": ["..15", "10.."], "max_mae": 3}
    assert score_frame(FRAME, slices=[rule | {"together": True}]).slices[0].worst[0].rows == 4
    with pytest.raises(GateError, match="overlap"):
        score_frame(FRAME, slices=[rule])
    with pytest.raises(GateError, match=r"no test row has 20\.\.10"):
        score_frame(FRAME, slices=[rule | {"values": ["20..10"]}])


def test_prediction_limits_are_checked_but_not_reported_as_metrics():
    assert score_frame(FRAME, min_prediction=-1, max_prediction=8, max_mae=99).passed
    report = score_frame(FRAME, min_prediction=2, max_prediction=-3)
    assert [(check.id, check.value) for check in report.failures] == [
        ("min_prediction", -1),
        ("max_prediction", 8),
    ]
    assert not [name for name in report.metrics | report.undefined if "prediction" in name]


def test_prediction_limits_apply_to_quantiles_and_slices():
    outputs = {"quantiles": {0.1: "low", 0.5: "f"}}
    rule = {"by": "area", "min_prediction": 0}
    [result] = score_frame(FRAME.eval("low = f - 1"), outputs=outputs, slices=[rule]).slices
    assert [(slice_result.name, slice_result.value) for slice_result in result.worst] == [
        ("a / b", -2),
        ("c", 1),
    ]


def test_negative_forecasts_of_nonnegative_target_add_a_note():
    assert any("20% of forecasts are negative" in note for note in score_frame(FRAME).notes)
    assert not any("negative" in note for note in score_frame(FRAME.eval("y = y - 2")).notes)


def test_accuracy_raises_when_only_rule_is_a_prediction_limit():
    with pytest.raises(GateError, match="No rule checked the model's accuracy"):
        evaluate_frame(
            create_panel().assign(f=1.0), lambda rows: rows["f"], max_mae=None, min_prediction=0
        )


@pytest.mark.parametrize("dtype", ["float32", "float64", "str"])
def test_slice_range_bounds_match_decimal_values_in_any_dtype(dtype):
    frame = FRAME.assign(rate=[0.3, 0.7, 0.7, 0.8, 0.9]).astype({"rate": dtype})
    [result] = score_frame(
        frame, slices=[{"by": "rate", "values": ["0.7..0.8"], "max_mae": 3}]
    ).slices
    assert (result.worst[0].rows, result.worst[0].mean_actual) == (2, 2.5)
