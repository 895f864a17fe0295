"""Opening a Spark session. The caller's session is reused, and its settings are restored."""

import importlib.util
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from mlgate.config.settings import Config
from mlgate.core.errors import GateError
from mlgate.core.formatting import ProgressCallback
from mlgate.engines.spark.error_translation import translate_spark_errors
from mlgate.features.repository import FeatureRepository
from mlgate.io.spark_time_zone import SESSION_ZONE_OPTION, SOURCE_ZONE_OPTION, set_session_option

if TYPE_CHECKING:
    from mlgate.engines.spark.engine import SparkEngine

# These are set on any session for the duration of the evaluation.
_REQUIRED_OPTIONS = {
    SESSION_ZONE_OPTION: "UTC",
    "spark.sql.parser.quotedRegexColumnNames": "false",
}
_NEW_SESSION_OPTIONS = {"spark.ui.showConsoleProgress": "false", "spark.log.level": "ERROR"}


@contextmanager
def open_spark_engine(
    config: Config, repository: FeatureRepository, progress: ProgressCallback
) -> Iterator[SparkEngine]:
    """Yield an engine on the active Spark session, or on a new session that is stopped on exit."""
    if importlib.util.find_spec("pyspark") is None:
        raise GateError("The spark engine needs pyspark. Install mlgate with its `spark` extra.")
    from mlgate.engines.spark.engine import SparkEngine
    from mlgate.engines.spark.label_table import SparkLabelTable

    progress("Starting Spark")
    with translate_spark_errors(), ExitStack() as cleanup:
        options = repository.store_settings.get("spark_conf") or {}
        options = options | config.engine.options
        # A new session's default zone is the machine's, which must not affect the result.
        session = _get_or_create_session(config, {SESSION_ZONE_OPTION: "UTC"} | options, cleanup)
        source_zone = options.get(SESSION_ZONE_OPTION) or session.conf.get(SESSION_ZONE_OPTION)
        for key, value in (_REQUIRED_OPTIONS | {SOURCE_ZONE_OPTION: source_zone}).items():
            cleanup.enter_context(set_session_option(session, key, value))
        labels = SparkLabelTable.open(session, config, cleanup)
        yield SparkEngine(session, config, labels, repository, cleanup, progress)


def _get_or_create_session(config: Config, options: dict[str, Any], cleanup: ExitStack) -> Any:
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

    active_session = SparkSession.getActiveSession()
    master = config.engine.master
    if active_session:
        is_spark_connect = ".connect." in type(active_session).__module__
    else:
        is_spark_connect = "SPARK_REMOTE" in os.environ or (master or "").startswith("sc://")
    if is_spark_connect:
        raise GateError(
            "This is Spark Connect, as on Databricks' serverless and shared compute, which cannot "
            "send a model to executors. Use a classic session, or the local engine."
        )
    if active_session:
        return active_session
    if not shutil.which("java") and not shutil.which(f"{os.environ.get('JAVA_HOME')}/bin/java"):
        raise GateError("The spark engine needs Java 17 or later. Install it, or set JAVA_HOME.")
    if SparkContext._active_spark_context:  # The caller created a session on another thread.
        return SparkSession.builder.getOrCreate()

    options = _NEW_SESSION_OPTIONS | options
    if master:
        options["spark.master"] = master
    session = SparkSession.builder.appName("mlgate").config(map=options).getOrCreate()
    cleanup.callback(session.stop)
    spark_context = session.sparkContext
    if spark_context.master.startswith("local") and "PYSPARK_PYTHON" not in os.environ:
        spark_context.pythonExec = sys.executable  # The default is the first python3 on the PATH.
    return session
