"""`mlgate.evaluate` end to end, through Feast and MLflow."""

import gc
import os
import subprocess
import sys
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import psutil
import pytest
from sklearn import metrics

import mlgate
from mlgate import GateError, Report
from mlgate.workers import pool
from tests.support.frames import assert_same_report
from tests.support.project import TEST_START, TIME, create_shop_rows, get_check


def test_passing_version_is_tagged_aliased_and_logged_as_a_run(project):
    project.register("return rows['x'] * 1.1 - 2", tags={"train_end": "2024-01-04T07:00:00"})
    report = project.evaluate()
    actual = project.rows["sales"][400:]
    sklearn_metrics = {
        "mae": metrics.mean_absolute_error,
        "rmse": metrics.root_mean_squared_error,
        "r2": metrics.r2_score,
    }
    tags = project.get_tags(1)
    for name, compute_metric in sklearn_metrics.items():
        assert (
            float(tags[name])
            == report.metrics[name]
            == pytest.approx(compute_metric(actual, actual * 1.1 - 2))
        )
    assert (tags["evaluated"], project.aliases) == ("passed", {"candidate": 1})
    assert get_check(report, "holdout").status == "passed"
    report.raise_if_failed()

    run = project.client.get_run(tags["evaluated_run"])
    assert (run.info.status, run.data.tags["mlgate.model_version"]) == ("FINISHED", "1")
    assert run.data.metrics["mae"] == report.metrics["mae"]
    assert run.data.params["evaluation.max_mae"] == "5.0"
    assert run.inputs.dataset_inputs[0].dataset.digest == tags["data_digest"]
    files = {file.path for file in project.client.list_artifacts(run.info.run_id)}
    assert (
        files
        == {file.name for file in (project.root / "reports").iterdir()}
        == {"report.html", "report.json", "report.md", "junit.xml"}
    )
    assert Report.load(project.root / "reports" / "report.json") == report


def test_failing_version_lists_every_failure_and_leaves_alias_unchanged(project):
    project.register()
    project.set_alias("candidate", 1)
    project.register("return rows['x'] + 20")
    report = project.set("evaluation", min_r2=0.5).evaluate()
    assert [check.id for check in report.failures] == ["max_mae", "max_rmse", "min_r2"]
    assert (project.get_tags(2)["evaluated"], project.aliases) == ("failed", {"candidate": 1})
    with pytest.raises(ValueError, match=r"MAE is 20, above the limit of 5.*RMSE is 20"):
        report.raise_if_failed()


def test_holdout_fails_version_trained_into_the_test_period(project):
    project.register(tags={"train_end": (TEST_START + pd.Timedelta(hours=4)).isoformat()})
    assert [check.id for check in project.evaluate().failures] == ["holdout"]


