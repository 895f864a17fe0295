"""Reports, registries and digests stored by earlier releases load without loss.

Each directory here was written by the release that it is named for (0.1.0 is commit ef33580), from
the simulated shops of `tests.support.project`. Never edit one. A registry is stored as its tags,
aliases and runs, because its database would be specific to one version of MLflow.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import yaml

import mlgate
from mlgate import Refused, Report
from mlgate.registry import promotion
from mlgate.registry.status import read_status
from mlgate.registry.verdicts import write_verdict
from mlgate.report.render.formats import render_files
from tests.support.frames import flatten_json

RELEASE_DIRECTORY = Path(__file__).parent / "0.1.0"
UNBOUND_RELEASE_DIRECTORY = Path(__file__).parent / "3e177bb"  # It wrote no `evaluated_binding`.


def load_stored_json(name, directory=RELEASE_DIRECTORY):
    return json.loads((directory / name).read_text())


@pytest.fixture
def restored_project(project):
    """Version 1 is the champion, 2 was rolled back, 3 failed, and 4 is the candidate."""
    registry = load_stored_json("registry.json")
    project.settings = yaml.safe_load((RELEASE_DIRECTORY / "project.yaml").read_text())
    experiment = project.client.create_experiment("mlgate", str(project.root / "mlruns"))
    project.run_ids = {
        stored_run_id: project.client.create_run(experiment, tags=run["tags"]).info.run_id
        for stored_run_id, run in registry["runs"].items()
    }
    for tags, body in zip(registry["versions"], ["+ 3", "+ 2", "* np.nan", "* 1.04"], strict=True):
        tags = {key: project.run_ids.get(value, value) for key, value in tags.items()}
        project.register(f"return rows['x'] {body}", tags=tags)
    for alias, number in registry["aliases"].items():
        project.set_alias(alias, number)
    return project


@pytest.mark.parametrize(
    "path", sorted(RELEASE_DIRECTORY.glob("report-*.json")), ids=lambda path: path.stem
)
def test_stored_report_loads_without_loss_and_renders(path):
    report = Report.load(path)
    assert report.model_dump(mode="json", exclude_unset=True) == load_stored_json(path.name)
    assert all(report.model.name in text for text in render_files(report).values())
    assert len(report.frames()["checks"]) == len(report.checks)


def test_stored_registry_keeps_its_status_and_allows_promotion(restored_project):
    stored = flatten_json(load_stored_json("status.json"))
    current = flatten_json(mlgate.status(restored_project.config).model_dump(mode="json"))
    assert {path: current[path] for path in stored} == {
        path: restored_project.run_ids.get(value, value) for path, value in stored.items()
    }
    with pytest.raises(Refused, match="was rolled back"):
        mlgate.promote(restored_project.config, version=2)
    assert mlgate.promote(restored_project.config).champion == 4
    assert mlgate.rollback(restored_project.config).champion == 1


def test_stored_report_gives_the_test_period_of_a_run_without_a_summary(restored_project, tmp_path):
    report_path = shutil.copy(RELEASE_DIRECTORY / "report-passed.json", tmp_path / "report.json")
    stored = json.loads(report_path.read_text())
    restored_project.client.log_artifact(restored_project.get_tags(4)["evaluated_run"], report_path)
    version = mlgate.status(restored_project.config).versions[0]
    assert (version.test_end, version.baseline_ratio) == (
        stored["holdout"]["end"],
        1 + stored["baselines"][0]["change"],
    )


def test_stored_pass_is_promotable_only_if_it_beat_a_forecast_of_zero(restored_project):
    restored_project.settings["evaluation"]["baseline"]["metric"] = "mae"
    run_id = restored_project.get_tags(4)["evaluated_run"]
    restored_project.client.log_metric(run_id, "wape", 1.0)
    with pytest.raises(Refused, match="passed before zero was a baseline"):
        mlgate.promote(restored_project.config)
    restored_project.client.log_metric(run_id, "wape", 0.99, step=1)
    assert mlgate.promote(restored_project.config).champion == 4


def test_stored_version_gets_the_same_metrics_and_data_digest(restored_project):
    restored_project.set("evaluation", known_in_advance=["x"])  # Here x equals the target.
    stored = Report.load(RELEASE_DIRECTORY / "report-passed.json")
    current = restored_project.evaluate(dry_run=True)
    assert (current.verdict, current.provenance.data_digest) == (
        "passed",
        stored.provenance.data_digest,
    )
    assert {name: current.metrics[name] for name in stored.metrics} == pytest.approx(stored.metrics)
    assert current.champion.upper == pytest.approx(stored.champion.upper)


@pytest.mark.parametrize(("digest", "settings"), load_stored_json("digests.json").items())
def test_unchanged_config_keeps_its_policy_digest(digest, settings):
    assert digest in mlgate.load_config(settings).accepted_digests


@pytest.fixture
def two_model_project(empty_project):
    """Restore the models `sales` and `production` of release 3e177bb.

    In `sales`, versions 1, 2 and 5 (a refit of 4) were promoted in turn, 3 was rolled back, and 6
    is the candidate. In `production`, version 1 failed, 2 and 3 are copies that passed and were
    promoted there, and 4 is a copy that was not evaluated there.
    """
    project = empty_project
    project.settings = yaml.safe_load((UNBOUND_RELEASE_DIRECTORY / "project.yaml").read_text())
    for name, model in load_stored_json("registry.json", UNBOUND_RELEASE_DIRECTORY).items():
        project.client.create_registered_model(name)
        for number, version in enumerate(model["versions"], 1):
            project.client.create_model_version(name, version["source"], tags=version["tags"])
            with closing(sqlite3.connect(project.root / "mlflow.db")) as database, database:
                database.execute(
                    "UPDATE model_versions SET creation_time = ? WHERE name = ? AND version = ?",
                    [version["creation_time"], name, number],
                )
        for alias, number in model["aliases"].items():
            project.client.set_registered_model_alias(name, alias, number)
    return project


def test_unbound_passes_promotions_and_rollbacks_are_honoured(two_model_project):
    config = mlgate.load_config(two_model_project.config)
    registry = two_model_project.connect_registry()
    stored = flatten_json(load_stored_json("status.json", UNBOUND_RELEASE_DIRECTORY))
    current = flatten_json(read_status(registry, config).model_dump(mode="json"))
    assert {path: current[path] for path in stored} == stored
    with pytest.raises(Refused, match="was rolled back"):
        promotion.promote(registry, config, 3, False)
    assert promotion.promote(registry, config, None, False).champion == 6
    assert [promotion.rollback(registry, "champion").champion for _ in range(2)] == [5, 2]
    assert promotion.promote(registry, config, 5, True).champion == 5
    assert [promotion.rollback(registry, "champion").champion for _ in range(2)] == [2, 1]


@pytest.mark.parametrize("is_evaluated_again", [False, True])
def test_unbound_copies_keep_only_the_records_of_their_own_model(
    two_model_project, is_evaluated_again
):
    project = two_model_project.set("mlflow", registered_model_name="production")
    registry = project.connect_registry()
    assert [project.get_tags(number)["promoted_over"] for number in (2, 3)] == ["1", "2,1"]
    with pytest.raises(Refused, match="its verdict is that of version 6 of sales"):
        promotion.promote(registry, mlgate.load_config(project.config), 4, False)
    for number in (2, 3) if is_evaluated_again else ():
        with write_verdict(registry, registry.get_version(number), "candidate", True, {}):
            assert "evaluated_binding" in project.get_tags(number)
    change = promotion.rollback(registry, "champion")
    assert (change.champion, change.passed) == (2, True)
    with pytest.raises(Refused, match="no earlier champion"):
        promotion.rollback(registry, "champion")
