"""`mlgate.score` on files whose rows repeat a series and time: models, quantiles and revisions."""

import json
import re
import subprocess

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import mean_pinball_loss

import mlgate
from mlgate import GateError
from tests.support.frames import assert_same_report, create_panel, score_frame
from tests.support.project import MLGATE

LEVELS = {0.1: "low", 0.5: "f", 0.9: "high"}


@pytest.fixture
def wide():
    frame = create_panel(series_count=2, step_count=30, test_step_count=10)
    return frame.assign(low=frame["f"] - 2, high=frame["f"] + 3, g=frame["f"] * 1.3)


def stack(wide, column, frames):
    """Concatenate `frames`, with their keys in `column`. History rows occur in each of them."""
    parts = [
        wide[["id", "t", "y", "f"]].assign(**{column: key}, **values) for key, values in frames
    ]
    return pd.concat(parts, ignore_index=True)


def stack_models(wide, column="method"):
    return stack(wide, column, [("f", {}), ("g", {"f": wide["g"]})])


def stack_quantiles(wide, column="q", levels=tuple(LEVELS)):
    values = [{"f": wide[name]} for name in LEVELS.values()]
    return stack(wide, column, zip(levels, values, strict=True))


def stack_revisions(wide, column, first, latest):
    first_rows = wide.assign(y=wide["y"] * 0.8, **{column: first})
    rows = pd.concat([wide.assign(**{column: latest}), first_rows], ignore_index=True)
    return rows[["id", "t", "y", "f", column]]


def compute_mae(wide, prediction="f"):
    return pytest.approx((wide["y"] - wide[prediction]).abs().mean())


def follow_advice(frame, path, **options):
    """Score `frame` as a CSV file. Return the options that its error names, and their report."""
    frame.to_csv(path, index=False)
    with pytest.raises(GateError) as error:
        mlgate.score(path, "y", "f", time="t", **options)
    assert error.value.check == "repeated_rows"
    advice = re.findall(r"--([\w-]+) (\w+)", str(error.value))
    options |= {flag.replace("-", "_"): column for flag, column in advice}
    report = mlgate.score(path, "y", "f", time="t", **options)
    return [f"--{flag} {column}" for flag, column in advice], report.model_dump()


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (stack_models, ["--model-column method"]),
        (lambda wide: stack_models(wide).assign(row=range(120)), ["--model-column method"]),
        (stack_quantiles, ["--quantile-column q"]),
        (
            lambda wide: stack_quantiles(wide, "kind", ["P10", "P50", "P90"]),
            ["--quantile-column kind"],
        ),
        (lambda wide: stack_quantiles(wide, "level", [10, 50, 90]), ["--quantile-column level"]),
        (lambda wide: stack_revisions(wide, "rev", 9, 10), ["--revision-column rev"]),
        (
            lambda wide: stack_revisions(
                wide, "loaded", wide["t"] + pd.Timedelta(days=1), wide["t"] + pd.Timedelta(days=7)
            ),
            ["--revision-column loaded"],
        ),
        (
            lambda wide: pd.concat(
                [
                    stack_quantiles(wide).assign(method="f"),
                    stack_quantiles(wide).assign(method="g").eval("f = f + 9"),
                ]
            ),
            ["--model-column method", "--quantile-column q"],
        ),
    ],
)
def test_following_the_error_gives_the_right_score(wide, tmp_path, build, expected):
    options, report = follow_advice(build(wide), tmp_path / "long.csv", series="id")
    assert (options, report["metrics"]["mae"]) == (expected, compute_mae(wide))
    assert (report["rows"]["scored"], report["rows"]["repeated"]) == (20, 0)


@pytest.mark.parametrize("ids", [{"s0": "north", "s1": "south"}, {"s0": 1, "s1": 2}])
def test_error_names_a_missing_series_column_and_not_its_measurements(wide, tmp_path, ids):
    frame = wide.assign(area=wide["id"].map({"s0": 0.5, "s1": 7.5}), id=wide["id"].map(ids))
    options, report = follow_advice(frame[["area", *wide]], tmp_path / "shops.csv")
    assert options == ["--series id"]
    assert report["metrics"]["mase"] == pytest.approx(score_frame(wide).metrics["mase"])


def test_error_names_a_series_column_together_with_a_model_column(wide, tmp_path):
    options, report = follow_advice(stack_models(wide), tmp_path / "long.csv")
    assert sorted(options) == ["--model-column method", "--series id"]
    assert report["metrics"]["mae"] == compute_mae(wide)


