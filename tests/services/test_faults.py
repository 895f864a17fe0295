"""The registry stays consistent after a fault at any write, and a rerun completes the command."""

import itertools
import json
import os
import resource
import sqlite3
import threading
import time
from contextlib import suppress
from functools import partial
from unittest.mock import patch

import numpy as np
import pytest
import requests

import mlgate
from mlgate import GateError
from mlgate.registry.verdicts import write_verdict
from tests.support.deployment import Deployment
from tests.support.frames import create_series
from tests.support.servers import find_free_port, use_mlflow_server

pytestmark = pytest.mark.services
NO_RETRIES = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0"}


def inject_fault_at_each_write(remote_project, proxy, fault, command, prepare, **options):
    """Run `command` with a fault at its first write, then its second, and so on.

    Yield the path of each faulted request.
    """
    for failing_write in itertools.count(1):
        prepare()
        write_counter = itertools.count(1)
        faulted_paths = []

        def is_faulted(
            request,
            write_counter=write_counter,
            faulted_paths=faulted_paths,
            failing_write=failing_write,
        ):
            if request.is_write and next(write_counter) == failing_write:
                faulted_paths.append(request.path)
                return True
            return False

        has_finished = run_with_fault(remote_project, proxy, fault, is_faulted, command, options)
        proxy.reset()
        assert has_finished == (not faulted_paths)
        if has_finished:
            assert failing_write > 3
            return
        yield faulted_paths[0]


def run_with_fault(remote_project, proxy, fault, is_faulted, command, options):
    """Run `command` with `fault` at the write that `is_faulted` selects. Return if it finished.

    `fail` rejects that write. `kill` lets it take effect, and then lets no reply or request pass,
    which leaves the registry as the death of the process would.
    """

    def disconnect(request):
        if is_faulted(request):
            proxy.on_request = lambda _: 500
            raise ConnectionResetError

    if fault == "kill":
        proxy.on_response = disconnect
    else:
        proxy.on_request = lambda request: 500 if is_faulted(request) else None
    with patch.dict(os.environ, NO_RETRIES), suppress(GateError):
        getattr(mlgate, command)(remote_project.config, **options)
        return True
    return False


@pytest.mark.parametrize(("fault", "tags"), [("kill", {"refit_of": "2"}), ("fail", {})])
def test_evaluate_keeps_registry_consistent_after_fault_at_any_write(
    remote_project, proxy, fault, tags
):
    remote_project.register("return rows['x'] + 2", tags=tags)
    remote_project.register("return rows['x'] + 2")
    recorded_run_id = remote_project.evaluate(version=1).registry.run_id
    earlier_tags = {"evaluated": "passed", "mae": "1.0", "rmse": "1.0", "evaluated_run": "earlier"}
    earlier_tags |= {"evaluated_waiver": "earlier", "evaluated_at": "earlier"}

    def restore_earlier_state():
        for key, value in earlier_tags.items():
            remote_project.client.set_model_version_tag(remote_project.name, "1", key, value)
        remote_project.set_alias("candidate", 1)

    recovered_states = set()
    for _ in inject_fault_at_each_write(
        remote_project, proxy, fault, "evaluate", restore_earlier_state, version=1
    ):
        tags = remote_project.get_tags(1)
        assert not remote_project.aliases or tags["evaluated"] == "passed"
        [latest_run, *_] = [
            run
            for run in remote_project.list_runs()
            if run.data.tags["mlgate.model_name"] == remote_project.name
        ]
        if (
            latest_run.info.run_id != recorded_run_id
            and latest_run.data.tags.get("mlgate.verdict") == "passed"
        ):
            assert (tags["evaluated"], tags["evaluated_run"]) == ("passed", latest_run.info.run_id)
        if "evaluated" in tags and not earlier_tags.items() <= tags.items():
            assert fault == "kill"
            run = remote_project.client.get_run(tags["evaluated_run"])
            assert (run.info.status, tags["mae"], tags["rmse"]) == ("FINISHED", "2.0", "2.0")
            assert "earlier" not in tags.values()
        # A further run is tried once for each distinct state that the faults leave.
        state = (tags.get("evaluated"), tags["evaluated_run"] == "earlier", *remote_project.aliases)
        recorded_run_id = latest_run.info.run_id
        if state in recovered_states:
            continue
        recovered_states.add(state)
        recorded_run_id = remote_project.evaluate(version=1).registry.run_id
        assert (remote_project.aliases, remote_project.get_tags(1)["mae"]) == (
            {"candidate": 1},
            "2.0",
        )


