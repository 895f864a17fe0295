"""Models and whole projects that were made on other Pythons, gated from this one."""

import os
import subprocess
import sys

import pytest

from mlgate import GateError, Report
from tests.support.environments import UV, create_environment, find_python_or_skip, run_python
from tests.support.on_demand import apply_definitions
from tests.support.packages import write_wheel
from tests.support.project import CHECKOUT, create_shop_rows

pytestmark = pytest.mark.services

SAVE_PIPELINE = """
import sys, mlflow, pandas, sklearn
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
{imports}
inputs = pandas.DataFrame({{"x": [1.0, 2.0, 3.0]}})
model = make_pipeline(FunctionTransformer(lambda rows: {transform}), LinearRegression())
options = {{"serialization_format": "cloudpickle", "pip_requirements": sys.argv[2:]}}
mlflow.sklearn.save_model(model.fit(inputs, inputs["x"] + 3), sys.argv[1], **options)
"""
SAVE_CODE = """
import sys, mlflow
mlflow.pyfunc.save_model(sys.argv[1], python_model=sys.argv[2], pip_requirements=sys.argv[3:])
"""
POOL_MODEL = """
import sys, types, mlflow
from concurrent.futures import ProcessPoolExecutor
module = sys.modules["pool_model"] = types.ModuleType("pool_model")
exec("def add_two(x): return x + 2", vars(module))  # Only a forked process can find this.
class Model(mlflow.pyfunc.PythonModel):
    def predict(self, context, model_input):
        with ProcessPoolExecutor(1) as pool:
            return list(pool.map(module.add_two, model_input["x"].tolist()))
mlflow.models.set_model(Model())
"""
MLFLOW = "mlflow-skinny==3.13.0"


@pytest.fixture(autouse=True)
def no_python_downloads(monkeypatch):
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)


@pytest.fixture(scope="module")
def python_3_13(tmp_path_factory):
    """It has this environment's scikit-learn, so that only the Python differs."""
    import sklearn

    packages = [MLFLOW, f"scikit-learn=={sklearn.__version__}", "pandas<3", "pyarrow"]
    return create_environment(
        tmp_path_factory.mktemp("3.13"), *packages, python=find_python_or_skip("3.13")
    )


@pytest.fixture
def path_with_3_13(monkeypatch):
    directory = find_python_or_skip("3.13").parent
    monkeypatch.setenv("PATH", f"{directory}{os.pathsep}{os.environ['PATH']}")


def register_pipeline(project, python, *requirements, imports="", transform="rows * 2"):
    script = SAVE_PIPELINE.format(imports=imports, transform=transform)
    project.register_with(lambda path: run_python(python, script, path, MLFLOW, *requirements))
    return project


def register_pool_model(project, python):
    (source := project.root / "pool_model.py").write_text(POOL_MODEL)
    project.register_with(lambda path: run_python(python, SAVE_CODE, path, source, MLFLOW))
    return project


@pytest.mark.usefixtures("path_with_3_13")
def test_a_pickled_lambda_runs_on_its_own_python_and_a_damaged_cache_is_rebuilt(
    project, python_3_13, tmp_path
):
    report = register_pipeline(project, python_3_13).evaluate()
    assert report.metrics["mae"] == pytest.approx(3)
    assert "Python 3.13" in report.provenance.model_environments["candidate"]

    [module] = (tmp_path / "cache").glob("environments/*/lib/*/site-packages/sklearn/pipeline.py")
    module.unlink()
    steps = []
    assert project.evaluate(progress=steps.append).metrics["mae"] == pytest.approx(3)
    assert any("again, because files are missing" in step for step in steps)

    with pytest.raises(GateError, match=r"bytecode of Python 3\.13, which Python 3\.14 cannot run"):
        project.set("engine", model_environment="current").evaluate()


@pytest.mark.usefixtures("path_with_3_13")
def test_a_model_from_code_with_a_process_pool_runs_on_its_own_python(project, python_3_13):
    report = register_pool_model(project, python_3_13).evaluate()
    assert report.metrics["mae"] == 2
    assert "Python 3.13" in report.provenance.model_environments["candidate"]


def test_pyenvs_python_is_found_and_a_missing_one_is_named(
    project, python_3_13, tmp_path, monkeypatch
):
    register_pipeline(project, python_3_13)
    (version_directory := tmp_path / "pyenv" / "versions").mkdir(parents=True)
    python_directory = find_python_or_skip("3.13").parents[1]
    monkeypatch.setenv("PYENV_ROOT", str(version_directory.parent))
    monkeypatch.setenv("UV_PYTHON_INSTALL_DIR", str(tmp_path / "no-pythons"))
    monkeypatch.setenv("PATH", str(UV.parent))
    with pytest.raises(GateError, match=r"Python 3\.13 is not installed.*pyenv install 3\.13"):
        project.evaluate()
    (version_directory / "3.13.0").symlink_to(python_directory)
    assert project.evaluate().metrics["mae"] == pytest.approx(3)