def test_error_names_the_cutoffs_of_overlapping_windows(wide, tmp_path):
    rows = wide.dropna()[["id", "t", "y", "f"]]
    leads = [rows.assign(made=rows["t"] - pd.Timedelta(days=n), f=rows["f"] + n) for n in (1, 2)]
    options, report = follow_advice(pd.concat(leads), tmp_path / "cv.csv", series="id")
    assert (options, len(report["by_horizon"])) == (["--cutoff made"], 2)


def test_horizons_are_not_taken_for_models(wide):
    with pytest.raises(GateError, match="add a column named cutoff"):
        score_frame(stack(wide, "lead", [(1, {}), (2, {"f": wide["g"]})]))


def test_error_for_a_frame_names_the_python_parameter(wide):
    with pytest.raises(GateError, match='pass model_column="method"') as error:
        score_frame(stack_models(wide))
    assert error.value.check == "repeated_rows"


@settings(max_examples=15)
@given(st.integers(0, 1000), st.sampled_from([0.3, 2, 12]))
def test_transactions_are_scored_and_counted(seed, mean_extra_count):
    random = np.random.default_rng(seed)
    days = create_panel(series_count=2, step_count=40, test_step_count=20)
    frame = days.loc[days.index.repeat(1 + random.poisson(mean_extra_count, len(days)))]
    size = len(frame)
    frame = frame.assign(
        y=random.gamma(4, 5, size),
        receipt=[f"r{index}" for index in range(size)],
        n=frame.groupby(level=0).cumcount().to_numpy() + 1,
        customer=random.integers(0, 200, size),
        payment=random.choice(["card", "cash", "app"], size),
        quantity=random.integers(1, 9, size),
        price=random.uniform(0, 1, size).round(2),
        paid_at=frame["t"] + pd.to_timedelta(random.integers(0, 86_400, size), "s"),
        delivery=frame["t"] + pd.to_timedelta(random.integers(1, 9, size), "D"),
        app_version=random.integers(1, 300, size),
        rev=random.gamma(4, 5, size),
        items=[[1, 2]] * size,
        mixed=([1, "a"] * size)[:size],
    )
    report = score_frame(frame)
    assert report.metrics["mae"] == compute_mae(frame)
    assert report.rows.repeated == frame.dropna().duplicated(["id", "t"], keep=False).sum()


@pytest.mark.parametrize("has_one_history", [False, True])
def test_models_in_rows_are_ranked_as_columns_are(wide, has_one_history):
    long = stack_models(wide)
    if has_one_history:
        long = pd.concat([wide[wide["f"].isna()][["id", "t", "y"]], long.dropna()])
    report = score_frame(long, model_column="method", model="g", max_mae=1)
    assert_same_report(score_frame(wide, ["g", "f"], max_mae=1), report)
    default = score_frame(long, model_column="method")
    assert (default.model.name, default.metrics["mae"]) == ("f", compute_mae(wide))
    assert "the first method in the table" in default.notes[-1]


def test_command_takes_models_quantiles_and_revisions_together(wide, tmp_path):
    quantiles = stack_quantiles(wide)
    models = pd.concat(
        [quantiles.assign(method="g", f=quantiles["f"] + 9), quantiles.assign(method="f")]
    )
    pd.concat([models.assign(rev=2), models.assign(rev=1, y=0)]).to_csv(tmp_path / "long.csv")
    options = (
        "--actual y --prediction f --time t --series id --format json --model-column method "
        "--model f --quantile-column q --revision-column rev"
    )
    output = subprocess.check_output([MLGATE, "score", tmp_path / "long.csv", *options.split()])
    expected = score_frame(wide, outputs={"quantiles": LEVELS})
    assert json.loads(output)["metrics"] == pytest.approx(expected.metrics)


def test_model_that_omits_a_row_fails(wide):
    long = stack_models(wide).drop(index=25)
    assert score_frame(long, model_column="method", max_mae=99).failures[0].id == "predictions"


def test_repeats_within_a_model_are_kept(wide):
    long = stack_models(pd.concat([wide, wide.assign(y=wide["y"] + 1)], ignore_index=True))
    report = score_frame(long.sample(frac=1, random_state=0), model_column="method", model="f")
    assert (report.rows.scored, report.rows.repeated) == (40, 40)


