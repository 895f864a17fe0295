"""A model's `--extra-index-url`, with both indexes in local directories."""

import os
import subprocess

import pytest

from mlgate import GateError
from mlgate.models.environments import builder
from mlgate.models.saved_model import read_saved_model
from tests.support.packages import write_index


@pytest.fixture
def build_environment(tmp_path, monkeypatch):
    """Return a function that builds a model's environment, and returns what `acme` prints."""
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    monkeypatch.setattr(builder, "_WORKER_REQUIREMENTS", ())

    def build(requirement, *, extra, default):
        monkeypatch.setenv("UV_DEFAULT_INDEX", write_index(tmp_path / "default", "acme", default))
        write_index(tmp_path / "default", "mlflow", {"1": ""})
        extra_url = write_index(tmp_path / "extra", "acme", extra)
        (tmp_path / "MLmodel").write_text("flavors: {}")
        (tmp_path / "requirements.txt").write_text(f"--extra-index-url {extra_url}\n{requirement}")
        environment_builder = builder.EnvironmentBuilder(tmp_path, lambda _: None)
        python = environment_builder.build(read_saved_model(tmp_path), []) / "bin" / "python"
        return subprocess.check_output([python, "-c", "import acme"], text=True).strip()

    return build


def test_package_mirrored_by_extra_index_is_installed_from_default_index(build_environment):
    old_release = {"1.0": "print('old')"}
    default = old_release | {"2.0": "print('public')"}
    assert build_environment("acme==2.0", extra=old_release, default=default) == "public"


def test_private_package_is_not_replaced_by_higher_public_version(build_environment):
    indexes = {"extra": {"1.0": "print('private')"}, "default": {"99": "print('public')"}}
    assert build_environment("acme", **indexes) == "private"


def test_version_available_only_from_unrelated_public_package_is_rejected(build_environment):
    default = {"1.0": "print('public')", "2.0": "print('public')"}
    with pytest.raises(GateError, match=r"has acme, but not version 2\.0.* another project"):
        build_environment("acme==2.0", extra={"1.0": "print('private')"}, default=default)
