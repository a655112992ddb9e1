"""From DATA, in any form, to records: find the files, recognise their layout, and read them."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from geras.errors import GerasError, not_one_of
from geras.records.engine import Engine
from geras.records.tables import Records
from geras.sources import dates
from geras.sources.assembly import Assembly
from geras.sources.files.columnar import Frame
from geras.sources.files.file import File, Hints
from geras.sources.files.reader import Reader, files_below, is_table_file
from geras.sources.layouts import medicare, mimic, native
from geras.sources.mapping import Needs

_LAYOUTS = (native, medicare, mimic)
_NOT_DATA = (".html", ".htm", ".md", ".pdf", ".docx", ".toml", ".log", ".crc", ".py", ".r", ".sas", ".do", ".sql")
_HINTS = Hints(lambda column: any(layout.is_expected(column) for layout in _LAYOUTS))


def read_records(
    data: Any, engine: Engine, *, needs: Needs | None = None, date_format: str | None = None, cache: Path | None = None
) -> Records:
    """Without `needs`, everything is read."""
    if date_format:
        dates.check_format(date_format)
    assembly = Assembly(Reader(engine, cache), needs, date_format)
    assembly.records.layout = native.TITLE
    if isinstance(data, Mapping):
        used = _read_named_tables(data, assembly)
    elif isinstance(data, str | os.PathLike):
        used = _read_path(Path(data), assembly)
    else:
        used = _recognise([Frame(data, "the table")], assembly)
    assembly.records.paths += [file.path for file in used if file.path]
    assembly.records.unneeded = {file.path for file in used} - {file.path for file in assembly.reader.numbered}
    return assembly.finish()


def _read_named_tables(tables: Mapping[str, Any], assembly: Assembly) -> list[File]:
    for name in tables.keys() - set(native.TABLES):
        raise GerasError(not_one_of("one of the four tables", str(name), native.TABLES))
    used: list[File] = []
    for kind in native.TABLES:
        if tables.get(kind) is not None:
            used += (files := assembly.reader.open_given(tables[kind], kind, _HINTS))
            native.read_as(kind, files, assembly)
    return used


def _read_path(path: Path, assembly: Assembly) -> list[File]:
    if not path.is_dir():
        is_described = path.suffix.lower() == ".toml"
        return (
            _described(path, assembly)
            if is_described
            else _recognise(assembly.reader.open(path, path.name, _HINTS), assembly)
        )
    found = {
        file: file.relative_to(path).as_posix() for file in files_below(path) if file.suffix.lower() not in _NOT_DATA
    }
    if (path / "source.toml").is_file():
        used = _described(path / "source.toml", assembly)
        read = {file.path.resolve() for file in used if file.path}
        assembly.records.not_read |= {
            name: "not in source.toml" for file, name in found.items() if file.resolve() not in read
        }
        return used
    assembly.records.not_read |= {
        name: "not a format that geras reads" for file, name in found.items() if not is_table_file(file)
    }
    opened = (assembly.reader.open(file, name, _HINTS) for file, name in found.items() if is_table_file(file))
    files = [file for some in opened for file in some if not _is_our_output(file)]
    if not files:
        raise GerasError(f"{path} holds no file that geras can read. Unpack any archive, or export to CSV or Parquet.")
    return _recognise(files, assembly)


def _described(path: Path, assembly: Assembly) -> list[File]:
    from geras.sources.layouts import described

    return described.read(path, assembly)


def _is_our_output(file: File) -> bool:
    return list(file.headers)[:2] == ["person_id", "index_date"] and any(c.endswith("_status") for c in file.headers)


def _recognise(files: Sequence[File], assembly: Assembly) -> list[File]:
    # A list of index dates or earlier scores has `person_id` too, so the native layout yields to the others.
    layouts = [layout for layout in (medicare, mimic) if layout.recognises(files)] or [native]
    if len(layouts) > 1:
        raise GerasError("The folder holds both Medicare and MIMIC files. Give each source a folder of its own.")
    used: list[File] = layouts[0].read(files, assembly)
    for file in files:
        if file not in used:
            assembly.records.not_read[file.name] = "not a table of this layout"
    return used
