"""Starting a Spark session, and the errors for missing prerequisites."""

import json
import subprocess
import sys

import pytest

from mlgate import GateError
from tests.support.environments import UV
from tests.support.project import CHECKOUT


def test_missing_pyspark_error_names_the_extra(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyspark", None)
    project.set("engine", type="spark").register()
    with pytest.raises(GateError, match="Install mlgate with its `spark` extra"):
        project.evaluate()


@pytest.mark.spark
def test_missing_java_error_names_the_required_version(project):
    project.set("engine", type="spark").register()
    result = project.run_cli("evaluate", env={"PATH": "", "JAVA_HOME": "/nowhere"})
    assert (result.returncode, "needs Java 17" in result.stderr) == (2, True)


@pytest.mark.spark
def test_cli_starts_a_spark_session(project):
    project.set(
        "engine", type="spark", master="local[2]", options={"spark.ui.enabled": "false"}
    ).register()
    result = project.run_cli("evaluate", "--format", "json", env={"SPARK_LOCAL_IP": "127.0.0.1"})
    assert (json.loads(result.stdout)["verdict"], project.aliases) == ("passed", {"candidate": 1})


@pytest.mark.spark
def test_local_engine_does_not_import_pyspark(project):
    project.register()
    result = project.run_cli(
        "evaluate", env={"PYTHONPROFILEIMPORTTIME": "1"}
    )  # Workers inherit it.
    assert (result.returncode, "mlflow.pyfunc" in result.stderr) == (0, True)
    # The profile lists a blocked import of pyspark, but not its submodules.
    assert "pyspark.serializers" not in result.stderr


@pytest.mark.spark
def test_spark_connect_is_rejected(project):
    project.set("engine", type="spark").register()
    result = project.run_cli("evaluate", env={"SPARK_REMOTE": "sc://127.0.0.1:1"})
    assert (result.returncode, "This is Spark Connect" in result.stderr) == (2, True)


@pytest.mark.spark
def test_engine_works_on_lowest_supported_spark(tmp_path, monkeypatch):
    """Only pyspark is reinstalled. The other packages come from this environment."""
    install_command = [
        UV,
        "pip",
        "install",
        "-q",
        "--target",
        tmp_path,
        "-p",
        sys.executable,
        "pyspark==4.1.*",
    ]
    subprocess.run(install_command, check=True)
    monkeypatch.setenv("SPARK_HOME", str(tmp_path / "pyspark"))
    keyword_expression = "catalog_tables or text_with_offsets"
    code = (
        f"import sys; sys.path.insert(0, {str(tmp_path)!r}); import pytest; sys.exit(pytest.main())"
    )
    command = [
        sys.executable,
        "-c",
        code,
        "-q",
        "-m",
        "spark",
        "-k",
        keyword_expression,
        "tests/spark/test_engine.py",
    ]
    result = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-5000:]
