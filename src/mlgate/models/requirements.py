"""Parsing the `requirements.txt` that MLflow saves with a model."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from mlgate.core.interpreters import get_minor_version


@dataclass(frozen=True)
class RequirementsFile:
    """The requirements that apply to one Python version on this platform."""

    names: frozenset[str]
    """The canonical name of every package that is required."""
    pins: dict[str, str]
    """The version of each required package that has an exact one."""
    urls: dict[str, str]
    """The URL of each package that is written as `name @ url`."""
    extra_index_urls: tuple[str, ...]
    index_url: str | None
    has_local_paths: bool
    """Whether a line such as `-e .` depends on the working directory."""


def read_requirements(model_directory: Path, python_version: str) -> RequirementsFile:
    """Parse a model's requirements and constraints, with markers evaluated for `python_version`."""
    lines = list(_read_lines(model_directory / "requirements.txt"))
    requirements = list(_parse_requirements(lines, python_version))
    constraint_lines = _read_lines(model_directory / "constraints.txt")
    constraints = _parse_requirements(list(constraint_lines), python_version)
    names = frozenset(canonicalize_name(requirement.name) for requirement in requirements)
    return RequirementsFile(
        names=names,
        pins={
            name: specifier.version
            for requirement in (*constraints, *requirements)
            for specifier in requirement.specifier
            if specifier.operator in ("==", "===") and "*" not in specifier.version
            if (name := canonicalize_name(requirement.name)) in names
        },
        urls={
            canonicalize_name(requirement.name): requirement.url
            for requirement in requirements
            if requirement.url
        },
        extra_index_urls=tuple(_get_option_values(lines, "--extra-index-url")),
        index_url=next(_get_option_values(lines, "--index-url|-i"), None),
        has_local_paths=any(line.startswith(("-e", "--editable", ".")) for line in lines),
    )


def _read_lines(path: Path) -> Iterator[str]:
    """Yield the logical lines of `path` as pip reads them: joined, and without comments."""
    text = path.read_text("utf-8-sig") if path.exists() else ""
    for line in text.replace("\\\n", " ").splitlines():
        yield re.sub(r"(^|\s)#.*", "", line).strip()


def _parse_requirements(lines: list[str], python_version: str) -> Iterator[Requirement]:
    marker_environment = {
        "python_version": get_minor_version(python_version),
        "python_full_version": python_version,
        "implementation_version": python_version,
    }
    for line in lines:
        try:
            requirement = Requirement(re.split(r"\s--", line)[0])  # Without `--hash` options.
        except InvalidRequirement:  # An option, a path or an empty line.
            continue
        if requirement.marker is None or requirement.marker.evaluate(marker_environment):
            yield requirement


def _get_option_values(lines: list[str], option_pattern: str) -> Iterator[str]:
    for line in lines:
        match = re.fullmatch(rf"(?:{option_pattern})[\s=]+(\S+)", line)
        if match:
            yield match[1]
