"""The settings with which Feast opens its registry without writing to it.

By default, Feast creates a missing registry, adds the tables that an older one lacks, and records a
project that is not in it. So a missing registry is an error, and Feast reads a SQL registry from an
in-memory copy.
"""

import re
import sqlite3
from collections.abc import Mapping
from importlib import metadata, resources
from pathlib import Path
from typing import Any

from mlgate.core.errors import GateError

_SQLITE_PREFIX = "sqlite:///"
_SNOWFLAKE_SCHEMA_SCRIPT = "infra/utils/snowflake/registry/snowflake_table_creation.sql"


def build_read_only_registry_settings(
    registry_section: str | Mapping[str, Any], project: str, repository_path: Path
) -> dict[str, Any]:
    """Return a read-only form of the `registry` section of feature_store.yaml.

    Local paths are made absolute. Raise if the registry does not exist or Feast would modify it.
    """
    if isinstance(registry_section, Mapping):
        settings = dict(registry_section)
    else:
        settings = {"path": registry_section}
    settings["cache_mode"] = "sync"  # The mode `thread` starts a thread that outlives the gate.
    match settings.get("registry_type", "file"):
        case "file":
            return settings | {"path": _resolve_registry_file(settings, repository_path)}
        case "sql":
            for key in {"path", "read_path"} & settings.keys():
                if str(settings[key]).startswith(_SQLITE_PREFIX):
                    settings[key] = _resolve_sqlite_uri(settings[key], repository_path)
            return _copy_sql_registry(settings, project, repository_path)
        case "snowflake.registry":
            return settings | _get_snowflake_overrides(settings, project, repository_path)
        case _:
            return settings


def _resolve_existing_path(path: str, repository_path: Path) -> Path:
    resolved_path = repository_path / path
    if not resolved_path.exists():
        raise _create_missing_registry_error(repository_path)
    return resolved_path


def _resolve_sqlite_uri(uri: str, repository_path: Path) -> str:
    path, separator, query = uri.removeprefix(_SQLITE_PREFIX).partition("?")
    return f"{_SQLITE_PREFIX}{_resolve_existing_path(path, repository_path)}{separator}{query}"


def _resolve_registry_file(settings: Mapping[str, Any], repository_path: Path) -> str:
    """Return the absolute path or the URI of a file registry. Raise if it does not exist."""
    from feast.infra.registry import registry
    from feast.repo_config import RegistryConfig

    path = settings["path"].removeprefix("file://")
    store_type = settings.get("registry_store_type")
    if "://" not in path and not store_type:
        return str(_resolve_existing_path(path, repository_path))
    if store_type:
        store_class = registry.get_registry_store_class_from_type(store_type)
    else:
        store_class = registry.get_registry_store_class_from_scheme(path)
    try:
        store_class(RegistryConfig(**settings), repository_path).get_registry_proto()
    except FileNotFoundError:
        raise _create_missing_registry_error(repository_path) from None
    return settings["path"]


def _copy_sql_registry(
    settings: Mapping[str, Any], project: str, repository_path: Path
) -> dict[str, Any]:
    """Copy the rows of `project` into the installed Feast's schema. Return the copy's settings.

    A registry that an older Feast created lacks some tables, which stay empty in the copy.
    """
    import sqlalchemy
    from feast.infra.registry import sql

    config = sql.SqlRegistryConfig(**settings)
    memory_connection = sqlite3.connect(":memory:", check_same_thread=False)
    engine_options = {"creator": lambda: memory_connection, "poolclass": sqlalchemy.StaticPool}
    copy_engine = sqlalchemy.create_engine("sqlite://", **engine_options)
    sql.metadata.create_all(copy_engine)
    source_engine = sqlalchemy.create_engine(
        config.read_path or config.path, **config.sqlalchemy_config_kwargs
    )
    try:
        with source_engine.connect() as source, copy_engine.begin() as copy:
            table_names = sql.metadata.tables.keys() & sqlalchemy.inspect(source).get_table_names()
            if not table_names:
                raise _create_missing_registry_error(repository_path)
            is_registered = False
            for table in map(sql.metadata.tables.get, table_names):
                query = table.select().where(table.c.project_id == project)
                rows = source.execute(query).mappings().all()
                if rows:
                    copy.execute(table.insert(), list(map(dict, rows)))
                    is_registered |= table in (sql.projects, sql.feast_metadata)
    finally:
        source_engine.dispose()
    if not is_registered:
        raise _create_missing_project_error(project, repository_path)
    return {
        **settings,
        "path": "sqlite://",
        "read_path": None,
        "sqlalchemy_config_kwargs": engine_options,
        "thread_pool_executor_worker_count": 0,
    }


def _get_snowflake_overrides(
    settings: Mapping[str, Any], project: str, repository_path: Path
) -> dict[str, Any]:
    """Return the settings with which Feast leaves a Snowflake registry unchanged, or raise."""
    from feast.infra.registry.snowflake import SnowflakeRegistryConfig
    from feast.infra.utils.snowflake.snowflake_utils import GetSnowflakeConnection

    config = SnowflakeRegistryConfig(**settings)
    schema = f'"{config.database}"."{config.schema_}"'
    script = (resources.files("feast") / _SNOWFLAKE_SCHEMA_SCRIPT).read_text()
    required_tables = set(re.findall(r'REGISTRY_PATH\."(\w+)"', script))
    with GetSnowflakeConnection(config) as connection:
        cursor = connection.cursor()
        table_rows = cursor.execute(f"SHOW TERSE TABLES IN SCHEMA {schema}").fetchall()
        existing_tables = {row[1] for row in table_rows}
        if existing_tables.isdisjoint(required_tables):
            raise _create_missing_registry_error(repository_path)
        missing_tables = sorted(required_tables - existing_tables)
        if missing_tables:
            raise _create_outdated_registry_error(f"lacks the tables {', '.join(missing_tables)}")
        metadata_projects = _query_project_ids(cursor, f"{schema}.feast_metadata")
        registered_projects = _query_project_ids(cursor, f"{schema}.projects")
    if metadata_projects - registered_projects:
        raise _create_outdated_registry_error("stores its projects in an earlier format")
    if project not in (metadata_projects or registered_projects):
        raise _create_missing_project_error(project, repository_path)
    # With this setting, Feast finds nothing to add to the database, or to purge from it.
    return {"purge_feast_metadata": not metadata_projects}


def _query_project_ids(cursor: Any, table_name: str) -> set[str]:
    rows = cursor.execute(f"SELECT DISTINCT project_id FROM {table_name}").fetchall()
    return {row[0] for row in rows}


def _create_missing_registry_error(repository_path: Path) -> GateError:
    return GateError(
        f"The Feast repository has no registry. Run `feast apply` in {repository_path}."
    )


def _create_missing_project_error(project: str, repository_path: Path) -> GateError:
    return GateError(
        f"Feast's registry has no project {project}. Run `feast apply` in {repository_path}."
    )


def _create_outdated_registry_error(problem: str) -> GateError:
    return GateError(
        f"An older Feast made Feast's registry: it {problem}. Feast {metadata.version('feast')}, "
        "which mlgate runs beside, would change it, so it was not opened. Upgrade the registry "
        "with this version's `feast apply`."
    )
