"""The tables of any database that SQLAlchemy reaches, copied in batches by SELECTs of one transaction."""

import logging
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import date
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

from geras import progress
from geras.errors import GerasError, did_you_mean
from geras.records.tables import REAL_YEARS
from geras.sources.database_url import PASSWORD_VARIABLE, DatabaseUrl, not_a_url
from geras.sources.files.file import RemoteTable, Some, write_batches

try:
    import sqlalchemy as sa
    from sqlalchemy.engine import ObjectKind
except ImportError:
    raise GerasError('To read a database, install the extra "database": pip install ".[database]"') from None

_FIRST_ROWS, _BATCH_ROWS, _BATCH_CHARACTERS = 500, 20_000, 10_000_000
_REAL_DAYS = date(REAL_YEARS.start, 1, 1), date(REAL_YEARS.stop, 1, 1)
_VALUES_A_QUERY = 1000  # Oracle's limit.
# One snapshot, so that the tables agree however long they take.
_OPTIONS: dict[str, dict[str, Any]] = {
    "postgresql": {"isolation_level": "REPEATABLE READ", "postgresql_readonly": True}
}


class Database:
    def __init__(self, connection: sa.Connection, name: str, schema: str | None) -> None:
        self.connection, self.name, self._schema = connection, name, schema

    def tables(self) -> list["DatabaseTable"]:
        """The tables and views of the schema."""
        with self.failing("Its list of tables"):
            found = sa.inspect(self.connection).get_multi_columns(self._schema, kind=ObjectKind.ANY)
        return [DatabaseTable(self, self._schema, name, columns) for (_, name), columns in sorted(found.items())]

    def table(self, written: str) -> "DatabaseTable":
        """By its name, or by schema.name, in any letter case."""
        schema, _, name = written.rpartition(".")
        within = schema or self._schema
        with self.failing("Its list of tables"):
            inspector = sa.inspect(self.connection)
            names = [*inspector.get_table_names(within), *inspector.get_view_names(within)]
            if inspector.has_table(name, within):
                names.insert(0, name)
            for found in (other for other in names if other.lower() == name.lower()):
                return DatabaseTable(self, within, found, inspector.get_columns(found, within))
        raise GerasError(
            f"{self.name} has no table "
            f'"{written}".{did_you_mean(written, [written.removesuffix(name) + other for other in names])}'
        )

    @contextmanager
    def failing(self, what: str) -> Iterator[None]:
        """A driver's own words can quote a row, so only the kind of its error is passed on."""
        try:
            yield
        except Exception as error:
            cause = getattr(error, "orig", error)
            if getattr(error, "connection_invalidated", False) or isinstance(cause, OSError):
                problem = "the connection was lost. Nothing was written: run the same command again"
            else:
                problem = (
                    f"the server gave an error ({type(cause).__name__}). Nothing was written.\n"
                    "Check that you may SELECT from it, and that the server allows a query this long"
                )
            raise GerasError(f"{self.name}: {what} could not be read, because {problem}.") from None


