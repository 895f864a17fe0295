"""Comparing installed package versions with the versions that a model was saved with."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib import metadata

from packaging.version import InvalidVersion, Version


@cache
def get_installed_version(package: str, directories: tuple[str, ...] | None = None) -> str | None:
    """Return the version of `package` in `directories`, by default mlgate's own, or None."""
    search_path = sys.path if directories is None else list(directories)
    for name in (package, f"{package}-cpu", f"{package}-skinny"):
        for distribution in metadata.distributions(name=name, path=search_path):
            return distribution.version
    return None


def is_same_version(saved: str, installed: str | None, component_count: int | None = None) -> bool:
    """Return whether two versions agree in their first `component_count` components, or in all.

    Local version labels are ignored, because MLflow records torch 2.1+cpu as 2.1.

    >>> is_same_version("1.5.2", "1.5.0", 2), is_same_version("2.1", "2.1+cpu")
    (True, True)
    """
    with suppress(InvalidVersion):
        saved_version = Version(Version(saved).public)
        installed_version = Version(Version(installed or "").public)
        if not component_count:
            return saved_version == installed_version
        return (
            saved_version.release[:component_count] == installed_version.release[:component_count]
        )
    return False


def find_version_mismatches(requirements: Mapping[str, str]) -> dict[str, str]:
    """Return the `requirements` whose package is absent or is installed in another version."""
    return {
        package: saved_version
        for package, saved_version in requirements.items()
        if not is_same_version(saved_version, get_installed_version(package))
    }
