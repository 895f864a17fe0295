"""The label scan, the split, the feature join and the scoring, as Spark jobs."""

import pickle
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession, functions

from mlgate.aggregation.aggregator import merge_batches
from mlgate.aggregation.batch_aggregates import BatchAggregates
from mlgate.config.settings import Config
from mlgate.core.errors import GateError
from mlgate.core.formatting import ProgressCallback
from mlgate.core.packages import get_installed_version
from mlgate.core.roles import Role
from mlgate.data.label_table import load_and_split_labels
from mlgate.data.labels import LabelColumns
from mlgate.data.time_split import TimeSplit
from mlgate.data.window import EvaluationWindow
from mlgate.engines.base import get_default_batch_rows
from mlgate.engines.job import RetrievalError, RowSink, ScoringJob, handle_retrieval_error
from mlgate.engines.spark.error_translation import translate_spark_errors
from mlgate.engines.spark.label_table import DRAW_COLUMN, SparkLabelTable, persist_frame
from mlgate.engines.spark.task import (
    AGGREGATES_COLUMN,
    LABELS_TABLE,
    RESULT_SCHEMA,
    ROWS_COLUMN,
    ScoringTask,
    get_request_id_column,
)
from mlgate.features.feast_private import applies_on_demand_views_on_spark, discard_function_sources
from mlgate.features.repository import LOCAL_STORE_TYPES, FeatureRepository, StoreChoice
from mlgate.features.requests import get_request_columns
from mlgate.features.selection import REQUEST_TIME, ROW_ID, FeatureSelection
from mlgate.features.spark_store import (
    SPARK_STORE_TYPE,
    bind_source_queries,
    find_late_requests_on_spark,
    is_joinable,
)
from mlgate.io.spark_frames import get_column
from mlgate.io.spark_shards import SHARD_COLUMN, map_shards
from mlgate.io.spark_time_zone import use_source_time_zone
from mlgate.models.predictor import Predictor
from mlgate.registry.connection_settings import MlflowConnectionSettings

# This holds a row's shard during the feature join, which uses `SHARD_COLUMN` for other shards.
_BATCH_COLUMN = "mlgate_batch"


