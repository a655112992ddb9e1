"""A table of a Spark session, whose rows stay on its executors."""

from typing import Any

from geras.sources.files.file import File


class SparkTable(File):
    def __init__(self, frame: Any, name: str) -> None:
        super().__init__(None, name, frame.columns)
        self.frame = frame

    def place(self, index: int) -> str:
        """Its rows have no order."""
        return self.name


def is_spark_table(given: Any) -> bool:
    return type(given).__module__.startswith("pyspark.") and hasattr(given, "sparkSession")


def is_spark_session(given: Any) -> bool:
    return type(given).__module__.startswith("pyspark.") and hasattr(given, "catalog")
