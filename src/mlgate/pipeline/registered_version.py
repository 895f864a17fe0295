"""`run_evaluation` on a version in the MLflow registry, with its features from Feast."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from mlgate.config.policy import Policy
from mlgate.core.roles import Role
from mlgate.core.schemas.checks import ModelName
from mlgate.core.schemas.run_details import Provenance
from mlgate.data.label_table import LocalLabelTable
from mlgate.data.labels import LabelColumns, LabelSchema
from mlgate.data.time_split import TimeSplit
from mlgate.data.window import EvaluationWindow
from mlgate.engines.local import LocalEngine
from mlgate.engines.predictions_writer import PredictionsWriter
from mlgate.features.repository import FeatureRepository, StoreChoice
from mlgate.models.environments.selection import CURRENT_ENVIRONMENT
from mlgate.models.resolver import ModelSpecResolver
from mlgate.models.spec import Champion, ModelSet, ModelSpec, Refit
from mlgate.pipeline.evaluation import LoadedModels, RequiredInputs, run_evaluation
from mlgate.pipeline.session import Session
from mlgate.pipeline.setup_errors import collect_setup_errors
from mlgate.report.builder import EvaluationResult
from mlgate.report.provenance import collect_provenance

if TYPE_CHECKING:
    from mlgate.engines.spark.engine import SparkEngine


def evaluate_registered_version(
    session: Session,
    window: EvaluationWindow,
    policy: Policy,
    *,
    waiver: str | None = None,
    writer: PredictionsWriter | None = None,
) -> tuple[EvaluationResult, Provenance]:
    """Evaluate the session's version on `window`, without modifying the registry.

    `waiver` is the reason for continuing if the champion cannot be scored.
    """
    config = session.config
    # If the repository cannot be opened, a missing model or version is reported along with that.
    with collect_setup_errors(lambda: iter([session.version_loader.get_version_under_test])):
        metrics = policy.load_metrics(config.root)
        repository = FeatureRepository.open(config.feast, config.root)
    session.version_loader.get_version_under_test()  # This raises before an engine is started.
    with _open_engine(session, repository) as engine:
        result = run_evaluation(
            RegisteredVersionProvider(session, repository, waiver),
            window,
            engine=engine,
            policy=policy,
            metrics=metrics,
            predictions_writer=writer,
            progress=session.progress,
        )
        selection = result.context.models.specs[Role.CANDIDATE].selection
        if isinstance(engine, LocalEngine):
            store = repository.choose_store(selection)
        else:
            store = engine.choose_store(selection)
        return result, _build_provenance(session, result, engine.label_schema, store)


class RegisteredVersionProvider:
    """A `VersionProvider` from the MLflow registry, with the champion and any refit."""

    def __init__(self, session: Session, repository: FeatureRepository, waiver: str | None) -> None:
        self._config = session.config
        self._version_loader = session.version_loader
        self._catalog = repository.catalog
        self._waiver = waiver
        # `resolve_inputs` sets these, and `load_models` reads them.
        self._resolver: ModelSpecResolver
        self._candidate: ModelSpec
        self._refit: Refit | None
        self._champion: Champion

    @property
    def name(self) -> ModelName:
        number = self._version_loader.get_version_under_test().version.number
        return ModelName(name=self._config.mlflow.registered_model_name, version=number)

    def resolve_inputs(self, schema: LabelSchema) -> RequiredInputs:
        """Resolve the candidate, any refit and the champion, and return their label columns."""
        self._resolver = ModelSpecResolver(
            self._config, self._catalog, schema, self._version_loader
        )
        self._candidate = self._resolver.resolve_candidate()
        self._refit = self._resolver.resolve_refit(self._candidate)
        self._champion = self._resolver.resolve_champion(self._candidate, self._waiver)
        columns = self._resolver.resolve_label_columns(self._candidate, self._champion.model_spec)
        feature_count = self._candidate.selection.feature_count
        return RequiredInputs(columns, feature_count, self._candidate.train_end)

    def load_models(self, columns: LabelColumns, split: TimeSplit) -> LoadedModels:
        """Return the models to score on `split`, with a predictor for each."""
        self._candidate.require_supported_series(split)
        champion = self._resolver.select_champion_to_score(
            self._champion, split, has_refit=self._refit is not None
        )
        models = ModelSet(self._candidate, champion, self._refit)
        predictors = {
            role: self._version_loader.get_predictor(model_spec.number, model_spec.name)
            for role, model_spec in models.specs.items()
        }
        return LoadedModels(models, predictors)


@contextmanager
def _open_engine(
    session: Session, repository: FeatureRepository
) -> Iterator[LocalEngine | SparkEngine]:
    config = session.config
    if config.engine.type == "local":
        yield LocalEngine(
            LocalLabelTable.open(config, session.scratch_directory),
            repository,
            batch_rows=config.engine.batch_rows,
            timezone=config.evaluation.timezone,
            progress=session.progress,
        )
        return
    from mlgate.engines.spark.session import open_spark_engine

    with open_spark_engine(config, repository, session.progress) as engine:
        yield engine


def _build_provenance(
    session: Session, result: EvaluationResult, label_schema: LabelSchema, store: StoreChoice
) -> Provenance:
    config = session.config
    version_loader = session.version_loader
    model_specs = result.context.models.specs
    candidate = model_specs[Role.CANDIDATE]
    environments = {
        role: version_loader.get_predictor(model_spec.number, model_spec.name).environment
        for role, model_spec in model_specs.items()
    }
    uses_current_environment = environments[Role.CANDIDATE] in (CURRENT_ENVIRONMENT, None)
    return collect_provenance(
        label_schema.table_name,
        result.context.aggregates.digest,
        config.root,
        ("mlflow", "feast"),
        version_loader.get_candidate().saved_model.requirements if uses_current_environment else {},
        model_environments={
            role.value: environment.description
            for role, environment in environments.items()
            if environment
        },
        timestamp_column=label_schema.time_column,
        policy=config.dump_policy(),
        policy_digest=config.policy_digest,
        features=candidate.selection.references,
        feature_service=candidate.selection.service,
        offline_store=store.type,
        fast_join_declined=store.fast_join_declined_reason,
        filter_by_created_timestamp=config.feast.filter_by_created_timestamp,
        engine=config.engine.type,
    )
