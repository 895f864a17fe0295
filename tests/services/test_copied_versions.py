"""Releasing through one model for each environment, with `copy_model_version`."""

import pytest

import mlgate
from mlgate import Refused
from tests.support.servers import use_mlflow_server

pytestmark = pytest.mark.services
LAST_TIMESTAMP = "2024-01-05T03:00Z"


def select_model(project, name):
    return project.set("mlflow", registered_model_name=name)


def copy_version(project, number, name):
    """Copy version `number` of the selected model to the model `name`, and select that."""
    copy = project.client.copy_model_version(f"models:/{project.name}/{number}", name)
    select_model(project, name)
    return int(copy.version)


def register_refit(project, source_offset):
    source = project.register(f"return rows['x'] + {source_offset}")
    tags = {"refit_of": str(source), "train_end": LAST_TIMESTAMP}
    return project.register("return rows['x']", tags=tags)


def test_refit_is_released_through_dev_staging_and_production(project, server_url):
    use_mlflow_server(project, server_url, "production").set("evaluation", champion={})
    project.register("return rows['x'] + 20")  # It has the number of the refit's source.
    number = register_refit(select_model(project, "dev"), source_offset=2)
    assert project.evaluate().passed
    mlgate.promote(project.config)
    for name in ("staging", "production"):
        number = copy_version(project, number, name)
        with pytest.raises(Refused, match="is a copy"):
            mlgate.promote(project.config, version=number)
        report = project.evaluate()
        assert (report.passed, report.metrics["mae"]) == (True, 2)
        assert report.subject == f"{name} version {number}, a refit of dev version 1"
        assert mlgate.promote(project.config).champion == number
    with pytest.raises(Refused, match="no earlier champion"):
        mlgate.rollback(project.config)

    copy_version(
        project, select_model(project, "dev").register("return rows['x'] + 1"), "production"
    )
    champion = project.evaluate().champion
    assert (champion.version, champion.comparison.metrics["mae"]) == (2, 2)
    assert "dev version 1 is compared instead" in champion.note
    assert mlgate.promote(project.config).champion == 3
    assert mlgate.rollback(project.config).champion == 2


def test_copy_of_a_failed_refit_fails_on_its_own_source(project):
    project.register()  # It would pass, and has the number of the refit's source.
    copy_version(project, register_refit(select_model(project, "dev"), source_offset=9), "sales")
    report = project.evaluate()
    assert (report.verdict, report.metrics["mae"], project.aliases) == ("failed", 9, {})


def test_copied_refit_is_not_compared_with_a_copy_of_its_source(project):
    refit = register_refit(select_model(project, "dev"), source_offset=2)
    project.set_alias("champion", copy_version(project, 1, "sales"))
    copy_version(select_model(project, "dev"), refit, "sales")
    report = project.set("evaluation", champion={}).evaluate()
    assert (report.passed, report.champion.status) == (True, "under_test")
