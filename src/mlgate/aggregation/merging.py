"""Merging the aggregates of two batches. The result must not depend on the order."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any, Self


def merge_values(left: Any, right: Any) -> Any:
    """Return `left + right`. None is the identity, mappings merge by key, and sets form a union.

    >>> merge_values({"a": 1, "b": None}, {"a": 2, "b": 3, "c": 4})
    {'a': 3, 'b': 3, 'c': 4}
    """
    if left is None:
        return right
    if right is None:
        return left
    if isinstance(left, Mapping):
        return {key: merge_values(left.get(key), right.get(key)) for key in {**left, **right}}
    if isinstance(left, frozenset):
        return left | right
    return left + right


class Mergeable:
    """A mixin for dataclasses, whose `+` applies `merge_values` to each field."""

    def __add__(self, other: Self) -> Self:
        names = (field.name for field in fields(self))  # type: ignore[arg-type]
        values = (merge_values(getattr(self, name), getattr(other, name)) for name in names)
        return type(self)(*values)
