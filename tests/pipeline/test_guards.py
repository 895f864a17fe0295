"""The guards, through Feast and MLflow. A run without a verdict does not modify the registry."""

import json
import sqlite3
from datetime import timedelta

import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor

from mlgate import GateError
from tests.support.project import TEST_START, TIME, create_signature, get_check

UNTAGGED = {"train_end": None}


def assert_no_verdict(project, guard_id, message, **options):
    before = project.snapshot_registry()
    with pytest.raises(GateError, match=message) as error_info:
        project.evaluate(**options)
    stored_report = json.loads((project.root / "reports" / "report.json").read_text())
    assert (error_info.value.check, stored_report["check"], project.snapshot_registry()) == (
        guard_id,
        guard_id,
        before,
    )
    return str(error_info.value)


def set_registration_time(project, version, time):
    with sqlite3.connect(project.root / "mlflow.db") as database:
        query = "UPDATE model_versions SET creation_time = ? WHERE version = ?"
        database.execute(query, [pd.Timestamp(time).value // 10**6, version])


@pytest.mark.parametrize("tags", [UNTAGGED, {"train_end": "2024-01-04T07:00Z"}])
def test_memorisation_refits_a_registered_model_whatever_its_tag(project, tags):
    random = np.random.default_rng(0)
    rows = project.rows.assign(x=project.rows["x"] + random.random(500))
    rows["sales"] += random.normal(0, 3, 500)
    project.write_labels(rows.drop(columns="x"))
    project.write_source("stats", rows)
    forest = RandomForestRegressor(20, random_state=0).fit(rows[["x"]], rows["sales"])
    options = {"serialization_format": "cloudpickle", "pip_requirements": []}
    project.register_with(lambda path: mlflow.sklearn.save_model(forest, path, **options), tags)
    assert_no_verdict(project, "memorisation", "trained on the test rows.* of a clone")


def test_champion_rule_requires_the_training_cutoff_of_its_winner(project):
    project.register_champion("return rows['x'] + 2")
    project.set("evaluation", champion={}).register(tags=UNTAGGED)
    assert_no_verdict(project, "champion", "Version 2 has no train_end tag.*'2', 'train_end'")
    assert project.evaluate(waive_champion="unknown past", dry_run=True).champion.waiver
    assert project.set("evaluation", require_train_end=False).evaluate(dry_run=True).passed
    set_registration_time(project, 2, "2024-01-04 07:30Z")
    report = project.set("evaluation", require_train_end=None).evaluate()
    assert get_check(report, "champion").status == get_check(report, "holdout").status == "passed"


def test_champion_registered_in_test_period_is_compared_on_later_rows(project):
    project.register_champion("return rows['x'] + 2", tags=UNTAGGED).set(
        "evaluation", champion={}
    ).register()
    set_registration_time(project, 1, "2024-01-04 17:30Z")
    assert project.evaluate().champion.comparison.rows == 5 * 10
    set_registration_time(project, 1, "2024-01-04 18:30Z")
    assert_no_verdict(project, "champion", "trained on all but 9 test timestamps")


def test_champion_with_unknown_features_raises(project):
    project.set_alias("champion", project.register())
    project.set("evaluation", champion={}).register()
    assert_no_verdict(project, "champion", "Version 1 has no signature .* feast.feature_refs")


def test_unused_or_blank_champion_waiver_is_reported(project):
    project.register_champion("return rows['x'] + 1").set("evaluation", champion={}).register(
        "return rows['x'] + 2"
    )
    report = project.evaluate(waive_champion="in a hurry")
    assert [check.id for check in report.failures] == ["champion"]
    assert "--waive-champion waived nothing: the champion could be scored." in report.notes
    assert_no_verdict(project, None, "needs a reason", waive_champion=" ")


@pytest.mark.parametrize(("store", "fast_join"), [("file", True), ("duckdb", False)])
def test_frozen_feed_is_detected_with_unlimited_ttl(project, store, fast_join):
    source_rows = project.rows[project.rows[TIME] <= TEST_START - timedelta(hours=60)]
    project.add_view("stats", source_rows.drop(columns="sales"), ttl=timedelta(0))
    project.use_store(store)
    project.set("feast", fast_join=fast_join).set("engine", batch_rows=200).register()
    assert_no_verdict(project, "frozen_feed", "view stats changed from 2024-01-04T08:00")


def test_feature_outage_in_champion_inputs_raises(project):
    null_in_test = project.rows["x"].where(project.rows[TIME] < TEST_START)
    project.add_view(
        "old", project.rows[[TIME, "shop"]].assign(z=null_in_test, other=project.rows["x"])
    )
    project.register_champion(
        "return rows['z'].fillna(0)", signature=create_signature(z="double", other="double")
    )
    project.set("evaluation", champion={}).register("return rows['x'] + 4")
    assert_no_verdict(project, "feature_outage", "old:z is null in 100 of 100")


def test_target_copy_detects_renamed_target(project):
    project.set("evaluation", known_in_advance=None).register()
    assert_no_verdict(project, "target_copy", "The feature x equals the target")
    project.set("evaluation", known_in_advance=["stats:y"])
    assert_no_verdict(project, None, "known_in_advance: stats:y is not a feature")


@pytest.mark.parametrize(
    ("restated_count", "change", "load_delay_days", "should_pass"),
    [(2, 7, 0, False), (2, 7, 20, False), (1, 7, 0, True), (100, 0, 0, True), (0, 0, 20, True)],
    ids=["2%", "after a late load", "1%", "unchanged values", "one late load"],
)
def test_restated_features_raises_only_above_one_percent_of_changed_rows(
    project, restated_count, change, load_delay_days, should_pass
):
    rows = project.rows.drop(columns="sales")
    rows["created"] = (
        rows[TIME].max() + timedelta(days=load_delay_days) if load_delay_days else rows[TIME]
    )
    restated_rows = rows.tail(restated_count).assign(
        x=lambda rows: rows["x"] + change, created=rows[TIME] + timedelta(days=30)
    )
    project.add_view(
        "stats", pd.concat([rows, restated_rows.dropna()]), created_timestamp_column="created"
    )
    project.register()
    if should_pass:
        assert project.evaluate().passed
    else:
        assert_no_verdict(project, "restated_features", "For 2% of the test rows, the view stats")


def test_late_features_withhold_a_pass_until_the_model_is_scored_on_what_was_known(project):
    rows = project.rows.drop(columns="sales").assign(
        created=project.rows[TIME] + timedelta(hours=2)
    )
    project.add_view("stats", rows, ttl=timedelta(days=1), created_timestamp_column="created")
    project.register()
    assert_no_verdict(project, "restated_features", "filter_by_created_timestamp to true")
    report = project.set("feast", filter_by_created_timestamp=True).evaluate()
    expected_mae = project.rows.groupby("shop")["x"].diff(2)[400:].abs().mean()
    assert (report.verdict, report.metrics["mae"]) == ("failed", pytest.approx(expected_mae))


def test_on_demand_view_failure_on_training_rows_blocks_only_memorisation(project):
    from feast import Field
    from feast.on_demand_feature_view import on_demand_feature_view
    from feast.types import Int64

    project.write_source("stats", project.rows[50:])
    sources = [project.store.get_feature_view("stats")]

    @on_demand_feature_view(sources=sources, schema=[Field(name="integral", dtype=Int64)])
    def rounded(inputs: pd.DataFrame) -> pd.DataFrame:
        return inputs["x"].astype(int).to_frame("integral")

    project.store.apply([rounded])
    project.set("feast", features=["rounded:integral"]).set(
        "evaluation", known_in_advance=["integral"]
    )
    project.register("return rows['integral']")
    assert project.evaluate().metrics["mae"] == 0
    project.write_source("stats", project.rows[390:])
    assert "no feature was compared" in project.evaluate().notes[0]
    project.register("return rows['integral']", tags=UNTAGGED)
    assert_no_verdict(project, "memorisation", "An on-demand view fails on the training rows")
