"""`evaluation.weight_column`, against scikit-learn and by its properties."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from mlgate import GateError
from tests.support.frames import create_panel, get_baseline, score_frame

SETTINGS = {
    "quantile": 0.7,
    "cost": {"over": 1, "under": 3},
    "losses": {"short": lambda actual, forecast: actual > forecast},
    "outputs": {"quantiles": {0.1: "lo", 0.9: "hi"}},
}
SCALED_METRICS = ("mase", "rmsse", "msis")


def create_weighted_panel(seed=0):
    frame = create_panel(seed).eval("lo = f - 2").eval("hi = f + 3")
    return frame.assign(w=np.random.default_rng(seed).choice([0, 0.5, 1, 7], len(frame)))


def test_metrics_baselines_and_slices_equal_scikit_learn():
    frame = create_weighted_panel()
    report = score_frame(frame, weight="w", slices={"by": "id", "max_mae": 99}, **SETTINGS)
    test = frame.assign(naive=frame.groupby("id")["y"].shift()).dropna()
    arguments = {"y_true": test["y"], "y_pred": test["f"], "sample_weight": test["w"]}
    error = test["y"] - test["f"]
    expected = {
        "mae": metrics.mean_absolute_error(**arguments),
        "rmse": metrics.root_mean_squared_error(**arguments),
        "r2": metrics.r2_score(**arguments),
        "mape": metrics.mean_absolute_percentage_error(**arguments),
        "pinball": metrics.mean_pinball_loss(**arguments, alpha=0.7),
        "max_error": metrics.max_error(test["y"], test["f"]),
        "bias": np.average(error, weights=test["w"]),
        "wape": error.abs() @ test["w"] / (test["y"] @ test["w"]),
        "cost": np.where(error > 0, 3 * error, -error) @ test["w"],
        "short": np.average(error > 0, weights=test["w"]),
        "coverage": np.average(test["y"].between(test["lo"], test["hi"]), weights=test["w"]),
    }
    assert {name: report.metrics[name] for name in expected} == pytest.approx(expected, rel=1e-9)
    assert (report.rows.scored, report.slices[0].worst[0].rows) == (80, 20)

    def compute_mae(rows, column="f"):
        return metrics.mean_absolute_error(rows["y"], rows[column], sample_weight=rows["w"])

    naive_mae = get_baseline(report, "naive").metrics["mae"]
    assert naive_mae == pytest.approx(compute_mae(test, "naive"), rel=1e-9)
    slice_values = {score.name: score.value for score in report.slices[0].worst}
    assert slice_values == pytest.approx({id: compute_mae(rows) for id, rows in test.groupby("id")})


def test_scaled_metrics_weight_each_series_by_its_total_weight():
    frame = create_weighted_panel().drop(index=range(50, 60))
    scores = []
    for _, rows in frame.groupby("id"):
        scale = rows["y"][rows["f"].isna()].diff()
        test = rows.dropna()
        arguments = {"y_true": test["y"], "y_pred": test["f"], "sample_weight": test["w"]}
        mase = metrics.mean_absolute_error(**arguments) / scale.abs().mean()
        rmsse = np.sqrt(metrics.mean_squared_error(**arguments) / (scale**2).mean())
        scores.append((test["w"].sum(), mase, rmsse))
    weights, *values = np.array(scores).T
    report = score_frame(frame, weight="w", season=1)
    expected = np.average(values, axis=1, weights=weights)
    assert [report.metrics["mase"], report.metrics["rmsse"]] == pytest.approx(expected, rel=1e-9)


@settings(max_examples=6)
@given(st.integers(0, 1000), st.sampled_from([1, 0.001, 250]))
def test_equal_weights_change_only_the_unit_of_the_cost(seed, weight):
    frame = create_weighted_panel(seed).assign(w=weight)
    plain = score_frame(frame, details=False, **SETTINGS).metrics
    weighted = score_frame(frame, weight="w", details=False, **SETTINGS).metrics
    assert weighted == pytest.approx(plain | {"cost": weight * plain["cost"]}, rel=1e-9)


@settings(max_examples=6)
@given(st.integers(0, 1000), st.lists(st.integers(40, 59), min_size=1, unique=True))
def test_weight_of_two_equals_a_repeated_row(seed, indices):
    frame = create_weighted_panel(seed).drop(columns="w")
    repeated = score_frame(pd.concat([frame, frame.loc[indices]]), details=False, **SETTINGS)
    frame["w"] = 1 + frame.index.isin(indices)
    weighted = score_frame(frame, weight="w", details=False, **SETTINGS)
    for name in repeated.metrics.keys() - SCALED_METRICS:
        assert weighted.metrics[name] == pytest.approx(repeated.metrics[name], rel=1e-9), name


@pytest.mark.parametrize(
    ("weight", "rows", "message"),
    [
        (-1, [45], "w is -1 for s0 at 2024-02-15"),
        (np.nan, [45], "w is empty for s0 at 2024-02-15"),
        (np.inf, [45], "w is inf for s0"),
        (0, slice(None), "w is zero in every scored row"),
    ],
)
def test_invalid_weights_raise(weight, rows, message):
    frame = create_weighted_panel()
    frame.loc[rows, "w"] = weight
    with pytest.raises(GateError, match=message):
        score_frame(frame, weight="w")


def test_rows_slices_and_times_with_no_weight_do_not_count():
    frame = create_weighted_panel().assign(w=1.0)
    frame.loc[frame["f"].isna(), "w"] = np.nan
    frame.loc[(frame["id"] == "s3") | (frame["t"] == "2024-02-15"), ["w", "y"]] = 0
    report = score_frame(frame, weight="w", slices={"by": "id", "max_mape": "900%"})
    assert report.slices[0].not_judged == {"with no weight": 1}
    assert len(report.timeline.times) == 19
    assert "NaN" not in report.to_json()


def test_digest_covers_the_weights():
    frame = create_weighted_panel()
    digests = {
        score_frame(frame.assign(w=frame["w"] * factor), weight=name).provenance.data_digest
        for name, factor in ((None, 1), (None, 2), ("w", 1), ("w", 2))
    }
    assert len(digests) == 3
