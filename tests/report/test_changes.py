"""The changes from the champion: features, parameters, training period and libraries."""

import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import mlflow
import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from mlgate.models.host.estimator_parameters import read_estimator_parameters
from mlgate.registry.entities import ModelVersion
from mlgate.registry.parameters import ParameterFetcher
from mlgate.report.changes import ParameterPair, VersionDescription, compare_versions
from mlgate.report.render.change_text import generate_change_notes, summarize_changes
from mlgate.report.render.formats import render_files
from tests.report.test_render import INJECTION_NAME
from tests.support.project import TIME, create_signature


def compare_parameters(champion, model):
    version = VersionDescription(1, [], None, {})
    return compare_versions(version, version, ParameterPair("mlflow", champion, model))


def list_values(changes):
    return [(change.name, change.champion, change.model) for change in changes]


def register_with_run(project, source_number, run_id, train_end):
    """Register the files of version `source_number` again, as a version of the run `run_id`."""
    source = project.client.get_model_version(project.name, str(source_number)).source
    version = project.client.create_model_version(
        project.name, source, run_id, {"train_end": train_end}
    )
    return int(version.version)


def log_run(project, **parameters):
    run_id = project.client.create_run("0").info.run_id
    for name, value in parameters.items():
        project.client.log_param(run_id, name, value)
    return run_id


def test_report_lists_changes_of_each_subject(project):
    project.add_view("old", project.rows[[TIME, "shop"]].assign(z=project.rows["x"] + 0.5))
    project.register(
        "return rows['z']", signature=create_signature(z="double"), pip_requirements=["tqdm"]
    )
    project.register(pip_requirements=[f"numpy=={np.__version__}"])
    champion_run = log_run(project, depth=3, seed=0, api_key="first-secret", note="plain")
    model_run = log_run(project, depth=5, seed=0, api_key="second-secret", note=INJECTION_NAME)
    project.set_alias("champion", register_with_run(project, 1, champion_run, "2020-01-01"))
    register_with_run(project, 2, model_run, "2021-01-01")
    project.client.delete_run(champion_run)
    report = project.evaluate()

    changes = report.champion_changes
    assert (changes.features_added, changes.features_removed) == (["stats:x"], ["old:z"])
    assert list_values(changes.parameters) == [
        ("api_key", "***", "***"),
        ("depth", "3", "5"),
        ("note", "plain", INJECTION_NAME),
    ]
    assert list_values([changes.train_end]) == [("train_end", "2020-01-01", "2021-01-01")]
    assert list_values(changes.libraries) == [
        ("numpy", None, np.__version__),
        ("tqdm", "unpinned", None),
    ]
    assert "Changes from v3: features +1 -1, 3 parameters, claimed train_end," in str(report)
    assert len(report.frames()["champion_changes"]) == 8
    files = render_files(report)
    assert not any("-secret" in text.partition("<script>")[0] for text in files.values())
    for page in (files["report.html"], report._repr_html_(), files["report.md"]):
        assert "Training period, as the trainer claims" in page
        assert "><img src=x" not in page


def test_estimator_parameters_are_used_if_a_run_is_missing(project):
    for alpha in (1.0, 2.0):
        estimator = Ridge(alpha).fit(project.rows[["x"]], project.rows["sales"])
        project.register_with(
            lambda path, estimator=estimator: mlflow.sklearn.save_model(
                estimator, path, pip_requirements=[], serialization_format="cloudpickle"
            )
        )
    project.set_alias("champion", register_with_run(project, 1, "0" * 32, "2020-01-01"))
    report = project.evaluate(version=2)
    assert report.passed
    assert report.champion_changes.parameter_source == "estimator"
    assert list_values(report.champion_changes.parameters) == [("alpha", "1.0", "2.0")]


def test_refit_is_compared_with_its_source_as_champion(project):
    project.register_champion()
    project.register(tags={"refit_of": "1", "train_end": "2025-01-01"})
    changes = project.evaluate().champion_changes
    assert list_values([changes.train_end]) == [("train_end", "2020-01-01", "2025-01-01")]
    assert list(generate_change_notes(changes)) == [
        "Unchanged: features, libraries.",
        "Unknown: parameters. Version 1 has no logged parameters. "
        "Version 2 has no logged parameters.",
    ]


def test_logged_model_parameters_override_those_of_the_run(empty_project):
    run_id = log_run(empty_project, depth=3, seed=0)
    model = empty_project.client.create_logged_model("0", params={"depth": "4"})
    registry = empty_project.connect_registry()
    registry.start_fetching_parameters(
        [ModelVersion("sales", 1, run_id=run_id, model_id=model.model_id)]
    )
    assert registry.wait_for_parameters(1, 30).values == {"depth": "4", "seed": "0"}


def test_unresponsive_tracking_server_delays_parameters_only_until_the_timeout():
    release_event = threading.Event()

    class StalledHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            release_event.wait(30)
            self.send_error(404)

    server = ThreadingHTTPServer(("127.0.0.1", 0), StalledHandler)
    threading.Thread(target=server.handle_request, daemon=True).start()
    with closing(server.socket):
        fetcher = ParameterFetcher(mlflow.MlflowClient(f"http://127.0.0.1:{server.server_port}"))
        start_time = time.monotonic()
        fetcher.start_fetching([ModelVersion("sales", 1, run_id="0" * 32)])
        assert fetcher.wait_for_parameters(1, 0.1).problem == "MLflow did not reply within 0.1 s"
        assert time.monotonic() - start_time < 10
        release_event.set()
        assert "404" in fetcher.wait_for_parameters(1, 30).problem


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("client__apiKey", "hunter22"),
        ("DB_PASSWORD_PROD", "hunter22"),
        ("source", "postgresql://me:hunter22@db/sales"),
        ("options", '{"token": "hunter22"}'),
        ("headers", "[('Authorization', 'Basic hunter22')]"),
        ("command", "train.py --db-password hunter22"),
        ("source", f"https://me:hunter22{'x' * 200}@host"),
    ],
)
def test_secret_parameters_are_masked(name, value):
    changes = compare_parameters({}, {name: value})
    assert "***" in changes.parameters[0].model
    assert "hunter22" not in changes.model_dump_json()


def test_changes_are_bounded_and_show_the_first_difference():
    champion = {f"p{index}": f"{'a' * 3000}OLD{'b' * 3000}" for index in range(500)}
    model = {name: value.replace("OLD", "NEW") for name, value in champion.items()}
    changes = compare_parameters(champion, model)
    assert (len(changes.parameters), changes.omitted) == (50, {"parameters": 450})
    assert changes.parameters[0].model == f"...{'a' * 20}NEW{'b' * 91}..."
    assert "500 parameters" in summarize_changes(changes)
    assert "Not listed: 450 more parameters." in generate_change_notes(changes)


def test_estimator_parameters_have_no_memory_addresses():
    first, second = (
        read_estimator_parameters(
            make_pipeline(
                FunctionTransformer(lambda x: x, kw_args={"marker": object()}),
                Ridge(np.float64(2)),
            )
        )
        for _ in range(2)
    )
    assert first == second
    assert (first["class"], first["ridge"], first["ridge__alpha"]) == ("Pipeline", "Ridge", "2.0")