def test_quantiles_in_rows_need_no_outputs_setting(wide):
    report = score_frame(stack_quantiles(wide), quantile_column="q", max_wql=1)
    expected = score_frame(wide, outputs={"quantiles": LEVELS}).metrics
    assert (report.verdict, report.metrics) == ("passed", pytest.approx(expected))
    rows = wide.dropna()
    losses = [mean_pinball_loss(rows["y"], rows[name], alpha=q) for q, name in LEVELS.items()]
    assert report.metrics["wql"] == pytest.approx(2 * np.mean(losses) / rows["y"].mean())


def test_configured_levels_select_rows_and_rows_with_no_level_are_the_point(wide):
    long = stack_quantiles(wide, levels=[0.1, None, 0.9]).astype({"q": "float32"})
    report = score_frame(long, quantile_column="q", outputs={"quantiles": {0.9: "high"}})
    expected = score_frame(wide, outputs={"quantiles": {0.9: "high"}})
    assert report.metrics == pytest.approx(expected.metrics)


def test_model_without_quantiles_is_ranked_on_its_point_forecasts(wide):
    points = stack(wide, "method", [("g", {"f": wide["g"]})])
    long = pd.concat([stack_quantiles(wide).assign(method="f"), points])
    report = score_frame(long, model_column="method", quantile_column="q")
    assert {entry.name: entry.metrics["mae"] for entry in report.ranking} == {
        "f": compute_mae(wide),
        "g": compute_mae(wide, "g"),
    }


@pytest.mark.parametrize(
    ("first", "latest"),
    [
        ("9", "10"),
        (None, 0.5),
        ("31.01.2024", "01.03.2024"),
        (pd.Timestamp("2024-05-01"), pd.Timestamp("2024-05-01 00:00:01")),
    ],
)
def test_latest_revision_is_the_label(wide, first, latest):
    long = stack_revisions(wide, "as_of", first, latest)
    assert_same_report(score_frame(wide), score_frame(long, revision_column="as_of"))


def test_revision_without_a_forecast_revises_only_the_actual(wide):
    long = stack_revisions(wide, "as_of", 1, 2)
    long.loc[long["as_of"] == 2, "f"] = np.nan
    assert score_frame(long, revision_column="as_of").metrics["mae"] == compute_mae(wide)


def test_revisions_do_not_hide_a_missing_series_column(wide):
    long = stack_revisions(wide, "as_of", 1, 2).query("as_of == 1 or id == 's0'")
    with pytest.raises(GateError, match="--series id"):
        mlgate.score(long, "y", "f", time="t", revision_column="as_of")


@pytest.mark.parametrize(
    ("build", "options", "message"),
    [
        (stack_models, {"model_column": "method", "model": "h"}, "no forecast whose method is h"),
        (stack_models, {"model": "f"}, "Name that column too"),
        (stack_models, {"model_column": "method", "time": None}, "Name the time column"),
        (stack_models, {"model_column": "id", "series": "method"}, "different values of y"),
        (stack_models, {"model_column": "id"}, "a different column for each"),
        (stack_models, {"revision_column": "method"}, "all numbers or all times"),
        (
            lambda wide: stack_models(wide).replace("g", None),
            {"model_column": "method"},
            "is empty",
        ),
        (
            lambda wide: stack_models(wide).replace("g", "y"),
            {"model_column": "method"},
            "Rename one",
        ),
        (
            lambda wide: stack_quantiles(wide, levels=[0.1, 0.6, 0.9]),
            {"quantile_column": "q"},
            "no point forecast",
        ),
        (
            lambda wide: stack_quantiles(wide, levels=[0, 0.5, 0.9]),
            {"quantile_column": "q"},
            "holds 0, which is not",
        ),
        (
            stack_quantiles,
            {"quantile_column": "q", "outputs": {"quantiles": {0.2: "a"}}},
            "lacks 0.2",
        ),
    ],
)
def test_invalid_long_file_raises(wide, build, options, message):
    with pytest.raises(GateError, match=message):
        mlgate.score(build(wide), "y", "f", **{"time": "t", "series": "id"} | options)


def test_models_in_rows_are_not_pooled_when_no_time_column_is_named():
    rows = pd.DataFrame({"y": [3, 9, 4, 7] * 2, "f": [1] * 8, "method": ["a"] * 4 + ["b"] * 4})
    with pytest.raises(GateError, match="same actuals for each of the 2 values of method"):
        mlgate.score(rows, "y", "f")
    assert mlgate.score(rows, "y", "f", series="method").rows.scored == 8
    assert mlgate.score(rows.assign(y=[3, 3, 9, 9, 4, 4, 7, 7]), "y", "f").rows.scored == 8
