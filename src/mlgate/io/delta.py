"""Reading the current snapshot of a Delta table."""

import importlib.util
from urllib.parse import parse_qsl, unquote, urlsplit

import pyarrow.dataset as ds
from pyarrow import fs

from mlgate.core.errors import GateError, wrap_errors


def open_delta(
    uri: str, filesystem: fs.FileSystem, path: str, storage_options: dict[str, str] | None = None
) -> ds.Dataset:
    """Open a Delta table as an Arrow dataset.

    `deltalake` reads the transaction log at `uri`, using `storage_options`. Arrow reads the rows at
    `path` in `filesystem`.
    """
    if importlib.util.find_spec("deltalake") is None:
        raise GateError(
            f"{uri} is a Delta table, which requires the package deltalake. "
            "Install mlgate with its `delta` extra."
        )
    from deltalake import DeltaTable

    location, uri_options = _split_storage_options(uri) if "://" in uri else (path, {})
    merged_options = uri_options | (storage_options or {})
    with wrap_errors(f"The Delta table {uri} cannot be read", "Export its snapshot as Parquet."):
        table = DeltaTable(location, storage_options=merged_options or None)
        return table.to_pyarrow_dataset(filesystem=fs.SubTreeFileSystem(path, filesystem))


def get_endpoint_options(endpoint: str | None, scheme: str = "https") -> dict[str, str]:
    """Return the storage options for an S3 `endpoint`. `scheme` applies if it has none."""
    if not endpoint:
        return {}
    url = endpoint if "://" in endpoint else f"{scheme}://{endpoint}"
    return {"AWS_ENDPOINT_URL": url, "AWS_ALLOW_HTTP": str(url.startswith("http:")).lower()}


def _split_storage_options(uri: str) -> tuple[str, dict[str, str]]:
    """Return `uri` without its S3 settings, and those settings as storage options.

    Arrow accepts the settings inside the URI, but `deltalake` requires them separately.
    """
    parts = urlsplit(uri)
    if parts.scheme not in ("s3", "s3a"):
        return uri, {}
    query = dict(parse_qsl(parts.query))
    options = {
        "AWS_ACCESS_KEY_ID": unquote(parts.username or ""),
        "AWS_SECRET_ACCESS_KEY": unquote(parts.password or ""),
        "AWS_REGION": query.get("region", ""),
    }
    options |= get_endpoint_options(query.get("endpoint_override"), query.get("scheme", "https"))
    non_empty_options = {key: value for key, value in options.items() if value}
    return f"s3://{parts.hostname}{parts.path}", non_empty_options
