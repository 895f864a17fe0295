"""Registered models that predict quantiles or multiple steps."""

import numpy as np
import pandas as pd
import pytest

from mlgate import GateError
from tests.support.frames import assert_same_report
from tests.support.project import TEST_START, TIME, get_check

QUANTILES = {"quantiles": {0.1: "p10", 0.5: "p50", 0.9: "p90"}}
QUANTILE_MODEL = (
    "x = rows['x'] + 1\nreturn pd.DataFrame({{'p90': x + {0}, 'p50': x, 'p10': x - {0}}})"
)
MULTI_STEP_MODEL = "return np.column_stack([rows['x'], rows['x'] + 1, rows['x'] + 2])"


def test_quantile_forecasts_are_compared_with_the_champion(project):
    project.set("evaluation", outputs=QUANTILES, min_coverage="80%", champion={"metric": "winkler"})
    project.register_champion(QUANTILE_MODEL.format(4)).register(QUANTILE_MODEL.format(2))
    report = project.evaluate()
    champion = report.champion
    assert report.passed
    assert (report.metrics["mae"], report.metrics["winkler"]) == (1, 4)
    assert (champion.comparison.change, champion.lower, champion.upper) == pytest.approx([-0.5] * 3)
    assert project.list_runs()[0].data.metrics["coverage"] == 1


def test_point_champion_is_compared_only_on_point_metrics(project):
    project.set("evaluation", outputs=QUANTILES, champion={"metric": "mae"})
    project.register_champion("return rows['x'] + 2").register(QUANTILE_MODEL.format(2))
    assert project.evaluate(dry_run=True).champion.comparison.change == pytest.approx(-0.5)
    project.set("evaluation", champion={"metric": "wql"})
    with pytest.raises(GateError, match="quantiles"):
        project.evaluate()
    assert "candidate" not in project.aliases


def test_missing_quantile_column_raises(project):
    version = project.set("evaluation", outputs=QUANTILES).register(
        QUANTILE_MODEL.format(2).replace("p90", "hi")
    )
    with pytest.raises(GateError, match=r"p90.*hi"):
        project.evaluate()
    assert "failed" not in project.get_tags(version).values()


def test_steps_are_aligned_by_time_and_baselines_use_only_the_origin(project):
    rows = project.rows.drop([411, 437, 438]).sample(frac=1, random_state=0)
    project.write_labels(rows.drop(columns="x"))
    rule = {"by": "horizon", "max_mae": 5, "min_rows": 1}
    project.set("evaluation", outputs={"steps": [0, 1, 2]}, horizon=1, slices=[rule])
    project.set("evaluation", max_mae=50, max_rmse=50).register(MULTI_STEP_MODEL)
    report = project.evaluate(dry_run=True)

    wide = rows.pivot(index=TIME, columns="shop", values="sales")
    test_actuals = wide[TEST_START:]
    errors = [(test_actuals.shift(-step) - test_actuals - step).abs().stack() for step in range(3)]
    assert [scores.rows for scores in report.by_horizon] == list(map(len, errors))
    assert [scores.metrics["mae"] for scores in report.by_horizon] == pytest.approx(
        [error.mean() for error in errors]
    )
    assert report.rows.pairs_without_label == 3 * 97 - sum(map(len, errors))
    last_known = wide.ffill().shift(1)[TEST_START:].where(test_actuals.notna())
    naive = pd.concat((test_actuals.shift(-step) - last_known).abs().stack() for step in range(3))
    [baseline] = [baseline for baseline in report.baselines if baseline.name == "naive"]
    assert baseline.metrics["mae"] == pytest.approx(naive.mean())
    assert get_check(report, "max_mae").status == "passed"
    assert not report.passed
    assert np.isclose(report.metrics["mae"], pd.concat(errors).mean())

    batched = project.set("engine", batch_rows=100).evaluate(dry_run=True)
    assert_same_report(
        *(result.model_copy(update={"provenance": None}) for result in (report, batched))
    )


def test_evaluate_rejects_slice_by_cutoff(project):
    project.set("evaluation", slices=[{"by": "cutoff", "max_mae": 5}]).register()
    with pytest.raises(GateError, match="cutoff"):
        project.evaluate()


def test_champion_with_fewer_steps_is_compared_on_common_steps(project):
    project.set("evaluation", outputs={"steps": [0, 1, 2]}, champion={}, max_mae=999, max_rmse=999)
    project.register_champion("return np.column_stack([rows['x'], rows['x']])")
    project.register("return np.column_stack([rows['x'], rows['x'] + 500, rows['x']])")
    report = project.evaluate(dry_run=True)
    assert (report.passed, report.champion.comparison.rows) == (False, 100 + 95)
