"""A Spark session for the tests, tuned for many small queries."""

import os
import sys
import warnings
from contextlib import contextmanager


@contextmanager
def session(master, folder, result_cap="1g"):
    with warnings.catch_warnings(action="ignore"):
        import pyspark
        from pyspark.sql import SparkSession

        os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1", SPARK_SCALA_VERSION="2.13")
        os.environ.setdefault("SPARK_HOME", os.path.dirname(pyspark.__file__))  # noqa: PTH120
        quick = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
        settings = {
            "spark.driver.memory": "4g",
            "spark.driver.maxResultSize": result_cap,
            "spark.driver.extraJavaOptions": quick,
            "spark.executor.extraJavaOptions": quick,
            "spark.executor.memory": "1g",
            "spark.scheduler.minRegisteredResourcesRatio": 1,
            "spark.locality.wait": 0,
            "spark.sql.shuffle.partitions": 2,
            "spark.sql.adaptive.enabled": "false",
            "spark.sql.codegen.wholeStage": "false",
            "spark.sql.codegen.factoryMode": "NO_CODEGEN",
            "spark.sql.warehouse.dir": folder / "warehouse",
            "spark.local.dir": folder,
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.log.level": "OFF",
        }
        spark = SparkSession.builder.master(master).config(map=settings).getOrCreate()
    yield spark
    spark.stop()
