"""An engine whose queries run on Spark. Small tables and the headers of files are left to a DuckDB on the driver."""

import itertools
import logging
import os
import re
import sys
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as f
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from geras import progress
from geras.errors import GerasError
from geras.records.engine import ROW_BITS, Engine, QueryError, megabytes_of
from geras.records.spark.dialect import for_spark

_IN_A_PLAN_BYTES = 1 << 20  # A larger table from the driver would slow the planning of every query that uses it.
_SETTINGS = {
    "spark.sql.ansi.enabled": "true",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.variable.substitute": "false",
    "spark.sql.legacy.parquet.nanosAsLong": "true",
    "spark.sql.execution.arrow.maxRecordsPerBatch": "1024",
    "spark.sql.execution.arrow.localRelationThreshold": str(_IN_A_PLAN_BYTES),
    # A broadcast passes through the driver, so only the tables that came from there have one.
    "spark.sql.autoBroadcastJoinThreshold": "-1",
    "spark.sql.adaptive.autoBroadcastJoinThreshold": "-1",
}
_TYPES = {"string": "VARCHAR", "int": "INTEGER", "timestamp_ntz": "TIMESTAMP", "void": "VARCHAR"}
_BROADCAST_BYTES = 32 << 20
_NAME_A_CLUSTER = {"MASTER", "SPARK_HOME", "SPARK_CONF_DIR", "PYSPARK_SUBMIT_ARGS", "PYSPARK_GATEWAY_PORT"}
_GLOBAL_NUMBERS = itertools.count()


