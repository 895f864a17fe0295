"""Each cell of the decision table, on simulated frames."""

import pytest

from benchmarks.frame_gate import evaluate_frame, get_training_mask
from tests.support.guards import (
    FEATURES,
    get_guard_error,
    get_outcome,
    list_findings,
    predict_naive,
)


def nullify_last_hour(frame, name):
    """Set the feature `name` to null in 2.5% of the test rows."""
    return frame.assign(**{name: frame[name].mask(frame["t"] == frame["t"].max())})


def zero_most_series(frame, name):
    """Set the feature `name` to 0 for the last 30 of 40 test hours, in all series but one."""
    return frame.assign(
        **{name: frame[name].mask(frame.eval("t > '2024-01-08 01:00' & id > 0"), 0)}
    )


def nullify_test_period(frame, name):
    return frame.assign(**{name: frame[name].where(get_training_mask(frame))})


GAPS = {
    nullify_last_hour: "feature_gaps",
    zero_most_series: "feature_gaps",
    nullify_test_period: "feature_outage",
}


def create_model(name, bias=0):
    return lambda rows: rows[name].fillna(-200) + bias


@pytest.mark.parametrize("inject_gap", GAPS)
def test_candidate_that_looks_worse(hourly_frame, inject_gap):
    frame = inject_gap(hourly_frame, "lag_1")
    assert get_outcome(hourly_frame, create_model("lag_1"), max_mae=3) == "passed"
    message = get_guard_error(frame, create_model("lag_1"), max_mae=3)
    assert message.startswith(f"{GAPS[inject_gap]}: The version would fail, but")
    assert get_outcome(frame, create_model("lag_1", bias=900), max_mae=3) == "failed"
    report = evaluate_frame(frame, create_model("lag_1"))
    assert (report.verdict, list_findings(report)) == ("passed", [("candidate", GAPS[inject_gap])])


def test_gap_that_causes_invalid_predictions_is_not_blamed_on_the_model(hourly_frame):
    frame = nullify_last_hour(hourly_frame, "lag_1")
    assert get_outcome(frame, lambda rows: rows["lag_1"]) == "feature_gaps"
    limit = {"view": 0.05}
    assert get_outcome(frame, lambda rows: rows["lag_1"], max_missing_features=limit) == "failed"


@pytest.mark.parametrize("inject_gap", GAPS)
def test_champion_that_looks_worse(hourly_frame, inject_gap):
    frame = inject_gap(hourly_frame, "lag_1")
    options = {"inputs": ["lag_2"], "champion_inputs": ["lag_1"], "tagged": True, "champion": {}}
    options["champion_predict"] = create_model("lag_1")
    assert get_outcome(hourly_frame, create_model("lag_2", bias=2), **options) == "failed"
    message = get_guard_error(frame, create_model("lag_2", bias=2), **options)
    assert message.startswith(f"{GAPS[inject_gap]}: The version would beat the champion, version 1")
    assert get_outcome(frame, create_model("lag_2", bias=900), **options) == "failed"
    options["champion_predict"] = create_model("lag_1", bias=900)
    assert get_outcome(frame, create_model("lag_2"), **options) == "passed"


def test_champion_that_looks_better(hourly_frame):
    frame = hourly_frame.assign(old__demand=hourly_frame["y"])
    options = {"inputs": FEATURES, "champion_inputs": ["old__demand"], "tagged": True}
    options |= {"champion_predict": create_model("old__demand"), "champion": {}}
    assert get_guard_error(frame, **options).startswith(
        "target_copy: The version loses to the champion, version 1, whose test is not fair. The "
        "feature demand equals the target"
    )
    assert get_outcome(frame, max_mae=0.1, **options) == "failed"
    options["champion_predict"] = create_model("old__demand", bias=9)
    report = evaluate_frame(frame, predict_naive, **options)
    assert (report.verdict, list_findings(report)) == ("passed", [("champion", "target_copy")])


@pytest.mark.parametrize(
    ("untagged", "bias", "outcome"),
    [
        ("tagged", 0, "champion"),
        ("tagged", 9, "failed"),
        ("champion_tagged", 0, "passed"),
        ("champion_tagged", 9, "champion"),
    ],
)
def test_untagged_version_cannot_win_a_champion_rule(hourly_frame, untagged, bias, outcome):
    options = {"tagged": True, untagged: False, "champion": {}}
    options["champion_predict"] = create_model("lag_1", bias=3)
    assert get_outcome(hourly_frame, create_model("lag_1", bias), **options) == outcome


def test_failure_that_limits_no_error_stands_if_it_recurs_on_unaffected_rows(hourly_frame):
    is_late = hourly_frame["t"].rank(method="dense", ascending=False) <= 4  # 10% of the test rows.
    frame = hourly_frame.assign(lag_1=hourly_frame["lag_1"].mask(is_late))
    policy = {"max_mae": None, "max_rmse": 1e6, "min_prediction": -100}
    assert get_outcome(hourly_frame, create_model("lag_1"), **policy) == "passed"
    assert get_outcome(frame, create_model("lag_1"), **policy) == "feature_outage"
    assert get_outcome(frame, create_model("lag_1", bias=-900), **policy) == "failed"
