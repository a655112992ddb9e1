"""Finds files, opens them by format, converts the slow ones once, and says where a row came from."""

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from geras.errors import GerasError, abridged
from geras.records.engine import ROW_BITS, Engine, read_parquet
from geras.records.sql import literal, quoted, select_list
from geras.settings import STUDY_MARK
from geras.sources.database_url import DatabaseUrl, refuse_url
from geras.sources.files.columnar import Frame, ParquetFile
from geras.sources.files.file import MAX_FILES, File, Hints, RemoteTable, SlowFile, Some, digest_of, is_gzipped
from geras.sources.files.spark_table import SparkTable, is_spark_table
from geras.sources.files.table import Table

if TYPE_CHECKING:
    from geras.sources.files.database import Database

DELIMITED = (".csv", ".tsv", ".txt", ".tab", ".psv")
JSON_LINES = (".jsonl", ".ndjson")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
STATISTICAL = (".sas7bdat", ".xpt", ".dta", ".sav", ".zsav")
PARQUET = (".parquet", ".pq")
_CONVERSION = 1  # Raise this when a conversion changes, so that no cached copy is reused.


@dataclass(frozen=True)
class _Shape:
    """What files must share to be read as one table."""

    columns: tuple[tuple[str, str, str], ...]  # Key, expression and type.
    date_units: tuple[tuple[str, str], ...]
    held_numbers: frozenset[str] = frozenset()


def place_of(file_number: int, row: int) -> int:
    return (file_number << ROW_BITS) + row


def suffix_of(path: Path) -> str:
    return (path.with_suffix("") if is_gzipped(path) else path).suffix.lower()


def is_table_file(path: Path) -> bool:
    either_way = DELIMITED + JSON_LINES + STATISTICAL
    return suffix_of(path) in (either_way if is_gzipped(path) else either_way + WORKBOOKS + PARQUET)


def is_json_file(path: Path) -> bool:
    return suffix_of(path) in (".json", *JSON_LINES)


