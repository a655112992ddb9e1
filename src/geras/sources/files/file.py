"""What every format has in common: a name, a header, and rows that can be pointed at."""

import gzip
import hashlib
import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, timedelta
from functools import lru_cache
from io import BufferedIOBase
from pathlib import Path
from typing import TYPE_CHECKING

from geras.errors import GerasError
from geras.records.engine import Engine, QueryError

if TYPE_CHECKING:
    import pyarrow as pa

MAX_FILES = 20_000
MAX_COLUMNS = 20_000
HEADER_WITHIN_ROWS = 50


@lru_cache(maxsize=4096)
def column_key(header: str) -> str:
    """A column's name whatever its case, padding or punctuation: " Person ID" is person_id."""
    return "_".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", header).casefold()))


@dataclass(frozen=True)
class Hints:
    is_expected: Callable[[str], bool]  # Of a column key. The header is the row with most such names.
    encoding: str | None = None

    def find_header(self, rows: Sequence[Sequence[str]]) -> tuple[int, int]:
        """The header's place among a file's first rows, and how many expected names it has."""
        hits = [len({key for key in map(column_key, row) if self.is_expected(key)}) for row in rows]
        return hits.index(max(hits)), max(hits)


class File:
    """A table in a file. `headers` gives each column's name as written, by its key."""

    def __init__(self, path: Path | None, name: str, header: Sequence[str]) -> None:
        if len(header) > MAX_COLUMNS:
            raise GerasError(f"{name} has more than {MAX_COLUMNS:,} columns. Export only those you need.")
        keys = [column_key(written) or f"unnamed_{place + 1}" for place, written in enumerate(header)]
        self.path, self.name = path, name
        self.headers = dict(zip(keys, header, strict=True))
        self.places = {key: place for place, key in enumerate(keys)}
        self.repeated = {key for key, times in Counter(keys).items() if times > 1}
        self.constants: dict[str, str] = {}  # Columns that the path supplies.
        self.date_units: dict[str, str] = {}  # What a number in a date column counts, if the format says.

    def has(self, *columns: str) -> bool:
        return all(column in self.headers for column in columns)

    def take_quotes_as_text(self) -> None:
        """Say that the file's writer does not quote. This matters only to delimited text."""

    def row_number(self, index: int) -> int:
        """The row as the user would find it, given its place among the data rows."""
        return index + 1

    def place(self, index: int) -> str:
        return f"{self.name}, row {self.row_number(index)}"


class SlowFile(File):
    """A file that is converted to Parquet once, because every query would otherwise parse it again."""

    path: Path
    encoding: str | None = None

    def convert(self, engine: Engine, columns: Sequence[str], target: Path) -> set[str]:
        """Write the columns under their keys, in order. Returns the text columns that held numbers."""
        raise NotImplementedError


@dataclass(frozen=True)
class Some:
    """The rows that a job needs of a table. A server is spared the others; a file gives them all the same."""

    column: str
    days: tuple[date, date] | None = None  # These, and any row whose day is blank or a placeholder.
    values: Sequence[int] | None = None
    once_each: bool = False  # Only the column's distinct values.

    @property
    def bounds(self) -> tuple[date, date]:
        """The first day fetched, and the first that is not. Each has a day's room for the server's time zone."""
        assert self.days
        return self.days[0] - timedelta(1), self.days[1] + timedelta(2)


class RemoteTable(File):
    """A table on a server. It can change at any time, so no copy of it outlives a run."""

    def fetch(self, columns: Sequence[str], some: Some | None, target: Path) -> set[str]:
        """As `SlowFile.convert`."""
        raise NotImplementedError

    def is_dated_by(self, column: str) -> bool:
        """Whether the server can compare this column with a day."""
        raise NotImplementedError

    def days(self, column: str) -> Counter[date]:
        """How many rows each real day has."""
        raise NotImplementedError

    def days_beyond(self, some: Some) -> Counter[date]:
        """The same, of the rows that `fetch` leaves behind."""
        first, end = some.bounds
        return Counter({day: rows for day, rows in self.days(some.column).items() if not first <= day < end})


def write_batches(batches: Iterable["pa.Table"], target: Path) -> None:
    """The first batch sets the schema, so a file with no rows gives one empty batch."""
    import pyarrow.parquet as pq

    rest = iter(batches)
    first = next(rest)
    with pq.ParquetWriter(target, first.schema) as writer:
        writer.write_table(first)
        for batch in rest:
            writer.write_table(batch)


def digest_of(path: Path) -> str:
    """Parquet has no check of its own, so a file that is kept for a later run is known by this."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:32]


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


@contextmanager
def opened(path: Path, name: str) -> Iterator[BufferedIOBase]:
    try:
        with gzip.open(path) if is_gzipped(path) else path.open("rb") as stream:
            yield stream
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise damaged(name, "gzip") from None


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Name the file in the error of a query that fails while it reads that file."""
    try:
        yield
    except QueryError as error:
        raise GerasError(f"{name}: {error}") from error.__cause__


def damaged(name: str, kind: str) -> GerasError:
    return GerasError(
        f"{name} cannot be read as {kind}: it is damaged, cut short, or in another format.\nCopy or export it again."
    )
