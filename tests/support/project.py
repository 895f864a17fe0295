"""A small project on real Feast and MLflow, which each test configures."""

import os
import shutil
import subprocess
import sys
import textwrap
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import feast
import mlflow
import numpy as np
import pandas as pd
import yaml
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema

import mlgate
from mlgate.registry.client import MlflowRegistry
from mlgate.registry.connection_settings import MlflowConnectionSettings

CHECKOUT = Path(__file__).resolve().parents[2]
MLGATE = str(Path(sys.executable).with_name("mlgate"))
TIME = "event_timestamp"
TEST_START = pd.Timestamp("2024-01-04 08:00", tz="UTC")  # The 81st of 100 hours.
EARLY_TRAIN_END = "2020-01-01"
TRAINER_TAGS = ("train_end", "refit_of", "feast.feature_refs")

_MODEL = """
import os, sys, time
import mlflow, numpy as np, pandas as pd
class Model(mlflow.pyfunc.PythonModel):
    def load_context(self, context):
        if os.getpid() != {pid}:  # Skip this while the model is being saved.
{on_load}
    def predict(self, context, model_input, params=None):
        rows = model_input
{body}
mlflow.models.set_model(Model())
"""


def create_shop_rows(shop_count=5, hour_count=100):
    times = pd.date_range("2024-01-01", periods=hour_count, freq="h", tz="UTC")
    rows = pd.MultiIndex.from_product([times, range(shop_count)], names=[TIME, "shop"])
    x = np.random.default_rng(0).integers(10, 50, len(rows)).astype(float)
    return rows.to_frame(index=False).assign(x=x, sales=x)


def create_revised_labels(rows):
    """Return the labels of `rows` with an `as_of` time. Shops 0 to 2 have a wrong first version."""
    labels = rows[[TIME, "shop", "sales"]]
    drafts = labels.assign(sales=labels["sales"] + 8, as_of=labels[TIME] + timedelta(days=9))
    finals = labels.assign(as_of=labels[TIME] + timedelta(days=10))
    return pd.concat([finals, drafts[drafts["shop"] < 3]], ignore_index=True)


def create_signature(**columns):
    return ModelSignature(Schema([ColSpec(dtype, name) for name, dtype in columns.items()]))


