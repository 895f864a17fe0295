"""Eight weekly retraining cycles on real taxi data, with one configuration."""

import mlflow
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge

import mlgate
from benchmarks.datasets import add_lags
from mlgate import GateError
from tests.support.project import TIME

pytestmark = pytest.mark.services
LAGS = ["lag_1", "lag_2", "lag_24", "lag_168"]


def test_weekly_refits_are_promoted_and_faults_raise_the_matching_guard(
    empty_project, reference_data
):
    taxi_rows = pd.read_parquet(reference_data / "taxi" / "yellow_hourly_zone_2024q1.parquet")
    wide = taxi_rows.pivot(index="timestamp", columns="zone_id", values="demand")
    rows = add_lags(wide, (1, 2, 24, 168)).rename(columns={"t": TIME, "id": "shop", "y": "sales"})
    rows[TIME] = rows[TIME].dt.tz_localize("UTC")
    empty_project.add_view("stats", rows[:500].drop(columns="sales"))
    empty_project.set("feast", features=[f"stats:{lag}" for lag in LAGS])
    empty_project.set("training", test_size="14d")
    empty_project.set(
        "evaluation",
        known_in_advance=None,
        horizon=1,
        baseline={"metric": "rmse"},
        champion={"max_regression": "2%"},
    )
    config_text = empty_project.config.read_text()

    def train_and_register(model, cutoff, **tags):
        training_rows = rows[rows[TIME] <= cutoff]
        model.fit(training_rows[LAGS], training_rows["sales"])
        options = {
            "signature": mlflow.models.infer_signature(training_rows[LAGS]),
            "pip_requirements": [],
        }
        return empty_project.register_with(
            lambda path: mlflow.sklearn.save_model(
                model, path, serialization_format="cloudpickle", **options
            ),
            {"train_end": cutoff} | tags,
        )

    champions = []
    for week, monday in enumerate(pd.date_range("2024-02-12", periods=8, freq="7D", tz="UTC")):
        available_rows = rows[rows[TIME] < monday]
        empty_project.write_labels(available_rows[[TIME, "shop", "sales"]])
        empty_project.write_source("stats", available_rows)
        split = mlgate.split(empty_project.config)
        if week == 2:  # A forest is trained on all rows and has no train_end tag.
            train_and_register(
                RandomForestRegressor(10, n_jobs=2, random_state=0), split.test_end, train_end=None
            )
            with pytest.raises(GateError, match="trained on the test rows"):
                empty_project.evaluate()
        validated_version = train_and_register(Ridge(), split.train_end)
        refit_version = train_and_register(Ridge(), split.test_end, refit_of=str(validated_version))
        if week == 5:  # One feature is null for four days, and is then backfilled.
            is_outage = available_rows[TIME] >= monday - pd.Timedelta(days=4)
            empty_project.write_source(
                "stats", available_rows.assign(lag_24=available_rows["lag_24"].mask(is_outage))
            )
            with pytest.raises(GateError, match=r"stats:lag_24 is null .* from 2024-03-14T00"):
                empty_project.evaluate()
            assert empty_project.get_tags(refit_version) == {}
            empty_project.write_source("stats", available_rows)

        report = empty_project.evaluate()
        assert (report.failures, report.refit_of, report.rows.scored) == (
            [],
            validated_version,
            262 * 14 * 24,
        )
        if champions:  # The previous refit saw the first test week, so its source is compared.
            champion = report.champion
            assert (champion.version, champion.through) == (champions[-1], champions[-1] - 1)
            assert champion.comparison.rows == report.rows.scored
        champions.append(mlgate.promote(empty_project.config).champion)
        assert champions[-1] == refit_version
    assert mlgate.rollback(empty_project.config).champion == champions[-2]
    assert empty_project.config.read_text() == config_text
