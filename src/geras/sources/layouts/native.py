"""The native layout: files with geras's own column names."""

import re
from collections.abc import Collection, Sequence
from pathlib import PurePosixPath

from geras.errors import GerasError, did_you_mean
from geras.records import catalogue
from geras.records.tables import COLUMNS
from geras.sources.assembly import Assembly
from geras.sources.files.file import File, column_key
from geras.sources.files.table import Table
from geras.sources.mapping import Mapping, Slot

TITLE = "native"
TABLES = ("events", "people", "coverage", "notes")
FIELDS = {
    "events": ("person_id", *COLUMNS["events"], "version"),
    "people": ("person_id", *COLUMNS["people"], "birth_year"),
    "coverage": ("person_id", *COLUMNS["coverage"]),
    "notes": ("note_id", "person_id", *COLUMNS["notes"]),
}
REQUIRED = {
    "events": ("person_id", "code"),
    "people": ("person_id",),
    "coverage": ("person_id", "start", "end"),
    "notes": ("note_id", "text"),
}
_OTHER_NAMES = {
    "note_id": ("id",),
    "system": ("code_system", "code_type", "vocabulary"),
    "version": ("icd_version",),
    "sex": ("gender",),
    "birth_date": ("date_of_birth", "birthdate", "dob"),
    "death_date": ("date_of_death", "deathdate", "dod"),
    "start": ("start_date",),
    "end": ("end_date",),
}
_ALL_NAMES = {name for fields in FIELDS.values() for field in fields for name in (field, *_OTHER_NAMES.get(field, ()))}
_FILE_NAMES = {kind: kind for kind in TABLES} | {"coverage": "coverage|enroll?ment|eligibility"}
_WIDE_CODE = re.compile(r"(?:dx|code|diag|diagnosis)_?(\d+)")
_LIKE_A_CODE = re.compile(r".*(dx|diag|icd).*|code_?\d+")
_LIKE_A_DATE = re.compile(r"(.*_)?(date|dt|dos|day|time|datetime|timestamp)(_.*)?|.*date|admitted|discharged|start")
_LIKE_A_DEATH = re.compile(r".*(death|died|dead|deceased).*")


def is_expected(column: str) -> bool:
    return column in _ALL_NAMES or bool(_WIDE_CODE.fullmatch(column))


def recognises(files: Sequence[File]) -> bool:
    return any(_fits(file, kind) for file in files for kind in TABLES)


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
        raise _lacks(files[0], next(filter(assembly.wants, TABLES)))
    return used


def read_as(kind: str, files: Sequence[File], assembly: Assembly) -> None:
    if not assembly.wants(kind):
        return
    for file in files:
        if _missing(file, kind):
            raise _lacks(file, kind)
        _mind_other_columns(file, kind, assembly)
    # People keep the user's own columns, unless the same rows are events.
    keeps_all = kind == "people" and assembly.wants_own_columns and not any(_fits(file, "events") for file in files)

    def is_wanted(column: str) -> bool:
        may_be_codes = kind == "events" and _LIKE_A_CODE.fullmatch(column)
        is_ours = any(assembly.is_taken(field, files) for field in _names([column], kind))
        return bool(is_ours or may_be_codes or (keeps_all and not column.startswith("unnamed_")))

    for table in assembly.dated_tables(kind, files, is_wanted, {"date": "date", "person_id": "person_id"}):
        columns = _names(table.types, kind)
        columns.pop("code", None)
        slots = _slots(table.types, columns.pop("version", None)) if kind == "events" else ()
        others = [c for c in table.types if c not in (*columns.values(), *(slot.column for slot in slots))]
        if kind == "events":
            _refuse_overlooked_codes(table, others, assembly)
        assembly.add(kind, table, Mapping(columns, codes=slots, carried=tuple(others) if keeps_all else ()))


def _names(columns: Collection[str], kind: str) -> dict[str, str]:
    """The source's name for each of the table's columns that it has."""
    return {
        field: name
        for field in FIELDS[kind]
        for name in reversed((field, *_OTHER_NAMES.get(field, ())))
        if name in columns
    }


def _slots(columns: Collection[str], version: str | None = None) -> tuple[Slot, ...]:
    if "code" in columns:
        return (Slot("code", version),)
    numbered = sorted((int(found[1]), found[0]) for found in map(_WIDE_CODE.fullmatch, columns) if found)
    return tuple(Slot(column, version, position) for position, column in numbered)


def _missing(file: File, kind: str) -> list[str]:
    present = {*_names(file.headers, kind), *(["code"] if _slots(file.headers) else [])}
    return [column for column in REQUIRED[kind] if column not in present]


def _fits(file: File, kind: str) -> bool:
    if kind == "coverage" and _named_table(file) != kind:  # Stays and prescriptions have start dates too.
        return file.has(*REQUIRED[kind]) and not _fits(file, "events")
    describes_people = _names(file.headers, "people").keys() & {"birth_date", "birth_year", "age", "sex", "death_date"}
    return not _missing(file, kind) and (kind != "people" or bool(describes_people))


def _named_table(file: File) -> str | None:
    """The table that the file's sheet, name or folder begins with: events.csv, events_2019.csv, events/1.csv."""
    for part in map(column_key, [getattr(file, "title", ""), *reversed(PurePosixPath(file.name).parts)]):
        for kind, names in _FILE_NAMES.items():
            if re.match(rf"({names})(?![a-z])", part):
                return kind
    return None


def _lacks(file: File, kind: str) -> GerasError:
    lacking = (f'{file.name} has no column "{c}".{did_you_mean(c, file.headers)}' for c in _missing(file, kind))
    return GerasError(
        "\n".join(lacking) + f"\nA table of {kind} needs {', '.join(REQUIRED[kind])}. Rename the columns, or map "
        "them in a source.toml."
    )


def _mind_other_columns(file: File, kind: str, assembly: Assembly) -> None:
    others = {key: written.strip() for key, written in file.headers.items() if written.strip() and not is_expected(key)}
    if kind == "events" and not file.has("date"):
        refuse_date_by_another_name(file)
    if kind == "events" and others:
        assembly.records.unread_columns[file.name] = list(others.values())
    if kind == "people" and "death_date" not in _names(file.headers, kind):
        for column in filter(_LIKE_A_DEATH.fullmatch, others):
            remark = (
                f'No one counts as dead by "{others[column]}" in {file.name}. A date of death is called death_date.'
            )
            assembly.records.remarks.append(remark)


def _refuse_overlooked_codes(table: Table, others: Sequence[str], assembly: Assembly) -> None:
    for column in filter(_LIKE_A_CODE.fullmatch, [c for c in others if c != "icd_version"]):
        text = table.filled(column)
        rows = table.engine.rows(f"SELECT _at, {text} FROM {table.relation} WHERE {text} IS NOT NULL LIMIT 200")
        if 2 * sum(bool(catalogue.possible_systems(value, "diagnosis")) for _, value in rows) > len(rows):
            raise GerasError(
                f"{assembly.reader.locate(rows[0][0], column, with_row=False)}: this holds diagnoses that would not "
                "be read.\nCall the columns of codes dx1, dx2 and so on, or list them in a source.toml."
            )


def refuse_date_by_another_name(file: File) -> None:
    """Data without dates are scored as one window, which would be wrong where the dates were only overlooked."""
    for column, written in file.headers.items():
        if _LIKE_A_DATE.fullmatch(column) and not _names([column], "people"):
            raise GerasError(
                f'{file.name} has no column "date", but has "{written.strip()}".\n'
                'Rename it if it dates the events, or map it in a source.toml, where date = "" means no dates.'
            )
