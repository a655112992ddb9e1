"""The native layout: files with geras's own column names."""

import re
from collections.abc import Collection, Sequence
from pathlib import PurePosixPath

from geras.errors import GerasError, did_you_mean
from geras.records.tables import COLUMNS
from geras.sources.assembly import Assembly
from geras.sources.files.file import File, column_key
from geras.sources.mapping import Mapping, Slot

TITLE = "native"
TABLES = ("events", "people", "coverage", "notes")
FIELDS = {
    "events": ("person_id", *COLUMNS["events"], "version"),
    "people": ("person_id", *COLUMNS["people"], "birth_year"),
    "coverage": ("person_id", *COLUMNS["coverage"]),
    "notes": ("person_id", *COLUMNS["notes"]),
}
REQUIRED = {
    "events": ("person_id", "code"),
    "people": ("person_id",),
    "coverage": ("person_id", "start", "end"),
    "notes": ("note_id", "text"),
}
_OTHER_NAMES = {"version": "icd_version", "sex": "gender"}
_WIDE_CODE = re.compile(r"(?:dx|code|diag|diagnosis)_?(\d+)")
_LIKE_A_DATE = re.compile(r"(.*_)?(date|dt|dos|day|time|datetime|timestamp)(_.*)?|.*date")
_ALL_NAMES = {*_OTHER_NAMES.values(), *(field for fields in FIELDS.values() for field in fields)}


def is_expected(column: str) -> bool:
    return column in _ALL_NAMES or bool(_WIDE_CODE.fullmatch(column))


def read(files: Sequence[File], assembly: Assembly) -> list[File]:
    """Files named after a table are that table. Where none is, any file with its columns serves."""
    used = []
    for kind in TABLES:
        fitting = [file for file in files if _fits(file, kind)]
        named = [file for file in files if _named_table(file) == kind]
        # A workbook may have other sheets, such as a cover, beside the one that it is named for.
        named = [f for f in named if f in fitting or not any(other.path == f.path for other in fitting)]
        read_as(kind, named or fitting, assembly)
        used += named or fitting
        for file in fitting:
            if named and file not in named and not _named_table(file):
                assembly.records.remarks.append(
                    f"{file.name} has the columns of {kind}, but was not read. "
                    f'To include it, begin its name with "{kind}".'
                )
    if not used:
        raise _lacks(files[0], "events")
    return used


def read_as(kind: str, files: Sequence[File], assembly: Assembly) -> None:
    for file in files:
        if _missing(file, kind):
            raise _lacks(file, kind)
        if kind == "events" and not file.has("date"):
            refuse_date_by_another_name(file)
    # People keep the user's own columns, unless the same rows are events.
    keeps_all = kind == "people" and assembly.reads_everything and not any(_fits(file, "events") for file in files)

    def is_wanted(column: str) -> bool:
        return is_expected(column) or (keeps_all and not column.startswith("unnamed_"))

    if kind != "notes" or assembly.reads_everything:
        for table in assembly.reader.tables(files, is_wanted):
            columns = {field: field for field in FIELDS[kind] if field in table.types}
            columns |= {
                field: other
                for field, other in _OTHER_NAMES.items()
                if field in FIELDS[kind] and field not in columns and other in table.types
            }
            columns.pop("code", None)
            slots = _slots(table.types, columns.pop("version", None)) if kind == "events" else ()
            carried = tuple(column for column in table.types if keeps_all and column not in columns.values())
            assembly.add(kind, table, Mapping(columns, codes=slots, carried=carried))


def _slots(columns: Collection[str], version: str | None = None) -> tuple[Slot, ...]:
    if "code" in columns:
        return (Slot("code", version),)
    numbered = sorted((int(found[1]), found[0]) for found in map(_WIDE_CODE.fullmatch, columns) if found)
    return tuple(Slot(column, version, position) for position, column in numbered)


def _missing(file: File, kind: str) -> list[str]:
    return [c for c in REQUIRED[kind] if not (file.has(c) or (c == "code" and _slots(file.headers)))]


def _fits(file: File, kind: str) -> bool:
    describes_people = any(map(file.has, ("birth_date", "birth_year", "age", "sex", "gender", "death_date")))
    return not _missing(file, kind) and (kind != "people" or describes_people)


def _named_table(file: File) -> str | None:
    """The table that the file's sheet, name or folder begins with: events.csv, events_2019.csv, events/1.csv."""
    for part in [getattr(file, "title", ""), *reversed(PurePosixPath(file.name).parts)]:
        if found := re.match(rf"({'|'.join(TABLES)})(?![a-z])", column_key(part)):
            return found[1]
    return None


def _lacks(file: File, kind: str) -> GerasError:
    column = _missing(file, kind)[0]
    return GerasError(
        f'{file.name} has no column "{column}".{did_you_mean(column, file.headers)}\n'
        f"A table of {kind} needs {', '.join(REQUIRED[kind])}. Rename the columns, or map them in a source.toml."
    )


def refuse_date_by_another_name(file: File) -> None:
    """Data without dates are scored as one window, which would be wrong where the dates were only overlooked."""
    for column, written in file.headers.items():
        if _LIKE_A_DATE.fullmatch(column) and not is_expected(column):
            raise GerasError(
                f'{file.name} has no column "date", but has "{written.strip()}".\n'
                'Rename it if it dates the events, or map it in a source.toml, where date = "" means no dates.'
            )