class SparkEngine:
    """An `Engine` that scores batches on Spark executors. `cleanup` releases its cached data."""

    def __init__(
        self,
        session: SparkSession,
        config: Config,
        labels: SparkLabelTable,
        repository: FeatureRepository,
        cleanup: ExitStack,
        progress: ProgressCallback,
    ) -> None:
        self.label_schema = labels.schema
        self._session = session
        self._config = config
        self._labels = labels
        self._repository = repository
        self._cleanup = cleanup
        self._progress = progress
        self._task_count = session.sparkContext.defaultParallelism

    def load_and_split_labels(
        self, columns: LabelColumns, window: EvaluationWindow, feature_count: int
    ) -> tuple[LabelColumns, TimeSplit]:
        """Load the labels into shards. Return `columns` with the series keys, and the split."""
        batch_rows = self._config.engine.batch_rows or get_default_batch_rows(feature_count)
        timezone = self._config.evaluation.timezone
        return load_and_split_labels(
            self._labels, columns, window, batch_rows=batch_rows, timezone=timezone
        )

    def score(
        self, job: ScoringJob, predictors: Mapping[Role, Predictor], row_sink: RowSink | None
    ) -> BatchAggregates:
        """Score every shard. Executors load the models, so the driver's `predictors` are unused."""
        config = self._config
        labels = self._labels.rows
        required_rows = labels.where(_build_required_rows_filter(job))

        self._progress("Joining the features")
        aggregates = BatchAggregates()
        feature_frames = {}
        for role in dict.fromkeys(job.retrieval_roles.values()):
            selection = job.models[role].selection
            request_id = _build_request_id(selection, job.columns)
            labels = labels.withColumn(get_request_id_column(role), request_id)
            try:
                feature_frames[role.value] = self._join_features(
                    required_rows, selection, job.columns, is_eager=role is not Role.CANDIDATE
                )
            except GateError as error:
                aggregates += handle_retrieval_error(role, error)
        retrieval_roles = {
            role: retrieval_role
            for role, retrieval_role in job.retrieval_roles.items()
            if retrieval_role.value in feature_frames
        }

        self._progress("Scoring on the executors")
        archives = {role: self._broadcast_model(job.models[role].path) for role in retrieval_roles}
        task = ScoringTask(
            job=job,
            retrieval_roles=retrieval_roles,
            model_archives=archives,
            connection_settings=MlflowConnectionSettings.from_settings(config.mlflow, config.root),
            model_timeout=config.engine.model_timeout,
            should_return_rows=bool(row_sink),
        )
        with translate_spark_errors(RetrievalError):  # The candidate's lazy join runs only now.
            frames = {LABELS_TABLE: labels, **feature_frames}
            results = map_shards(frames, self._task_count, task, RESULT_SCHEMA)
            if row_sink:
                results = persist_frame(results, self._cleanup)
            for result in results.select(AGGREGATES_COLUMN).dropna().collect():
                task_aggregates = pickle.loads(result[AGGREGATES_COLUMN])
                aggregates = merge_batches(aggregates, task_aggregates, job.spec)
            if row_sink:  # The driver receives about one batch at a time.
                rows = results.select(ROWS_COLUMN).dropna().repartition(self._labels.batch_count)
                for result in rows.toLocalIterator():
                    row_sink(pickle.loads(result[ROWS_COLUMN]))
        return aggregates

    def find_late_values(
        self, selection: FeatureSelection, requests: pa.Table
    ) -> dict[str, pa.Table]:
        """Return, for each view with created timestamps, the `requests` whose value came late."""
        store_config = self._repository.get_feature_store(SPARK_STORE_TYPE).config
        tables = {}
        with self._repository.wrap_retrieval(SPARK_STORE_TYPE):
            for view, lookup in self._repository.list_views_to_check_for_restatements(selection):
                if not is_joinable(view, self._repository.path):
                    raise GateError(
                        f"The view {lookup.view_name} is computed and has created timestamps, so "
                        "Spark cannot check it for restated rows. Set "
                        "feast.filter_by_created_timestamp to true or false."
                    )
                tables[lookup.view_name] = find_late_requests_on_spark(
                    self._session, store_config, view, lookup, requests
                )
        return tables

    def choose_store(self, selection: FeatureSelection) -> StoreChoice:
        """Return the offline store that joins `selection` on Spark, or raise if there is none."""
        if selection.is_on_demand and not applies_on_demand_views_on_spark():
            raise GateError(
                f"Feast {get_installed_version('feast')} does not apply on-demand views on Spark. "
                "Upgrade Feast, or use the local engine."
            )
        configured_type = self._repository.store_type
        views = self._repository.catalog.list_stored_views(selection)
        is_replaceable = configured_type in (*LOCAL_STORE_TYPES, "spark") and all(
            is_joinable(view, self._repository.path) for view in views
        )
        if is_replaceable and self._config.feast.fast_join:
            reason = self._repository.find_fast_join_incompatibility(selection)
            if reason:
                raise GateError(
                    f"Spark cannot replace Feast's {configured_type} store: {reason}. "
                    "Write that source again, or use the local engine."
                )
            return StoreChoice(SPARK_STORE_TYPE)
        if configured_type != "spark":
            raise GateError(
                f"The spark engine cannot use the {configured_type} offline store. It takes "
                "Feast's spark store, or Parquet or Delta sources with feast.fast_join on."
            )
        return StoreChoice(configured_type)

    def _join_features(
        self, rows: DataFrame, selection: FeatureSelection, columns: LabelColumns, *, is_eager: bool
    ) -> DataFrame:
        """Return the distinct requests of `rows`, with their shard and their features.

        With `is_eager`, the join runs immediately, so that its failure does not fail the whole job.
        """
        request_columns = {
            name: get_column(label_column)
            for name, label_column in get_request_columns(
                selection, columns.request_time_column
            ).items()
        }
        microseconds = functions.call_function(
            "div", request_columns[REQUEST_TIME], functions.lit(1000)
        )
        request_columns |= {
            REQUEST_TIME: functions.timestamp_micros(microseconds),
            ROW_ID: _build_request_id(selection, columns),
        }
        requests = rows.select(
            get_column(SHARD_COLUMN).alias(_BATCH_COLUMN),
            *(column.alias(name) for name, column in request_columns.items()),
        )
        if not selection.references:
            return requests.distinct().withColumnRenamed(_BATCH_COLUMN, SHARD_COLUMN)
        store_type = self.choose_store(selection).type
        with self._repository.wrap_retrieval(store_type):
            requests = persist_frame(requests.distinct(), self._cleanup)
            if store_type == SPARK_STORE_TYPE:
                retrieval_job = self._repository.create_retrieval_job(
                    store_type, selection, requests
                )
            else:
                with use_source_time_zone(self._session):  # Feast analyzes batch transformations.
                    retrieval_job = self._repository.create_retrieval_job(
                        store_type, selection, requests
                    )
                views = self._repository.catalog.list_stored_views(selection)
                bind_source_queries(self._session, retrieval_job, views, self._cleanup)
            discard_function_sources(retrieval_job)
            features = retrieval_job.to_spark_df()
            # Feast enables this option, which makes Spark read a quoted column name as a regex.
            self._session.conf.set("spark.sql.parser.quotedRegexColumnNames", "false")
            if is_eager:
                persist_frame(features, self._cleanup).count()
        return features.withColumnRenamed(_BATCH_COLUMN, SHARD_COLUMN)

    def _broadcast_model(self, model_directory: str) -> Any:
        """Return a Spark broadcast of a zip archive of `model_directory`."""
        with tempfile.TemporaryDirectory(prefix="mlgate-") as scratch_directory:
            archive_path = shutil.make_archive(f"{scratch_directory}/model", "zip", model_directory)
            broadcast = self._session.sparkContext.broadcast(Path(archive_path).read_bytes())
        self._cleanup.callback(broadcast.destroy)
        return broadcast


def _build_required_rows_filter(job: ScoringJob) -> Column:
    """Return a condition that selects the rows that need features, as in `Batch.rows`."""
    time = get_column(job.columns.time_column)
    is_test = time >= job.spec.split.start
    has_label = get_column(job.columns.target_column).isNotNull()
    is_sampled = has_label & (get_column(DRAW_COLUMN) < job.sample_fractions.training)
    is_sampled &= time >= job.sample_fractions.min_time
    return is_sampled | (is_test & (has_label | (time <= job.last_unlabelled_time)))


def _build_request_id(selection: FeatureSelection, columns: LabelColumns) -> Column:
    """Return an expression that hashes the columns of a label row's feature request."""
    values = map(get_column, get_request_columns(selection, columns.request_time_column).values())
    # xxhash64 skips nulls, so (null, 1) and (1, null) would collide without the null flags.
    return functions.xxhash64(*(part for value in values for part in (value, value.isNull())))
