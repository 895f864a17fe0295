"""Secrets are redacted from every output, for every source of secrets and every failure."""

import socket
import traceback
from urllib.parse import quote

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import mlgate
from mlgate import GateError
from mlgate.core.errors import describe_error
from mlgate.core.redaction import redact, register_secrets
from mlgate.features.repository import FeatureRepository
from mlgate.registry.client import MlflowRegistry
from mlgate.registry.connection_settings import MlflowConnectionSettings
from tests.support.secrets import SECRETS, assert_redacted


@pytest.mark.parametrize(
    "uri",
    [
        "https://me:hunter2@host/path",
        "https://hunter2@host",
        "postgresql://me:a/hunter2@b@host:5432/db",
        "postgresql://me:123/hunter2@host/db",
        "postgresql://host/db?user=me&password=hunter2",
        "s3://key:hunter2@bucket/labels?endpoint_override=host",
        "mssql+pyodbc:///?odbc_connect=UID%3Dme%3BPWD%3Dhunter2",
    ],
)
def test_credentials_in_unregistered_uri_are_redacted(uri):
    assert "hunter2" not in redact(f"Cannot reach '{uri}'.")


def test_common_word_password_does_not_corrupt_mlgate_messages(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "postgresql://mlflow:mlflow@db/mlflow")
    monkeypatch.setenv("TOKENIZERS_PARALLELISM", "false-or-true")
    assert (
        redact("Set mlflow.tracking_uri: false-or-true") == "Set mlflow.tracking_uri: false-or-true"
    )
    assert describe_error(ValueError("wrong password mlflow")) == "ValueError: wrong password ***"


@settings(max_examples=200)
@given(
    SECRETS, st.sampled_from([str, repr, ascii, quote, str.lower, lambda text: repr(text.encode())])
)
def test_secret_is_redacted_in_any_encoding(monkeypatch, secret, encode):
    monkeypatch.setattr("mlgate.core.redaction._registered_secrets", set())
    register_secrets({"password": secret})
    assert_redacted(secret, describe_error(ValueError(f"Cannot use {encode(secret)}, sorry")))


@pytest.fixture(scope="module")
def closed_address():
    """Yield a loopback address that refuses connections."""
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{bound_socket.getsockname()[1]}"


def capture_traceback(function):
    """Call `function`, and return the formatted traceback of the GateError that it raises."""
    with pytest.raises(GateError) as error_info:
        function()
    return "".join(traceback.format_exception(error_info.value))


@given(
    SECRETS, st.sampled_from(["http://me:{}@{}", "me:{}@{}", "postgresql+psycopg://me:{}@{}/db"])
)
def test_secret_in_failing_registry_uri_is_redacted(
    empty_project, closed_address, monkeypatch, secret, uri_template
):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    empty_project.set("mlflow", tracking_uri=uri_template.format(secret, closed_address))

    def connect():
        connection_settings = MlflowConnectionSettings.from_settings(
            mlgate.load_config(empty_project.config).mlflow, empty_project.root
        )
        connection_settings.require_usable()
        MlflowRegistry(connection_settings, "sales").get_registered_model()

    assert_redacted(secret, capture_traceback(connect))


@given(SECRETS, st.sampled_from(["MLFLOW_TRACKING_TOKEN", "MLFLOW_TRACKING_PASSWORD"]))
def test_secret_in_environment_variable_is_redacted(
    empty_project, closed_address, monkeypatch, secret, name
):
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        if "PASSWORD" in name:
            patch.setenv("MLFLOW_TRACKING_USERNAME", "me")
        patch.setenv(name, secret)
        connection_settings = MlflowConnectionSettings(
            f"http://{closed_address}", None, empty_project.root
        )
        assert_redacted(
            secret,
            capture_traceback(
                lambda: MlflowRegistry(connection_settings, "sales").get_registered_model()
            ),
        )


@given(SECRETS, st.booleans(), st.sampled_from(["registry", "online_store"]))
def test_secret_in_feast_settings_is_redacted(
    empty_project, monkeypatch, secret, from_variable, section
):
    monkeypatch.setenv("DB_LOGIN", secret)
    value = "${DB_LOGIN}" if from_variable else secret
    store_settings = {
        "project": "test",
        "registry": "none.db",
        section: {"path": ["?"], "password": value},
    }
    (empty_project.repo / "feature_store.yaml").write_text(yaml.safe_dump(store_settings))
    feast_settings = mlgate.load_config(empty_project.config).feast
    assert_redacted(
        secret,
        capture_traceback(lambda: FeatureRepository.open(feast_settings, empty_project.root)),
    )


@given(SECRETS)
def test_secret_in_invalid_setting_is_redacted(empty_project, secret):
    empty_project.set("mlflow", tracking_uri=[f"https://me:{secret}@host"])
    assert_redacted(secret, capture_traceback(lambda: mlgate.load_config(empty_project.config)))


def test_secret_in_model_output_and_traceback_is_redacted(project):
    secret = "Xq7pLm2z Vb4nRt9w\n"
    project.register("print(os.environ['HUB_TOKEN']); raise KeyError(os.environ['HUB_TOKEN'])")
    result = project.run_cli("evaluate", env={"HUB_TOKEN": secret})
    assert (result.returncode, "KeyError" in result.stderr) == (2, True)
    assert_redacted(secret, result.stderr + (project.root / "reports" / "report.json").read_text())
