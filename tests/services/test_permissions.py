"""Each command at each permission level of an MLflow server with basic authentication."""

import pytest
from mlflow.server.auth.client import AuthServiceClient

import mlgate
from mlgate import GateError, Refused
from tests.support.project import EARLY_TRAIN_END
from tests.support.registry import RegistryDriver
from tests.support.servers import run_mlflow_server, use_mlflow_server

pytestmark = pytest.mark.services
PASSWORD = "hunter2-hunter2"


@pytest.fixture(scope="module")
def auth_server_url(tmp_path_factory):
    directory = tmp_path_factory.mktemp("auth")
    (directory / "auth.ini").write_text(
        "[mlflow]\ndefault_permission = NO_PERMISSIONS\ndatabase_uri = sqlite:///auth.db\n"
        f"admin_username = admin\nadmin_password = {PASSWORD}\nauth_cache_ttl_seconds = 600\n"
    )
    env = {
        "MLFLOW_AUTH_CONFIG_PATH": str(directory / "auth.ini"),
        "MLFLOW_FLASK_SERVER_SECRET_KEY": "test",
    }
    with run_mlflow_server(directory, None, "--app-name", "basic-auth", env=env) as url:
        yield url


@pytest.fixture
def log_in(project, auth_server_url, monkeypatch, tmp_path):
    """Register version 1 from a logged model, as the administrator, and return a function.

    That function logs in as a user who has the given permission on the model, READ on the
    training experiment, and EDIT on the gate's experiment.
    """
    name = tmp_path.name
    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "admin")
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", PASSWORD)
    project.register("return rows['x'] + 2")
    client = use_mlflow_server(project, auth_server_url, name).client
    gate_experiment_id = client.create_experiment(name)
    project.set("mlflow", gate_experiment=name)
    logged_model = client.create_logged_model("0")
    client.log_model_artifacts(logged_model.model_id, str(project.root / "models" / "0"))
    client.create_registered_model(name)
    client.create_model_version(
        name,
        f"models:/{logged_model.model_id}",
        tags={"train_end": EARLY_TRAIN_END},
        model_id=logged_model.model_id,
    )

    def log_in_with_permission(permission):
        auth_client = AuthServiceClient(auth_server_url)
        auth_client.create_user(name, PASSWORD)
        auth_client.grant_user_permission(name, "experiment", "0", "READ")
        auth_client.grant_user_permission(name, "experiment", gate_experiment_id, "EDIT")
        if permission:
            auth_client.grant_user_permission(name, "registered_model", name, permission)
        monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", name)

    return log_in_with_permission


def test_user_without_permission_or_credentials_gets_a_clear_error(project, log_in, monkeypatch):
    log_in(None)
    with pytest.raises(GateError, match="denied permission"):
        mlgate.status(project.config)
    monkeypatch.delenv("MLFLOW_TRACKING_PASSWORD")
    with pytest.raises(GateError, match="did not accept the credentials"):
        project.evaluate()


@pytest.mark.parametrize("permission", ["READ", "USE"])
def test_read_permission_allows_only_status_and_dry_run(project, log_in, permission):
    driver = RegistryDriver(project, project.name)
    driver.write_verdict(1)
    log_in(permission)
    before = (project.get_tags(1), project.aliases)
    assert mlgate.status(project.config).versions[0].verdict == "passed"
    assert project.evaluate(dry_run=True).passed
    for command in (project.evaluate, driver.promote):
        with pytest.raises(GateError, match="denied permission"):
            command()
    assert (project.get_tags(1), project.aliases) == before


@pytest.mark.parametrize("permission", ["EDIT", "MANAGE"])
def test_edit_permission_allows_every_command(project, log_in, permission):
    driver = RegistryDriver(project, project.name)
    project.register()
    driver.write_verdict(1, evaluated_waiver="From an earlier run.")
    log_in(permission)
    report = project.evaluate(version=1)
    assert (report.passed, project.aliases) == (True, {"candidate": 1})
    assert project.get_tags(1).get("evaluated_waiver") == {"EDIT": "none"}.get(permission)
    inputs = project.client.get_run(report.registry.run_id).inputs
    assert (len(inputs.dataset_inputs), inputs.model_inputs) == (1, [])
    assert [driver.promote(), driver.release(2), driver.rollback()] == [1, 2, 1]
    assert mlgate.monitor(project.config).monitoring.release.run_id == report.registry.run_id
    assert mlgate.status(project.config).health.verdict == "pending"
    alias_state = driver.write_verdict(2, passed=False)
    assert alias_state.number == {"EDIT": 2, "MANAGE": None}[permission]


def test_failure_overwrites_the_pass_without_the_permission_to_delete(project, log_in):
    driver = RegistryDriver(project.set("evaluation", max_mae=1), project.name)
    driver.write_verdict(1)
    log_in("EDIT")
    report = project.evaluate()
    assert (project.get_tags(1)["evaluated"], project.aliases) == ("failed", {"candidate": 1})
    assert "The alias candidate could not be removed from version 1" in str(report)
    with pytest.raises(Refused, match="failed the gate: MAE is 2"):
        driver.promote()


def test_leak_revokes_the_pass_without_the_permission_to_delete(project, log_in):
    driver = RegistryDriver(project.set("evaluation", known_in_advance=None), project.name)
    driver.write_verdict(1)
    log_in("EDIT")
    with pytest.raises(GateError, match=r"is revoked\. The alias candidate could not be removed"):
        project.evaluate()
    with pytest.raises(Refused, match="has no verdict"):
        driver.promote()


@pytest.mark.usefixtures("log_in")
def test_run_is_linked_to_the_logged_model_if_permitted(project):
    run = project.client.get_run(project.evaluate().registry.run_id)
    assert len(run.inputs.model_inputs) == 1


def test_version_whose_logged_model_is_deleted_gets_a_verdict(project, log_in):
    source = project.client.get_model_version(project.name, "1").source
    project.client.delete_logged_model(source.removeprefix("models:/"))
    log_in("EDIT")
    assert project.evaluate().passed