class DatabaseTable(RemoteTable):
    def __init__(self, database: Database, schema: str | None, name: str, columns: Sequence[Any]) -> None:
        super().__init__(None, name, [column["name"] for column in columns])
        self._database, self._days = database, dict[str, Counter[date]]()
        self._types = {key: columns[place]["type"] for key, place in self.places.items()}
        # Columns without types, so that values arrive as the driver gives them, and geras's own rules read them.
        self._columns: dict[str, sa.ColumnClause[Any]] = {key: sa.column(name) for key, name in self.headers.items()}
        self._table = sa.table(name, *self._columns.values(), schema=schema)

    def is_dated_by(self, column: str) -> bool:
        is_typed = self._database.connection.dialect.name != "sqlite"  # Which keeps a date as any text or number.
        return is_typed and isinstance(self._types.get(column), sa.Date | sa.DateTime)

    def fetch(self, columns: Sequence[str], some: Some | None, target: Path) -> set[str]:
        schema = pa.schema({column: _arrow_type(self._types[column]) for column in columns})

        def batches() -> Iterator[pa.Table]:
            done = 0
            with progress.step(f"Fetching {self.name}") as step:
                for query in self._queries(columns, some):
                    for rows in self._batches(query):
                        yield pa.table(list(map(self._array, zip(*rows, strict=True), schema)), schema=schema)
                        step.text = f"Fetching {self.name}: {(done := done + len(rows)):,} rows"
            yield schema.empty_table()

        write_batches(batches(), target)
        return {column for column in columns if isinstance(self._types[column], sa.Numeric)}

    def days(self, column: str) -> Counter[date]:
        if column not in self._days:
            day, days = sa.cast(self._columns[column], sa.Date), Counter[date]()
            query = sa.select(day, sa.func.count()).where(self._within(column, *_REAL_DAYS)).group_by(day)
            with progress.step(f"Counting the days of {self.name}"):
                for found, number in chain.from_iterable(self._batches(query)):
                    days[date(found.year, found.month, found.day)] += number
            self._days[column] = days
        return self._days[column]

    def _queries(self, columns: Sequence[str], some: Some | None) -> list[sa.Select[Any]]:
        query: sa.Select[Any] = sa.select(*map(self._selected, columns))
        if some and some.values is not None:
            starts = range(0, len(some.values), _VALUES_A_QUERY)
            return [query.where(self._columns[some.column].in_(some.values[n : n + _VALUES_A_QUERY])) for n in starts]
        if some and some.days and self.is_dated_by(some.column):
            is_undated = self._columns[some.column].is_(None) | ~self._within(some.column, *_REAL_DAYS)
            return [query.where(self._within(some.column, *some.bounds) | is_undated)]
        return [query.distinct() if some and some.once_each else query]

    def _selected(self, column: str) -> sa.ColumnElement[Any]:
        """Making a Python date of each day would take half the time of a fetch."""
        if self._database.connection.dialect.name == "postgresql" and isinstance(self._types[column], sa.Date):
            return sa.func.to_char(self._columns[column], "YYYY-MM-DD")
        return self._columns[column]

    def _within(self, column: str, first: date, end: date) -> sa.ColumnElement[bool]:
        return sa.and_(self._columns[column] >= first, self._columns[column] < end)

    def _batches(self, query: sa.Executable) -> Iterator[Sequence[Sequence[Any]]]:
        """Each batch is sized by the one before, so that notes need no more memory than codes."""
        with self._database.failing(f'Table "{self.name}"'):
            result = self._database.connection.execute(query, execution_options={"stream_results": True})
            size = _FIRST_ROWS
            while rows := result.fetchmany(size):
                yield rows
                lengths = [len(str(cell)) for row in rows[::50] for cell in row]
                size = min(_BATCH_ROWS, 1 + _BATCH_CHARACTERS * len(rows[::50]) // (1 + sum(lengths)))

    def _array(self, values: Sequence[Any], column: pa.Field) -> pa.Array:
        try:
            if column.type == pa.string():
                values = [value if value is None or isinstance(value, str | bytes) else str(value) for value in values]
            elif "" in values:  # SQLite's way with an empty cell.
                values = [None if value == "" else value for value in values]
            return pa.array(values).cast(column.type)
        except (pa.ArrowException, OverflowError):
            raise GerasError(
                f'{self._database.name}, table "{self.name}", column "{self.headers[column.name]}": some values '
                "are not of the column's type, or are not UTF-8.\nRead it through a view that casts it to text."
            ) from None


def _arrow_type(kind: Any) -> pa.DataType:
    """Decimals are text, which keeps an identifier of any length exact."""
    return pa.int64() if isinstance(kind, sa.Integer) else pa.float64() if isinstance(kind, sa.Float) else pa.string()


@contextmanager
def connected(given: DatabaseUrl) -> Iterator[Database]:
    """Nothing is ever committed."""
    url, schema = _parsed(given)
    logging.getLogger("sqlalchemy.pool.impl.NullPool.geras").disabled = True  # It would print the driver's errors.
    try:
        with progress.step(f"Connecting to {given}"):
            engine = sa.create_engine(url, poolclass=sa.NullPool, pool_logging_name="geras")
            connection = engine.connect().execution_options(**_OPTIONS.get(url.get_backend_name(), {}))
    except (ImportError, sa.exc.NoSuchModuleError) as error:
        raise GerasError(
            f"{given}: the driver for this kind of database is not installed ({error}).\n"
            "Install one that SQLAlchemy supports, and name it in the URL, as in mssql+pyodbc://."
        ) from None
    except Exception as error:
        raise GerasError(
            f"{given} could not be reached: {_without_secrets(_cause_of(error, url), url)}\n"
            "Check the host, port, database, user and password, and that the server is running."
        ) from None
    with closing(connection):
        try:
            yield Database(connection, str(given), schema)
        finally:
            connection.invalidate()  # Which closes it without a word to a server that may be gone.


def _parsed(given: DatabaseUrl) -> tuple[sa.URL, str | None]:
    try:
        url = sa.make_url(given.secret)
    except (sa.exc.ArgumentError, ValueError):
        raise not_a_url() from None
    schema = url.normalized_query.get("schema", (None,))[-1]
    url = url.difference_update_query(["schema"])
    if url.get_backend_name() == "sqlite":
        path = given.folder / (url.database or "")
        if not path.is_file():
            raise GerasError(f"{given}: there is no such file.")
        return url.set(database=path.resolve().as_uri()).update_query_dict({"uri": "true", "mode": "ro"}), schema
    if url.drivername in ("postgresql", "postgres"):
        if any(option.startswith(("ssl", "gss", "krb")) for option in url.query):
            raise GerasError(
                f"{given}: the usual driver takes no options for encryption or Kerberos.\n"
                "Install psycopg, and begin the URL with postgresql+psycopg://."
            )
        url = url.set(drivername="postgresql+pg8000")
    if url.username and not url.password and (password := os.environ.get(PASSWORD_VARIABLE)):
        url = url.set(password=password)
    return url, schema


def _cause_of(error: Exception, url: sa.URL) -> str:
    """pg8000 gives the server's answer as a dictionary, and trips over a password that it was not given."""
    cause = getattr(error, "orig", error)
    if not url.password and (isinstance(cause, AttributeError) or "no password" in str(cause)):
        return f"it asks for a password. Put it in the variable {PASSWORD_VARIABLE}."
    return str(next((part.get("M") for part in cause.args if isinstance(part, dict)), cause))


def _without_secrets(message: str, url: sa.URL) -> str:
    """Any option could be a secret, or a string of settings that holds one."""
    options = [value for values in url.normalized_query.values() for value in values]
    secrets = {url.password or "", *options, *(part for value in options for part in re.split("[;={}]", value))}
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        message = message.replace(secret, "***").replace(repr(secret)[1:-1], "***")
    return message
