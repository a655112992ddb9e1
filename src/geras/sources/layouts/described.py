"""Any other layout, as a source.toml describes it."""

import codecs
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from datetime import date
from fnmatch import fnmatch
from pathlib import Path
from typing import TYPE_CHECKING

from geras.errors import GerasError, did_you_mean, not_one_of
from geras.records.sql import is_in
from geras.records.systems import BY_VERSION
from geras.settings import Section, read_toml
from geras.sources import dates, spellings
from geras.sources.assembly import Assembly
from geras.sources.database_url import DatabaseUrl, refuse_url
from geras.sources.files.file import File, Hints, column_key
from geras.sources.files.reader import files_below, is_table_file
from geras.sources.files.table import Table
from geras.sources.layouts.native import FIELDS, REQUIRED, TABLES, refuse_date_by_another_name
from geras.sources.mapping import Mapping, Slot

if TYPE_CHECKING:
    from geras.sources.files.database import Database

_SHARED_KEYS = ("database", "date_format", "encoding")
_FILE_KEYS = ("file", "table", "sheet", "encoding")
_TABLE_KEYS = (*_FILE_KEYS, "date_format", "columns", "values", "where", "join")
_EVENT_KEYS = ("system", "setting", "kind", "change_over")


def read(path: Path, assembly: Assembly) -> list[File]:
    top = Section(read_toml(path), path.name, keys=(*TABLES, *_SHARED_KEYS))
    url = top.get("database", str)
    database = assembly.reader.connect(DatabaseUrl(url.strip(), path.parent)) if url else None
    entries = [
        _Entry(kind, section, top, path.parent, number, database)
        for kind in TABLES
        for number, section in enumerate(top.sections(kind, _TABLE_KEYS + (_EVENT_KEYS if kind == "events" else ())), 1)
    ]
    if not entries and url:
        raise top.error("no table is described. Begin with [events], or give the URL itself as the data.")
    if not entries:
        raise top.error("no table is described. Begin with [events], and give its file and columns.")
    assembly.records.layout = path.name
    assembly.records.paths.append(path)
    return [file for entry in entries for file in entry.read(assembly)]


