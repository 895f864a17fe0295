"""The code that runs on an executor: it loads each model once, and scores batches with `Batch`."""

import io
import itertools
import pickle
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from mlgate.aggregation.batch_aggregates import BatchAggregates
from mlgate.config.output_columns import OutputSpec
from mlgate.core.roles import Role
from mlgate.engines.batch import Batch
from mlgate.engines.job import ScoringJob
from mlgate.features.requests import align_features
from mlgate.models.environments.selection import CURRENT_ENVIRONMENT
from mlgate.models.saved_model import read_saved_model
from mlgate.models.worker_predictor import WorkerPredictor
from mlgate.registry.connection_settings import MlflowConnectionSettings
from mlgate.workers.pool import WorkerPool, start_workers

LABELS_TABLE = "labels"

# Each result row has a pickle in one of these columns, and null in the other.
AGGREGATES_COLUMN = "aggregates"
ROWS_COLUMN = "rows"
RESULT_SCHEMA = f"{AGGREGATES_COLUMN} binary, {ROWS_COLUMN} binary"


def get_request_id_column(retrieval_role: Role) -> str:
    """Return the name of the label column that joins to the features of `retrieval_role`."""
    return f"mlgate_{retrieval_role.value}_id"


@dataclass(frozen=True)
class ScoringTask:
    """The function that `map_shards` calls once in each Spark task."""

    job: ScoringJob
    retrieval_roles: Mapping[Role, Role]
    """The entries of `job.retrieval_roles` whose retrieval succeeded."""
    model_archives: Mapping[Role, Any]
    """A broadcast of each model's zipped files."""
    connection_settings: MlflowConnectionSettings
    model_timeout: float
    should_return_rows: bool
    """Whether to return the scored rows as well as the aggregates."""

    def __call__(self, shards: Iterator[dict[str, pa.Table]]) -> Iterator[pa.RecordBatch]:
        """Score `shards`, each of which has `LABELS_TABLE` and a table for each retrieval role."""
        first_shard = next(shards, None)
        if first_shard is None:
            return
        aggregates = BatchAggregates()
        with (
            tempfile.TemporaryDirectory(prefix="mlgate-") as scratch_directory,
            start_workers(len(self.model_archives)) as workers,
        ):
            predictors = {
                role: self._load_predictor(role, Path(scratch_directory, role.value), workers)
                for role in self.model_archives
            }
            for tables in itertools.chain([first_shard], shards):
                batch = Batch(tables[LABELS_TABLE], self.job)
                features = self._align_features(batch, tables)
                scored_tables: list[pa.Table] = []
                row_sink = scored_tables.append if self.should_return_rows else None
                aggregates = batch.score(features, predictors, aggregates, row_sink)
                yield from (_build_result(rows=pickle.dumps(rows)) for rows in scored_tables)
        # The aggregates are an output and not a side effect, so Spark counts a retried task once.
        yield _build_result(aggregates=pickle.dumps(aggregates))

    def _load_predictor(self, role: Role, directory: Path, workers: WorkerPool) -> WorkerPredictor:
        """Extract the model of `role` into `directory`, and load it in a worker process."""
        zipfile.ZipFile(io.BytesIO(self.model_archives[role].value)).extractall(directory)
        output_spec = OutputSpec(self.job.spec.policy.outputs, is_lenient=role is Role.CHAMPION)
        return WorkerPredictor.load(
            read_saved_model(directory),
            [CURRENT_ENVIRONMENT],
            output_spec,
            workers,
            self.connection_settings,
            self.model_timeout,
        )

    def _align_features(self, batch: Batch, tables: dict[str, pa.Table]) -> dict[Role, pa.Table]:
        """Return each model's features from `tables`, aligned with `batch.label_rows`."""
        if not len(batch.label_rows):
            return {}
        features = {}
        for role, retrieval_role in self.retrieval_roles.items():
            request_ids = batch.label_rows[get_request_id_column(retrieval_role)].to_numpy()
            features[role] = align_features(
                tables[retrieval_role.value], request_ids, batch.is_test
            )
        return features


def _build_result(*, aggregates: bytes | None = None, rows: bytes | None = None) -> pa.RecordBatch:
    """Return one row of `RESULT_SCHEMA`."""
    arrays = [pa.array([value], pa.binary()) for value in (aggregates, rows)]
    return pa.record_batch(arrays, [AGGREGATES_COLUMN, ROWS_COLUMN])