class Project:
    """A directory with labels, a Feast repository, an MLflow registry and a configuration."""

    def __init__(self, root, empty_registry):
        self.root = root
        self.repo = root / "repo"
        self.repo.mkdir(parents=True)
        shutil.copy(empty_registry, root / "mlflow.db")
        self.settings = {
            "features": {"training_dataset_path": "labels.parquet"},
            "feast": {"repo_path": "repo", "features": ["stats:x"]},
            "mlflow": {"tracking_uri": "sqlite:///mlflow.db", "registered_model_name": "sales"},
            "training": {"target_column": "sales", "test_size": 0.2},
            "evaluation": {"max_mae": 5, "max_rmse": 15, "known_in_advance": ["x"]},
        }
        uri = f"sqlite:///{root / 'mlflow.db'}"
        self.client = mlflow.MlflowClient(uri, uri)
        self.use_store("file")

    def add_shops(self):
        self.rows = create_shop_rows()
        self.write_labels(self.rows.drop(columns="x"))
        self.add_view("stats", self.rows.drop(columns="sales"))
        return self

    def set(self, section, **values):
        """Update the settings in `section`. A value of None removes the setting."""
        merged = self.settings.get(section, {}) | values
        self.settings[section] = {key: value for key, value in merged.items() if value is not None}
        return self

    @property
    def name(self):
        return self.settings["mlflow"]["registered_model_name"]

    @property
    def config(self):
        path = self.root / "configs" / "project.yaml"
        path.parent.mkdir(exist_ok=True)
        text = yaml.safe_dump(self.settings)
        if not path.exists() or path.read_text() != text:
            path.write_text(text)
        return path

    # Feast

    def use_store(self, store_type, registry="registry.db", **options):
        settings = {"project": "test", "provider": "local", "registry": registry}
        settings |= {"online_store": {"type": "sqlite", "path": "online.db"}}
        settings |= {"offline_store": {"type": store_type, **options}}
        settings |= {"entity_key_serialization_version": 3}
        (self.repo / "feature_store.yaml").write_text(yaml.safe_dump(settings))

    @property
    def store(self):
        return feast.FeatureStore(str(self.repo))

    def write_labels(self, rows):
        rows.to_parquet(self.root / "labels.parquet", index=False)

    def write_source(self, name, rows):
        rows.to_parquet(self.repo / f"{name}.parquet", index=False)

    def add_view(
        self, name, rows, keys=("shop",), ttl=timedelta(minutes=1), source=None, **options
    ):
        if source is None:
            self.write_source(name, rows)
            path = str(self.repo / f"{name}.parquet")
            source = feast.FileSource(name=name, path=path, timestamp_field=TIME, **options)
        key_types = {key: "STRING" if rows[key].dtype == object else "INT64" for key in keys}
        entities = [
            feast.Entity(name=key, value_type=feast.ValueType[type_name])
            for key, type_name in key_types.items()
        ]
        view = feast.FeatureView(name=name, entities=entities, source=source, ttl=ttl)
        self.store.apply([*entities, view])
        return view

    # MLflow

    def register(self, body="return rows['x']", on_load="pass", tags=None, **options):
        """Register a version whose `predict` runs `body` on `rows`, and return its number.

        Omit any of `tags` whose value is None.
        """
        script = self.root / "model.py"
        indented = {
            "body": textwrap.indent(body, " " * 8),
            "on_load": textwrap.indent(on_load, " " * 12),
        }
        script.write_text(_MODEL.format(pid=os.getpid(), **indented))
        options = {"pip_requirements": [], "python_model": str(script)} | options
        return self.register_with(lambda path: mlflow.pyfunc.save_model(path, **options), tags)

    def register_with(self, save, tags=None):
        models_directory = self.root / "models"
        models_directory.mkdir(exist_ok=True)
        path = str(models_directory / str(len(list(models_directory.iterdir()))))
        save(path)
        with suppress(mlflow.MlflowException):
            self.client.create_registered_model(self.name)
        tags = {"train_end": EARLY_TRAIN_END} | (tags or {})
        tags = {key: value for key, value in tags.items() if value is not None}
        run_id = None
        if self.client.tracking_uri.startswith("http"):
            info = self.client.create_run("0").info
            run_id = info.run_id
            self.client.log_artifacts(run_id, path, "model")
            self.client.set_terminated(run_id)
            path = f"{info.artifact_uri}/model"
        return int(self.client.create_model_version(self.name, path, run_id, tags).version)

    def get_tags(self, version):
        """Return the tags of `version`, excluding those that a training job sets."""
        tags = self.client.get_model_version(self.name, str(version)).tags
        return {key: value for key, value in tags.items() if key not in TRAINER_TAGS}

    @property
    def aliases(self):
        aliases = self.client.get_registered_model(self.name).aliases
        return {alias: int(version) for alias, version in aliases.items()}

    def set_alias(self, alias, version):
        self.client.set_registered_model_alias(self.name, alias, str(version))

    def register_champion(self, *arguments, tags=None, **options):
        """Register a champion. Without a signature, tag it with the configured features."""
        if "signature" not in options:
            feature_references = ",".join(self.settings["feast"]["features"])
            tags = {"feast.feature_refs": feature_references} | (tags or {})
        self.set_alias("champion", self.register(*arguments, tags=tags, **options))
        return self

    def list_runs(self):
        experiment = self.client.get_experiment_by_name("mlgate")
        return self.client.search_runs([experiment.experiment_id]) if experiment else []

    def snapshot_registry(self):
        """Return all the MLflow state that mlgate can modify."""
        models = self.client.search_registered_models()
        versions = self.client.search_model_versions()
        return (
            [
                (model.tags, self.client.get_registered_model(model.name).aliases)
                for model in models
            ],
            {(version.name, version.version): version.tags for version in versions},
            len(self.list_runs()),
        )

    def snapshot_files(self):
        """Return the contents of every path in the project, excluding the reports."""
        self.config  # noqa: B018 (writes the file)
        paths = (
            path
            for path in self.root.rglob("*")
            if "reports" not in path.relative_to(self.root).parts
        )
        return {path: path.is_file() and path.read_bytes() for path in paths}

    def connect_registry(self):
        """Return an in-process MlflowRegistry, for tests of the functions that take one."""
        return MlflowRegistry(
            MlflowConnectionSettings(self.client.tracking_uri, self.client.tracking_uri, self.root),
            self.name,
        )

    # mlgate

    def evaluate(self, **options):
        return mlgate.evaluate(self.config, **options)

    def start_cli(self, *arguments, env=None, **options):
        self.config  # noqa: B018 (writes the file)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        variables = os.environ | (env or {})
        return subprocess.Popen(
            [MLGATE, *map(str, arguments)], cwd=self.root, env=variables, **pipes, **options
        )

    def run_cli(self, *arguments, **options):
        process = self.start_cli(*arguments, **options)
        stdout, stderr = process.communicate(timeout=200)
        assert "Traceback" not in stderr
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)


def get_check(report, name):
    [check] = [check for check in report.checks if check.id == name]
    return check
