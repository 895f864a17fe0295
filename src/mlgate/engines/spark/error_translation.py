"""Translating Spark's exceptions to `GateError`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from mlgate.core.errors import GateError, describe_error


@contextmanager
def translate_spark_errors(error_type: type[GateError] = GateError) -> Iterator[None]:
    """Raise a Spark failure as `error_type`, and an executor's `GateError` with its own message."""
    from py4j.protocol import Py4JError
    from pyspark.errors import PySparkException

    try:
        yield
    except (PySparkException, Py4JError) as error:
        gate_error_match = re.search(r"mlgate\.core\.errors\.GateError: (.+)", str(error))
        if gate_error_match:
            raise GateError(gate_error_match[1]) from None
        import_error_match = re.search(r"ModuleNotFoundError: (.+)", str(error))
        if import_error_match:
            raise error_type(
                f"A Spark executor failed to import a module: {import_error_match[1]}. Install it "
                "on the executors, or send it with spark-submit's --py-files."
            ) from None
        raise error_type(
            f"Spark failed ({describe_error(error)}). Check engine.master, and that executors have "
            "mlgate installed and can read the data."
        ) from None
