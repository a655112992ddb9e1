"""The user's tables about people who are in the records: index dates, labels, and scores to compare."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from geras.errors import GerasError, did_you_mean
from geras.records.tables import Records
from geras.sources.cleaning import Cleaning, Fault, Outcome
from geras.sources.files.file import Hints
from geras.sources.files.reader import Reader
from geras.sources.mapping import Mapping
from geras.sources.values import read_days, read_identifier, read_number, read_required_days

_PERSON_NAMES = ("person_id", "bene_id", "desynpuf_id", "subject_id")


@dataclass(frozen=True)
class Keyed:
    """`relation` has `person_id`, and those of `index_date` and the columns of numbers or words that were there."""

    name: str
    relation: str
    columns: list[str]


def read_keyed(
    given: Any,
    role: str,
    records: Records,
    *,
    required: Collection[str] = (),
    numbers: Collection[str] = (),
    words: Collection[str] = (),
    date_format: str | None = None,
) -> Keyed:
    """These tables say whom the user expects, so a single unusable row is an error."""
    reader = Reader(records.engine)
    is_wanted = {*_PERSON_NAMES, *([] if words else ["index_date"]), *numbers, *words}.__contains__
    files = reader.open_given(given, role, Hints(is_wanted))
    person = next((name for name in _PERSON_NAMES if files[0].has(name)), "person_id")
    for file in files:
        for column in (person, *required):
            if not file.has(column):
                raise GerasError(
                    f'{file.name} has no column "{column}".{did_you_mean(column, file.headers)}\n'
                    f"A table of {role} needs {' and '.join(['person_id', *required])}."
                )
    table = reader.table(files, is_wanted)
    names = {column: column for column in table.types if column not in _PERSON_NAMES}
    cleaning = Cleaning(reader, table, Mapping(names | {"person_id": person}, date_format=date_format))
    identifier = read_identifier(cleaning)
    columns = {"person_id": f"TRY_CAST({identifier} AS {records.id_type})"}
    if records.id_type != "VARCHAR":
        whole = (
            rf"regexp_full_match(CAST({identifier} AS VARCHAR), '-?\d+(\.0*)?') AND {columns['person_id']} IS NOT NULL"
        )
        reason = "an identifier that is not a whole number, as those in the data are"
        cleaning.faults.append(Fault(f"NOT ({whole})", person, reason, "Write them as the data have them."))
    if "index_date" in names:
        days = (
            read_required_days(cleaning, "index_date")
            if required
            else read_days(cleaning, "index_date", Outcome.SET_ASIDE)
        )
        columns["index_date"] = days.sql
    columns |= {name: read_number(cleaning, name, within=(-(10**9), 10**9)) for name in names if name in numbers}
    columns |= {name: rf"regexp_replace(lower({table.filled(name)}), '\.0+$', '')" for name in names if name in words}
    outcome, _ = cleaning.account(tolerated=0)
    rows = cleaning.select(columns, f"{outcome} IS NULL")
    relation = records.engine.table(f"SELECT DISTINCT * FROM ({rows})")
    if not records.engine.count(relation):
        raise GerasError(f"{table.name} has no rows. Export it again.")
    records.paths += [file.path for file in files if file.path]
    return Keyed(table.name, relation, list(columns))
