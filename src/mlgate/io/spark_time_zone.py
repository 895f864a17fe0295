"""The time zone in which Spark runs the queries of feature sources.

During an evaluation the session is in UTC, as the local engine is. Spark binds an expression such
as `hour(ts)` to a zone when it analyzes a query, so only the analysis needs the sources' zone.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

SESSION_ZONE_OPTION = "spark.sql.session.timeZone"
SOURCE_ZONE_OPTION = "spark.mlgate.source.timeZone"


@contextmanager
def set_session_option(session: Any, key: str, value: str) -> Iterator[None]:
    """Set the option `key` of the Spark `session`, and restore it on exit."""
    previous_value = session.conf.get(key, None)
    session.conf.set(key, value)
    try:
        yield
    finally:
        if previous_value is None:
            session.conf.unset(key)
        else:
            session.conf.set(key, previous_value)


@contextmanager
def use_source_time_zone(session: Any) -> Iterator[None]:
    """Analyze the queries of `session` in the zone of `SOURCE_ZONE_OPTION`, if that is set."""
    zone = session.conf.get(SOURCE_ZONE_OPTION, session.conf.get(SESSION_ZONE_OPTION))
    with set_session_option(session, SESSION_ZONE_OPTION, zone):
        yield
