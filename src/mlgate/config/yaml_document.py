"""Reading YAML as dicts, lists and strings.

Scalars remain strings for pydantic to convert, so YAML's implicit typing does not alter values such
as `NO`, `007` and `1:30`.
"""

from pathlib import Path
from typing import Any

import yaml

from mlgate.core.errors import GateError, wrap_errors

MAX_BYTES = 256 * 1024
MAX_VALUE_COUNT = 100_000
MAX_DEPTH = 50


def read_document(path: Path) -> dict[str, Any]:
    """Read the YAML mapping at `path`, with its aliases and merge keys expanded."""
    if not path.is_file():
        raise GateError(f"{path} is not a file. Pass --config, or write one with `mlgate init`.")
    if path.stat().st_size > MAX_BYTES:
        raise GateError(
            f"{path} is over the limit of {MAX_BYTES // 1024} KiB for a configuration. "
            "Move mlgate's sections to a separate file."
        )
    with wrap_errors(
        f"{path} cannot be read as YAML",
        "Look for a tab, a non-breaking space, or an open quote or bracket. Save it as UTF-8.",
    ):
        root_node = yaml.compose(path.read_bytes(), yaml.SafeLoader)
    if not isinstance(root_node, yaml.MappingNode):
        raise GateError(f"{path} has no sections. It needs keys such as `evaluation:`.")
    return _NodeConverter(path).convert_mapping(root_node, depth=0)


class _NodeConverter:
    """Converts YAML nodes to Python values, within `MAX_VALUE_COUNT` and `MAX_DEPTH`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._value_count = 0

    def convert_node(self, node: yaml.Node, depth: int) -> Any:
        """Return `node` as a dict, a list, a string or None."""
        self._value_count += 1
        if self._value_count > MAX_VALUE_COUNT or depth > MAX_DEPTH:
            raise GateError(
                f"{self._path} expands to over {MAX_VALUE_COUNT:,} values or {MAX_DEPTH} levels. "
                "Look for YAML aliases that contain one another."
            )
        if isinstance(node, yaml.MappingNode):
            return self.convert_mapping(node, depth)
        if isinstance(node, yaml.SequenceNode):
            return [self.convert_node(item, depth + 1) for item in node.value]
        return None if node.tag.endswith(":null") else node.value

    def convert_mapping(self, node: yaml.MappingNode, depth: int) -> dict[str, Any]:
        """Return `node` as a dict, in which explicit keys override those that `<<` merges."""
        merged_items: dict[str, Any] = {}
        explicit_items: dict[str, Any] = {}
        for key_node, value_node in node.value:
            key = str(self.convert_node(key_node, depth + 1))
            value = self.convert_node(value_node, depth + 1)
            location = f"{self._path}, line {key_node.start_mark.line + 1}"
            if key in explicit_items:
                raise GateError(f"{location}: {key} is given twice. Keep one.")
            if not key_node.tag.endswith(":merge"):
                explicit_items[key] = value
                continue
            for parent in value if isinstance(value, list) else [value]:
                if not isinstance(parent, dict):
                    raise GateError(f"{location}: << merges mappings only. Point it at one.")
                merged_items = parent | merged_items
        return merged_items | explicit_items
