"""A fresh checkout: the Makefile, the workflow, the GitHub action and the wheel."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from mlgate import Report
from tests.support.deployment import Deployment
from tests.support.environments import UV, create_environment, find_python_or_skip
from tests.support.project import CHECKOUT

pytestmark = pytest.mark.services
BIN_DIRECTORY = Path(sys.executable).parent


def run_shell(command, directory, check=True, **env):
    make_prefixes = ("MAKE", "MFLAGS", "ARGS")  # These are set by the `make` that runs the tests.
    inherited = {
        key: value for key, value in os.environ.items() if not key.startswith(make_prefixes)
    }
    shell = ["bash", "-e", "-o", "pipefail", "-c", command]
    result = subprocess.run(
        shell, cwd=directory, env=inherited | env, capture_output=True, text=True
    )
    assert not (check and result.returncode), result.stdout + result.stderr
    return result


@pytest.fixture
def clone(tmp_path):
    """Copy the working tree to a new Git repository whose `.venv` links to this environment."""
    directory = tmp_path / "a clone"
    for name in run_shell("git ls-files -co --exclude-standard", CHECKOUT).stdout.splitlines():
        if (CHECKOUT / name).exists():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, directory / name)
    run_shell(
        "git init -q . && git add . && "
        "git -c user.name=test -c user.email=test@example.com commit -qm all",
        directory,
    )
    (directory / ".venv").mkdir()
    (directory / ".venv" / "bin").symlink_to(BIN_DIRECTORY)
    for name in ("pyvenv.cfg", "lib"):
        (directory / ".venv" / name).symlink_to(BIN_DIRECTORY.parent / name)
    (directory / ".venv" / ".gate").touch()
    return directory


def test_make_builds_example_once_and_fails_a_bad_model(clone, project):
    project.register()
    other_registry_result = run_shell(
        "make evaluate", clone, check=False, MLFLOW_TRACKING_URI=project.client.tracking_uri
    )
    assert "has no registry" in other_registry_result.stderr
    assert run_shell(f"make evaluate CONFIG='{project.config}'", clone).stdout.startswith(
        "PASSED: sales"
    )
    assert not (clone / "data").exists()

    first = run_shell("make evaluate", clone)
    second = run_shell("make evaluate", clone)
    assert ("SIMULATED" in first.stderr, "Trained" in second.stderr) == (True, False)
    assert "Warning" not in first.stderr
    assert second.stdout.startswith("PASSED: nyc_taxi_demand_forecaster version 1")
    refusal = run_shell("make promote refusal", clone)
    assert "FAILED: nyc_taxi_demand_forecaster version 2" in refusal.stdout
    assert re.search(r"1 +passed .* candidate, champion", run_shell("make status", clone).stdout)
    assert run_shell("make monitor", clone).stdout.startswith("PENDING: nyc_taxi")
    assert run_shell("git status --porcelain", clone).stdout == ""


def test_example_meets_its_limits_on_real_data(clone, reference_data):
    data_path = reference_data / "taxi" / "yellow_hourly_zone_2024q1.parquet"
    zones_path = reference_data / "taxi" / "taxi_zone_lookup.csv"
    run_shell(f"make data FILES=\"'{data_path}'\" ZONES='{zones_path}'", clone)
    assert "114,232 rows in 262 series" in run_shell("make evaluate", clone).stdout
    boroughs, city = Report.load(clone / "reports" / "report.json").aggregates
    assert (boroughs.groups, city.rows) == (8, 436)


def run_job(steps, directory, context):
    """Run a job's shell steps and the local action's as GitHub does. Return whether all pass."""

    def expand_expressions(text):
        return re.sub(r"\$\{\{ (\S+) }}", lambda match: context.get(match[1], ""), str(text))

    def is_condition_met(condition):
        name, _, value = (condition or "").partition(" == ")
        return not value or context[name] == value.strip("'")

    for step in steps:
        outputs = directory.parent / "outputs"
        outputs.write_text("")
        if step.get("uses") == "./":
            action = yaml.safe_load((directory / "action.yml").read_text())
            inputs = {name: spec["default"] for name, spec in action["inputs"].items()}
            inputs |= {
                name: expand_expressions(value) for name, value in step.get("with", {}).items()
            }
            action_context = {f"inputs.{name}": value for name, value in inputs.items()}
            passed = run_job(action["runs"]["steps"], directory, action_context)
            values = {
                name: action_context.get(spec["value"][4:-3], "")
                for name, spec in action["outputs"].items()
            }
        elif "run" in step and is_condition_met(step.get("if")):
            env = {name: expand_expressions(value) for name, value in step.get("env", {}).items()}
            env |= {
                "GITHUB_ACTIONS": "true",
                "GITHUB_OUTPUT": str(outputs),
                "GITHUB_PATH": os.devnull,
            }
            env |= {"PATH": f"{BIN_DIRECTORY}{os.pathsep}{os.environ['PATH']}"}
            passed = not run_shell(step["run"], directory, check=False, **env).returncode
            values = dict(line.split("=", 1) for line in outputs.read_text().splitlines())
        else:
            continue
        context |= {
            f"steps.{step.get('id')}.outputs.{name}": value for name, value in values.items()
        }
        if not passed:
            return False
    return True


def test_workflow_promotes_only_the_version_that_passed(clone):
    workflow = yaml.safe_load((clone / ".github" / "workflows" / "pipeline.yml").read_text())
    assert workflow["jobs"]["release"]["if"] == "github.event_name == 'push'"
    steps = workflow["jobs"]["release"]["steps"]
    outputs = {}
    assert run_job(steps, clone, outputs)
    assert [outputs[f"steps.gate.outputs.{name}"] for name in ("verdict", "version")] == [
        "passed",
        "1",
    ]
    run_shell("sed -i.old 's/max_mae: 5.0/max_mae: 0.1/' configs/project.yaml", clone)
    assert not run_job(steps, clone, outputs)
    assert outputs["steps.gate.outputs.verdict"] == "failed"
    assert re.search(r"1 +passed .* champion", run_shell("make status", clone).stdout)
    assert (clone / "reports" / "junit.xml").exists()


def test_scheduled_workflow_rolls_back_and_draws_the_history(clone, empty_project):
    Deployment(empty_project).release_both().add_days(14, z=3)
    shutil.copy(clone / "action.yml", empty_project.root)
    workflow = yaml.safe_load((clone / ".github" / "workflows" / "monitor.yml").read_text())
    _, _, monitor_step, history_step, _ = workflow["jobs"]["monitor"]["steps"]
    monitor_step["with"]["install"] = "false"
    outputs = {}
    assert not run_job([monitor_step], empty_project.root, outputs)
    assert list(outputs.values()) == ["degraded", "2", "true"]
    assert run_job([history_step], empty_project.root, outputs)
    assert "Rolled back from version 2" in (empty_project.root / "reports/history.html").read_text()


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_package_evaluates_another_project(clone, project, tmp_path, source):
    requirement = f"git+{clone.as_uri()}"
    if source == "wheel":
        run_shell(f"'{BIN_DIRECTORY}/python' -m build --wheel --outdir '{tmp_path}'", clone)
        [requirement] = tmp_path.glob("*.whl")
    site = tmp_path / "site"
    run_shell(
        f"'{BIN_DIRECTORY}/python' -m pip install --no-deps --target '{site}' '{requirement}'",
        tmp_path,
    )
    assert not list(site.glob("examples"))
    rows = project.rows.assign(sales=project.rows["sales"] + project.rows.index % 3)
    project.write_labels(rows.drop(columns="x"))
    project.register()
    cli = f"'{BIN_DIRECTORY}/python' -m mlgate"
    print_path = f"'{BIN_DIRECTORY}/python' -c 'import mlgate; print(mlgate.__file__)'"
    command = f"{print_path} && {cli} init --feature stats:x --horizon 1 && {cli} evaluate"
    stdout = run_shell(command, project.root, PYTHONPATH=str(site)).stdout
    assert stdout.startswith(str(site))
    assert "PASSED: sales version 1" in stdout


@pytest.fixture
def path_with_only_3_15(tmp_path):
    """Return environment variables that expose only Python 3.15, without pyenv or downloads."""
    bin_directory = tmp_path / "programs"
    bin_directory.mkdir()
    for name in ("bash", "sh", "make", "cat", "dirname", "mktemp", "rm", "touch"):
        (bin_directory / name).symlink_to(shutil.which(name))
    (bin_directory / "python3").symlink_to(find_python_or_skip("3.15"))
    (bin_directory / "uv").symlink_to(UV)
    missing_directory = str(tmp_path / "nowhere")
    variables = dict.fromkeys(
        ["PYENV_ROOT", "RUNNER_TOOL_CACHE", "UV_PYTHON_INSTALL_DIR"], missing_directory
    )
    return variables | {"PATH": str(bin_directory), "UV_PYTHON_DOWNLOADS": "never", "PYTHON": ""}


def test_make_finds_python_3_14_or_prints_install_instructions(clone, path_with_only_3_15):
    shutil.rmtree(clone / ".venv")
    refusal = run_shell("make evaluate", clone, check=False, **path_with_only_3_15)
    assert "mlgate needs Python 3.14" in refusal.stderr
    assert "`uv python install 3.14`" in refusal.stderr
    assert not (clone / ".venv").exists()

    # Simulate the environment that a failed attempt leaves.
    run_shell("python3 -m venv --without-pip .venv", clone, **path_with_only_3_15)
    versions = Path(path_with_only_3_15["PYENV_ROOT"], "versions")
    versions.mkdir(parents=True)
    (versions / "3.14.0").symlink_to(sys.base_prefix)
    result = run_shell("make evaluate", clone, **path_with_only_3_15)
    assert result.stdout.startswith("PASSED")
    assert "warning" not in result.stderr.lower()


@pytest.mark.parametrize("installer", ["pip", "uv"])
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installation_on_python_3_15_is_rejected(clone, tmp_path, installer, source):
    requirement = f"git+{clone.as_uri()}"
    if source == "wheel":
        run_shell(f"'{UV}' build --wheel --out-dir '{tmp_path}'", clone)
        [requirement] = tmp_path.glob("*.whl")
    python = create_environment(tmp_path / "env", "pip", python=find_python_or_skip("3.15"))
    install = {"pip": f"'{python}' -m pip install", "uv": f"'{UV}' pip install -p '{python}'"}
    result = run_shell(f"timeout 100 {install[installer]} '{requirement}'", tmp_path, check=False)
    assert result.returncode == 1
    assert re.search(r"requires a different Python|mlgate\.requires\.python\.3\.14", result.stderr)


def test_action_installs_in_a_job_that_uses_another_python(clone, tmp_path):
    python = create_environment(
        tmp_path / "job", "--no-deps", "mlflow==3.13.0", python=find_python_or_skip("3.11")
    )
    variables = {
        "PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}{os.pathsep}{sys.base_prefix}/bin",
        "GITHUB_ACTION_PATH": str(clone),
        "GITHUB_PATH": str(tmp_path / "path"),
        "RUNNER_TEMP": str(tmp_path),
        "PACKAGES": "humanize\nfeast[duckdb]",
    }
    [install_step, _] = yaml.safe_load((clone / "action.yml").read_text())["runs"]["steps"]
    run_shell(install_step["run"], tmp_path, **variables)
    [program] = Path((tmp_path / "path").read_text().strip()).iterdir()
    assert run_shell(f"'{program}' --version", tmp_path).stdout.startswith("mlgate ")
    packages = run_shell(
        f"'{UV}' pip freeze -p '{program.resolve().parent}/python'", tmp_path
    ).stdout
    assert "mlflow==3.13.0" in packages
    assert "humanize==" in packages
