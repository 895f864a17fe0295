"""Letting a model's `--extra-index-url` fall back to the default index, without confusion.

uv takes a package only from the first index that has its name. That protects private packages, but
fails where an extra index, such as PyTorch's, also carries old releases of public ones. Such a
package may come from the default index once the two indexes are shown to hold the same project.
"""

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from mlgate.core.errors import GateError
from mlgate.core.packages import get_installed_version
from mlgate.models.environments.uv_runner import UvError, UvRunner
from mlgate.models.requirements import RequirementsFile

FALLBACK_STRATEGY = "--index-strategy=unsafe-first-match"
_EXTRA_INDEX_VARIABLES = ("UV_INDEX", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS")


class IndexFallbackAudit:
    """Checks the packages that `FALLBACK_STRATEGY` would take from a later index."""

    def __init__(
        self, uv: UvRunner, requirements: RequirementsFile, environment: Path, directory: Path
    ) -> None:
        self._uv = uv
        self._requirements = requirements
        self._environment = environment
        self._directory = directory

    def require_no_confusion(self, resolution_arguments: Sequence[str | Path]) -> None:
        """Raise if a package of an extra index would be replaced by an unrelated one."""
        # Nothing is built, since a build would run the code of a package that is not yet trusted.
        resolution = self._uv.run(
            [*self._get_compile_command(), FALLBACK_STRATEGY, "--no-build", *resolution_arguments],
            self._directory,
        )
        for name, version in re.findall(r"(?m)^([\w.-]+)==(\S+)", resolution):
            # mlgate's environment already trusts the default index for an installed package.
            if get_installed_version(name):
                continue
            for index_url in self._requirements.extra_index_urls:
                if self._is_shadowed(name, version, index_url):
                    raise GateError(
                        f"{index_url} has {name}, but not version {version}, and the default "
                        f"index's {name} shares no file with it, so it may be another project. "
                        "Publish that version there or, to trust both indexes, set "
                        "UV_INDEX_STRATEGY=unsafe-first-match"
                    )

    def _is_shadowed(self, name: str, version: str, index_url: str) -> bool:
        """Return whether the index has `name`, lacks `version`, and mirrors no public file."""
        latest_version, hashes = self._find_release(name, index_url)
        if latest_version is None or self._find_release(f"{name}=={version}", index_url)[0]:
            return False
        default_index_url = self._requirements.index_url
        _, public_hashes = self._find_release(f"{name}=={latest_version}", default_index_url)
        return hashes.isdisjoint(public_hashes)

    def _find_release(self, requirement: str, index_url: str | None) -> tuple[str | None, set[str]]:
        """Return the version and file hashes that one index has for `requirement`, if any."""
        variables = {
            name: value
            for name, value in self._uv.variables.items()
            if name not in _EXTRA_INDEX_VARIABLES
        }
        if index_url:
            variables["UV_DEFAULT_INDEX"] = index_url
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "requirement.txt")
            path.write_text(requirement, "utf-8")
            command = [*self._get_compile_command(), "--no-deps", "--generate-hashes", path]
            try:
                output = self._uv.run(command, self._directory, variables)
            except UvError as error:
                if "No solution found" in error.output:
                    return None, set()
                raise
        [version] = re.findall(r"(?m)^[\w.-]+==(\S+)", output)
        return version, set(re.findall(r"--hash=(\S+)", output))

    def _get_compile_command(self) -> list[str | Path]:
        return ["pip", "compile", "--no-header", "--no-annotate", "--python", self._environment]