@dataclass
class _Entry:
    """One [events], [people], [coverage] or [notes] section."""

    kind: str
    section: Section
    top: Section
    folder: Path
    number: int  # Among the entries of its kind.
    database: "Database | None"

    def read(self, assembly: Assembly) -> list[File]:
        columns = self.section.section("columns", FIELDS[self.kind])
        for field in REQUIRED[self.kind]:
            if field in columns.content and not all(columns.several(field, str) or [""]):
                raise columns.error(f'"{field}" is empty. Give the name of its column.')
        join = self.section.section("join", (*_FILE_KEYS, "on"))
        is_named = self._names_any(FIELDS[self.kind])
        files = self._open(self.section, assembly, Hints(lambda c: bool(is_named(c)), self._encoding(self.section)))
        joined: list[File] = []
        if join.content:
            joined = self._open(join, assembly, Hints(lambda c: bool(is_named(c)), self._encoding(join)))
        if not assembly.wants(self.kind):
            return files + joined
        for file in files:
            self._check_columns(file, [*file.headers, *(column for other in joined for column in other.headers)])
        is_named = self._names_any([field for field in FIELDS[self.kind] if assembly.is_taken(field, files)])
        # Rows that `where` leaves out must not name a person or a day, so they cannot be left on a server unseen.
        dated = {f: column_key(str(columns.content.get(f, f))) for f in ("date", "person_id")}
        if "where" in self.section.content or not all(file.has(*dated.values()) for file in files):
            dated = {}
        is_own = self._own_columns(assembly)
        for table in assembly.dated_tables(self.kind, files, lambda c: is_named(c) or is_own(c), dated):
            if joined:
                table = _joined(table, assembly.reader.table(joined, is_named), join)
            assembly.add(self.kind, table, replace(self._mapping(table), carried=tuple(filter(is_own, table.types))))
        return files + joined

    def _own_columns(self, assembly: Assembly) -> Callable[[str], bool]:
        """People keep the columns that are not mapped, unless the same rows are events."""
        places = [(s.content.get("file"), s.content.get("table")) for s in (self.section, *self.top.sections("events"))]
        keeps = self.kind == "people" and assembly.wants_own_columns and places[0] not in places[1:]
        is_ours = self._names_any(FIELDS[self.kind])
        return lambda c: keeps and not (is_ours(c) or c in FIELDS[self.kind] or c.startswith("unnamed_"))

    def _names_any(self, fields: Sequence[str]) -> Callable[[str], object]:
        """Whether a column holds one of these fields, or picks or joins the rows."""
        columns, join = self.section.section("columns"), self.section.section("join")
        named = [name for field in fields if field in columns.content for name in columns.several(field, str)]
        named += [*self.section.section("where").content, *join.several("on", str)]
        named += [field for field in fields if field not in columns.content]
        return re.compile("|".join(map(_pattern, named))).fullmatch

    def _open(self, section: Section, assembly: Assembly, hints: Hints) -> list[File]:
        if tables := section.several("table", str):
            if not self.database or "file" in section.content:
                raise section.error('"table" needs a "database" at the top of the file, and goes in place of "file".')
            return list(map(self.database.table, tables))
        files: list[File] = []
        for pattern in section.several("file", str) or [section.require("file", str)]:
            refuse_url(pattern, f'In {self.top.file}, "file"')
            paths = _matching(self.folder, pattern)
            if not paths:
                raise section.error(f'no file matches "{pattern}". Paths start from the folder of {self.top.file}.')
            for path in paths:
                name = path.relative_to(self.folder).as_posix() if path.is_relative_to(self.folder) else path.name
                files += assembly.reader.open(path, name, hints)
        if sheet := section.get("sheet", str):
            titles = [getattr(file, "title", "") for file in files]
            if sheet not in titles:
                raise section.error(not_one_of("a sheet of that file", sheet, titles))
            files = [file for file, title in zip(files, titles, strict=True) if title == sheet]
        return files

    def _encoding(self, section: Section) -> str | None:
        encoding = section.get("encoding", str) or self.top.get("encoding", str)
        try:
            return encoding and codecs.lookup(encoding).name.replace("utf-8", "utf_8").removesuffix("-sig")
        except LookupError:
            raise section.error(f'"{encoding}" is not an encoding. Try "cp1252", "cp932" or "utf-8".') from None

    def _check_columns(self, file: File, present: Sequence[str]) -> None:
        columns = self.section.section("columns")
        needed = [name for field in columns.content for name in columns.several(field, str)]
        needed += [field for field in REQUIRED[self.kind] if field not in columns.content]
        needed += [*self.section.section("where").content, *self.section.section("join").several("on", str)]
        lacking = [name for name in needed if not _columns_like(name, present)]
        if lacking:
            raise self.section.error(
                " ".join(f'{file.name} has no column "{n}".{did_you_mean(column_key(n), present)}' for n in lacking)
                + f"\nGive the names as the file has them, under [{self.kind}.columns]."
            )
        if self.kind == "events" and "date" not in (*columns.content, *present):
            refuse_date_by_another_name(file)

    def _mapping(self, table: Table) -> Mapping:
        section, columns = self.section, self.section.section("columns")
        names = {field: field for field in FIELDS[self.kind] if field in table.types}
        for field in columns.content.keys() - {"code", "version"}:
            names[field] = column_key(columns.get(field, str) or "")
        constants = {f: self._meaning(section, f, v) for f in ("system", "setting") if (v := section.get(f, str))}
        for field in constants.keys() & columns.content.keys():
            raise section.error(f"{field} is given both for all rows and as a column. Keep one.")
        names = {
            field: column for field, column in names.items() if column and field not in (*constants, "code", "version")
        }
        if date_format := section.get("date_format", str) or self.top.get("date_format", str):
            dates.check_format(date_format)
        return Mapping(
            names,
            constants,
            self._values(),
            date_format,
            self._leave_out(table),
            self._slots(table) if self.kind == "events" else (),
            section.choice("kind", BY_VERSION) or "diagnosis",
            section.get("change_over", date),
        )

    def _slots(self, table: Table) -> tuple[Slot, ...]:
        columns = self.section.section("columns")
        codes, versions = (
            [column for name in columns.several(field, str) or [field] for column in _columns_like(name, table.types)]
            for field in ("code", "version")
        )
        if len(versions) not in (0, 1, len(codes)):
            raise columns.error(
                f"there are {len(codes)} code columns and {len(versions)} version columns. Give one, or one each."
            )
        flags = versions if len(versions) == len(codes) else [next(iter(versions), None)] * len(codes)
        return tuple(Slot(code, flag, place) for place, (code, flag) in enumerate(zip(codes, flags, strict=True), 1))

    def _values(self) -> dict[str, dict[str, str]]:
        values = self.section.section(
            "values", [f for f in (*spellings.CHOICES, "code") if f in FIELDS[self.kind]] or ["none"]
        )
        found: dict[str, dict[str, str]] = {}
        for field in values.content:
            own = values.section(field)
            meanings = {written.strip().casefold(): own.get(written, str) or "" for written in own.content}
            found[field] = {w: m if field == "code" else self._meaning(own, field, m) for w, m in meanings.items()}
        return found

    def _leave_out(self, table: Table) -> dict[str, str]:
        where = self.section.section("where")
        conditions = {}
        for name, wanted in where.content.items():
            kept = [str(value).casefold() for value in (wanted if isinstance(wanted, list) else [wanted])]
            matches = is_in(f"lower(coalesce({table.filled(column_key(name))}, ''))", kept)
            if table.engine.count(table.relation) and not table.engine.count(table.where(matches).relation):
                raise where.error(f'no row of {table.name} has that value of "{name}".')
            conditions[f"a row that where.{name} leaves out of [{self.kind}] entry {self.number}"] = f"NOT {matches}"
        return conditions

    @staticmethod
    def _meaning(section: Section, field: str, word: str) -> str:
        meaning = spellings.meaning(field, word, {})
        if meaning is None:
            raise section.error(not_one_of(f"a {field}", word, [*spellings.CHOICES[field], "unknown"]))
        return meaning


