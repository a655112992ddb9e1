"""Kim's index from the authors' own look-up tables, which geras may not ship."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from geras.errors import GerasError
from geras.instruments.definition import Definition
from geras.instruments.patterns import is_pattern
from geras.records.systems import has_shape, normal_code
from geras.records.tables import Records
from geras.sources.files.file import File, Hints
from geras.sources.files.reader import Reader

# Each table's name in the authors' release, and its columns after `disease_number`.
_TABLES = {
    "icd9cm": ("CFI_ICD9CM_V32", ("dx",)),
    "icd10cm": ("CFI_ICD10CM_V2020", ("dx",)),
    "hcpcs": ("pxlookup", ("start", "stop")),
    "weight": ("disease_weight", ("weight",)),
}
_COLUMNS = {"disease_number", "dx", "start", "stop", "weight"}


def with_authors_tables(kim: Definition, folder: Path, records: Records) -> Definition:
    """Each table that the folder holds replaces geras's version of it."""
    reader = Reader(records.engine)
    files: dict[str, File] = {}
    for file in reader.open_given(folder, "Kim", Hints(_COLUMNS.__contains__)):
        if (kind := _kind(file)) and files.setdefault(kind, file) is not file:
            raise GerasError(f"{files[kind].name} and {file.name} are two versions of one table. Keep one.")
    if not files:
        names = ", ".join(name for name, _ in _TABLES.values())
        raise GerasError(f"{folder} holds none of the authors' tables: {names}.")

    records.remarks.append(f"Kim's index uses {', '.join(file.name for file in files.values())}.")
    conditions = {condition.name: condition for condition in kim.conditions}
    for kind, file in files.items():
        entries = _entries(reader, file, kind, set(conditions))
        for name, condition in conditions.items():
            if kind == "weight":
                if len(set(entries[name])) != 1:
                    raise GerasError(f"{file.name} must give one weight for disease_number {name}.")
                conditions[name] = replace(condition, weight=float(entries[name][0]))
            else:
                conditions[name] = replace(condition, codes={**condition.codes, kind: entries[name]})
    adapted = {system: reason for system, reason in kim.adapted.items() if system not in files}
    return replace(kim, conditions=tuple(conditions.values()), adapted=adapted)


def _kind(file: File) -> str | None:
    kinds = [kind for kind, (_, columns) in _TABLES.items() if file.has("disease_number", *columns)]
    if len(kinds) > 1:
        name = Path(file.name).name.lower().replace("-", "").replace("_", "")
        kinds = [kind for kind in kinds if kind.removesuffix("cm") in name]
        if len(kinds) != 1:
            raise GerasError(f"{file.name} could be for either version. Put ICD9 or ICD10 in its name.")
    return next(iter(kinds), None)


def _entries(reader: Reader, file: File, kind: str, numbers: set[str]) -> dict[str, list[str]]:
    """Each condition's patterns, or its weight, as text."""
    table = reader.table([file], _COLUMNS.__contains__)
    columns = _TABLES[kind][1]
    cells = ", ".join(map(table.filled, ("disease_number", *columns)))
    entries: dict[str, list[str]] = defaultdict(list)
    for at, number, *values in table.engine.rows(f"SELECT _at, {cells} FROM {table.relation}"):
        if number in (None, "0"):  # A comment, or a code that counts for nothing.
            continue
        if number not in numbers:
            raise GerasError(f"{reader.locate(at, 'disease_number')}: not one of the index's 93 conditions.")
        if not (entry := _entry(kind, [value or "" for value in values])):
            raise GerasError(
                f"{reader.locate(at, columns[0])}: this cannot be read.\n"
                "Use the authors' files as they came: a spreadsheet drops the leading zeros of codes."
            )
        entries[number].append(entry)
    return entries


def _entry(kind: str, values: list[str]) -> str | None:
    if kind == "weight":
        return values[0] if re.fullmatch(r"-?\d*\.?\d+([eE]-\d+)?", values[0]) else None
    codes = [normal_code(kind, value) for value in values]
    pattern = "-".join(codes)
    return pattern if is_pattern(pattern) and all(has_shape(kind, code) for code in codes) else None
