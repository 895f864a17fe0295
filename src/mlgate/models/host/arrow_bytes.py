"""Serializing tables in Arrow's stream format, which every version of Arrow reads."""

import pyarrow as pa


def serialize_table(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def deserialize_table(data: bytes) -> pa.Table:
    return pa.ipc.open_stream(data).read_all()
