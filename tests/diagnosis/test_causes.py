"""The diagnosis, on simulated tables with one fault each."""

import numpy as np
import pandas as pd
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.diagnosis import LENIENT_POLICY, has_false_alarm
from benchmarks.frame_gate import evaluate_frame, get_training_mask
from mlgate.report.render.html import render_html
from mlgate.report.render.markdown import render_markdown
from tests.support.diagnosis import FAULT_TIME, TEST_START, predict_true_mean, simulate_frame
from tests.support.frames import assert_same_report, create_series, score_frame


@pytest.fixture
def frame():
    return simulate_frame()


def run_diagnosis(frame, predict=predict_true_mean, **options):
    diagnosis = evaluate_frame(frame, predict, **LENIENT_POLICY | options).diagnosis
    assert diagnosis.skipped == []
    return diagnosis


def test_diagnosis_is_empty_without_a_fault(frame):
    trend = (frame["t"] - frame["t"].min()).dt.total_seconds()
    date_parts = {part: getattr(frame["t"].dt, part) for part in ("month", "dayofyear", "day")}
    diagnosis = run_diagnosis(frame.assign(trend=trend, **date_parts))
    assert (diagnosis.causes, diagnosis.step, diagnosis.segments) == ([], None, [])
    assert [feature.kind for feature in diagnosis.features] == [None] * 8


def test_valid_simulated_forecasts_have_no_false_positive():
    assert not any(map(has_false_alarm, range(8)))


def test_null_feature_is_reported_with_time_range_and_errors(frame):
    is_outage = frame["t"].between(FAULT_TIME - pd.Timedelta(days=3), FAULT_TIME, inclusive="left")
    frame.loc[is_outage, "a"] = np.nan
    diagnosis = run_diagnosis(frame)
    error = (frame["y"] - predict_true_mean(frame)).abs()
    assert (diagnosis.step.start[:16], diagnosis.step.until[:16]) == (
        "2024-02-13T00:00",
        "2024-02-15T23:00",
    )
    assert [feature.name for feature in diagnosis.step.also_changed] == ["a"]
    first_feature = diagnosis.features[0]
    is_unaffected = (frame["t"] >= TEST_START) & ~is_outage
    assert (first_feature.name, first_feature.kind, first_feature.nulls) == (
        "a",
        "nulls",
        pytest.approx(0.3),
    )
    assert (first_feature.affected_mae, first_feature.other_mae) == pytest.approx(
        (error[is_outage].mean(), error[is_unaffected].mean())
    )
    [cause] = diagnosis.causes
    assert cause.sentence.startswith("From 2024-02-13 to 2024-02-15 23:00, a is null in 100% of")


def test_unit_change_is_a_cause_only_if_it_affects_errors(frame):
    frame.loc[frame["t"] >= TEST_START, "b"] /= 10
    frame.loc[frame["t"] >= TEST_START, "idle"] *= 1000
    diagnosis = run_diagnosis(frame, inputs=["a", "b"])
    assert [feature.name for feature in diagnosis.features if feature.kind] == ["idle", "b"]
    assert diagnosis.causes[0].features == ["b"]
    assert "about 0.1 times" in diagnosis.causes[0].sentence
    assert ["idle"] not in [cause.features for cause in diagnosis.causes]


def test_unseen_category_is_reported_and_escaped(frame):
    is_new_category = (frame["t"] >= TEST_START) & (frame["id"] < 4)
    frame.loc[is_new_category, "kind"] = "<b>pop-up"
    frame.loc[is_new_category, "y"] = frame["y"] + 9
    report = evaluate_frame(frame, predict_true_mean, **LENIENT_POLICY)
    assert report.diagnosis.features[0].unseen == pytest.approx(0.2)
    assert "such as <b>pop-up, in 20% of rows" in report.diagnosis.causes[0].sentence
    assert "<b>pop" not in render_html(report) + render_markdown(report)


def test_level_shift_is_attributed_to_the_target(frame):
    frame.loc[frame["t"] >= FAULT_TIME, "y"] += 8
    diagnosis = run_diagnosis(frame)
    assert (diagnosis.causes[0].kind, diagnosis.step.start[:13], diagnosis.step.until) == (
        "target",
        "2024-02-16T00",
        None,
    )


@pytest.mark.parametrize(
    ("distort", "expected_kind", "message"),
    [
        (np.log1p, "scale", "taking expm1"),
        (np.sqrt, "scale", "squaring them"),
        (lambda forecast: forecast / 100, "scale", "multiplying by 100"),
        (lambda forecast: 0 * forecast + 7, "constant", "Every forecast is 7"),
        (lambda forecast: forecast + 3, "bias", "too high: subtracting 3"),
    ],
)
def test_common_prediction_mistakes_are_identified(frame, distort, expected_kind, message):
    cause = run_diagnosis(frame, lambda rows: distort(predict_true_mean(rows))).causes[0]
    assert cause.kind == expected_kind
    assert message in cause.sentence


@pytest.mark.parametrize(
    ("create_leaks", "leaked_features"),
    [
        (
            lambda rows: {"cash": rows["idle"] * 3, "card": rows["y"] - rows["idle"] * 3},
            {"cash", "card"},
        ),
        (lambda rows: {"cubed": rows["y"] ** 3}, {"cubed"}),
    ],
)
def test_leak_is_the_first_cause_unless_known_in_advance(frame, create_leaks, leaked_features):
    frame = frame.assign(**create_leaks(frame)).drop(columns="idle")
    [cause, *_] = run_diagnosis(frame, lambda rows: predict_true_mean(rows) + 3).causes
    assert (cause.kind, set(cause.features)) == ("leak", leaked_features)
    assert run_diagnosis(frame, known_in_advance=list(leaked_features)).causes == []


