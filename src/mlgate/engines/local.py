"""The engine for a single machine, whose memory use is bounded by the batch size.

`LocalEngine.load_and_split_labels` partitions the label table into batches of complete series.
`LocalEngine.score` then reads each batch, fetches its features, and passes both to `Batch.score`.
"""

from collections.abc import Mapping
from typing import Protocol

import numpy as np
import pyarrow as pa

from mlgate.aggregation.batch_aggregates import BatchAggregates
from mlgate.core.arrays import IntArray
from mlgate.core.errors import GateError
from mlgate.core.formatting import ProgressCallback
from mlgate.core.roles import Role
from mlgate.data.label_batches import LabelBatches
from mlgate.data.label_table import LocalLabelTable, load_and_split_labels
from mlgate.data.labels import LabelColumns
from mlgate.data.time_split import TimeSplit
from mlgate.data.window import EvaluationWindow
from mlgate.engines.base import get_default_batch_rows
from mlgate.engines.batch import Batch
from mlgate.engines.job import RowSink, ScoringJob, handle_retrieval_error
from mlgate.features.requests import align_features, build_distinct_requests
from mlgate.features.selection import ROW_ID, FeatureSelection
from mlgate.models.predictor import Predictor

_REQUEST_IDS_PER_BATCH = 2**32  # The request ids of batch n start at n times this.
_TARGET_CELLS_PER_FETCH = 2_000_000  # Requests times features, for the as-of store.
_SMALL_BATCH_ROWS = 10_000


class FeatureSource(Protocol):
    """The part of `FeatureRepository` that the local engine uses."""

    def fetch_features(self, selection: FeatureSelection, requests: pa.Table) -> pa.Table:
        """Return `requests` with their features, in any order."""

    def uses_as_of_store(self, selection: FeatureSelection) -> bool:
        """Return whether mlgate's as-of offline store serves `selection`."""

    def find_late_values(
        self, selection: FeatureSelection, requests: pa.Table
    ) -> dict[str, pa.Table]:
        """Return, for each view with created timestamps, the `requests` whose value came late."""


class LocalEngine:
    """An `Engine` that scores one batch at a time in this process."""

    def __init__(
        self,
        labels: LocalLabelTable,
        features: FeatureSource,
        *,
        batch_rows: int | None,
        timezone: str | None,
        progress: ProgressCallback,
    ) -> None:
        self.label_schema = labels.schema
        self._labels = labels
        self._feature_source = features
        self._batch_rows = batch_rows
        self._timezone = timezone
        self._progress = progress

    def load_and_split_labels(
        self, columns: LabelColumns, window: EvaluationWindow, feature_count: int
    ) -> tuple[LabelColumns, TimeSplit]:
        """Load the labels into batches. Return `columns` with the series keys, and the split."""
        batch_rows = self._batch_rows or get_default_batch_rows(feature_count)
        return load_and_split_labels(
            self._labels, columns, window, batch_rows=batch_rows, timezone=self._timezone
        )

    def score(
        self, job: ScoringJob, predictors: Mapping[Role, Predictor], row_sink: RowSink | None
    ) -> BatchAggregates:
        """Score the batches in sequence, and return the sum of their aggregates."""
        batches = self._labels.batches
        fetchers = {
            role: _FeatureFetcher(self._feature_source, job.models[role].selection, batches, job)
            for role in dict.fromkeys(job.retrieval_roles.values())
        }

        # This is a function so that a batch's tables are freed before the next batch is read.
        def score_batch(batch_index: int, aggregates: BatchAggregates) -> BatchAggregates:
            batch = Batch(batches.read(batch_index), job)
            _release_unused_memory(batch)
            fetched: dict[Role, pa.Table] = {}
            if len(batch.label_rows):
                for role, fetcher in list(fetchers.items()):
                    try:
                        fetched[role] = fetcher.fetch_features(batch, batch_index)
                    except GateError as error:
                        aggregates += handle_retrieval_error(role, error)
                        del fetchers[role]
            _release_unused_memory(batch)
            features = {
                role: fetched[retrieval_role]
                for role, retrieval_role in job.retrieval_roles.items()
                if retrieval_role in fetched
            }
            return batch.score(features, predictors, aggregates, row_sink)

        aggregates = BatchAggregates()
        for batch_index in range(len(batches)):
            self._progress(f"Scoring batch {batch_index + 1} of {len(batches)}")
            aggregates = score_batch(batch_index, aggregates)
        return aggregates

    def find_late_values(
        self, selection: FeatureSelection, requests: pa.Table
    ) -> dict[str, pa.Table]:
        """Return, for each view with created timestamps, the `requests` whose value came late."""
        return self._feature_source.find_late_values(selection, requests)


