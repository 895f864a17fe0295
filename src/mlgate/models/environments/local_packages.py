"""Packages that were installed beside mlgate from a path or a repository, and not from an index.

A team's own package is usually one of these. A recorded environment cannot download it, so it
imports mlgate's copy through a directory of links.
"""

import importlib.util
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from mlgate.core.packages import is_same_version
from mlgate.models.requirements import RequirementsFile


@dataclass(frozen=True)
class LocalPackage:
    """A pure-Python distribution that any Python can import."""

    name: str
    module_paths: tuple[Path, ...]
    """The directory or file of each top-level module."""
    dependencies: tuple[str, ...]


def find_local_packages(requirements: RequirementsFile) -> list[LocalPackage]:
    """Return the local packages, except those that `requirements` pins to another version."""
    packages = {}
    for distribution in metadata.distributions():
        if distribution.read_text("direct_url.json") is None:
            continue
        name = canonicalize_name(distribution.name)
        version = requirements.pins.get(name, distribution.version)
        is_pure = "Root-Is-Purelib: true" in (distribution.read_text("WHEEL") or "")
        if name == "mlgate" or name in requirements.urls or not is_pure:
            continue
        if is_same_version(version, distribution.version):
            packages[name] = LocalPackage(
                name, _find_module_paths(distribution), _get_dependencies(distribution)
            )
    return sorted(packages.values(), key=lambda package: package.name)


def link_packages(packages: list[LocalPackage], directory: Path) -> None:
    """Make the modules of `packages`, and no others, importable from `directory`."""
    paths = {path.name: path for package in packages for path in package.module_paths}
    for name, path in paths.items():
        (directory / name).symlink_to(path)


def _find_module_paths(distribution: metadata.Distribution) -> tuple[Path, ...]:
    # An editable install records none of its modules, which are usually named after it.
    names = {canonicalize_name(distribution.name).replace("-", "_")}
    names.update((distribution.read_text("top_level.txt") or "").split())
    names.update(
        file.parts[0].removesuffix(".py")
        for file in distribution.files or ()
        if file.suffix == ".py"
    )
    specs = (importlib.util.find_spec(name) for name in sorted(names) if name.isidentifier())
    return tuple(
        Path(next(iter(spec.submodule_search_locations or [str(spec.origin)])))
        for spec in specs
        if spec
    )


def _get_dependencies(distribution: metadata.Distribution) -> tuple[str, ...]:
    return tuple(
        line
        for line in distribution.requires or ()
        if "extra ==" not in str(Requirement(line).marker)
    )