def test_rows_without_labels_are_excluded_and_counted(project):
    project.write_labels(
        project.rows.assign(sales=project.rows["sales"].mask(project.rows.index // 5 == 90))
    )
    project.register()
    rows = project.evaluate().rows
    assert (rows.training, rows.test, rows.scored, rows.missing_label) == (400, 100, 95, 5)
    with pytest.raises(GateError, match=r"5 of 100 test rows .* no label"):
        project.set("evaluation", max_missing_labels=0.04).evaluate()


def create_label_corrupter(**columns):
    return lambda project: project.write_labels(
        project.rows.assign(
            **{
                name: project.rows[name].mask(project.rows.index == 3, value)
                for name, value in columns.items()
            }
        )
    )


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (
            lambda project: (project.root / "labels.parquet").unlink(),
            "labels.parquet does not exist",
        ),
        (lambda project: (project.root / "labels.parquet").write_text("text"), "cannot be read"),
        (
            lambda project: project.set("training", target_column="sale"),
            r"no column sale .* Did you mean sales",
        ),
        (lambda project: project.write_labels(project.rows.drop(columns="shop")), "no column shop"),
        (lambda project: project.write_labels(project.rows[:0]), "has no rows"),
        (create_label_corrupter(shop=None), "shop is empty in some rows"),
        (create_label_corrupter(**{TIME: None}), f"{TIME} is empty in some rows"),
        (create_label_corrupter(sales=np.inf), "infinite"),
        (
            lambda project: project.write_labels(project.rows.assign(sales="many")),
            "'many', which is not a number",
        ),
        (
            lambda project: project.set("training", test_size=None, test_start="2030-01-01"),
            "no test rows",
        ),
        (
            lambda project: (
                project.add_view("leak", project.rows),
                project.set("feast", features=["leak:sales"]),
            ),
            "The target, sales",
        ),
        (lambda project: (project.repo / "registry.db").unlink(), "Run `feast apply`"),
        (lambda project: (project.repo / "stats.parquet").unlink(), "could not fetch the features"),
        (lambda project: project.set("feast", repo_path="nowhere"), "Check feast.repo_path"),
        (
            lambda project: project.set("feast", features=["stat:x"]),
            "no view stat. Did you mean stats",
        ),
        (
            lambda project: project.set("feast", features=["stats:xx"]),
            "no feature xx. Did you mean x",
        ),
        (
            lambda project: project.set("feast", features=None, feature_service="s"),
            "no feature service s",
        ),
        (
            lambda project: project.set("mlflow", registered_model_name="sale"),
            "no model named sale. Did you mean sales",
        ),
        (
            lambda project: project.set("mlflow", tracking_uri="sqlite:///typo.db"),
            "no MLflow store at",
        ),
        (
            lambda project: (
                (project.root / "mlflow.db").with_name("e.db").touch()
                or project.set("mlflow", tracking_uri="sqlite:///e.db")
            ),
            "not an MLflow database",
        ),
        (
            lambda project: project.client.set_model_version_tag("sales", "1", "train_end", "May"),
            "ISO 8601",
        ),
        (
            lambda project: project.set("evaluation", max_missing_features={"stat": 0.5}),
            "stat is not a view",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_input_raises_and_changes_nothing(project, corrupt, message):
    project.register()
    corrupt(project)
    project.config  # noqa: B018 (writes the file)

    def snapshot_state():
        return project.snapshot_registry(), {*project.root.glob("*.db"), *project.repo.glob("*.db")}

    before = snapshot_state()
    with pytest.raises(GateError, match=message):
        project.evaluate()
    assert snapshot_state() == before


def test_all_setup_errors_are_reported_together(project):
    project.set("mlflow", tracking_uri="sqlite:///runs.db").set("features", timestamp_column="day")
    project.set("feast", features=["stats:xx", "stat:x", "stats:x"]).set(
        "training", target_column="sale"
    )
    with pytest.raises(GateError) as error_info:
        project.evaluate()
    causes = [
        "Correct mlflow.tracking_uri",
        "no feature xx",
        "no view stat",
        "no column day",
        "no column sale ",
    ]
    lines = str(error_info.value).splitlines()
    assert [cause in line for cause, line in zip(causes, lines, strict=True)] == [True] * 5


@pytest.mark.parametrize("name", ["labels.parquet", "labels.csv"])
def test_only_timestamp_column_is_used_and_noted(project, name):
    labels = project.rows.drop(columns="x").rename(columns={TIME: "day"})
    getattr(labels, f"to_{name[7:]}")(project.root / name, index=False)
    project.set("features", training_dataset_path=name).register()
    assert (
        "The labels have no event_timestamp, so day is the timestamp column."
        in project.evaluate().notes
    )
    assert len(mlgate.split(project.config).test) == 100
    getattr(labels.assign(made=labels["day"]), f"to_{name[7:]}")(project.root / name, index=False)
    with pytest.raises(GateError, match="no column event_timestamp"):
        project.evaluate()


def test_dry_run_of_older_version_writes_nothing_to_mlflow(project):
    project.register()
    project.register("return rows['x'] + 9")
    before = project.snapshot_registry()
    assert project.evaluate(version=1, dry_run=True).passed
    assert project.snapshot_registry() == before


def test_report_is_independent_of_batch_size_and_row_order(empty_project):
    rows = create_shop_rows(30, 120).assign(
        sales=lambda rows: rows["x"] * (1 + rows["shop"] / 7), group=lambda rows: rows["shop"] % 3
    )
    empty_project.add_view("stats", rows[[TIME, "shop", "x"]])
    # Some batches have no test rows.
    rows = rows[(rows["shop"] >= 12) | (rows[TIME] < "2024-01-04 00:00Z")]
    empty_project.write_labels(rows)
    empty_project.register_champion("return rows['x'] * 2")
    empty_project.register("return rows['x'] * 3")
    rule = {"by": "group", "max_mase": 1, "baseline": {}, "champion": {"confidence": 0.9}}
    empty_project.set("evaluation", horizon=2, slices=[rule, {"by": "hour", "min_r2": 0}])
    unbatched = empty_project.evaluate(dry_run=True)
    empty_project.write_labels(rows.sample(frac=1, random_state=1))
    batched = empty_project.set("engine", batch_rows=500).evaluate(dry_run=True)
    assert_same_report(unbatched, batched)


@pytest.mark.cold
@pytest.mark.services
def test_evaluate_does_not_modify_caller_process_state(project, monkeypatch):
    project.register()
    monkeypatch.setattr(pool, "CAN_FORK", False)  # As on macOS and Windows.

    def snapshot_state():
        children = psutil.Process().children(recursive=True)
        return (
            dict(os.environ),
            Path.cwd(),
            gc.get_threshold(),
            gc.isenabled(),
            children,
            mlflow.get_tracking_uri(),
            mlflow.get_registry_uri(),
        )

    before = snapshot_state()
    assert project.evaluate().passed
    assert snapshot_state() == before


@pytest.mark.services
def test_script_needs_no_main_guard_and_does_not_import_mlflow(project):
    project.register()
    code = f"import mlgate, sys\nreport = mlgate.evaluate({str(project.config)!r})\n"
    code += "print(report.verdict, 'mlflow' in sys.modules)"
    script = project.root / "script.py"
    script.write_text(code)
    assert subprocess.check_output([sys.executable, script], text=True) == "passed False\n"


def test_evaluate_reproduces_published_taxi_metrics(empty_project, reference_data):
    taxi_rows = pd.read_parquet(reference_data / "taxi" / "yellow_hourly_zone_2024q1.parquet")
    rows = taxi_rows.rename(columns={"timestamp": TIME, "zone_id": "shop", "demand": "sales"})
    empty_project.write_labels(rows)
    last_week = rows.assign(**{TIME: rows[TIME] + pd.Timedelta(hours=168)})
    empty_project.add_view("stats", last_week.rename(columns={"sales": "x"}))
    empty_project.set("training", test_size=None, test_start="2024-03-18").register()
    report = empty_project.evaluate()
    assert (report.rows.scored, report.rows.series) == (262 * 14 * 24, 262)
    assert report.metrics["mae"] == pytest.approx(3.835867, abs=5e-7)
    assert report.metrics["rmse"] == pytest.approx(12.816127, abs=5e-7)