@pytest.mark.parametrize("champion_predict", [None, predict_true_mean])
def test_high_error_segment_is_reported_with_a_matching_slice_rule(frame, champion_predict):
    def predict_with_segment_error(rows):
        in_segment = (rows["idle"] >= 9) & (rows["kind"] == "mall")
        return predict_true_mean(rows) + 6 * in_segment * np.sin(99 * rows["a"])

    [segment] = run_diagnosis(
        frame, predict_with_segment_error, champion_predict=champion_predict
    ).segments
    assert (segment.features, segment.against) == (
        ["idle", "kind"],
        "champion" if champion_predict else "size",
    )
    assert segment.expected_mae == pytest.approx(0.8, abs=0.1)
    rule = {
        "slices": [yaml.safe_load(segment.rule)],
        "champion_predict": champion_predict,
        "tagged": True,
    }
    [slice_result] = evaluate_frame(frame, predict_with_segment_error, **rule).slices[0].worst
    assert (slice_result.status, slice_result.rows) == ("failed", segment.rows)
    assert slice_result.rows == pytest.approx(0.05 * (~get_training_mask(frame)).sum(), rel=0.15)
    assert evaluate_frame(frame, predict_true_mean, **rule).passed


def test_failure_summary_lists_at_most_three_causes_for_any_batching(frame):
    frame[["c", "d"]] = frame[["a", "b"]]
    frame.loc[frame["t"] >= FAULT_TIME, ["a", "b", "c", "d"]] *= 50
    report = evaluate_frame(frame, predict_true_mean, **LENIENT_POLICY)
    assert len(report.diagnosis.causes) > 3 == str(report).count("\n- ")
    assert "### Likely causes" in render_markdown(report)
    assert_same_report(
        report, evaluate_frame(frame, predict_true_mean, batch_count=3, **LENIENT_POLICY)
    )


def test_forecast_file_diagnosis_finds_change_point():
    actual = np.random.default_rng(0).normal(size=200) * np.repeat([1, 5], [150, 50])
    step = score_frame(create_series(actual, [0] * 200), max_mae=1).diagnosis.step
    assert (int(step.start), step.until) == (pytest.approx(150, abs=5), None)


def test_diagnosis_lists_skipped_features_of_wide_tables(frame):
    frame = frame[frame["id"] < 2]
    extra_features = pd.DataFrame(
        np.random.default_rng(0).normal(size=(len(frame), 120))
    ).add_prefix("x")
    diagnosis = evaluate_frame(
        frame.join(extra_features).assign(tags=[[1]] * len(frame)),
        predict_true_mean,
        **LENIENT_POLICY,
    ).diagnosis
    assert len(diagnosis.features) == 124
    assert [message.split(",")[0] for message in diagnosis.skipped] == [
        "Lists and times are not examined: tags.",
        "Of 125 features and keys",
    ]


EXTREME_VALUES = st.sampled_from(
    [
        [np.nan],
        [0.0],
        [0.0, 1.0],
        [np.inf, 1.0, np.nan],
        [1e300, -1e300],
        [1e-300, 0.0],
        [0.0] * 99 + [1.5],
    ]
)


@settings(max_examples=20)
@given(
    EXTREME_VALUES,
    EXTREME_VALUES,
    st.sampled_from([30, 110, 600]),
    st.sampled_from([0, 1]),
    st.sampled_from([str, bool, float]),
)
def test_diagnosis_handles_extreme_feature_values(
    training_values, test_values, hour_count, noise, dtype
):
    random = np.random.default_rng(0)
    times = pd.date_range("2024-01-01", periods=hour_count, freq="h")
    rows = pd.DataFrame(
        {"id": 1, "t": times, "a": random.uniform(0, 9, hour_count), "b": 1.0, "y": 0.0}
    )
    values = np.where(
        get_training_mask(rows),
        random.choice(training_values, hour_count),
        random.choice(test_values, hour_count),
    )
    rows = rows.assign(
        odd=pd.Series(values).astype(dtype),
        y=predict_true_mean(rows) + noise * random.normal(size=hour_count),
    )
    diagnosis = evaluate_frame(
        rows, predict_true_mean, known_in_advance=["a"], **LENIENT_POLICY
    ).diagnosis
    assert all(0 <= feature.effect <= 1 for feature in diagnosis.features)


def test_bias_implied_by_configured_quantile_is_not_a_cause(frame):
    assert (
        run_diagnosis(frame, lambda rows: predict_true_mean(rows) + 1.28, quantile=0.9).causes == []
    )


@pytest.mark.parametrize("last_step_error", [0, 50])
def test_multi_step_diagnosis_reports_only_the_faulty_horizon(frame, last_step_error):
    def predict_steps(rows):
        return np.column_stack(
            [
                rows["a"] + 0.3 * step * rows["b"] + last_step_error * (step == 19)
                for step in range(20)
            ]
        )

    frame = frame.assign(
        a=frame["a"] / 1000, y=frame["y"] - predict_true_mean(frame), b=np.sin(99 * frame["b"])
    )
    diagnosis = run_diagnosis(frame, predict_steps, outputs={"steps": list(range(20))}, horizon=1)
    assert [cause.sentence[:13] for cause in diagnosis.causes] == ["At horizon 20"] * bool(
        last_step_error
    )
