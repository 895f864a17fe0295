"""On-demand feature views for test projects."""

import subprocess
import sys
from pathlib import Path

import feast
import pandas as pd
from feast.on_demand_feature_view import on_demand_feature_view
from feast.types import Float64

_STATS_VIEW = """
from feast import Entity, FeatureView, Field, FileSource, ValueType
from feast.on_demand_feature_view import on_demand_feature_view
from feast.types import Float64

shop = Entity(name="shop", value_type=ValueType.INT64)
source = FileSource(name="stats", path="stats.parquet", timestamp_field="event_timestamp")
stats = FeatureView(
    name="stats", entities=[shop], schema=[Field(name="x", dtype=Float64)], source=source
)
"""
_VIEWS_WITH_HELPERS = """
from pandas import DataFrame
from arithmetic import halve

FACTOR = 4

def double(values):
    return halve(values * FACTOR)

@on_demand_feature_view(sources=[stats], schema=[Field(name="doubled", dtype=Float64)])
def with_helper(inputs):
    return double(inputs["x"]).to_frame("doubled")

@on_demand_feature_view(sources=[stats], schema=[Field(name="tripled", dtype=Float64)])
def with_import(inputs) -> DataFrame:
    from arithmetic import triple
    return triple(inputs["x"]).to_frame("tripled")
"""


def apply_definitions(project, definitions, python=sys.executable):
    """Run `feast apply` on a module with the view `stats`, followed by `definitions`."""
    (project.repo / "definitions.py").write_text(_STATS_VIEW + definitions)
    command = [Path(python).with_name("feast"), "apply"]
    subprocess.run(command, cwd=project.repo, check=True)


def apply_views_with_helpers(project):
    """Add `with_helper:doubled` and `with_import:tripled`, which use the repository's modules."""
    module = "def triple(x): return 3 * x\ndef halve(x): return x / 2"
    (project.repo / "arithmetic.py").write_text(module)
    apply_definitions(project, _VIEWS_WITH_HELPERS)


def add_scaled_view(project, view="stats"):
    """Add `scaled:x_scaled`, which is `x` times the request column `factor`."""
    request = feast.RequestSource(
        name="request", schema=[feast.Field(name="factor", dtype=Float64)]
    )
    sources = [project.store.get_feature_view(view)[["x"]], request]

    @on_demand_feature_view(sources=sources, schema=[feast.Field(name="x_scaled", dtype=Float64)])
    def scaled(inputs: pd.DataFrame) -> pd.DataFrame:
        return (inputs["x"] * inputs["factor"]).to_frame("x_scaled")

    project.store.apply([scaled])
