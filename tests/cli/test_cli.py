"""The CLI's output, exit codes, imports and signal handling."""

import json
import signal
import time
from functools import partial

import psutil
import pytest

from tests.support.frames import create_panel
from tests.support.processes import assert_exited

PROFILE_IMPORTS_ENV = {"PYTHONPROFILEIMPORTTIME": "1"}


def parse_imported_modules(result):
    return {line.split("|")[-1].strip() for line in result.stderr.splitlines()}


@pytest.mark.services
def test_json_output_excludes_model_stdout(project):
    project.register(
        "print('chatter'); os.system('echo more')\nreturn rows['x']", on_load="print(1)"
    )
    result = project.run_cli("evaluate", "--format", "json")
    report = json.loads(result.stdout)
    assert (result.returncode, report["verdict"], report["schema_version"]) == (0, "passed", 1)
    assert report["model"] == {"name": "sales", "version": 1}
    assert "chatter" in result.stderr


def test_failure_output_fits_80x24_and_sets_github_outputs(project):
    project.register_champion("return rows['x'] + 1")
    project.set("evaluation", champion={}).register("return rows['x'] + 6")
    github_variables = {
        name: str(project.root / name) for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")
    }
    result = project.run_cli("evaluate", env=github_variables | {"GITHUB_ACTIONS": "true"})
    lines = result.stdout.splitlines()
    assert (result.returncode, lines[0]) == (1, "FAILED: sales version 2")
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 80
    assert "\x1b" not in result.stdout
    assert result.stderr.count("::error title=") == 2
    assert (project.root / "GITHUB_OUTPUT").read_text() == "verdict=failed\nversion=2\n"
    assert "## FAILED: sales version 2" in (project.root / "GITHUB_STEP_SUMMARY").read_text()


def test_help_and_config_error_do_not_import_mlflow_or_feast(empty_project):
    empty_project.set("evaluation", max_mea=1)
    help_result, error_result = (
        empty_project.run_cli(argument, env=PROFILE_IMPORTS_ENV)
        for argument in ("--help", "evaluate")
    )
    assert (help_result.returncode, error_result.returncode, error_result.stdout) == (0, 2, "")
    assert "configs/project.yaml: evaluation.max_mea is not a setting" in error_result.stderr
    assert "mlgate" in parse_imported_modules(help_result)
    assert not {"mlflow", "feast", "pandas", "numpy"} & parse_imported_modules(help_result)
    assert not {"mlflow.pyfunc", "feast"} & parse_imported_modules(
        error_result
    )  # The worker is stopped early.


def test_score_sets_exit_code_without_importing_mlflow_or_feast(empty_project):
    create_panel().to_csv(empty_project.root / "f.csv", index=False)
    command = [
        "score",
        "f.csv",
        "--actual",
        "y",
        "--prediction",
        "f",
        "--time",
        "t",
        "--series",
        "id",
    ]
    result = empty_project.run_cli(*command, env=PROFILE_IMPORTS_ENV)
    assert (result.returncode, result.stdout.splitlines()[0]) == (0, "SCORED: f")
    assert not {"mlflow", "feast"} & parse_imported_modules(result)
    empty_project.set("evaluation", max_mae=0.1)
    assert empty_project.run_cli(*command, "--config", "configs/project.yaml").returncode == 1


def test_unwritable_output_directory_fails_before_evaluation(project):
    project.register()
    result = project.run_cli("evaluate", "--output", "labels.parquet/reports")
    assert (result.returncode, project.get_tags(1)) == (2, {})
    assert "Reports cannot be written" in result.stderr


@pytest.mark.parametrize(
    "signal_number",
    [
        signal.SIGINT,
        signal.SIGTERM,
        signal.SIGKILL,
        pytest.param(signal.SIGHUP, marks=pytest.mark.services),
    ],
)
def test_signal_leaves_no_child_process_and_no_verdict(project, tmp_path, signal_number):
    started_marker = tmp_path / "started"
    temp_directory = tmp_path / "temp"
    temp_directory.mkdir()
    project.register(
        "import subprocess; subprocess.Popen(['sleep', '60'])\n"
        f"open({str(started_marker)!r}, 'w')\ntime.sleep(60)"
    )
    restore_hangup = partial(signal.signal, signal.SIGHUP, signal.SIG_DFL)  # nohup ignores it.
    process = project.start_cli(
        "evaluate", env={"TMPDIR": str(temp_directory)}, preexec_fn=restore_hangup
    )
    while not started_marker.exists() and process.poll() is None:
        time.sleep(0.05)
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal_number)
    _, stderr = process.communicate(timeout=30)
    assert len(children) >= 3
    # After SIGKILL, the supervisor ends the other processes without the main process waiting.
    assert_exited([child.pid for child in children], 10 if signal_number == signal.SIGKILL else 0)
    assert project.get_tags(1) == {}
    if signal_number != signal.SIGKILL:
        assert (process.returncode, list(temp_directory.iterdir())) == (2, [])
        assert "Interrupted" in stderr
