"""Co-grouping several Spark DataFrames by shard, and passing each shard on as Arrow tables."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame, functions

from mlgate.io.spark_frames import get_column

SHARD_COLUMN = "mlgate_shard"


def compute_shard(keys: list[str], shard_count: int) -> Column:
    """Return an expression for each row's shard index, from a hash of the columns `keys`.

    Keys are hashed as strings, so that two tables agree even if their key types differ.
    """
    string_keys = (get_column(key).cast("string") for key in keys)
    key_hash = functions.xxhash64(functions.lit(0), *string_keys)
    return functions.pmod(key_hash, functions.lit(shard_count))


def map_shards(
    frames: Mapping[str, DataFrame],
    task_count: int | None,
    process_shards: Callable[[Iterator[dict[str, pa.Table]]], Iterator[pa.RecordBatch]],
    output_schema: Any,
) -> DataFrame:
    """Call `process_shards` once in each task, with an iterator over that task's shards.

    Each of `frames` must have a `SHARD_COLUMN`. A shard has one table for each key of `frames`. The
    frames are shuffled as one union, in which each row fills only the struct column of its frame.
    """
    frame_names = list(frames)
    union = reduce(
        lambda left, right: left.unionByName(right, allowMissingColumns=True),
        (_pack_into_struct(name, frame) for name, frame in frames.items()),
    )
    if task_count:
        partitioned = union.repartition(task_count, SHARD_COLUMN)
    else:
        partitioned = union.repartition(SHARD_COLUMN)
    return partitioned.sortWithinPartitions(SHARD_COLUMN).mapInArrow(
        lambda batches: process_shards(_group_by_shard(batches, frame_names)), output_schema
    )


def _pack_into_struct(struct_name: str, frame: DataFrame) -> DataFrame:
    data_columns = (get_column(name) for name in frame.columns if name != SHARD_COLUMN)
    return frame.select(SHARD_COLUMN, functions.struct(*data_columns).alias(struct_name))


def _group_by_shard(
    batches: Iterable[pa.RecordBatch], frame_names: Sequence[str]
) -> Iterator[dict[str, pa.Table]]:
    """Yield each shard of the sorted `batches`, unpacked into a table for each of `frame_names`."""
    runs = _split_at_shard_boundaries(batches)
    for _, shard_runs in itertools.groupby(runs, key=lambda run: run[SHARD_COLUMN][0].as_py()):
        frame_batches = defaultdict(list)
        for run in shard_runs:
            for name in frame_names:
                frame_batches[name].append(pa.RecordBatch.from_struct_array(run[name].drop_null()))
        yield {name: pa.Table.from_batches(frame_batches[name]) for name in frame_names}


def _split_at_shard_boundaries(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        starts = np.unique(batch[SHARD_COLUMN].to_numpy(), return_index=True)[1].tolist()
        for start, stop in itertools.pairwise([*starts, len(batch)]):
            yield batch[start:stop]