class Spark(Engine):
    """It works in a session of its own beside the one given, whose settings it never changes."""

    def __init__(self, local: Engine, given: SparkSession | None, memory: str | None) -> None:
        self._local, self.scratch, self._numbers, self._created = local, local.scratch, itertools.count(), []
        self._shared: list[str] = []
        is_ours = not (given := given or SparkSession.getActiveSession())
        self._given = given or _started(self.scratch, memory)
        self._spark = self._given.newSession()
        inherited = {"spark.sql.shuffle.partitions": self._given.conf.get("spark.sql.shuffle.partitions") or ""}
        for name, value in (inherited | _SETTINGS).items():
            self._spark.conf.set(name, value)
        self.close = weakref.finalize(self, _release, local, self._given, self._shared, is_ours)

    @property
    def local(self) -> Engine:
        return self._local

    def _frame(self, sql: str) -> DataFrame:
        return self._spark.sql(for_spark(sql))

    def _named(self, frame: DataFrame, kind: str = "view") -> str:
        frame.createTempView(name := self.new_name(kind))
        self._created.append(name)
        return name

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        with self._errors():
            return [tuple(row) for row in self._frame(sql).collect()]

    def types(self, relation: str) -> dict[str, str]:
        with self._errors():
            return {
                name: _TYPES.get(kind, kind.upper()) for name, kind in self._frame(f"SELECT * FROM {relation}").dtypes
            }

    def arrow(self, sql: str) -> pa.Table:
        with self._errors():
            table = self._frame(sql).toArrow()
        return table.cast(_nullable(table.schema)).combine_chunks()

    def stream(self, sql: str, rows: int) -> Iterator[pa.RecordBatch]:
        """One partition is on the driver at a time."""

        def packed(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for batch in batches:
                yield pa.record_batch({"batch": [batch.cast(schema).serialize().to_pybytes()]})

        with self._errors():
            schema = _nullable(to_arrow_schema((frame := self._frame(sql)).schema))
            for (batch,) in frame.mapInArrow(packed, "batch binary").toLocalIterator():
                yield pa.ipc.read_record_batch(pa.py_buffer(batch), schema)

    def mapped(self, sql: str, work: Callable[[pa.RecordBatch], pa.Table]) -> str:
        """The table of what `work` makes of each batch of a query, on the executors."""

        def each(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for batch in batches:
                yield from work(batch).cast(schema).to_batches()

        with self._errors():
            given = _nullable(to_arrow_schema((frame := self._frame(sql)).schema))
            # A row of nothing shows the columns, and compiles the kernels once and not in every executor.
            made = from_arrow_schema(work(pa.RecordBatch.from_pylist([{}], given)).schema)
            schema = to_arrow_schema(made)
            return self._named(frame.mapInArrow(each, made).localCheckpoint(), "table")

    def _create(self, kind: str, sql: str) -> str:
        with self._errors():
            frame = self._frame(sql)
            # Named anew, or Spark could not tell a table's columns from those that they came from.
            return self._named(frame.toDF(*frame.columns).localCheckpoint() if kind == "table" else frame, kind)

    def _drop(self, created: str) -> None:
        self._spark.catalog.dropTempView(created)

    def table_by_person(self, rows: str, query: Callable[[str], str]) -> str:
        return self.table(query(rows))

    def stored(self, sql: str) -> str:
        return self.table(sql)

    def write(self, sql: str, path: Path, file_format: str = "parquet") -> None:
        assert file_format == "parquet"
        with pq.ParquetWriter(path, self.arrow(f"SELECT * FROM ({sql}) LIMIT 0").schema) as writer:
            for batch in self.stream(sql, 0):
                writer.write_batch(batch)

    def put(self, columns: Mapping[str, tuple[str, Sequence[str | int | None]]]) -> str:
        return self.taken(self._local.put(columns))

    def taken(self, relation: str) -> str:
        return self.attach(self._local.arrow(f"SELECT * FROM {relation}"))

    def attach(self, table: pa.Table) -> str:
        with self._errors():
            frame = self._spark.createDataFrame(pa.table(list(map(_plain, table.columns)), table.column_names))
            if table.nbytes > _IN_A_PLAN_BYTES:  # It arrives with a partition for each batch.
                frame = frame.coalesce(self._spark.sparkContext.defaultParallelism).localCheckpoint()
            return self._named(frame.hint("broadcast") if table.nbytes < _BROADCAST_BYTES else frame)

    def parquet(self, paths: Sequence[Path], first: int | None = None) -> str:
        stamps = {field.name for field in pq.read_schema(paths[0]) if getattr(field.type, "unit", "") == "ns"}
        with self._errors():
            places = ["/" + path.resolve().as_posix().lstrip("/") for path in paths]
            # Spark would take brackets and stars in a name for patterns, and calls each file by an encoded URI.
            frame = self._spark.read.parquet(*("file:" + re.sub(r"([*?[\]{}])", r"\\\1", place) for place in places))
            if first is None:
                return self._named(frame)
            numbers = f.create_map(*(f.lit(part) for n, place in enumerate(places) for part in (place, first + n)))
            encoded = f.replace(f.regexp_replace("_metadata.file_path", "^file:/+", "/"), f.lit("+"), f.lit("%2B"))
            number = (numbers[f.url_decode(encoded)] if len(paths) > 1 else f.lit(first)).cast("bigint")
            columns = {"_at": f.shiftleft(number, ROW_BITS) + f.col("_metadata.row_index")}
            for name in (name for name, kind in frame.dtypes if name in stamps and kind == "bigint"):
                columns[name] = f.timestamp_micros(f.call_function("div", _column(name), f.lit(1000)))
            return self._named(frame.withColumns(columns))

    def frame(self, frame: DataFrame, columns: Mapping[str, str], first: int) -> tuple[str, int]:
        """A user's table with these columns, by our names for them, and `_at`; and how many files it counts as."""
        kinds = dict(frame.dtypes)
        with self._errors():
            # A time becomes a day on the clock of the user's own session.
            frame = frame.select(
                *(
                    _column(c).cast("timestamp_ntz" if kinds[c] == "timestamp" else kinds[c]).alias(key)
                    for key, c in columns.items()
                )
            )
            partitions = frame.rdd.getNumPartitions()
            frame = frame.withColumn("_at", f.monotonically_increasing_id() + (first << ROW_BITS))
            if columns.keys() & {"text", "note_text"}:  # Notes are found again by `_at`, so it must not change.
                frame = frame.localCheckpoint()
            frame.createGlobalTempView(name := f"geras_{os.getpid()}_{next(_GLOBAL_NUMBERS)}")
            self._shared.append(name)
            return self._named(self._spark.table(f"global_temp.{name}")), 1 + (partitions << 33 >> ROW_BITS)

    def step(self, text: str) -> AbstractContextManager[progress.Step]:
        return progress.step(text)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        if not self.close.alive:
            raise GerasError("These records have been closed. Load them again.")
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")  # Only Arrow is used.
                yield
        except (PySparkException, Py4JError, ConnectionError) as error:
            for sign, words in _KNOWN.items():
                if sign in str(error):
                    raise GerasError(words) from None
            raise QueryError(error) from (error if os.environ.get("GERAS_DEBUG") else None)


_KNOWN = {
    "No module named 'geras": "Spark's executors have no geras. Install the same version on each.",
    "maxResultSize": "A result was larger than spark.driver.maxResultSize. Raise that setting.",
    "FILE_NOT_EXIST": "Spark's executors cannot see a file. Keep the data and the output where all machines can.",
    "OutOfMemoryError": "Spark ran out of memory. Raise it with --memory, or give the executors more.",
}


def _started(scratch: Path, memory: str | None) -> SparkSession:
    """On the cluster that Spark's own settings name, or else here. Its logs could quote rows, so they are off."""
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    if not os.environ.keys() & _NAME_A_CLUSTER:
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")  # Or it would listen to the whole network.
    for logger in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
        logging.getLogger(logger).disabled = True
    settings = {
        "spark.app.name": "geras",
        "spark.log.level": "OFF",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.local.dir": str(scratch),
        "spark.sql.warehouse.dir": str(scratch / "warehouse"),
        "spark.driver.memory": f"{megabytes_of(memory or '4GB')}m",
    }
    try:
        session = SparkSession.builder.config(map=dict(settings)).getOrCreate()
    except (PySparkException, Py4JError, OSError):
        raise GerasError("Spark did not start. It needs Java 17 or later, and a cluster that answers.") from None
    if session.sparkContext.master.startswith("local"):
        session.conf.set("spark.sql.shuffle.partitions", 2 * session.sparkContext.defaultParallelism)
    return session


def _release(local: Engine, session: SparkSession, shared: list[str], is_ours: bool) -> None:
    if is_ours:
        session.stop()
    elif session.sparkContext._jsc:
        for name in shared:
            session.catalog.dropGlobalTempView(name)
    local.close()


def _plain(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """In the nearest type that Spark has."""
    kind = values.type
    if pa.types.is_dictionary(kind):
        words = _plain(pa.chunked_array([], kind.value_type)).type
        return values.cast(pa.dictionary(kind.index_type, words)).cast(words)
    if pa.types.is_timestamp(kind):
        return values.cast(pa.timestamp("us", kind.tz), safe=False)
    if pa.types.is_unsigned_integer(kind):
        return values.cast(pa.string() if (pc.max(values).as_py() or 0) >> 63 else pa.int64())
    return values.cast(pa.large_string()) if pa.types.is_string_view(kind) else values


def _nullable(schema: pa.Schema) -> pa.Schema:
    return pa.schema(field.with_nullable(True).remove_metadata() for field in schema)


def _column(name: str) -> Any:
    return f.col("`" + name.replace("`", "``") + "`")
