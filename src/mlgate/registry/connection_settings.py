"""The MLflow URIs of a configuration, and the environment variables that pass them to a process."""

import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlparse

from mlgate.config.settings import MlflowSettings
from mlgate.core.errors import GateError
from mlgate.core.redaction import register_secrets
from mlgate.registry.databricks import get_notebook_credentials, require_alias_support

_SQLITE_PREFIX = "sqlite:///"
_DEFAULT_TRACKING_URI = f"{_SQLITE_PREFIX}mlflow.db"
TIMEOUT_VARIABLE = "MLFLOW_HTTP_REQUEST_TIMEOUT"
# These make three retries in about seven seconds. MLflow's defaults take four minutes.
RETRY_VARIABLES = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "3",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_BACKOFF_JITTER": "0.5",
}


@dataclass(frozen=True)
class MlflowConnectionSettings:
    """The URIs and credentials of an MLflow tracking store and model registry."""

    tracking_uri: str = field(repr=False)
    registry_uri: str | None = field(repr=False)
    root: Path
    """The project's root directory."""
    origins: Mapping[str, str] = field(default_factory=dict, repr=False)
    """For each URI that is not the default, the name of the setting or variable that set it."""
    credentials: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The environment variables that a child process needs and would not inherit."""

    @classmethod
    def from_settings(cls, settings: MlflowSettings, root: Path) -> MlflowConnectionSettings:
        """Take each URI from `settings`, or else from MLflow's variable, or else the default."""
        tracking_uri, tracking_origin = _resolve_uri(settings.tracking_uri, "tracking_uri", root)
        registry_uri, registry_origin = _resolve_uri(settings.registry_uri, "registry_uri", root)
        origins = {registry_uri: registry_origin, tracking_uri: tracking_origin}
        explicit_uris = [uri for uri in (tracking_uri, registry_uri) if uri]
        return cls(
            tracking_uri=tracking_uri or _make_uri_absolute(_DEFAULT_TRACKING_URI, root),
            registry_uri=registry_uri,
            root=root,
            origins={uri: origin for uri, origin in origins.items() if uri},
            credentials=get_notebook_credentials(explicit_uris),
        )

    @property
    def uris(self) -> list[str]:
        """The distinct URIs. The first is that of the registry."""
        return list(dict.fromkeys(filter(None, [self.registry_uri, self.tracking_uri])))

    def require_usable(self) -> None:
        """Raise if MLflow would create a store or leak a password, or has no alias support."""
        if self.registry_uri or self.tracking_uri.startswith("uc:"):
            require_alias_support(self.uris[0])
        for uri in self.uris:
            problem = _find_uri_problem(uri)
            if problem:
                raise GateError(f"{self.origins.get(uri)} is {uri}, {problem}.")
            self._require_local_store_exists(uri)

    def _require_local_store_exists(self, uri: str) -> None:
        path = get_local_path(uri)
        if path is None:
            return
        # A file store keeps its registry in the subdirectory `models`, which MLflow would create.
        is_file_registry = path.is_dir() and uri == self.uris[0]
        required_path = path / "models" if is_file_registry else path
        if required_path.exists():
            return
        origin = self.origins.get(uri)
        if origin:
            remedy = f"Correct {origin}, which names it"
        else:
            remedy = "Set mlflow.tracking_uri or MLFLOW_TRACKING_URI to the one with your model"
        raise GateError(f"There is no MLflow store at {path}. {remedy}.")


def get_mlflow_variables(
    connection: MlflowConnectionSettings, request_timeout: float
) -> dict[str, str]:
    """Return the environment variables that pass `connection` to a process and its children.

    The user's retry and timeout variables override `RETRY_VARIABLES` and `request_timeout`, which
    is in seconds.
    """
    defaults = RETRY_VARIABLES | {TIMEOUT_VARIABLE: str(math.ceil(request_timeout))}
    variables = {
        **{name: os.environ.get(name, default) for name, default in defaults.items()},
        "MLFLOW_TRACKING_URI": connection.tracking_uri,
        "MLFLOW_REGISTRY_URI": connection.registry_uri,
        "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
        "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
        **connection.credentials,  # These name the workspace directly, instead of a profile.
    }
    register_secrets(variables)
    return {name: value for name, value in variables.items() if value}


def get_local_path(uri: str) -> Path | None:
    """Return the path of the SQLite database or file store at `uri`, or None if it is remote."""
    if uri.startswith(_SQLITE_PREFIX):
        return Path(uri.removeprefix(_SQLITE_PREFIX).partition("?")[0])
    if uri.startswith("file:"):
        from urllib.request import url2pathname

        return Path(url2pathname(urlparse(uri).path))
    return Path(uri) if _is_filesystem_path(uri) else None


def _find_uri_problem(uri: str) -> str | None:
    """Return a clause that says why the password in `uri` would be misparsed, or else None.

    URI parsers take part of such a password for the host, and send it to a DNS server.
    """
    scheme, _, address = uri.partition("://")
    if not address or not re.fullmatch(r"[\w+.-]+", scheme):
        if "@" in uri and not get_local_path(uri):
            return "which has no scheme. Start it with one, such as https://"
        return None
    user_info = address.rpartition("@")[0]
    user, _, password = user_info.partition(":")
    if scheme.startswith("http"):
        is_truncated = re.search(r"[/?#\\\[\]]", password) and not re.match(r"\d+/", password)
    else:
        is_truncated = "@" in password and not re.search(r"@.*\?\w+=", password)
    if is_truncated and "/" not in user:
        return "whose password has a reserved character. Percent-encode it: %40 for @, %2F for /"
    return None


def _is_filesystem_path(uri: str) -> bool:
    return Path(uri).is_absolute() or (":" not in uri and not uri.startswith("databricks"))


def _resolve_uri(configured_uri: str | None, key: str, root: Path) -> tuple[str | None, str]:
    """Return the URI for the setting `mlflow.<key>`, and the name of its setting or variable."""
    if configured_uri:
        register_secrets(configured_uri, key)
        return _resolve_configured_uri(configured_uri, root), f"mlflow.{key}"
    variable = f"MLFLOW_{key.upper()}"
    inherited_uri = os.environ.get(variable)
    if not inherited_uri:
        return None, variable
    # As in MLflow, a relative path in a variable is relative to the working directory.
    return _make_uri_absolute(inherited_uri, Path.cwd()), variable


def _resolve_configured_uri(uri: str, root: Path) -> str:
    """Resolve a relative `uri` against `root` or, if only that store exists, as MLflow does.

    MLflow resolves it against the working directory, and other stages may share the setting.
    """
    path = get_local_path(uri)
    if path and not (root / path).exists() and path.exists():
        return _make_uri_absolute(uri, Path.cwd())
    return _make_uri_absolute(uri, root)


def _make_uri_absolute(uri: str, base_directory: Path) -> str:
    if uri.startswith(_SQLITE_PREFIX):
        return f"{_SQLITE_PREFIX}{base_directory / uri.removeprefix(_SQLITE_PREFIX)}"
    if uri.startswith("file:") and not uri.startswith("file:/"):
        uri = uri.removeprefix("file:")
    return str(base_directory / uri) if _is_filesystem_path(uri) else uri
