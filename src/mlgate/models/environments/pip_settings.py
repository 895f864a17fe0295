"""Translating the user's pip settings into environment variables for uv, which ignores pip's.

`scripts/install.py` imports this module with only the standard library installed.
"""

import os
import re
import subprocess
import sys

from mlgate.core.redaction import register_secrets

_UV_VARIABLES_BY_PIP_OPTION = {
    "index-url": "UV_INDEX_URL",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "find-links": "UV_FIND_LINKS",
    "trusted-host": "UV_INSECURE_HOST",
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
    "proxy": "ALL_PROXY",
    "keyring-provider": "UV_KEYRING_PROVIDER",
}
_UV_INDEX_VARIABLES = ("UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL")


def get_uv_index_variables() -> dict[str, str]:
    """Return the environment variables that give uv pip's index and network settings.

    If the environment already sets an index for uv, pip's indexes are omitted.
    """
    settings = _read_pip_settings()
    register_secrets(settings)
    variables = {
        variable: " ".join(settings[option].split())
        for option, variable in _UV_VARIABLES_BY_PIP_OPTION.items()
        if option in settings
    }
    if "UV_FIND_LINKS" in variables:
        variables["UV_FIND_LINKS"] = variables["UV_FIND_LINKS"].replace(" ", ",")
    if any(name in os.environ for name in _UV_INDEX_VARIABLES):
        return {name: value for name, value in variables.items() if name not in _UV_INDEX_VARIABLES}
    if "UV_EXTRA_INDEX_URL" in variables:  # pip takes the best version from all indexes.
        variables["UV_INDEX_STRATEGY"] = "unsafe-best-match"
    if settings.get("no-index", "").lower() in ("1", "true", "yes", "on"):
        variables["UV_OFFLINE"] = "true"
    return variables


def _read_pip_settings() -> dict[str, str]:
    """Return the options in pip's files, if pip is installed, overridden by `PIP_*` variables."""
    command = [sys.executable, "-m", "pip", "config", "list"]
    output = subprocess.run(command, capture_output=True, text=True).stdout
    entries = re.findall(r"(?m)^(?:global|install)\.([\w-]+)='(.*)'$", output)
    file_settings = {option: value.replace("\\n", " ") for option, value in entries}
    variable_settings = {
        name.removeprefix("PIP_").lower().replace("_", "-"): value
        for name, value in os.environ.items()
        if name.startswith("PIP_")
    }
    return file_settings | variable_settings