class InMemoryEngine(LocalEngine):
    """A local engine with one batch, whose features are fetched once for training and scoring."""

    def fetch_all_rows(
        self, selection: FeatureSelection, columns: LabelColumns, split: TimeSplit
    ) -> tuple[pa.Table, pa.Table]:
        """Return every label row, and its features in the same order. `score` reuses both."""
        [labels] = self._labels.batches
        is_test = split.mark_test_times(labels[columns.time_column].cast(pa.int64()).to_numpy())
        requests, request_ids = build_distinct_requests(
            labels, selection, columns.request_time_column, 0, has_duplicates=True
        )
        self._features = align_features(
            self._feature_source.fetch_features(selection, requests), request_ids, is_test
        )
        return labels, self._features

    def score(
        self, job: ScoringJob, predictors: Mapping[Role, Predictor], row_sink: RowSink | None
    ) -> BatchAggregates:
        """Score the candidate on the features that `fetch_all_rows` fetched."""
        self._progress("Scoring")
        [labels] = self._labels.batches
        batch = Batch(labels.append_column(ROW_ID, [np.arange(len(labels))]), job)
        features = {Role.CANDIDATE: self._features.take(batch.label_rows[ROW_ID])}
        return batch.score(features, predictors, BatchAggregates(), row_sink)


def _release_unused_memory(batch: Batch) -> None:
    """Return Arrow's freed memory to the OS, unless `batch` is so small that reuse is faster."""
    if len(batch.label_rows) > _SMALL_BATCH_ROWS:
        pa.default_memory_pool().release_unused()


class _FeatureFetcher:
    """Fetches the features of one selection for consecutive batches, with few queries.

    The as-of store scans its sources for each query, so small batches are combined into one query.
    Any other store gets a single query for all batches.
    """

    def __init__(
        self,
        source: FeatureSource,
        selection: FeatureSelection,
        batches: LabelBatches,
        job: ScoringJob,
    ) -> None:
        self._source = source
        self._selection = selection
        self._batches = batches
        self._job = job
        self._target_request_count = np.inf
        if source.uses_as_of_store(selection):
            self._target_request_count = _TARGET_CELLS_PER_FETCH // max(selection.feature_count, 4)
        self._prefetched = pa.table({})
        """The features of the batches before `_prefetch_stop_index`, sorted by request id."""
        self._prefetch_stop_index = 0

    def fetch_features(self, batch: Batch, batch_index: int) -> pa.Table:
        """Return the features of `batch`, aligned with `batch.label_rows`."""
        requests, request_ids = self._build_requests(batch, batch_index)
        if batch_index >= self._prefetch_stop_index:
            is_large = len(requests) >= self._target_request_count / 2
            if is_large or batch_index == len(self._batches) - 1:
                return align_features(
                    self._source.fetch_features(self._selection, requests),
                    request_ids,
                    batch.is_test,
                )
            self._prefetch(requests, batch_index + 1)
        id_bounds = np.array([batch_index, batch_index + 1]) * _REQUEST_IDS_PER_BATCH
        start, stop = np.searchsorted(self._prefetched[ROW_ID].to_numpy(), id_bounds)
        return align_features(self._prefetched[start:stop], request_ids, batch.is_test)

    def _prefetch(self, requests: pa.Table, next_index: int) -> None:
        """Fetch `requests` in one query with those of the batches from `next_index` onwards."""
        request_tables = [requests]
        request_count = len(requests)
        while next_index < len(self._batches) and request_count < self._target_request_count:
            request_tables.append(self._read_requests(next_index))
            request_count += len(request_tables[-1])
            next_index += 1
        features = self._source.fetch_features(self._selection, pa.concat_tables(request_tables))
        self._prefetched = features.sort_by(ROW_ID).combine_chunks()
        self._prefetch_stop_index = next_index

    def _read_requests(self, batch_index: int) -> pa.Table:
        batch = Batch(self._batches.read(batch_index), self._job)
        requests, _ = self._build_requests(batch, batch_index)
        return requests

    def _build_requests(self, batch: Batch, batch_index: int) -> tuple[pa.Table, IntArray]:
        """Return the distinct requests of `batch`, and the request id of each label row."""
        columns = self._job.columns
        # Different series make the same request if the features do not use all the series keys.
        uses_all_keys = self._selection.keys.keys() >= set(columns.keys)
        is_interleaved = self._job.spec.split.is_interleaved
        may_have_duplicates = batch.has_duplicates or not uses_all_keys or is_interleaved
        first_id = batch_index * _REQUEST_IDS_PER_BATCH
        return build_distinct_requests(
            batch.label_rows,
            self._selection,
            columns.request_time_column,
            first_id,
            may_have_duplicates,
        )
