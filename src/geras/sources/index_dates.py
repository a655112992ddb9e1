"""The user's choice of index dates: one day, each person's last diagnosis, a table, or the default."""

from datetime import date, datetime
from typing import Any

from geras.errors import GerasError
from geras.records.tables import Records
from geras.records.windows import IndexDates, at_last_diagnosis, default_index_dates
from geras.sources.dates import read_dates
from geras.sources.keyed import day, read_keyed

LAST_DIAGNOSIS = "last-diagnosis"


def read_as_of(given: str | date | None) -> date | str | None:
    if given is None or (isinstance(given, date) and given == given):
        return given.date() if isinstance(given, datetime) else given
    if (written := str(given)).lower().replace("_", "-") == LAST_DIAGNOSIS:
        return LAST_DIAGNOSIS
    if not isinstance(meant := read_dates([written])[written], date):
        raise GerasError(f'The as-of date "{given}" is not clear. Write it like 2020-12-31, or give {LAST_DIAGNOSIS}.')
    return meant


def read_index_dates(records: Records, as_of: date | str | None, table: Any, date_format: str | None) -> IndexDates:
    if table is not None:
        keyed = read_keyed(table, "index dates", records, {"index_date": day}, ["index_date"], date_format=date_format)
        one_each = not records.engine.repeats(keyed.relation, "person_id")
        description = f"as of the dates in {keyed.name}"
        return IndexDates(description, table=keyed.relation, dated=records.dated, one_each=one_each)
    if isinstance(as_of, date):
        return IndexDates(f"as of {as_of}", as_of, dated=records.dated)
    return at_last_diagnosis(records) if as_of and records.dated else default_index_dates(records)
