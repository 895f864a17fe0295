"""A reference that covers fewer rows is shown beside the model's score on the same rows."""

import html

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mlgate
from mlgate.checks.verdict import run_checks
from mlgate.core.schemas.checks import ModelName
from mlgate.core.schemas.run_details import Provenance
from mlgate.report.builder import EvaluationResult, build_report
from mlgate.report.render import comparisons
from mlgate.report.render.markdown import render_markdown
from tests.support.arrays import compare_forecasts
from tests.support.project import get_check

# The test period is steps 20 to 39. The model is worse than the champion from step 30, where the
# champion is scored, although its MAE on all rows is lower than the champion's.
ACTUAL = np.random.default_rng(0).integers(10, 50, (3, 40)).astype(float)
IS_LATE = np.arange(40) >= 30
CANDIDATE = ACTUAL + np.where(IS_LATE, 5, 1)
CHAMPION = ACTUAL + np.where(IS_LATE, 4, np.nan)


def create_champion_report(champion_forecast=CHAMPION, forecast=CANDIDATE, **settings):
    context = compare_forecasts(ACTUAL, forecast, champion_forecast, max_mae=99, **settings)
    result = EvaluationResult(
        ModelName(name="m", version=2), context, run_checks(context), ["id"], "y"
    )
    return build_report(result, Provenance(evaluated_at="", data="", data_digest="", policy={}))


def get_cells(table, row_index=0):
    return dict(zip(table.header, table.rows[row_index], strict=True))


def test_champion_is_grouped_with_model_on_its_rows():
    report = create_champion_report(champion={}, cost={"over": 2, "under": 9})
    table = comparisons.build_score_table(report, compact=True)
    assert table.header[0] == "On all 60 rows"
    assert table.subheadings == {2: "On the champion's 30 rows"}
    assert [table.rows[index][:2] for index in (0, 2, 3)] == [
        ["version 2", "3"],
        ["version 2", "5"],
        ["champion v1", "4"],
    ]
    for text in (str(report), render_markdown(report), report._repr_html_()):
        text = " ".join(html.unescape(text).split())
        assert table.subheadings[2] in text
        assert "MAE +25% vs champion v1 on 30 of 60 rows; costs 60 more on those rows." in text
    assert "is 25% on 30 of 60 rows" in get_check(report, "champion").message
    frame = report.frames()["metrics"]
    names = ["m", "champion v1", "m on the rows of champion v1"]
    assert frame.loc[names, ["mae", "rows"]].to_numpy().tolist() == [[3, 60], [4, 30], [5, 30]]


def test_series_table_has_model_on_champion_rows():
    report = create_champion_report()
    cells = get_cells(comparisons.build_series_table(report, report.worst_series))
    columns = ("MAE", "Shared rows", "Model MAE", "Champion MAE", "Change")
    assert [cells[column] for column in columns] == ["3", "10 of 20", "5", "4", "+25%"]


@pytest.mark.parametrize(
    ("champion", "rule", "expected_cells"),
    [
        (ACTUAL + 4, {"max_mae": 9}, {"Rows": "20", "Value": "3", "Champion MAE": "4"}),
        (ACTUAL + 4, {"max_abs_bias": 9}, {"Value": "3", "Champion Absolute bias": "4"}),
        (ACTUAL + 4, {"champion": {}}, {"Value": "-25%", "Model MAE": "3", "Champion MAE": "4"}),
        (
            CHAMPION,
            {"max_mae": 9},
            {"Value": "3", "Shared rows": "10", "Model MAE": "5", "Champion MAE": "4"},
        ),
        (
            CHAMPION,
            {"champion": {"metric": "rmse", "max_improvement": 0.5}},
            {"Rows": "10 of 20", "Model RMSE": "5", "Champion RMSE": "4"},
        ),
    ],
)
def test_slice_table_has_champion_column(champion, rule, expected_cells):
    report = create_champion_report(champion, slices=[{"by": "series", **rule}])
    cells = get_cells(comparisons.build_slice_table(report, report.slices[-1]))
    assert {column: cells[column] for column in expected_cells} == expected_cells


def test_unscorable_champion_is_in_no_chart_or_slice():
    slices = [{"by": "series", "max_mae": 9}]
    report = create_champion_report(ACTUAL * np.nan, slices=slices)
    assert report.champion.status == "unscorable"
    assert (report.timeline.champion, report.slices[0].champion_measure) == (None, None)


def test_shared_rows_chart_is_needed_only_for_partly_covered_times():
    timeline = create_champion_report().timeline
    assert not comparisons.needs_shared_rows_chart(timeline)
    assert comparisons.describe_champion_trace(timeline, "champion").endswith("at 10 of 20 times.")
    timeline = create_champion_report(CHAMPION + np.array([[0], [0], [np.nan]])).timeline
    assert comparisons.needs_shared_rows_chart(timeline)
    assert comparisons.describe_champion_trace(timeline, "champion").endswith(
        "its own chart below."
    )


@given(seed=st.integers(0, 1000), coverage=st.floats(0.05, 1))
def test_champion_traces_and_slices_equal_masked_sums(seed, coverage):
    random = np.random.default_rng(seed)
    candidate, champion = ACTUAL + random.normal(size=(2, *ACTUAL.shape))
    is_covered = random.random(ACTUAL.shape) < coverage
    is_covered[0, -1] = True
    report = create_champion_report(
        np.where(is_covered, champion, np.nan), candidate, slices=[{"by": "series", "max_mae": 9}]
    )
    is_covered[:, :20] = False
    for trace in (report.timeline, *report.traces):
        mask = is_covered.copy()
        if trace is not report.timeline:
            mask[np.arange(3) != int(trace.name)] = False
        if not mask.any():
            assert trace.champion is None
            continue
        row_counts = mask.sum(axis=0)[20:]
        assert trace.champion.rows == row_counts.tolist()
        arrays = {"actual": ACTUAL, "forecast": champion, "model_forecast": candidate}
        for name, values in arrays.items():
            expected = np.where(row_counts, (values * mask).sum(axis=0)[20:], np.nan)
            np.testing.assert_allclose(np.array(getattr(trace.champion, name), float), expected)
    for score in report.slices[0].worst:
        index = int(score.name)
        mask = is_covered[index]
        expected = [
            np.abs(values - ACTUAL)[index, mask].mean() if mask.any() else None
            for values in (candidate, champion)
        ]
        assert [score.model_value, score.champion_value] == pytest.approx(expected)
        assert score.champion_rows == mask.sum()


def create_backtest_with_new_series():
    """Return a report in which series `new` has no history, and so no baseline forecast."""
    history = pd.DataFrame({"id": "old", "t": range(10), "y": np.arange(10.0) % 3})
    forecasts = [
        pd.DataFrame({"id": name, "t": [10, 11], "y": 7.0, "f": 7.0 + error, "cutoff": 9})
        for name, error in (("old", 1), ("new", 9))
    ]
    frame = pd.concat([history, *forecasts])
    return mlgate.score(frame, "y", "f", time="t", series="id", season=1)


def test_horizon_table_has_model_on_baseline_rows():
    report = create_backtest_with_new_series()
    table = comparisons.build_group_tables(report, max_rows=4)["Horizon"]
    assert table.rows[0][1:5] == ["2", "5", "1", "1"]
    assert table.header[1:5] == ["Rows", "MAE", "Shared rows", "Model"]
    compact_table = comparisons.build_group_tables(report, max_rows=4, compact=True)["Horizon"]
    assert compact_table.rows[0][1:3] == ["1 of 2", "1"]
    assert "On the baselines' 2 rows" in str(report)
