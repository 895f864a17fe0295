"""Resolving each model version to a `ModelSpec`, and to the label columns that it needs."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

from mlgate.aggregation.confidence_interval import has_enough_timestamps
from mlgate.config.settings import Config
from mlgate.core.errors import GateError, format_list
from mlgate.data.labels import LabelColumns, LabelSchema
from mlgate.data.time_split import TimeSplit
from mlgate.data.train_end import TrainEnd, parse_train_end
from mlgate.features.catalog import FeatureCatalog
from mlgate.features.selection import FeatureSelection
from mlgate.io.columns import normalize_column_name
from mlgate.models.inputs import ModelInputs
from mlgate.models.label_requirements import find_label_columns, require_known_names
from mlgate.models.spec import Champion, ModelSpec, Refit
from mlgate.models.version_loader import FetchedVersion, ModelVersionLoader
from mlgate.registry.entities import VersionTag

_CANDIDATE_REMEDY = "Set feast.features or feast.feature_service."
_CHAMPION_REMEDY = "List them in its tag feast.feature_refs, as view:feature,view:feature."


class ModelSpecResolver:
    """Matches the versions of a `ModelVersionLoader` with Feast's features and the label table."""

    def __init__(
        self,
        config: Config,
        catalog: FeatureCatalog,
        label_schema: LabelSchema,
        version_loader: ModelVersionLoader,
    ) -> None:
        self._config = config
        self._catalog = catalog
        self._label_schema = label_schema
        self._version_loader = version_loader

    def resolve_candidate(self) -> ModelSpec:
        """Return the candidate's spec. Raise if the policy names an unknown view or feature."""
        model_spec = self._resolve_evaluated_version(self._version_loader.get_candidate())
        require_known_names(self._config.evaluation, self._catalog, model_spec.selection)
        return model_spec

    def resolve_refit(self, candidate: ModelSpec) -> Refit | None:
        """Return the version under test as a refit of `candidate`, or None if it is not a refit."""
        fetched = self._version_loader.get_version_under_test()
        if fetched is self._version_loader.get_candidate():
            return None
        number = fetched.version.number
        # These raise for a version that cannot be read, which is an error and not a failed check.
        self._get_model_inputs(fetched)
        parse_train_end(fetched.version.tags.get(VersionTag.TRAIN_END), number)
        try:
            model_spec = self._resolve_evaluated_version(fetched)
        except GateError as error:
            return Refit(number, None, str(error))
        if model_spec.inputs != candidate.inputs:
            refit_columns = format_list(model_spec.inputs.values())
            candidate_columns = format_list(candidate.inputs.values())
            return Refit(number, None, f"It takes {refit_columns}, and not {candidate_columns}.")
        return Refit(number, replace(model_spec, selection=candidate.selection))

    def resolve_champion(self, candidate: ModelSpec, waiver: str | None) -> Champion:
        """Return the champion with its spec, or with the problem that prevents scoring it."""
        number = self._version_loader.get_champion_number()
        try:
            fetched = self._version_loader.get_champion()
            if fetched is None:
                return Champion(number, is_under_test=number is not None, waiver=waiver)
            selection = self._get_model_inputs(fetched).find_features(
                self._catalog, fetched.features, candidate.selection, _CHAMPION_REMEDY
            )
            model_spec = self._build_model_spec(fetched, selection)
            self.resolve_label_columns(candidate, model_spec)
        except GateError as error:
            return Champion(number, problem=str(error), waiver=waiver)
        return Champion(number, model_spec=model_spec, waiver=waiver)

    def select_champion_to_score(
        self, champion: Champion, split: TimeSplit, *, has_refit: bool
    ) -> Champion:
        """Return `champion`, with the spec of its source if it is a refit that saw test rows.

        If the version under test is a refit too, its validated version has less data than such a
        champion, so the two sources are compared. Otherwise the source is used only if too few
        test timestamps follow the champion's training cutoff.
        """
        if champion.model_spec is None:
            return champion
        try:
            champion.model_spec.require_supported_series(split)
        except GateError as error:
            return replace(champion, model_spec=None, problem=str(error))
        fetched = self._version_loader.get_champion()
        if fetched is None or not fetched.is_refit or split.monitoring:
            return champion
        training_cutoff = champion.model_spec.get_training_cutoff(split) or split.end
        later_time_count = sum(time > training_cutoff for time in split.last_times)
        has_unseen_rows = has_enough_timestamps(later_time_count, len(split.last_times))
        if training_cutoff < split.start or (has_unseen_rows and not has_refit):
            return champion
        try:
            source = self._version_loader.fetch_refit_source(fetched)
            if self._version_loader.is_candidate(source.version):
                return replace(champion, model_spec=None, is_under_test=True)
            source_spec = self._build_model_spec(source, champion.model_spec.selection)
            return replace(champion, model_spec=source_spec)
        except GateError as error:
            if has_unseen_rows:
                return champion
            problem = f"It was trained on the test rows. {error}"
            return replace(champion, model_spec=None, problem=problem)

    def resolve_label_columns(
        self, candidate: ModelSpec, champion: ModelSpec | None
    ) -> LabelColumns:
        """Return the label columns that the two models need. Raise if one is missing."""
        selections = [model_spec.selection for model_spec in (candidate, champion) if model_spec]
        return find_label_columns(self._label_schema, self._config, self._catalog, selections)

    def _resolve_evaluated_version(self, fetched: FetchedVersion) -> ModelSpec:
        """Return the spec of a candidate or a refit. Configured features are used as they are."""
        if fetched.features and fetched.features == self._config.feast.feature_record:
            selection = self._catalog.select_features(fetched.features)
        else:
            selection = self._get_model_inputs(fetched).find_features(
                self._catalog, fetched.features, None, _CANDIDATE_REMEDY
            )
        return self._build_model_spec(fetched, selection)

    def _get_model_inputs(self, fetched: FetchedVersion) -> ModelInputs:
        return ModelInputs(
            version_number=fetched.version.number,
            saved_model=fetched.saved_model,
            input_names=self._version_loader.get_input_names(fetched),
            time_column=self._label_schema.time_column,
            target_column=self._config.training.target_column,
        )

    def _build_model_spec(self, fetched: FetchedVersion, selection: FeatureSelection) -> ModelSpec:
        version = fetched.version
        model_inputs = self._get_model_inputs(fetched)
        selection = self._add_input_keys(selection, model_inputs.input_names or ())
        selection.require_no_target(model_inputs.target_column)
        input_columns = model_inputs.resolve_input_columns(selection)
        last_observation = None
        if "statsmodels" in fetched.saved_model.flavours:
            predictor = self._version_loader.get_predictor(version.number)
            last_observation = predictor.get_last_observation()
        train_end = parse_train_end(version.tags.get(VersionTag.TRAIN_END), version.number)
        if last_observation:
            train_end = _cover_last_observation(train_end, last_observation)
        return ModelSpec(
            name=version.model_name,
            number=version.number,
            path=str(fetched.saved_model.path),
            selection=selection,
            inputs=input_columns,
            train_end=train_end,
            records_series=last_observation is not None,
            registered_at=version.registered_at,
            omitted_inputs_note=model_inputs.describe_omitted_inputs(input_columns),
            is_in_other_model=version.model_name != self._config.mlflow.registered_model_name,
        )

    def _add_input_keys(
        self, selection: FeatureSelection, input_names: Sequence[str]
    ) -> FeatureSelection:
        """Return `selection` with the join keys in `input_names` that none of its views needs.

        A selection with no features gets every join key that the label table has.
        """
        label_names = set(map(normalize_column_name, self._label_schema.column_names))
        added_keys = {
            key: dtype
            for key, dtype in self._catalog.join_keys.items()
            if (key in input_names and not selection.find_column(key))
            or (not selection.references and normalize_column_name(key) in label_names)
        }
        keys = {**added_keys, **selection.keys}
        return replace(selection, keys=dict(sorted(keys.items())))


def _cover_last_observation(train_end: TrainEnd | None, last_observation: str) -> TrainEnd:
    """Return the tag `train_end`, or the model's own `last_observation` if that is later.

    A naive observation is compared with the tag's wall-clock time, so the tag can supply its zone.
    """
    timestamp = datetime.fromisoformat(last_observation)
    if train_end:
        tag_time = train_end.timestamp.replace(tzinfo=train_end.timestamp.tzinfo or UTC)
        if timestamp.replace(tzinfo=timestamp.tzinfo or tag_time.tzinfo) <= tag_time:
            return train_end
    return TrainEnd(f"{last_observation} (the model's last observation)", timestamp)
