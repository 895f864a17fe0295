"""The use of Feast's private API, which is confined to one module."""

import ast
from pathlib import Path

import pyarrow as pa
from feast.infra.offline_stores.dask import DaskOfflineStoreConfig
from feast.infra.offline_stores.offline_store import RetrievalJob

from mlgate.features import feast_private


def find_private_attributes(path):
    """Return the private attributes that the module at `path` accesses on external objects."""
    return {
        node.attr
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute)
        and node.attr.startswith("_")
        and not node.attr.endswith("__")
        and ast.unparse(node.value) not in ("self", "repository")
    }


def test_only_feast_private_module_accesses_private_attributes():
    modules = Path(feast_private.__file__).parent.glob("*.py")
    assert [path.name for path in modules if find_private_attributes(path)] == ["feast_private.py"]


def test_feast_calls_the_overridden_retrieval_job_methods():
    class Job(feast_private.ArrowRetrievalJob):
        join = staticmethod(lambda: pa.table({"x": [1]}))
        on_demand_feature_views = []
        full_feature_names = False
        metadata = None

    assert {"_to_arrow_internal", "_to_df_internal"} <= vars(RetrievalJob).keys()
    assert Job().to_df()["x"].tolist() == [1]


def test_with_offline_store_does_not_modify_the_original_config(empty_project):
    empty_project.use_store("duckdb")
    original = empty_project.store.config
    copy = feast_private.with_offline_store(original, DaskOfflineStoreConfig())
    assert (copy.offline_store.type, original.offline_store.type) == ("dask", "duckdb")
