"""Embedded DuckDB: offline, within a memory limit, and spilling to a private folder."""

import itertools
import json
import os
import re
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb

from geras import progress
from geras.errors import GerasError
from geras.records.sql import literal, quoted

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

ROW_BITS = 40  # `_at` holds a row's index in these bits, and its file's number above them.
_MOST_SLICES = 64


class QueryError(GerasError):
    """A failed query. The engine's own words can quote patient data, so they stay in `detail`."""

    def __init__(self, cause: Exception) -> None:
        super().__init__(
            f"A query failed ({type(cause).__name__}). A source file may be damaged, or may have changed "
            "while it was read.\nSet GERAS_DEBUG=1 to see the details, which may quote patient data."
        )
        self.detail = str(cause)


class OutOfRoomError(GerasError):
    pass


class Engine:
    """A connection and the scratch folder that lives as long as it does."""

    def __init__(self, scratch_in: Path | None = None, memory: str | None = None, for_text: bool = False) -> None:
        """`for_text` suits long rows that are streamed, whose files should be written in little memory."""
        if memory:
            megabytes_of(memory)
        threads, self._for_text = usable_cores(), for_text
        self._memory = memory or f"{max(1200, 300 * threads)}MB"
        self.scratch = Path(tempfile.mkdtemp(prefix="geras-", dir=scratch_in and _in_unicode(scratch_in)))
        self._connection = duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "python_enable_replacements": False,
                "enable_external_file_cache": False,
                "temp_directory": str(self.scratch / "spill"),
                "threads": threads,
                "async_threads": 0,  # Reading ahead costs memory, and gains nothing on a local disk.
                "memory_limit": self._memory,
                # Whole-number identifiers within this many bits index an array instead of a hash table.
                # Each thread has an array of its own, outside the memory limit.
                "perfect_ht_threshold": max(12, 22 - threads.bit_length()),
                # Joins run as written, with the large table first. Left to its estimates, the planner
                # sometimes holds all the events in memory to look up a few codes.
                "disabled_optimizers": "join_order,build_side_probe_side",
            }
        )
        self.close: weakref.finalize[..., Any] = weakref.finalize(self, _release, self._connection, self.scratch)
        self._numbers = itertools.count()
        self._created: list[str] = []
        self._slices = 1
        self.run("SET enable_progress_bar_print = false; SET progress_bar_time = 0")
        if for_text:
            self.run("SET disable_parquet_prefetching = true")

    @property
    def local(self) -> "Engine":
        """The engine of this machine, for small tables and the headers of files."""
        return self

    def taken(self, relation: str) -> str:
        """A small table of the local engine, in this one."""
        return relation

    def new_name(self, stem: str) -> str:
        return f"{stem}_{next(self._numbers)}"

    def run(self, sql: str) -> None:
        with self._errors():
            self._connection.execute(sql)

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        with self._errors():
            return self._connection.execute(sql).fetchall()

    def value(self, sql: str) -> Any:
        """The first value of the first row, or None."""
        rows = self.rows(sql)
        return rows[0][0] if rows else None

    def count(self, relation: str) -> int:
        return int(self.value(f"SELECT count(*) FROM {relation}"))

    def any(self, rows: str) -> bool:
        """Whether a relation, perhaps with a WHERE, has a row."""
        return bool(self.rows(f"SELECT 1 FROM {rows} LIMIT 1"))

    def columns(self, relation: str) -> str:
        """For a SELECT: all but geras's own bookkeeping."""
        return ", ".join(quoted(name) for name in self.types(relation) if not name.startswith("_"))

    def repeats(self, rows: str, keys: str) -> bool:
        return self.any(f"{rows} GROUP BY {keys} HAVING count(*) > 1")

    def types(self, relation: str) -> dict[str, str]:
        return {name: kind for name, kind, *_ in self.rows(f"DESCRIBE SELECT * FROM {relation}")}

    def arrow(self, sql: str) -> "pa.Table":
        with self._errors():
            return self._connection.sql(sql).to_arrow_table()

    def stream(self, sql: str, rows: int) -> Iterator["pa.RecordBatch"]:
        """The result in batches. No other query may run until they are read."""
        with self._errors():
            yield from self._connection.sql(sql).to_arrow_reader(rows)

    def pandas(self, sql: str) -> "pd.DataFrame":
        """The result, with whole numbers kept whole where some are missing."""
        import pandas as pd
        import pyarrow as pa

        whole = {pa.int32(): pd.Int64Dtype(), pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
        return self.arrow(sql).to_pandas(date_as_object=False, types_mapper=whole.get)

    def view(self, sql: str) -> str:
        return self._create("view", sql)

    def table(self, sql: str) -> str:
        return self._create("table", sql)

    def stored(self, sql: str) -> str:
        """A table that may be large, and is kept on disk."""
        self.write(sql, path := self.scratch / f"{self.new_name('rows')}.parquet")
        return self.view(f"SELECT * FROM {read_parquet([path])}")

    def parquet(self, paths: Sequence[Path], first: int | None = None) -> str:
        """The files as one relation. Given the number of the `first`, it has `_at` too."""
        if first is None:
            return read_parquet(paths)
        at = f"((CAST(file_index AS BIGINT) + {first}) << {ROW_BITS}) + file_row_number"
        return f"(SELECT {at} AS _at, * FROM {read_parquet(paths)})"

    def table_by_person(self, rows: str, query: Callable[[str], str]) -> str:
        """The table of a query that groups `rows` by person. `query` is given the rows to read.

        DuckDB can run out of memory on millions of groups that arrive in no order, though it may use the disk.
        The people are then taken a slice at a time.
        """
        while True:
            slices = [
                f"(SELECT * FROM {rows} WHERE hash(person_id) % {self._slices} = {n})" for n in range(self._slices)
            ]
            try:
                table = self.table(query(slices[0] if self._slices > 1 else rows))
                for rest in slices[1:]:
                    self.run(f"INSERT INTO {table} {query(rest)}")
                return table
            except OutOfRoomError:
                if self._slices >= _MOST_SLICES:
                    raise
                self._slices *= 4

    def _create(self, kind: str, sql: str) -> str:
        name = self.new_name(kind)
        self.run(f"CREATE {kind} {name} AS {sql}")
        self._created.append(f"{kind} {name}")
        return name

    @contextmanager
    def transient(self) -> Iterator[None]:
        """Drop whatever is created inside, so that records can be scored any number of times."""
        before = len(self._created)
        try:
            yield
        finally:
            while len(self._created) > before:
                self._drop(self._created.pop())

    def _drop(self, created: str) -> None:
        self.run(f"DROP {created}")

    def write(self, sql: str, path: Path, file_format: str = "parquet") -> None:
        groups = ", ROW_GROUP_SIZE 2048" if self._for_text and file_format == "parquet" else ""
        copy = f"COPY ({sql}) TO {literal(str(path.resolve()))} (FORMAT {file_format}, USE_TMP_FILE false{groups})"
        if self._for_text:
            # The writer holds as many rows as the limit lets it. Only very long notes need all of the limit.
            try:
                with suppress(OutOfRoomError):
                    return self.run(f"SET memory_limit = '{128 * max(2, usable_cores())}MB'; {copy}")
            finally:
                self.run(f"SET memory_limit = {literal(self._memory)}")
        return self.run(copy)

    def put(self, columns: Mapping[str, tuple[str, Sequence[str | int | None]]]) -> str:
        """A table from Python lists, each given with its SQL type."""
        # JSON is quick to hand over, and needs neither pandas nor Arrow to be imported.
        unpacked = (
            f"""unnest(from_json({literal(json.dumps(values))}, '["{kind}"]')) AS {quoted(name)}"""
            for name, (kind, values) in columns.items()
        )
        return self.table(f"SELECT {', '.join(unpacked)}")

    def attach(self, table: "pa.Table") -> str:
        name = self.new_name("frame")
        with self._errors():
            self._connection.register(name, table)
        return name

    def step(self, text: str) -> AbstractContextManager[progress.Step]:
        """Announce work whose progress is that of the running query."""
        return progress.step(text, lambda: max(0.0, self._connection.query_progress()) / 100)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        if not self.close.alive:
            raise GerasError("These records have been closed. Load them again.")
        try:
            yield
        except duckdb.InterruptException:
            raise KeyboardInterrupt from None
        except RuntimeError as error:  # What DuckDB makes of a signal that arrives during a query.
            if str(error) != "Query interrupted":
                raise
            raise KeyboardInterrupt from None
        except duckdb.OutOfMemoryException:
            raise OutOfRoomError(
                f"geras ran out of memory, or of room in {self.scratch.parent}.\n"
                "Free some disk space, or raise the limit with --memory, such as --memory 8GB."
            ) from None
        except duckdb.Error as error:
            if "Could not write" in str(error).partition("\n")[0]:
                raise GerasError(f"A file could not be written. Check that {self.scratch.parent} has room.") from None
            raise QueryError(error) from (error if os.environ.get("GERAS_DEBUG") else None)


def megabytes_of(memory: str) -> int:
    if not (found := re.fullmatch(r"(?i)(\d+(?:\.\d+)?) ?([MGT])i?B", memory)):
        raise GerasError(f'"{memory}" is not an amount of memory. Write it like 800MB or 16GB.')
    return int(float(found[1]) * 1024 ** "MGT".index(found[2].upper()))


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def read_parquet(paths: Sequence[Path]) -> str:
    """The files as one relation. DuckDB would take brackets and stars in their names for patterns."""
    names = ", ".join(literal(exact_path(path)) for path in paths)
    return f"read_parquet([{names}], hive_partitioning = false, union_by_name = {len(paths) > 1})"


def exact_path(path: Path) -> str:
    return re.sub(r"([*?[])", r"[\1]", _in_unicode(path))


def _in_unicode(path: Path) -> str:
    """Python holds the bytes of a name that the locale cannot read as surrogates, which DuckDB refuses."""
    if re.search("[\udc80-\udcff]", name := str(path.resolve())):
        raise GerasError(f"The path {name!a} is not in this machine's encoding. Rename it, or set PYTHONUTF8=1.")
    return name


def _release(connection: duckdb.DuckDBPyConnection, scratch: Path) -> None:
    connection.close()  # First, because Windows cannot remove an open file.
    shutil.rmtree(scratch, ignore_errors=True)
