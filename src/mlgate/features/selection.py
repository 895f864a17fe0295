"""The features that one model takes, as data that a Spark executor can use without Feast."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from mlgate.core.errors import GateError

ROW_ID = "mlgate_row_id"
REQUEST_TIME = "event_timestamp"  # Every offline store accepts this name for a request's time.


def to_column_name(reference: str) -> str:
    """Return the column of Feast's result for the feature `reference`.

    >>> to_column_name("stats:x")
    'stats__x'
    """
    return reference.replace(":", "__")


@dataclass(frozen=True)
class FeatureSelection:
    """The features of one retrieval, and the columns that its requests must have."""

    references: tuple[str, ...]
    """The features as `view:feature`, in the configured order."""
    service: str | None
    views: Mapping[str, tuple[str, ...]]
    """The result columns of each view, including those that are inputs of on-demand views."""
    keys: Mapping[str, pa.DataType | None]
    """The type of each join key, or None if Arrow has no equivalent."""
    request_columns: Mapping[str, pa.DataType | None]
    """The type of each column that on-demand views read from the request."""
    is_on_demand: bool = False
    """Whether any feature is computed by an on-demand view."""

    @cached_property
    def columns_by_name(self) -> dict[str, str]:
        """The result column of each feature, by its short name or, if ambiguous, its full name."""
        short_names = [reference.split(":")[1] for reference in self.references]
        name_counts = Counter(short_names)
        columns = map(to_column_name, self.references)
        return {
            name if name_counts[name] == 1 else column: column
            for name, column in zip(short_names, columns, strict=True)
        }

    @property
    def feature_count(self) -> int:
        """The number of feature columns that a retrieval reads, or 1 if it reads none."""
        return max(1, sum(map(len, self.views.values())))

    def find_column(self, name: str) -> str | None:
        """Return the result column for `name`: a short name, a full name or a reference."""
        full_name = to_column_name(name)
        return self.columns_by_name.get(name) or (
            full_name if full_name in self.columns_by_name.values() else None
        )

    def find_input_column(self, input_name: str) -> str | None:
        """Return the result column for a model's input: a feature, a key or a request column."""
        feature_column = self.find_column(input_name)
        if feature_column:
            return feature_column
        if input_name in self.keys or input_name in self.request_columns:
            return input_name
        # LightGBM records a space in a name as an underscore.
        for name, column in self.columns_by_name.items():
            if name.replace(" ", "_") == input_name:
                return column
        return None

    def covers(self, other: FeatureSelection) -> bool:
        """Return whether a retrieval of this selection also has all that `other` needs."""
        return (
            set(other.references) <= set(self.references)
            and other.keys.keys() <= self.keys.keys()
            and other.service == self.service
        )

    def require_no_target(self, target: str) -> None:
        """Raise if the column `target` is a feature, a join key or a request column."""
        is_feature = any(f"{view}__{target}" in columns for view, columns in self.views.items())
        if is_feature or target in (*self.request_columns, *self.keys):
            raise GateError(
                f"The target, {target}, is among the features, so it would leak into the model's "
                "inputs. Remove it from them, and from the inputs of on-demand views."
            )