@pytest.mark.parametrize("fault", ["kill", "fail"])
@pytest.mark.parametrize("command", ["promote", "rollback"])
def test_promote_and_rollback_recover_from_fault_at_any_write(
    remote_project, proxy, fault, command
):
    base_name = remote_project.name
    attempts = itertools.count()

    def create_promotion_history():
        remote_project.set("mlflow", registered_model_name=f"{base_name} {next(attempts)}")
        tags = {
            "evaluated": "passed",
            "policy_digest": mlgate.load_config(remote_project.config).policy_digest,
        }
        remote_project.client.create_registered_model(remote_project.name)
        for number in (1, 2, 3, 4):
            version_tags = tags | {"promoted_over": "2,1" if number == 3 else "1"}
            remote_project.client.create_model_version(
                remote_project.name, "s3://nowhere/model", tags=version_tags
            )
        remote_project.set_alias("champion", 3)
        remote_project.set_alias("candidate", 4)

    expected_champion = 4 if command == "promote" else 2
    for path in inject_fault_at_each_write(
        remote_project, proxy, fault, command, create_promotion_history
    ):
        assert remote_project.aliases["champion"] in (3, expected_champion)
        is_finished = fault == "kill" and path.endswith("registered-models/delete-tag")
        if not is_finished:
            getattr(mlgate, command)(remote_project.config)
        assert remote_project.aliases["champion"] == expected_champion
        assert (
            "promoted" in remote_project.get_tags(4),
            "rolled_back" in remote_project.get_tags(3),
        ) == (
            expected_champion == 4,
            expected_champion == 2,
        )
        assert remote_project.client.get_registered_model(remote_project.name).tags == {}


def test_monitor_rolls_back_exactly_once_after_a_fault_at_any_write(
    empty_project, server_url, proxy, tmp_path
):
    project = use_mlflow_server(empty_project, server_url, tmp_path.name, proxy_url=proxy.url)
    deployment = Deployment(project).release_both()
    deployment.release("return rows['x'] + 3 * (rows['z'] - 1)").add_days(14, z=3)
    release_tags = project.get_tags(3)

    def restore_champion():
        project.client.delete_model_version_tag(project.name, "3", "rolled_back")
        project.set_alias("champion", 3)

    for _ in inject_fault_at_each_write(
        project, proxy, "fail", "monitor", restore_champion, rollback=True
    ):
        if project.aliases["champion"] == 2:  # Version 1 is better still, on the same labels.
            assert deployment.monitor(rollback=True).verdict == "degraded"
            assert (project.aliases["champion"], "rolled_back" in project.get_tags(3)) == (2, True)
        assert release_tags.items() <= project.get_tags(3).items()
    assert project.aliases["champion"] == 2


def test_monitor_does_not_roll_back_a_champion_that_changed_during_the_look(
    empty_project, server_url, proxy, tmp_path
):
    project = use_mlflow_server(empty_project, server_url, tmp_path.name, proxy_url=proxy.url)
    deployment = Deployment(project).release_both().add_days(14, z=3)
    project.register()
    proxy.on_request = lambda request: (
        project.set_alias("champion", 3) if request.is_write else None
    )
    report = deployment.monitor(rollback=True)
    assert (report.monitoring.rolled_back, report.registry.holder) == (False, 3)
    assert project.aliases["champion"] == 3


def test_concurrent_evaluations_leave_alias_on_newest_passed_version(remote_project):
    for number in range(1, 6):
        remote_project.register(f"return rows['x'] + {9 if number in (2, 5) else 0}")
    processes = [
        remote_project.start_cli("evaluate", "--version", number) for number in range(5, 0, -1)
    ]
    stderr = [process.communicate(timeout=200)[1] for process in processes]
    assert [process.returncode for process in processes] == [1, 0, 0, 1, 0], stderr
    assert remote_project.aliases == {"candidate": 4}


def test_stale_alias_write_is_reconciled(remote_project, proxy):
    remote_project.register()
    remote_project.register()

    def write_newer_verdict(request):
        if request.is_write and request.path.endswith("alias"):
            proxy.reset()
            registry = remote_project.connect_registry()
            with write_verdict(registry, registry.get_version(2), "candidate", True, {}) as state:
                assert state.number == 2

    proxy.on_request = write_newer_verdict
    assert (
        remote_project.evaluate(version=1).registry.holder
        == remote_project.aliases["candidate"]
        == 2
    )


def test_version_deleted_during_evaluation_raises(remote_project, proxy):
    remote_project.register()

    def delete_version(request):
        if request.is_write:
            proxy.reset()
            remote_project.client.delete_model_version(remote_project.name, "1")

    proxy.on_request = delete_version
    with pytest.raises(GateError, match="Version 1 was deleted during the run"):
        remote_project.evaluate()


@pytest.mark.parametrize(
    "request_path",
    ["runs/create", "runs/log-batch", "report.html", "registered-models/alias", "runs/set-tag"],
)
def test_sigterm_during_write_leaves_no_verdict_and_no_running_run(
    remote_project, proxy, request_path
):
    remote_project.register()
    process = remote_project.start_cli("evaluate")

    def terminate(request):
        if request.is_write and request.path.endswith(request_path):
            proxy.reset()
            process.terminate()
            time.sleep(0.3)

    proxy.on_request = terminate
    process.communicate(timeout=60)
    assert (
        process.returncode,
        remote_project.aliases,
        remote_project.get_tags(1).get("evaluated"),
    ) == (2, {}, None)
    runs = [
        run
        for run in remote_project.list_runs()
        if run.data.tags["mlgate.model_name"] == remote_project.name
    ]
    assert [(run.info.status, run.data.tags["mlgate.verdict"]) for run in runs] == [
        ("FAILED", "error")
    ]


