"""`mlgate init`, which proposes a configuration from an existing project."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import mlgate
from mlgate import GateError
from mlgate.cli.init.discovery import InitOptions
from mlgate.cli.init.proposal import write_config
from tests.support.intermittent import load_car_parts, simulate_intermittent_demand
from tests.support.project import TIME, create_shop_rows, create_signature

X_SIGNATURE = create_signature(x="double")


@pytest.fixture
def project(project):
    """Return the project with a feature that is 3 above or below the target, equally often."""
    errors = np.random.default_rng(0).permuted(np.tile([-3, 3], (5, 50)), axis=1).ravel()
    project.write_source("stats", project.rows.assign(x=project.rows["x"] + errors))
    return project


def run_init(project, horizon="1", **init_options):
    path = project.root / "configs" / "new.yaml"
    path.unlink(missing_ok=True)
    write_config(path, InitOptions(horizon=horizon, **init_options), print)
    return mlgate.load_config(path)


def test_init_discovers_settings_and_writes_a_usable_config(project):
    project.register("return rows['x'] + 0.001", signature=X_SIGNATURE)
    assert project.run_cli("init", "--config", "configs/new.yaml", "--horizon=1").returncode == 0
    report = mlgate.evaluate(project.root / "configs" / "new.yaml")
    assert report.passed
    by_shop = project.rows.groupby("shop")["sales"]
    running_mean = by_shop.transform(lambda sales: sales.expanding().mean().shift())
    expected = (project.rows["sales"] - running_mean)[400:].abs().mean()
    assert report.checks[0].limit == pytest.approx(expected, rel=0.005)


def test_init_derives_limits_from_the_champion(project):
    project.register_champion("return rows['x'] + 5", signature=X_SIGNATURE)
    project.register("return rows['x'] + 40", signature=X_SIGNATURE)
    before = project.snapshot_registry()
    assert run_init(project).evaluation.max_mae == 5.5
    assert project.snapshot_registry() == before


def test_init_explains_how_to_tag_versions_without_train_end(project):
    project.register_champion(
        "return rows['x'] + 2.5", signature=X_SIGNATURE, tags={"train_end": None}
    )
    project.register(signature=X_SIGNATURE, tags={"train_end": None})
    path = project.root / "configs" / "new.yaml"
    summary = write_config(path, InitOptions(horizon="1"), print)
    assert not re.search(r"\d{4}-\d\d-\d\d", summary + path.read_text())
    tagging_call = summary.splitlines()[-1].strip().replace("mlflow.MlflowClient()", "client")
    with pytest.raises(NameError, match="LAST_TRAINING_ROW_TIMESTAMP"):
        eval(tagging_call, {"client": project.client})
    eval(tagging_call, {"client": project.client, "LAST_TRAINING_ROW_TIMESTAMP": "2024-01-02"})
    assert project.client.get_model_version("sales", "2").tags["train_end"] == "2024-01-02"
    assert mlgate.evaluate(path).passed


def test_init_requires_target_option_when_target_is_ambiguous(project):
    project.register(signature=X_SIGNATURE)
    project.write_labels(project.rows.assign(returns=1.0))
    with pytest.raises(
        GateError, match=r"more than one target .*: sales, returns. Name it with --target"
    ):
        run_init(project, model="sales")
    assert run_init(project, model="sales", target="sales").training.target_column == "sales"


def test_init_does_not_offer_feature_sources_or_predictions_as_labels(project):
    project.add_view("weather", project.rows[[TIME, "shop"]].assign(rain=1.0))
    project.register(signature=X_SIGNATURE)
    project.evaluate(dry_run=True, predictions=project.root / "scored.parquet")
    assert run_init(project).features.training_dataset_path == "labels.parquet"
    (project.root / "labels.parquet").unlink()
    with pytest.raises(GateError, match=r"Found no label table\. Name it with --labels"):
        run_init(project)


def test_init_does_not_overwrite_existing_config(project):
    before = project.config.read_text()
    with pytest.raises(GateError, match="exists, and was not overwritten"):
        write_config(project.config, InitOptions(), print)
    assert project.config.read_text() == before


def write_rows(project, rows):
    """Write `rows` as the labels and as the view `stats`, which has the feature `x`."""
    rows = rows.rename(columns={"t": TIME, "id": "shop", "y": "sales"})
    project.write_labels(rows[[TIME, "shop", "sales"]])
    project.write_source("stats", rows[[TIME, "shop", "x"]])


def test_init_gives_no_verdict_until_the_horizon_is_stated(project):
    rows = create_shop_rows(hour_count=300)
    steps = np.random.default_rng(0).normal(size=(300, 5))
    rows["sales"] = 100 + steps.cumsum(axis=0).ravel()
    rows["x"] = rows.groupby("shop")["sales"].shift(24)
    rows = rows.dropna()
    # This day-ahead forecast has 30% less error than the day-ahead naive forecast.
    noise = np.random.default_rng(1).normal(0, 0.1, len(rows))
    write_rows(project, rows.assign(x=0.7 * rows["x"] + 0.3 * rows["sales"] + noise))
    project.register(signature=X_SIGNATURE)
    path = project.root / "configs" / "new.yaml"
    summary = write_config(path, InitOptions(), print)
    assert "Fill in evaluation.horizon" in summary
    assert "hourly, so a day ahead is 24" in summary
    with pytest.raises(GateError, match=r"evaluation\.horizon has no value"):
        mlgate.evaluate(path)
    path.write_text(path.read_text().replace("  horizon:\n", "  horizon: 24\n"))
    assert mlgate.evaluate(path, dry_run=True).passed

    is_test = rows[TIME] >= mlgate.split(path).test[TIME].min()
    hourly_change = rows.groupby("shop")["sales"].diff()[is_test]
    daily_change = (rows["sales"] - rows["x"])[is_test]
    assert run_init(project).evaluation.max_mae == pytest.approx(hourly_change.abs().mean(), 0.01)
    day_ahead_limit = run_init(project, horizon="24").evaluation.max_mae
    assert 3 * hourly_change.abs().mean() < day_ahead_limit <= 1.01 * daily_change.abs().mean()


def test_init_requires_horizon_option_when_no_baseline_rule_is_possible(project):
    project.write_labels(pd.concat([project.rows, project.rows[-1:]]).drop(columns="x"))
    project.register(signature=X_SIGNATURE)
    with pytest.raises(GateError, match="Give that number with --horizon"):
        run_init(project, horizon=None)


@pytest.mark.parametrize("champion_body", ["return rows['x'] + 0.15", "return 0 * rows['x']"])
def test_init_limits_only_rmse_on_intermittent_demand(project, champion_body):
    rows = simulate_intermittent_demand()
    write_rows(project, rows.assign(x=rows["rate"]))
    project.register_champion(champion_body, signature=X_SIGNATURE)
    project.register(signature=X_SIGNATURE)
    config = run_init(project)
    policy = config.evaluation
    test_rows = rows[-12 * 30 :]
    assert (policy.max_mae, policy.baseline.metric, policy.champion.metric) == (
        None,
        "rmse",
        "rmse",
    )
    assert test_rows.eval("(y - rate) ** 2").mean() < policy.max_rmse**2
    assert policy.max_rmse**2 < test_rows.eval("y ** 2").mean()


def test_init_config_passes_ridge_and_fails_zeros_on_car_parts(project, reference_data):
    rows = load_car_parts(reference_data)
    rows["t"] = rows["t"].dt.tz_localize("UTC")
    training_rows = rows[rows["t"] < "2001-01-01"]
    model = Ridge().fit(training_rows[["lag", "mean"]], training_rows["y"])
    write_rows(project, rows.assign(x=model.predict(rows[["lag", "mean"]])))
    tags = {"train_end": "2000-12-01"}
    project.register(signature=X_SIGNATURE, tags=tags)
    config = run_init(project)
    assert mlgate.evaluate(config, dry_run=True).passed
    project.register("return 0 * rows['x']", signature=X_SIGNATURE, tags=tags)
    failures = mlgate.evaluate(config, dry_run=True).failures
    assert [check.id for check in failures] == ["max_rmse", "baseline"]