@pytest.mark.usefixtures("path_with_3_13")
def test_a_package_on_no_index_is_imported_from_beside_mlgate(
    project, python_3_13, tmp_path, monkeypatch
):
    wheel = write_wheel(tmp_path, "mlgate_test_kit", "0.1", "def scale(x): return x * 2")
    install = [UV, "pip", "install", "-q", "-p", sys.executable, "--target", tmp_path / "site"]
    subprocess.run([*install, wheel], check=True)
    with monkeypatch.context() as patch:
        patch.setenv("PYTHONPATH", str(tmp_path / "site"))
        options = {"imports": "from mlgate_test_kit import scale", "transform": "scale(rows)"}
        register_pipeline(project, python_3_13, "mlgate-test-kit==0.1", **options)
    with pytest.raises(GateError, match=r"mlgate-test-kit.*Set engine\.model_environment"):
        project.evaluate()
    monkeypatch.syspath_prepend(tmp_path / "site")
    assert project.evaluate().metrics["mae"] == pytest.approx(3)


TEAM_PACKAGE = """
def halve(values):
    return values / 2
"""
TEAM_DEFINITIONS = """
import numpy as np
from shopkit import halve

FACTOR = 4

def scale(values):
    return halve(values) * FACTOR

@on_demand_feature_view(sources=[stats], schema=[Field(name="doubled", dtype=Float64)])
def derived(inputs):
    return np.minimum(scale(inputs["x"]), FACTOR * 100).to_frame("doubled")
"""
TEAM_TRAINER = """
import sys, feast, mlflow, pandas as pd, shopkit
sys.path.append("repo")  # Feast imports the view's helper from there.
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
labels = pd.read_parquet("labels.parquet")[:400]
rows = feast.FeatureStore("repo").get_historical_features(labels, ["derived:doubled"]).to_df()
step = FunctionTransformer(lambda inputs: shopkit.halve(inputs))
model = make_pipeline(step, LinearRegression()).fit(rows[["doubled"]], rows["doubled"] / 2)
mlflow.set_tracking_uri("sqlite:///mlflow.db")
with mlflow.start_run():
    logged = mlflow.sklearn.log_model(
        model, name="model", serialization_format="cloudpickle", pip_requirements=["shopkit==0.1"]
    )
tags = {"train_end": labels["event_timestamp"].max().isoformat()}
print(mlflow.register_model(logged.model_uri, "sales", tags=tags).version)
"""


def test_a_python_3_11_project_is_gated_by_a_tool_install_and_still_works(empty_project, tmp_path):
    """The route of docs/adoption.md, with a SQL registry that lacks the newer Feast's tables."""
    wheel = write_wheel(tmp_path, "shopkit", "0.1", TEAM_PACKAGE)
    packages = ["mlflow==3.13.0", "feast==0.63.*", wheel]
    python = create_environment(
        empty_project.root / ".venv", *packages, python=find_python_or_skip("3.11")
    )
    rows = create_shop_rows()
    (empty_project.root / "mlflow.db").unlink()
    empty_project.write_labels(
        rows.assign(sales=rows["x"] + rows.index % 2 * 2 - 1).drop(columns="x")
    )
    empty_project.write_source("stats", rows.drop(columns="sales"))
    empty_project.use_store(
        "file", {"registry_type": "sql", "path": f"sqlite:///{empty_project.repo}/feast.db"}
    )
    apply_definitions(empty_project, TEAM_DEFINITIONS, python)
    assert run_python(python, TEAM_TRAINER, cwd=empty_project.root).endswith("1\n")

    variables = os.environ | {"UV_TOOL_DIR": f"{tmp_path}/tools", "UV_TOOL_BIN_DIR": f"{tmp_path}"}
    install = [UV, "tool", "install", "-q", "--python", sys.executable, "--with=mlflow==3.13.0"]
    subprocess.run([*install, CHECKOUT], env=variables, check=True)
    registry_before = (empty_project.repo / "feast.db").read_bytes()
    outputs = [
        subprocess.check_output([tmp_path / "mlgate", *command], cwd=empty_project.root, text=True)
        for command in (["init", "--horizon=1"], ["evaluate", "--format=json"], ["promote"])
    ]
    report = Report.model_validate_json(outputs[1])
    assert (report.verdict, report.metrics["mae"]) == ("passed", pytest.approx(1))
    assert report.provenance.model_environments == {"candidate": "project: .venv/bin/python"}
    assert (empty_project.repo / "feast.db").read_bytes() == registry_before
    assert not (tmp_path / "cache" / "environments").exists()

    apply_definitions(empty_project, TEAM_DEFINITIONS, python)
    assert run_python(python, TEAM_TRAINER, cwd=empty_project.root).endswith("2\n")
    load_champion = (
        "import mlflow, pandas; mlflow.set_tracking_uri('sqlite:///mlflow.db');"
        "model = mlflow.pyfunc.load_model('models:/sales@champion');"
        "print(round(model.predict(pandas.DataFrame({'doubled': [8.0]}))[0]))"
    )
    assert run_python(python, load_champion, cwd=empty_project.root) == "4\n"
