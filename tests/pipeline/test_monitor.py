"""`mlgate.monitor` on real Feast and MLflow."""

import json
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import mlgate
from mlgate import GateError, Refused
from tests.support.deployment import SHOP_COUNT, Deployment
from tests.support.project import TIME, Project, get_check


@pytest.fixture(scope="module")
def released_template(tmp_path_factory, empty_registry, use_warm_workers_in_module):
    return Deployment(Project(tmp_path_factory.mktemp("monitor"), empty_registry)).release_both()


@pytest.fixture
def deployment(empty_project, released_template):
    """Return a deployment in which version 1 and then version 2 were promoted."""
    shutil.copy(released_template.project.root / "mlflow.db", empty_project.root)
    return Deployment(empty_project)


def test_verdict_is_pending_until_a_week_of_labels_follows_the_holdout(deployment):
    report = deployment.monitor()
    assert (report.verdict, bool(report), report.rows.scored) == ("pending", True, 0)
    assert "No label that is due is later than 2024-02-29." in str(report)
    report = deployment.add_days(2, sales=3).monitor()
    assert (report.verdict, report.rows.scored) == ("pending", 2 * SHOP_COUNT)
    assert get_check(report, "max_mae").detail == "too few labels to decide"
    assert "need 7 days of labels after the release, and there are 2 days" in str(report)
    assert deployment.add_days(5).monitor().verdict == "healthy"


def test_failure_that_more_labels_cannot_reverse_is_not_pending(deployment):
    assert deployment.add_days(2, sales=8).monitor().verdict == "degraded"


def test_look_scores_the_latest_window_and_leaves_every_tag(deployment):
    project = deployment.project
    models, version_tags, run_count = project.snapshot_registry()
    report = deployment.add_days(10, sales=5).add_days(14).monitor(rollback=True)
    window = deployment.visible_rows[-14 * SHOP_COUNT :]
    errors = (window["sales"] - window["x"]).abs()
    assert (report.verdict, report.holdout.start[:10]) == ("healthy", "2024-03-11")
    assert report.metrics["mae"] == pytest.approx(errors.mean())
    assert report.champion.sequential.periods == 24
    assert report.monitoring.release.metrics["mae"] == float(project.get_tags(2)["mae"])
    assert project.snapshot_registry() == (models, version_tags, run_count + 1)

    run_id = report.registry.run_id
    assert project.client.get_run(run_id).data.tags["mlgate.verdict"] == "healthy"
    history = project.client.get_metric_history(run_id, "period_mae")
    logged = {pd.Timestamp(point.timestamp, unit="ms", tz="UTC"): point.value for point in history}
    assert logged == pytest.approx(errors.groupby(window[TIME]).mean().to_dict())
    assert mlgate.Report.load(project.root / "reports/monitor/report.json") == report


def test_rollback_needs_the_flag_and_is_recorded_with_its_evidence(deployment):
    project = deployment.project
    deployment.add_days(20).add_days(14, z=3)
    snapshot = project.snapshot_registry()
    report = deployment.monitor(rollback=True, dry_run=True)
    assert (report.verdict, bool(report), project.snapshot_registry()) == (
        "degraded",
        False,
        snapshot,
    )
    assert report.champion.sequential.since[:10] == "2024-03-21"
    assert report.diagnosis.causes[0].features == ["z"]
    assert deployment.monitor().monitoring.rollback_target == 1
    assert project.aliases["champion"] == 2
    assert mlgate.status(project.config).health.failed_checks == ["max_mae", "champion"]

    report = deployment.monitor(rollback=True)
    assert (report.monitoring.rolled_back, project.aliases["champion"]) == (True, 1)
    status = mlgate.status(project.config)
    assert (status.health, [look.verdict for look in status.looks]) == (None, ["degraded"] * 2)
    assert status.moves[0].reason == "Monitored MAE is +200% against version 1 since 2024-03-21."
    with pytest.raises(Refused, match="was rolled back"):
        mlgate.promote(project.config)


def test_same_labels_never_cause_a_second_rollback(deployment):
    project = deployment.project
    deployment.release("return rows['x'] + 3 * (rows['z'] - 1)").add_days(14, z=3)
    assert deployment.monitor(rollback=True).monitoring.rollback_target == 2
    report = deployment.monitor(rollback=True)
    assert (report.model.version, report.verdict, project.aliases["champion"]) == (2, "degraded", 2)
    assert "an earlier rollback" in get_check(report, "champion").message
    deployment.add_days(14, z=3).monitor(rollback=True)
    assert project.aliases["champion"] == 1


def test_shock_that_hurts_both_versions_moves_nothing(deployment):
    deployment.project.set("monitoring", max_regression=0)
    report = deployment.add_days(28, sales=20, z=-3).monitor(rollback=True)
    assert [check.id for check in report.failures] == ["max_mae", "champion"]
    assert (report.monitoring.is_shared_shock, deployment.project.aliases["champion"]) == (True, 2)


