"""Complete CLI runs with a random secret in each source of credentials."""

import pytest

from tests.support.secrets import assert_redacted, generate_secret

pytestmark = pytest.mark.services
REGRESSION_SECRETS = ["Zx1y2z3w\n", "Zx1y2z3w Za4b5c6d"]


@pytest.mark.parametrize(
    "secret_source", ["token", "password", "uri", "variable", "no scheme", "feast"]
)
def test_secret_is_redacted_from_all_outputs_on_success_and_error(
    remote_project, proxy, tmp_path, secret_source
):
    remote_project.register("print(mlflow.get_tracking_uri())\nreturn rows['x']")
    address = proxy.url.removeprefix("http://")
    exit_codes = set()
    for secret in [*REGRESSION_SECRETS, generate_secret(f"{secret_source}0")]:
        uri = f"http://me:{secret}@{address}"
        uris = {"uri": uri, "variable": None, "no scheme": uri.removeprefix("http://")}
        remote_project.set("mlflow", tracking_uri=uris.get(secret_source, proxy.url))
        env = {
            "token": {"MLFLOW_TRACKING_TOKEN": secret},
            "password": {"MLFLOW_TRACKING_USERNAME": "me", "MLFLOW_TRACKING_PASSWORD": secret},
            "variable": {"MLFLOW_TRACKING_URI": uri},
        }.get(secret_source, {})
        if secret_source == "feast":
            remote_project.use_store("postgres", port=secret, password=secret)
        summary = tmp_path / "summary"
        env |= {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(summary), "MLGATE_DEBUG": "1"}
        process = remote_project.start_cli("evaluate", env=env)
        outputs = [
            *process.communicate(timeout=100),
            summary.read_text(),
            str(remote_project.get_tags(1)),
        ]
        outputs += [file.read_text() for file in (remote_project.root / "reports").iterdir()]
        outputs += [str(run.data) for run in remote_project.list_runs()]
        assert_redacted(secret, "".join(outputs))
        exit_codes.add(process.returncode)
    assert exit_codes == {"password": {0}, "no scheme": {2}, "feast": {2}}.get(
        secret_source, exit_codes | {0}
    )
