import os
import sys

import pytest


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    """Yield a session with two executor processes on the loopback interface."""
    import pyspark
    from pyspark.sql import SparkSession

    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    os.environ |= {"SPARK_HOME": pyspark.__path__[0], "SPARK_SCALA_VERSION": "2.13"}
    options = {
        "spark.master": "local-cluster[2,1,1024]",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "4",
        "spark.sql.session.timeZone": "Asia/Tokyo",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    session = SparkSession.builder.config(map=options).getOrCreate()
    yield session
    session.stop()