def _matching(folder: Path, pattern: str) -> list[Path]:
    """A file, a folder of parts, or the files that a pattern with * matches, in any letter case."""
    path = folder / pattern.replace("\\", "/")
    if path.is_dir():
        return [part for part in files_below(path) if is_table_file(part)]
    if path.exists():
        return [path]
    base = next(parent for parent in path.parents if parent.is_dir())
    wanted = path.relative_to(base).as_posix().lower()
    depth = "/".join("*" * len(path.relative_to(base).parts))
    return sorted(
        p for p in base.glob(depth) if p.is_file() and fnmatch(p.relative_to(base).as_posix().lower(), wanted)
    )


def _pattern(name: str) -> str:
    """A column's name as a pattern over column keys, where # stands for a number."""
    return r"_?(\d+)_?".join(re.escape(column_key(part)) for part in name.split("#"))


def _columns_like(name: str, columns: Collection[str]) -> list[str]:
    if not name:
        return [""]  # A column that is not to be read.
    found = filter(None, map(re.compile(_pattern(name)).fullmatch, columns))
    return [match[0] for match in sorted(found, key=lambda match: [int(number) for number in match.groups()])]


def _joined(table: Table, other: Table, join: Section) -> Table:
    on = column_key(join.require("on", str))
    if on not in table.types or on not in other.types:
        raise join.error(f'"{join.require("on", str)}" must be a column of both {table.name} and {other.name}.')
    key = other.filled(on)
    if table.engine.repeats(f"{other.relation} WHERE {key} IS NOT NULL", key):
        raise GerasError(
            f'{other.name} has several rows with the same "{on}", so it cannot be joined. Keep one of each.'
        )
    return table.joined(other, on)
