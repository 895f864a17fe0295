"""`mlgate.backtest`: run the evaluation on an estimator that is refitted for each fold."""

import re
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from mlgate.config.output_columns import OutputSpec
from mlgate.config.settings import BacktestSettings, Config
from mlgate.core.errors import GateError, describe_error
from mlgate.core.formatting import ProgressCallback, format_count
from mlgate.core.roles import Role
from mlgate.core.schemas.checks import ModelName
from mlgate.data.label_table import LocalLabelTable
from mlgate.data.labels import LabelColumns, LabelSchema
from mlgate.data.time_split import TimeSplit
from mlgate.data.train_end import parse_train_end
from mlgate.data.window import EvaluationWindow
from mlgate.engines.local import InMemoryEngine
from mlgate.features.catalog import FeatureCatalog
from mlgate.features.repository import FeatureRepository
from mlgate.features.selection import REQUEST_TIME, FeatureSelection
from mlgate.models.function_predictor import FOLD_TIME, FoldPredictor, FunctionPredictor
from mlgate.models.label_requirements import find_label_columns, require_known_names
from mlgate.models.spec import ModelSet, ModelSpec
from mlgate.pipeline.evaluation import LoadedModels, RequiredInputs, run_evaluation
from mlgate.report.builder import build_report
from mlgate.report.provenance import collect_provenance
from mlgate.report.report import Report

type PredictFunction = Callable[[pd.DataFrame], Any]

_TRIMMED_NOTE = "The test period starts a little later, so that the windows are equally long."


def run_backtest(
    settings: BacktestSettings | Config, model: Any, fold_count: int, progress: ProgressCallback
) -> Report:
    """Divide the test period into folds, and forecast each from a fit on all earlier rows."""
    _validate_arguments(settings, model, fold_count)
    policy = settings.evaluation
    metrics = policy.load_metrics(settings.root)
    repository = FeatureRepository.open(settings.feast, settings.root)
    record = settings.feast.feature_record
    selection = repository.catalog.select_features(record)
    selection.require_no_target(settings.training.target_column)
    require_known_names(policy, repository.catalog, selection)
    engine = InMemoryEngine(
        LocalLabelTable.open(settings),
        repository,
        batch_rows=sys.maxsize,
        timezone=policy.timezone,
        progress=progress,
    )
    result = run_evaluation(
        RefittedEstimator(model, settings, repository.catalog, selection, engine, progress),
        EvaluationWindow.from_settings(settings.training, fold_count),
        engine=engine,
        policy=policy,
        metrics=metrics,
    )
    provenance = collect_provenance(
        engine.label_schema.table_name,
        result.context.aggregates.digest,
        settings.root,
        ("feast",),
        policy={"evaluation": policy.model_dump(mode="json", exclude_none=True)},
        features=selection.references,
        offline_store=repository.choose_store(selection).type,
    )
    notes = [_TRIMMED_NOTE] if result.context.spec.split.is_trimmed else []
    return build_report(result, provenance, notes)


class RefittedEstimator:
    """A `VersionProvider` that is fitted once for each fold of the split."""

    def __init__(
        self,
        model: Any,
        settings: BacktestSettings | Config,
        catalog: FeatureCatalog,
        selection: FeatureSelection,
        engine: InMemoryEngine,
        progress: ProgressCallback,
    ) -> None:
        self.name = ModelName(name=getattr(model, "__name__", type(model).__name__))
        self._model = model
        self._settings = settings
        self._catalog = catalog
        self._selection = selection
        self._engine = engine
        self._progress = progress

    def resolve_inputs(self, schema: LabelSchema) -> RequiredInputs:
        """Return the label columns that the selected features require."""
        columns = find_label_columns(schema, self._settings, self._catalog, [self._selection])
        return RequiredInputs(columns, self._selection.feature_count)

    def load_models(self, columns: LabelColumns, split: TimeSplit) -> LoadedModels:
        """Fetch all features, fit once for each fold, and return a predictor over all folds."""
        policy = self._settings.evaluation
        [train_end] = split.calendar.format_times(split.last_training_time)
        model_spec = ModelSpec(
            self.name.name,
            number=0,
            path="",
            selection=self._selection,
            inputs=self._selection.columns_by_name,
            train_end=parse_train_end(train_end, 0),
        )
        self._progress("Fetching the features")
        labels, features = self._engine.fetch_all_rows(self._selection, columns, split)
        times = labels[columns.time_column].cast(pa.int64()).to_numpy()
        inputs = model_spec.select_inputs(features).to_pandas()
        target = labels[columns.target_column].to_pandas().rename(columns.target_column)
        has_features = inputs.notna().all(axis=1) | (policy.missing_features == "score")
        is_usable = target.notna() & has_features

        predictors = []
        fold_count = len(split.fold_cutoffs)
        for fold_number, cutoff in enumerate(split.fold_cutoffs, 1):
            rows = np.flatnonzero(is_usable & (times <= cutoff))
            rows = rows[np.argsort(times[rows], kind="stable")]
            rows_text = format_count(len(rows), "row")
            self._progress(f"Fitting window {fold_number} of {fold_count} on {rows_text}")
            fold_inputs = inputs.iloc[rows].reset_index(drop=True)
            fold_target = target.iloc[rows].reset_index(drop=True)
            predict = _fit_model(self._model, model_spec.name, fold_inputs, fold_target)
            predictors.append(FunctionPredictor(predict, OutputSpec(policy.outputs)))
        # `FoldPredictor` selects each row's fold by its time, which it takes as an extra input.
        model_spec = replace(model_spec, inputs={**model_spec.inputs, FOLD_TIME: REQUEST_TIME})
        predictor = FoldPredictor(split.fold_cutoffs, predictors)
        return LoadedModels(ModelSet(model_spec), {Role.CANDIDATE: predictor})


def _validate_arguments(settings: BacktestSettings | Config, model: Any, fold_count: int) -> None:
    """Raise `GateError` if a backtest cannot run. The API's name for `fold_count` is `windows`."""
    if not isinstance(fold_count, int | np.integer) or fold_count < 1:
        raise GateError(f"windows is {fold_count!r}. Give an integer of at least 1.")
    if not hasattr(model, "fit") and not callable(model):
        raise GateError("Give an estimator with `fit`, or a function fit(inputs, target).")
    if settings.evaluation.outputs.steps:
        raise GateError(
            "A backtest fits one target, so it cannot have evaluation.outputs.steps. Remove them, "
            "or write the forecasts with a cutoff column and use mlgate.score."
        )
    if not settings.feast.features and not settings.feast.feature_service:
        raise GateError(
            "A backtest has no model signature to infer the features from. Set feast.features or "
            "feast.feature_service."
        )


def _fit_model(model: Any, name: str, inputs: pd.DataFrame, target: pd.Series) -> PredictFunction:
    """Fit a clone of an estimator, or call a fitting function. `name` is for error messages."""
    from sklearn.base import clone

    try:
        if hasattr(model, "fit"):
            fitted = clone(model, safe=False)
            fitted.fit(inputs, target)
        else:
            fitted = model(inputs, target)
    except Exception as error:
        is_about_nulls = re.search(r"(?i)\bnan|null|missing", str(error))
        hint = "If it cannot take nulls, set evaluation.missing_features to exclude."
        remedy = hint if is_about_nulls and inputs.isna().any(axis=None) else "Correct it."
        raise GateError(f"{name} could not be fitted ({describe_error(error)}). {remedy}") from None
    predict = getattr(fitted, "predict", fitted)
    if not callable(predict):
        raise GateError(f"{name} returned a {type(fitted).__name__}. Return the fitted model.")
    return predict
