"""The verbs that only read a source, and what every verb needs to open one."""

import errno
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from geras.errors import GerasError, not_one_of
from geras.records.engine import Engine
from geras.records.tables import Records
from geras.sources.files.spark_table import is_spark_session, is_spark_table
from geras.sources.loading import read_records
from geras.sources.mapping import Needs

if TYPE_CHECKING:
    from geras.report.check import Check

ENGINES = ("duckdb", "spark")  # The first is the default.
FilePath = str | os.PathLike[str]


class ReadOptions(TypedDict, total=False):
    date_format: str | None
    cache: FilePath | None
    memory: str | None
    engine: Any  # "duckdb", "spark" or a SparkSession.


def load(
    data: Any = None,
    *,
    people: Any = None,
    events: Any = None,
    notes: Any = None,
    coverage: Any = None,
    **options: Unpack[ReadOptions],
) -> Records:
    """Read and check a source once, to use it many times.

    `data` is a file, a folder, a zip, a source.toml, a database URL, a pandas, Polars or Arrow table, or a dict of
    the four tables. The tables can also be given by name, each as a path or a table.
    """
    refuse_unknown(options, ReadOptions)
    named = {"people": people, "events": events, "notes": notes, "coverage": coverage}
    tables = {name: table for name, table in named.items() if table is not None}
    if (data is None) == (not tables):
        raise GerasError("Give either the data, or its tables by name: geras.load(events=..., people=...).")
    with plain_errors():
        return _read(tables or data, None, None, options)


def check(data: Any, **options: Unpack[ReadOptions]) -> "Check":
    """What was recognised, read and set aside, and why. Print the result, or read its fields."""
    from geras.report.check import check

    refuse_unknown(options, ReadOptions)
    with opened(data, None, None, options) as records:
        return check(records)


@contextmanager
def opened(data: Any, needs: Needs | None, work: Path | None, options: ReadOptions) -> Iterator[Records]:
    """The data as records, read for what a job `needs`, or whole. `work` is a folder for working copies."""
    with plain_errors():
        if isinstance(data, Records):
            with data.engine.transient():
                yield replace(data, paths=list(data.paths), remarks=list(data.remarks))
        else:
            with _read(data, needs, work, options) as records:
                yield records


def _read(data: Any, needs: Needs | None, work: Path | None, options: ReadOptions) -> Records:
    tables = data.values() if isinstance(data, Mapping) else [data]
    given = [options.get("engine"), *(table.sparkSession if is_spark_table(table) else table for table in tables)]
    session = next(filter(is_spark_session, given), None)
    chosen = options.get("engine") or session or ENGINES[0]
    if chosen is not session and chosen not in ENGINES:
        raise GerasError(not_one_of("an engine", str(chosen), ENGINES))
    if cache := Path(named) if (named := options.get("cache")) else work:
        cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    engine = Engine(work or cache, options.get("memory"), for_text=bool(needs and "notes" in needs.tables))
    try:
        if chosen != "duckdb":
            engine = _spark(engine, session, options.get("memory"))
        return read_records(data, engine, needs=needs, date_format=options.get("date_format"), cache=cache)
    except BaseException:
        engine.close()
        raise


def _spark(local: Engine, session: Any, memory: str | None) -> Engine:
    try:
        from geras.records.spark.engine import Spark
    except ModuleNotFoundError:
        raise GerasError('Spark is an extra. Install it from the folder of geras: pip install ".[spark]"') from None
    return Spark(local, session, memory)


def refuse_unknown(options: Iterable[str], known: type) -> None:
    for name in options:
        if name not in known.__annotations__:
            raise TypeError(not_one_of("an option", name, known.__annotations__))


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise GerasError(
                f"{where}The disk is full. Make room on the output's disk, or on that of --cache or TMPDIR, and run "
                "the same command again."
            ) from None
        raise GerasError(f"{where}{error.strerror or 'a file could not be read or written'}.") from None
