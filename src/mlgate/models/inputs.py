"""Resolving the features that a version takes, and the result column for each of its inputs."""

from collections.abc import Sequence
from dataclasses import dataclass

from mlgate.core.errors import GateError, format_list
from mlgate.core.feature_record import FeatureRecord
from mlgate.features.catalog import FeatureCatalog
from mlgate.features.selection import REQUEST_TIME, FeatureSelection
from mlgate.models.saved_model import SavedModel

_PROPHET_TIME_COLUMN = "ds"  # Libraries that follow Prophet use this name too.


@dataclass(frozen=True)
class ModelInputs:
    """The inputs that a model version declares."""

    version_number: int
    saved_model: SavedModel
    input_names: Sequence[str] | None
    """The names in its signature or in the model object, or None if neither has any."""
    time_column: str
    """The label table's timestamp column."""
    target_column: str

    def find_features(
        self,
        catalog: FeatureCatalog,
        record: FeatureRecord,
        default_selection: FeatureSelection | None,
        remedy: str,
    ) -> FeatureSelection:
        """Return the features in `record`; if it is empty, resolve them from the input names.

        If `record` is empty, `default_selection` is used when it has every required input and no
        input's name is in several views. Raise with `remedy` if the features cannot be determined.
        """
        selection = catalog.select_features(record) if record else default_selection
        input_names = self.input_names
        tensor_name = self.saved_model.single_tensor_name
        if input_names is None and tensor_name in catalog.feature_names:
            input_names = [str(tensor_name)]
        if input_names is None:
            if selection is None or not record:
                raise GateError(
                    f"Version {self.version_number} has no signature that names its features. "
                    f"{remedy}"
                )
            return selection
        feature_names = [
            name
            for name in input_names
            if name != self.target_column and not self._is_time_input(name)
        ]
        required_names = set(feature_names) - set(self.saved_model.optional_input_names)
        if not record and any(map(catalog.is_in_several_views, feature_names)):
            selection = None
        if selection and all(
            selection.find_input_column(name) or name in catalog.join_keys
            for name in required_names
        ):
            return selection
        # Feast records only the last retrieval of a run, which may not be all that the model takes.
        return catalog.select_features(
            catalog.resolve_input_names(feature_names, selection, remedy)
        )

    def resolve_input_columns(self, selection: FeatureSelection) -> dict[str, str]:
        """Return the column of Feast's result for each input, in the model's order.

        Optional inputs that `selection` lacks are omitted.
        """
        tensor_name = self.saved_model.single_tensor_name
        if self.input_names is None and not (tensor_name and selection.find_column(tensor_name)):
            return selection.columns_by_name
        input_names = self.input_names or [str(tensor_name)]
        if self.target_column in input_names:
            raise GateError(
                f"The model asks for the target, {self.target_column}, which it is never given. "
                "Register a version that is trained without it."
            )
        columns = {name: self._find_column(selection, name) for name in input_names}
        optional_names = self.saved_model.optional_input_names
        missing_names = [
            name for name, column in columns.items() if not column and name not in optional_names
        ]
        if missing_names:
            raise GateError(
                f"The model takes {format_list(missing_names)}, but the features fetched are "
                f"{format_list(selection.columns_by_name)}. Add what is missing to feast.features "
                "or the service."
            )
        return {name: column for name, column in columns.items() if column}

    def describe_omitted_inputs(self, input_columns: dict[str, str]) -> str:
        """Return a sentence on the inputs that the model may expect and `input_columns` lacks.

        It starts with a space, to be appended to an error message, and is empty if there are none.
        """
        if self.input_names is None:
            passed_names = format_list(input_columns)
            return f" No signature names its inputs, so it was given just {passed_names}."
        omitted_names = [
            name for name in self.saved_model.optional_input_names if name not in input_columns
        ]
        if not omitted_names:
            return ""
        return f" Its signature also lists {format_list(omitted_names)}, which the features lack."

    def _find_column(self, selection: FeatureSelection, input_name: str) -> str | None:
        time_column = REQUEST_TIME if self._is_time_input(input_name) else None
        return selection.find_input_column(input_name) or time_column

    def _is_time_input(self, input_name: str) -> bool:
        return input_name in (self.time_column, REQUEST_TIME, _PROPHET_TIME_COLUMN)
