"""Checking the schema of an MLflow database before MLflow's client opens it.

The client migrates an older database when it opens it, after which the MLflow version that created
it cannot use it. The client also adds its tables to an unrelated database, and retries an
unreachable one for minutes.
"""

from pathlib import Path

import mlflow

from mlgate.core.errors import GateError

# The MLflow releases by their last migration revision. They are used only in error messages.
_UNSUPPORTED_RELEASES = {
    "acf3f17fdcc7": "2.12 or earlier",
    "5b0e9adcef9c": "2.13 or 2.14",
    "4465047574b1": "2.15 or 2.16",
    "f5a4f2784254": "2.17",
    "0584bdc529eb": "2.18 to 2.22",
    "bda7b8c39065": "3.0 or 3.1",
    "770bee3ae1dd": "3.2",
    "1a0cddfcaa16": "3.3",
    "71994744cf8e": "3.4",
    "bf29a5ff90ea": "3.5 to 3.7",
    "1bd49d398cd23": "3.8",
}
_SUPPORTED_RELEASES = {
    "d3e4f5a6b7c8": "3.9",
    "1b5f0d9ad7c1": "3.10",
    "c3d6457b6d8a": "3.11",
    "7d34483879f0": "3.12",
    "da6fb0208061": "3.13",
    "b7e4c1a90f23": "3.14",
    "6f8d9c3b2a1e": "3.15",
    "b7e2c1a4d9f3": "3.16",
    "dc11669786a5": "3.17",
    "f4a9b2c7d1e6": "3.18",
    "a8f7c2d654e9": "3.19",
}
_RELEASES = _UNSUPPORTED_RELEASES | _SUPPORTED_RELEASES


def require_current_schema(uri: str) -> None:
    """Raise if `uri` is a database whose schema differs from that of the installed MLflow."""
    if not uri.startswith(("sqlite", "postgresql", "mysql", "mssql")):
        return
    from alembic.script import ScriptDirectory

    revision = _read_schema_revision(uri)
    migrations = ScriptDirectory(str(Path(mlflow.__file__).parent / "store" / "db_migrations"))
    expected_revision = migrations.get_current_head()
    if revision == expected_revision:
        return
    is_older = revision is None or any(
        migration.revision == revision for migration in migrations.walk_revisions()
    )
    if revision in _RELEASES:
        release = f"MLflow {_RELEASES[revision]}"
    else:
        release = "an older MLflow" if is_older else "a newer MLflow"
    remedy = "Serve the database with that version's `mlflow server`, and use the server's URI."
    if revision in _SUPPORTED_RELEASES:
        remedy += f" Or install `mlflow=={_SUPPORTED_RELEASES[revision]}.*` beside mlgate."
    elif not is_older:
        remedy += " Or install that version beside mlgate."
    if is_older:
        remedy += (
            " Or back it up and run `mlflow db upgrade`, after which the older one cannot use it."
        )
    raise GateError(
        f"{uri} has the schema of {release} ({revision}), but mlgate runs beside MLflow "
        f"{mlflow.__version__} ({expected_revision}), so it was not opened. {remedy}"
    )


def _read_schema_revision(uri: str) -> str | None:
    import sqlalchemy
    from alembic.migration import MigrationContext

    engine = sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool)
    with engine.connect() as connection:
        if not sqlalchemy.inspect(connection).has_table("registered_models"):
            raise GateError(f"{uri} is not an MLflow database. Name the one that holds your model.")
        return MigrationContext.configure(connection).get_current_revision()