@pytest.mark.parametrize("max_mae", [2, 100])
def test_broken_feed_gives_no_verdict_and_no_rollback(deployment, max_mae):
    project = deployment.project.set("evaluation", max_mae=max_mae)
    project.client.delete_model_version("sales", "2")  # It cannot take nulls, and version 1 can.
    project.set_alias("champion", 1)
    deployment.release("return rows['x'] + rows['z'].fillna(9) - 1").add_days(14, z=np.nan)
    with pytest.raises(GateError, match="stats:z is null"):
        deployment.monitor(rollback=True)
    assert project.aliases["champion"] == 3
    error_report = json.loads((project.root / "reports/monitor/report.json").read_text())
    assert error_report["verdict"] == "error"


def test_refit_is_scored_as_deployed_with_its_promoted_features(deployment):
    project = deployment.project
    tags = {"refit_of": "2", "train_end": "2024-03-03"}
    deployment.release("return rows['x'] + 0.1 * rows['z']", tags=tags).add_days(12)
    project.set("feast", features=["stats:x"])
    report = deployment.monitor()
    rows = deployment.visible_rows[-9 * SHOP_COUNT :]
    assert (report.rows.scored, report.refit_of) == (len(rows), None)
    assert report.metrics["mae"] == pytest.approx((rows["sales"] - rows["x"] - 0.1).abs().mean())


def test_previous_champion_that_cannot_run_does_not_stop_the_limits(deployment):
    with closing(sqlite3.connect(deployment.project.root / "mlflow.db")) as database, database:
        database.execute("UPDATE model_versions SET storage_location = '/gone' WHERE version = 1")
    report = deployment.add_days(20).monitor(rollback=True)
    assert report.verdict == "healthy"
    assert "previous champion, version 1, cannot be scored" in get_check(report, "champion").message


def test_rows_that_await_labels_and_test_end_do_not_move_the_window(deployment):
    project = deployment.project.set("training", test_size=0.2, test_end="2024-02-29")
    project.set("evaluation", slices={"by": "shop", "max_mae": 2, "champion": {}})
    report = deployment.add_days(20).add_days(30, sales=np.nan).monitor()
    assert (report.verdict, report.holdout.start[:10], report.holdout.end[:10]) == (
        "healthy",
        "2024-03-07",
        "2024-03-20",
    )
    assert [result.check for result in report.slices] == ["max_mae[shop]"]


@pytest.mark.parametrize("outage", [{"sales": np.nan}, {"z": np.nan}])
def test_outage_before_the_window_does_not_prevent_a_rollback(deployment, outage):
    deployment.add_days(4).add_days(8, **outage).add_days(20, z=3)
    assert deployment.monitor(rollback=True).monitoring.rolled_back


def test_series_that_reports_late_in_the_first_days_is_pending(deployment):
    deployment.rows.loc[61 * SHOP_COUNT :: SHOP_COUNT, "sales"] = np.nan
    report = deployment.add_days(4).monitor()
    assert (report.verdict, report.rows.scored) == ("pending", 4 * SHOP_COUNT - 3)


def test_slice_that_ended_does_not_stop_the_other_rules(deployment):
    deployment.project.set("evaluation", slices={"by": "shop", "values": [99], "max_mae": 2})
    report = deployment.add_days(14).monitor()
    assert report.verdict == "healthy"
    assert get_check(report, "max_mae[shop]").status == "not_applicable"


def test_large_regression_that_is_not_proven_is_not_healthy(deployment):
    deployment.project.set("evaluation", max_mae=None, champion={"metric": "mae"})
    report = deployment.add_days(14, z=np.repeat([0, 0, 0, 0, 0, 0, 9] * 2, SHOP_COUNT)).monitor()
    assert (report.verdict, get_check(report, "champion").detail) == ("pending", "inconclusive")


def test_given_split_is_monitored_without_its_baseline_rule(deployment):
    deployment.project.set("training", split_column="part", test_size=None)
    deployment.project.set("evaluation", baseline={"min_improvement": 0})
    report = deployment.add_days(14).monitor()
    assert (report.verdict, report.checks[0].id) == ("healthy", "max_mae")


def test_old_labels_give_no_verdict_if_their_age_is_limited(deployment):
    deployment.project.set("monitoring", max_label_age="3d")
    with pytest.raises(GateError, match=r"newest label, at 2024-02-29.* days old.* allows 3d"):
        deployment.monitor()


def test_champion_without_a_release_is_monitored_after_its_train_end(project):
    project.register("return rows['x'] + 2", tags={"train_end": "2024-01-04T15:00Z"})
    with pytest.raises(GateError, match="nothing to monitor"):
        mlgate.monitor(project.config)
    project.set_alias("champion", 1)
    report = mlgate.monitor(project.config)
    assert (report.verdict, report.rows.scored, report.metrics["mae"]) == ("healthy", 60, 2)
    assert "no scores at release" in str(report)
