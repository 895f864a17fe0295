"""The only module that uses Feast's private names, which an offline store cannot avoid."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import dill
import pandas as pd
import pyarrow as pa
from feast import RepoConfig
from feast.infra.offline_stores.offline_store import RetrievalJob
from feast.transformation import udf_rehydrate


def with_offline_store(config: RepoConfig, store_config: Any) -> RepoConfig:
    """Return a copy of `config` whose offline store is configured by `store_config`."""
    copy = config.model_copy()
    copy._offline_store = store_config
    return copy


@contextmanager
def override_function_loading(
    load_function: Callable[[str, bytes, str | None], Callable[..., Any]],
) -> Iterator[None]:
    """Make Feast call `load_function(source, body, name)` for each function in its registry.

    Feast has no hook for this. On-demand views use `resolve_udf`, and the others `dill.loads`.
    """

    def resolve_udf(
        *, udf_string: str = "", body: bytes | None = None, **options: Any
    ) -> Callable[..., Any]:
        if not body:
            return original_resolve_udf(udf_string=udf_string, **options)
        return load_function(udf_string, body, options.get("preferred_name"))

    original_resolve_udf = udf_rehydrate.resolve_udf
    original_loads = dill.loads
    udf_rehydrate.resolve_udf = resolve_udf
    dill.loads = lambda body: load_function("", body, None)
    try:
        yield
    finally:
        udf_rehydrate.resolve_udf = original_resolve_udf
        dill.loads = original_loads


class ArrowRetrievalJob(RetrievalJob):
    """A job whose rows, before on-demand views are applied, are what `join` returns."""

    join: Callable[[], pa.Table]

    def _to_arrow_internal(self, timeout: int | None = None) -> pa.Table:
        return self.join()

    def _to_df_internal(self, timeout: int | None = None) -> pd.DataFrame:
        return self.join().to_pandas()


class SparkFrameMixin:
    """Makes a `SparkRetrievalJob` return `frame` instead of running a query. List it first."""

    frame: Any

    def _to_spark_df_internal(self) -> Any:
        return self.frame

    def to_spark_df(self) -> Any:
        if applies_on_demand_views_on_spark():
            return super().to_spark_df()  # type: ignore[misc]
        return self.frame


def discard_function_sources(job: RetrievalJob) -> None:
    """Make Spark's executors unpickle the on-demand functions of `job`, as they were loaded here.

    Feast prefers to execute their source text, which fails if an annotation uses an imported name.
    """
    for view in job.on_demand_feature_views:
        view.feature_transformation.udf_string = "# No source."


def applies_on_demand_views_on_spark() -> bool:
    """Return whether the installed Feast applies on-demand views in `to_spark_df`."""
    from feast.infra.offline_stores.contrib.spark_offline_store.spark import SparkRetrievalJob

    return hasattr(SparkRetrievalJob, "_to_spark_df_internal")
