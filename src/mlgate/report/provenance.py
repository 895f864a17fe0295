"""The provenance of a report: the time, data, commit and library versions of the evaluation."""

import platform
import subprocess
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from mlgate.aggregation.digest import format_digest
from mlgate.core.packages import find_version_mismatches, get_installed_version
from mlgate.core.redaction import redact
from mlgate.core.schemas.run_details import Provenance

_CORE_PACKAGES = ("mlgate", "numpy", "pandas", "pyarrow")


def collect_provenance(
    data: str,
    digest: int,
    root: Path,
    packages: Iterable[str] = (),
    saved_with: Mapping[str, str] = {},
    **extra_fields: Any,
) -> Provenance:
    """Return the provenance of an evaluation of the table `data`, in the project at `root`.

    It records the installed versions of `packages` and of `saved_with`, which maps the packages
    that the model was saved with to their versions. `extra_fields` are passed to `Provenance`.
    """
    libraries = {"python": platform.python_version()}
    for name in (*_CORE_PACKAGES, *packages, *saved_with):
        version = get_installed_version(name)
        if version:
            libraries[name] = version
    return Provenance(
        evaluated_at=datetime.now(UTC).isoformat(timespec="seconds"),
        data=redact(data),
        data_digest=format_digest(digest),
        git_commit=_get_git_commit(root),
        libraries=libraries,
        saved_with=find_version_mismatches(saved_with),
        **extra_fields,
    )


def _get_git_commit(root: Path) -> str | None:
    try:
        output = subprocess.check_output(
            ["git", "rev-parse", "HEAD"], cwd=root, stderr=subprocess.DEVNULL, text=True
        )
    except OSError, subprocess.SubprocessError:
        return None
    return output.strip()