def files_below(folder: Path) -> list[Path]:
    """Every file in a folder and its subfolders, but for what operating systems, Excel and studies leave there."""
    found: list[Path] = []

    def refuse(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        folders[:] = [
            name
            for name in folders
            if not name.startswith((".", "__MACOSX", "_temporary")) and not Path(parent, name, STUDY_MARK).exists()
        ]
        found += [Path(parent, name) for name in names if not name.startswith((".", "~$", "_SUCCESS"))]
        if len(found) > MAX_FILES:
            raise GerasError(f"{folder} holds more than {MAX_FILES:,} files. Give the data's own folder.")
    return sorted(found)


class Reader:
    def __init__(self, engine: Engine, cache: Path | None = None) -> None:
        self.engine = engine
        self._cache = cache or engine.scratch
        self.numbered: list[File] = []
        self.copies: list[Path] = []  # The files of the cache that are in use.
        self.connections = ExitStack()
        self._archives: dict[Path, Path] = {}  # By the path of each member.

    def connect(self, url: DatabaseUrl) -> "Database":
        from geras.sources.files.database import connected

        return self.connections.enter_context(connected(url))

    def unpack(self, archive: Path, name: str) -> dict[Path, str]:
        """The names of an archive's members by their paths. Only those in a format that geras reads are there."""
        from geras.sources.files.archive import unpack

        folder = self.engine.scratch / self.engine.new_name("unpacked")
        members = unpack(archive, name, folder, lambda path: is_table_file(path) or is_json_file(path))
        self._archives |= dict.fromkeys(members, archive)
        return members

    def origin(self, path: Path) -> Path:
        """The user's own file: this one, or the archive that it came from."""
        return self._archives.get(path, path)

    def open(self, path: Path, name: str, hints: Hints) -> Sequence[File]:
        """The tables in a file: one, or a workbook's sheets. Only their headers are read."""
        suffix = suffix_of(path)
        if not path.is_file():
            raise GerasError(f"{path}: there is no such file or folder.")
        if not is_table_file(path):
            raise GerasError(
                f"{name}: geras cannot read this kind of file.\n"
                "It reads CSV and TSV (also gzipped), Parquet, JSON Lines, FHIR, Excel, SAS, Stata and SPSS files."
            )
        # Each format's libraries are imported only when it is met.
        if suffix in PARQUET:
            return [ParquetFile(path, name, self.engine.local)]
        if suffix in DELIMITED:
            from geras.sources.files.delimited import DelimitedFile

            return [DelimitedFile(path, name, hints)]
        if suffix in JSON_LINES:
            from geras.sources.files.json_lines import JsonLinesFile

            return [JsonLinesFile(path, name, self.engine.local)]
        if suffix in WORKBOOKS:
            from geras.sources.files.workbook import sheets

            return sheets(path, name, hints)
        from geras.sources.files.statistical import StatisticalFile

        return [StatisticalFile(path, name, suffix, self.engine.local, hints.encoding)]

    def open_given(self, given: Any, role: str, hints: Hints) -> Sequence[File]:
        """What a caller gave for one table: a file, a folder of parts, or a data frame."""
        refuse_url(given, f"The {role}")
        if not isinstance(given, str | os.PathLike):
            return [self.frame(given, f"the {role} table")]
        path = Path(given)
        if not path.is_dir():
            return self.open(path, path.name, hints)
        parts = [part for part in files_below(path) if is_table_file(part)]
        if not parts:
            raise GerasError(f"{path} holds no file that geras can read.")
        return [f for part in parts for f in self.open(part, part.relative_to(path.parent).as_posix(), hints)]

    def frame(self, given: Any, name: str) -> File:
        """Only Spark can read its own table where it lies. For the local engine, the rows are fetched."""
        if not is_spark_table(given):
            return Frame(given, name)
        return Frame(given.toArrow(), name) if self.engine.local is self.engine else SparkTable(given, name)

    def tables(
        self, files: Iterable[File], is_wanted: Callable[[str], object], some: Some | None = None
    ) -> list[Table]:
        """The wanted columns of the files. Parts with the same columns and types make one table."""
        groups: dict[_Shape, list[tuple[File, Path]]] = defaultdict(list)
        tables = []
        for file in files:
            columns = [column for column in file.headers if is_wanted(column)]
            for column in file.repeated.intersection(columns):
                raise GerasError(f'{file.name}: two columns are called "{file.headers[column]}". Rename one.')
            if isinstance(file, Frame):
                tables.append(self._attached(file, columns))
            elif isinstance(file, SparkTable):
                tables.append(self._on_spark(file, columns))
            elif isinstance(file, ParquetFile):
                groups[_parquet_shape(file, columns)].append((file, file.path))
            elif isinstance(file, SlowFile):
                shape, copy = self._converted(file, columns)
                groups[shape].append((file, copy))
            elif isinstance(file, RemoteTable):
                copy = self.engine.scratch / f"{self.engine.new_name('fetched')}.parquet"
                groups[self._shape_of(copy, file, columns, file.fetch(columns, some, copy))].append((file, copy))
        return tables + [self._table(shape, parts) for shape, parts in groups.items()]

    def table(self, files: Sequence[File], is_wanted: Callable[[str], object]) -> Table:
        first, *others = self.tables(files, is_wanted)
        if others:
            raise GerasError(
                f"{first.name} and {others[0].name} are parts of one table, but differ in their columns or "
                "types.\nExport them in the same way."
            )
        return first

    def locate(self, at: int, column: str | None = None, with_row: bool = True) -> str:
        file = self.numbered[at >> ROW_BITS]
        place = file.place(at % (1 << ROW_BITS)) if with_row else file.name
        return place + (f', column "{file.headers[column].strip()}"' if column in file.headers else "")

    def by_file(self, table: Table, value: str) -> list[tuple[File, Any, int]]:
        """Each value that an expression takes in each file, with the first row that has it."""
        found = self.engine.rows(
            f"SELECT min(_at), {value} FROM {table.relation} GROUP BY _at >> {ROW_BITS}, 2 ORDER BY 1"
        )
        return [(self.numbered[at >> ROW_BITS], taken, at) for at, taken in found]

    def flattened(self, files: Sequence[File], how: object, write: Callable[[Path], object]) -> Table:
        """One table from files that are not tables. `write` gives each row its `place_of` in the column `place`."""

        def flatten(target: Path) -> Iterable[str]:
            write(target)
            return ()

        copy, _ = self._cached([*map(self._identity, files), how], flatten)
        first = place_of(len(self.numbered), 0)
        self.numbered += files
        return Table(self.engine, "", "", {}).over(
            f"SELECT *, place + {first} AS _at FROM {self.engine.parquet([copy])}"
        )

    def _table(self, shape: _Shape, parts: list[tuple[File, Path]]) -> Table:
        files = [file for file, _ in parts]
        columns = {key: expression for key, expression, _ in shape.columns}
        rows = self.engine.parquet([path for _, path in parts], len(self.numbered))
        self.numbered += files
        return Table(
            self.engine,
            abridged([file.name for file in files], 2),
            self.engine.view(f"SELECT {select_list(columns | {'_at': '_at'})} FROM {rows}"),
            {key: kind for key, _, kind in shape.columns},
            dict(shape.date_units),
            shape.held_numbers,
        )

    def _converted(self, file: SlowFile, columns: list[str]) -> tuple[_Shape, Path]:
        identity = [self._identity(file), file.encoding, columns]

        def convert(target: Path) -> Iterable[str]:
            with self.engine.local.step(f"Converting {file.name}"):
                return file.convert(self.engine.local, columns, target)

        copy, held_numbers = self._cached(identity, convert)
        return self._shape_of(copy, file, columns, held_numbers), copy

    def _identity(self, file: File) -> object:
        assert file.path
        origin = self.origin(file.path)
        stat = origin.stat()
        return origin.resolve(), file.path.name, file.name, stat.st_size, stat.st_mtime_ns

    def _cached(self, identity: object, write: Callable[[Path], Iterable[str]]) -> tuple[Path, list[str]]:
        """A copy, written unless it is there undamaged, and the columns that `write` says held numbers."""
        copy = self._cache / f"{_hashed(_CONVERSION, identity)}.parquet"
        self.copies += [copy, receipt := copy.with_suffix(".json")]
        with suppress(FileNotFoundError, ValueError, TypeError):
            seal, numbers = json.loads(receipt.read_bytes())
            if seal == _hashed(digest_of(copy), numbers):
                return copy, numbers
        partial = copy.with_suffix(f".{os.getpid()}.partial")
        try:
            numbers = sorted(write(partial))
            receipt.write_text(json.dumps([_hashed(digest_of(partial), numbers), numbers]), "ascii")
            partial.replace(copy)
        finally:
            with suppress(OSError):
                partial.unlink()
        return copy, numbers

    def _shape_of(self, copy: Path, file: File, columns: list[str], held_numbers: Iterable[str]) -> _Shape:
        types = self.engine.local.types(read_parquet([copy]))
        return _Shape(
            tuple((column, quoted(column), types[column]) for column in sorted(columns)),
            tuple(sorted((c, unit) for c, unit in file.date_units.items() if c in columns)),
            frozenset(held_numbers),
        )

    def _on_spark(self, table: SparkTable, columns: list[str]) -> Table:
        spark: Any = self.engine
        rows, numbers = spark.frame(table.frame, {key: table.headers[key] for key in columns}, len(self.numbered))
        self.numbered += [table] * numbers
        return Table(self.engine, table.name, rows, {}).over(f"SELECT * FROM {rows}")

    def _attached(self, frame: Frame, columns: list[str]) -> Table:
        import numpy as np
        import pyarrow as pa

        arrow = pa.table({column: frame.column(column) for column in columns})
        places = np.arange(arrow.num_rows, dtype=np.int64) + place_of(len(self.numbered), 0)
        self.numbered.append(frame)
        attached = self.engine.attach(arrow.append_column("_at", pa.array(places)))
        local = {field.name: _local_time(field.name, field.type) for field in arrow.schema}
        return Table(self.engine, frame.name, attached, {}, held_numbers=frozenset(frame.mixed)).over(
            f"SELECT {select_list(local)}, _at FROM {attached}"
        )


def _hashed(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def _parquet_shape(file: ParquetFile, columns: list[str]) -> _Shape:
    def read(key: str) -> tuple[str, str, str]:
        written = file.headers[key]
        if key in file.constants:
            return key, literal(file.constants[key]), "VARCHAR"
        if file.types[written] == "TIMESTAMP WITH TIME ZONE":
            return key, _local_time(written, file.schema().field(written).type), "TIMESTAMP"
        return key, quoted(written), file.types[written]

    return _Shape(tuple(map(read, sorted(columns))), ())


def _local_time(column: str, arrow_type: Any) -> str:
    """A time on the clock of the column's own zone, so that its day does not depend on this computer's."""
    zone = getattr(arrow_type, "tz", None)
    if not zone:
        return quoted(column)
    if zone[0] in "+-":
        minutes = int(zone[1:3]) * 60 + int(zone[3:].lstrip(":") or 0)
        return f"timezone('UTC', {quoted(column)}) {zone[0]} INTERVAL {minutes} MINUTE"
    return f"timezone({literal(zone)}, {quoted(column)})"
