"""From DATA, in any form, to records: find the files or tables, recognise their layout, and read them."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from geras.errors import GerasError, not_one_of
from geras.records.engine import Engine
from geras.records.tables import Records
from geras.sources import dates
from geras.sources.assembly import Assembly
from geras.sources.database_url import as_url
from geras.sources.fetching import TooFewDaysError
from geras.sources.files.file import File, Hints, RemoteTable
from geras.sources.files.reader import Reader, files_below, is_table_file
from geras.sources.files.spark_table import is_spark_session
from geras.sources.layouts import fhir, medicare, meds, mimic, native, omop
from geras.sources.mapping import Needs

# A list of index dates or earlier scores has `person_id` too, so the native layout yields to these.
_LAYOUTS = {"Medicare": medicare, "MIMIC": mimic, "OMOP": omop, "MEDS": meds}
_NOT_DATA = (".html", ".htm", ".md", ".pdf", ".docx", ".toml", ".log", ".crc", ".py", ".r", ".sas", ".do", ".sql")
_HINTS = Hints(lambda column: any(layout.is_expected(column) for layout in (native, *_LAYOUTS.values())))


def read_records(
    data: Any, engine: Engine, *, needs: Needs | None = None, date_format: str | None = None, cache: Path | None = None
) -> Records:
    """Without `needs`, everything is read."""
    if date_format:
        dates.check_format(date_format)
    try:
        return _read(data, Assembly(Reader(engine, cache), needs, date_format))
    except TooFewDaysError:
        return _read(data, Assembly(Reader(engine, cache), needs and replace(needs, look_back=None), date_format))


def _read(data: Any, assembly: Assembly) -> Records:
    reader, records = assembly.reader, assembly.records
    records.layout = native.TITLE
    with reader.connections:
        if isinstance(data, Mapping):
            used = _read_named_tables(data, assembly)
        elif is_spark_session(data):
            names = [row.tableName for row in data.sql("SHOW TABLES").collect()]
            tables = [reader.frame(data.table(f"`{name}`"), name) for name in names]
            used = _read_schema(tables, "The session's current database", "Choose another with USE", assembly)
        elif url := as_url(data):
            remedy = "Name the schema at the end of the URL, as in ?schema=cdm, or map your own tables in a source.toml"
            used = _read_schema(reader.connect(url).tables(), str(url), remedy, assembly)
        elif isinstance(data, str | os.PathLike):
            used = _read_path(Path(data), assembly)
        else:
            used = _recognise([reader.frame(data, "the table")], assembly)
    paths, read = ([reader.origin(file.path) for file in files if file.path] for files in (used, reader.numbered))
    records.paths += dict.fromkeys(paths)
    records.unneeded = set(paths).difference(read)
    records.is_all_in_paths &= not any(isinstance(file, RemoteTable) for file in used)
    return assembly.finish()


def _read_named_tables(tables: Mapping[str, Any], assembly: Assembly) -> list[File]:
    """The four tables, or those of another layout under its own names."""
    for name in tables.keys() - set(native.TABLES):
        frames = [assembly.reader.frame(t, str(n)) for n, t in tables.items() if hasattr(t, "columns")]
        if len(frames) == len(tables) and any(layout.recognises(frames) for layout in _LAYOUTS.values()):
            return _recognise(frames, assembly)
        raise GerasError(not_one_of("one of the four tables", str(name), native.TABLES))
    used: list[File] = []
    for kind in native.TABLES:
        if tables.get(kind) is not None:
            used += (files := assembly.reader.open_given(tables[kind], kind, _HINTS))
            native.read_as(kind, files, assembly)
    return used


def _read_schema(tables: Sequence[File], name: str, remedy: str, assembly: Assembly) -> list[File]:
    """A schema holds partitions, views and old copies beside its tables, so only exact names count as ours."""
    if not any(layout.recognises(tables) for layout in _LAYOUTS.values()):
        tables = [table for table in tables if table.name.lower() in native.TABLES]
    if not tables:
        raise GerasError(f"{name} has no table called events or notes, and none of OMOP's.\n{remedy}.")
    used = _recognise(tables, assembly)
    assembly.records.not_read.clear()  # Unlike a file in the data's folder, another table is no sign of an oversight.
    return used


def _read_path(path: Path, assembly: Assembly) -> list[File]:
    if path.suffix.lower() == ".toml" and not path.is_dir():
        return _described(path, assembly)
    if not path.is_dir():
        if path.is_file() and (_is_zip(path) or fhir.recognises([path])):
            return _read_files({path: path.name}, path, assembly)
        return _recognise(assembly.reader.open(path, path.name, _HINTS), assembly)
    found = _may_be_data({file: file.relative_to(path).as_posix() for file in files_below(path)})
    if not (path / "source.toml").is_file():
        return _read_files(found, path, assembly)
    used = _described(path / "source.toml", assembly)
    read = {file.path.resolve() for file in used if file.path}
    assembly.records.not_read |= {
        name: "not in source.toml" for file, name in found.items() if file.resolve() not in read
    }
    return used


def _read_files(found: dict[Path, str], source: Path, assembly: Assembly, unpacks: bool = True) -> list[File]:
    """Archives are opened only where the loose files are not the data."""
    if fhir.recognises(found):
        return fhir.read(found, assembly)
    opened = (assembly.reader.open(file, name, _HINTS) for file, name in found.items() if is_table_file(file))
    files = [file for some in opened for file in some if not _is_our_output(file)]
    is_known = any(layout.recognises(files) for layout in (native, *_LAYOUTS.values()))
    if unpacks and not is_known and any(map(_is_zip, found)):
        members: dict[Path, str] = {}
        for file, name in found.items():
            members |= assembly.reader.unpack(file, name) if _is_zip(file) else {file: name}
        return _read_files(_may_be_data(members), source, assembly, unpacks=False)
    if not files:
        raise GerasError(
            f"{source} holds no file that geras can read. Unpack any archive, or export to CSV or Parquet."
        )
    assembly.records.not_read |= {
        name: "an archive, beside or inside the data" if _is_zip(file) else "not a format that geras reads"
        for file, name in found.items()
        if not is_table_file(file)
    }
    return _recognise(files, assembly)


def _may_be_data(found: dict[Path, str]) -> dict[Path, str]:
    return {file: name for file, name in found.items() if file.suffix.lower() not in _NOT_DATA}


def _is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip"


def _described(path: Path, assembly: Assembly) -> list[File]:
    from geras.sources.layouts import described

    return described.read(path, assembly)


def _is_our_output(file: File) -> bool:
    return list(file.headers)[:2] == ["person_id", "index_date"] and any(c.endswith("_status") for c in file.headers)


def _recognise(files: Sequence[File], assembly: Assembly) -> list[File]:
    first, *others = [title for title, layout in _LAYOUTS.items() if layout.recognises(files)] or [native.TITLE]
    if others:
        raise GerasError(f"The data hold both {first} and {others[0]} tables. Give each source a folder of its own.")
    used: list[File] = _LAYOUTS.get(first, native).read(files, assembly)
    for file in files:
        if file not in used:
            assembly.records.not_read[file.name] = "not a table of this layout"
    return used
