"""Reporting all setup errors at once, so that the user can fix them in one round of edits.

This runs only after a first error, so it costs a valid configuration nothing.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial

from mlgate.config.settings import Config
from mlgate.core.errors import GateError
from mlgate.core.feature_record import FeatureRecord
from mlgate.registry.connection_settings import MlflowConnectionSettings

type SetupStep = Callable[[], object]
"""Raises `GateError` if one part of the configuration does not match the project."""


@contextmanager
def collect_setup_errors(get_steps: Callable[[], Iterator[SetupStep]]) -> Iterator[None]:
    """If the block raises a setup error, run `get_steps()` and raise all their errors together."""
    try:
        yield
    except GateError as first_error:
        if first_error.check:  # A check raised it, so the setup succeeded.
            raise
        message_lines = dict.fromkeys(str(first_error).splitlines())  # An ordered set.
        with _record_error(message_lines):
            for step in get_steps():
                with _record_error(message_lines):
                    step()
        cause = first_error.__cause__ or first_error.__context__
        raise GateError("\n".join(message_lines)) from cause


@contextmanager
def _record_error(message_lines: dict[str, None]) -> Iterator[None]:
    """Suppress a `GateError`, and add the lines of its message to `message_lines`."""
    try:
        yield
    except GateError as error:
        message_lines.update(dict.fromkeys(str(error).splitlines()))


def list_setup_steps(config: Config) -> Iterator[SetupStep]:
    """Yield the steps that validate `config`. Each must be run before the next is requested."""
    yield MlflowConnectionSettings.from_settings(config.mlflow, config.root).require_usable
    yield partial(config.evaluation.load_metrics, config.root)

    from mlgate.data.label_table import LocalLabelTable
    from mlgate.data.labels import LabelColumns
    from mlgate.features.repository import FeatureRepository
    from mlgate.io.columns import find_column

    open_repository = cache(partial(FeatureRepository.open, config.feast, config.root))
    entity_keys: dict[str, None] = {}

    def select_features(record: FeatureRecord) -> None:
        selection = open_repository().catalog.select_features(record)
        entity_keys.update(dict.fromkeys(selection.keys))

    yield open_repository
    is_repository_open = open_repository.cache_info().currsize > 0
    if is_repository_open:
        records = [FeatureRecord([reference]) for reference in config.feast.features or ()]
        records.append(FeatureRecord(service=config.feast.feature_service))
        yield from (partial(select_features, record) for record in records if record)
    if config.engine.type == "local":
        schema = LocalLabelTable.open(config).schema
        columns = LabelColumns(
            schema.table_name, schema.time_column, config.training.target_column, tuple(entity_keys)
        )
        for name, purpose in columns.purposes.items():
            yield partial(find_column, schema.column_names, name, schema.table_name, purpose)
