"""The credentials and the limitations of Databricks and Unity Catalog registries."""

import os
from contextlib import suppress

from mlgate.core.errors import GateError


def get_notebook_credentials(uris: list[str]) -> dict[str, str]:
    """Return the environment variables that authenticate a child process to Databricks.

    A notebook's credentials exist only in its own process. Outside a notebook, or if none of `uris`
    is a Databricks URI, the result is empty.
    """
    if "DATABRICKS_RUNTIME_VERSION" not in os.environ:
        return {}
    for uri in uris:
        workspace_uri = uri.replace("databricks-uc", "databricks")
        if workspace_uri.startswith("databricks"):
            from mlflow.exceptions import MlflowException
            from mlflow.utils.databricks_utils import get_databricks_env_vars

            # On failure, the child process looks for credentials itself, and reports any error.
            with suppress(MlflowException):
                return get_databricks_env_vars(workspace_uri)
    return {}


def require_alias_support(registry_uri: str) -> None:
    """Raise if the registry at `registry_uri` does not support aliases."""
    if registry_uri.startswith("uc:"):
        raise GateError(
            "The open-source Unity Catalog has no aliases or version tags, in which mlgate records "
            "its verdicts. Set mlflow.registry_uri to an MLflow server, or to databricks-uc."
        )
    if registry_uri.partition("://")[0] == "databricks":
        raise GateError(
            "Databricks' workspace registry has no aliases, which mlgate sets on a pass. Register "
            "the model in Unity Catalog, and set mlflow.registry_uri to databricks-uc."
        )