@pytest.mark.parametrize("is_repeated", [False, True])
def test_lost_reply_to_create_run_leaves_no_stray_run(
    remote_project, proxy, server_url, is_repeated
):
    remote_project.register()
    faulted_paths = []

    def drop_reply(request):
        if not request.path.endswith("runs/create") or faulted_paths:
            return
        faulted_paths.append(request.path)
        if not is_repeated:
            raise ConnectionResetError
        # The server sees the request twice, as it does from a client that retries.
        requests.post(server_url + request.path, json=json.loads(request.body)).raise_for_status()

    proxy.on_response = drop_reply
    report = remote_project.evaluate()
    runs = [
        (run.info.run_id, run.info.status)
        for run in remote_project.list_runs()
        if run.data.tags["mlgate.model_name"] == remote_project.name
    ]
    assert (len(faulted_paths), runs) == (1, [(report.registry.run_id, "FINISHED")])


def test_transient_http_errors_are_retried(remote_project, proxy):
    remote_project.register()
    statuses = iter([429, 503, None, None, 503])
    proxy.on_request = lambda _: next(statuses, None)
    assert remote_project.evaluate().passed
    assert next(statuses, "exhausted") == "exhausted"


@pytest.mark.parametrize(
    ("env", "attempt_count"), [({}, 4), ({"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1"}, 2)]
)
def test_retry_count_has_low_default_and_is_configurable(remote_project, proxy, env, attempt_count):
    request_paths = []
    proxy.on_request = lambda request: request_paths.append(request.path) or 503
    assert (remote_project.run_cli("status", env=env).returncode, len(request_paths)) == (
        2,
        attempt_count,
    )


@pytest.mark.parametrize(
    "uri", ["http://me:hunter2@127.0.0.1:{}", "postgresql+psycopg://me:hunter2@127.0.0.1:{}/db"]
)
def test_unreachable_server_error_omits_password(project, uri):
    result = project.set("mlflow", tracking_uri=uri.format(find_free_port())).run_cli("evaluate")
    report_text = "".join(file.read_text() for file in (project.root / "reports").iterdir())
    assert (result.returncode, "is unreachable" in result.stderr) == (2, True)
    assert "hunter2" not in result.stderr + report_text


def test_unresponsive_server_times_out(remote_project, proxy, monkeypatch):
    release = threading.Event()
    proxy.on_request = lambda _: release.wait(60) and 500
    monkeypatch.setattr("mlgate.registry.proxy.CALL_TIMEOUT_SECONDS", 3)
    with pytest.raises(GateError, match="timed out after 3 s"):
        mlgate.status(remote_project.config)
    release.set()


def test_locked_sqlite_database_is_reported(project):
    project.register()
    with sqlite3.connect(project.root / "mlflow.db") as database:
        database.execute("BEGIN IMMEDIATE")
        result = project.run_cli("evaluate")
    assert (result.returncode, "is locked by another process" in result.stderr) == (2, True)
    assert project.get_tags(1) == {}


def test_full_disk_leaves_registry_unchanged(project):
    project.register()
    set_limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (2_000_000, 2_000_000))
    result = project.run_cli("evaluate", preexec_fn=set_limit)
    assert (result.returncode, "Reports cannot be written" in result.stderr) == (2, True)
    assert (project.get_tags(1), project.list_runs()) == ({}, [])


def test_yaml_alias_bomb_is_rejected_within_memory_limit(empty_project):
    levels = "".join(f"a{level + 1}: &a{level + 1} [{f'*a{level},' * 9}]\n" for level in range(30))
    (empty_project.root / "bomb.yaml").write_text(f"a0: &a0 [x]\n{levels}")
    set_limit = partial(resource.setrlimit, resource.RLIMIT_AS, (1_000_000_000, 1_000_000_000))
    result = empty_project.run_cli("evaluate", "--config", "bomb.yaml", preexec_fn=set_limit)
    assert (result.returncode, "expands to over 100,000 values" in result.stderr) == (2, True)


def test_million_slices_are_rejected_within_memory_limit(empty_project):
    create_series(*[np.arange(1e6)] * 2).to_parquet(empty_project.root / "f.parquet")
    empty_project.set("evaluation", slices=[{"by": "y", "max_mae": 1}])
    set_limit = partial(resource.setrlimit, resource.RLIMIT_DATA, (3 * 10**9, 3 * 10**9))
    columns = ["--actual", "y", "--prediction", "f", "--config", empty_project.config]
    result = empty_project.run_cli("score", "f.parquet", *columns, preexec_fn=set_limit)
    assert (result.returncode, "too many slices" in result.stderr) == (2, True)


def test_download_timeout_is_longer_than_request_timeout(remote_project, proxy):
    remote_project.register()

    def delay_response(request):
        if request.path.endswith("MLmodel"):
            time.sleep(23)  # Other requests time out after 20 seconds.

    proxy.on_request = delay_response
    assert remote_project.evaluate().passed
