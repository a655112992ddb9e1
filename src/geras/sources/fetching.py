"""Which days of a table to ask a server for. A file gives all of its rows, whatever is asked."""

from collections import Counter
from collections.abc import Sequence
from datetime import date
from functools import cached_property

from geras.records.tables import Records
from geras.records.windows import NO_END, ROWS_TO_BE_SURE, are_shifted, last_day
from geras.sources import keyed
from geras.sources.files.file import File, RemoteTable
from geras.sources.mapping import LookBack

_SLACK_DAYS = 92  # The first table of events may end later than the data as a whole do.


class TooFewDaysError(Exception):
    """The last day of data is earlier than the first table made it seem."""


def dated_on_a_server(files: Sequence[File], column: str) -> list[RemoteTable]:
    return [file for file in files if isinstance(file, RemoteTable) and file.is_dated_by(column)]


class Fetching:
    def __init__(self, records: Records, look_back: LookBack | None, date_format: str | None) -> None:
        self._records, self._look_back, self._date_format = records, look_back, date_format
        self._guess: date | None = None  # No later than the last day of data.

    def days(self, kind: str, files: Sequence[File], column: str) -> tuple[date, date] | None:
        """The first and last day that the job needs of these tables, unless they are to be read whole."""
        look_back, remote = self._look_back, dated_on_a_server(files, column)
        if not (remote and look_back and look_back.table == kind):
            return None
        if (
            kind == "events" and _days_of(remote, column).total() < ROWS_TO_BE_SURE
        ):  # A status then speaks of all the days.
            return None
        if look_back.as_of is not None:
            earliest, latest = self._index_dates
        else:
            days = self._records.days or _days_of(remote, column)
            if not days or are_shifted(days):
                return None
            self._guess = self._guess or _before(last_day(days), _SLACK_DAYS)
            earliest, latest = self._guess, NO_END
        return _before(earliest, look_back.days - 1), min(latest, NO_END)

    def confirm(self) -> None:
        """Once every table has been read."""
        days = self._records.days
        if self._guess and days and (self._records.dates_shifted or last_day(days) < self._guess):
            raise TooFewDaysError

    @cached_property
    def _index_dates(self) -> tuple[date, date]:
        assert self._look_back
        if isinstance(given := self._look_back.as_of, date):
            return given, given
        engine, columns = self._records.engine.local, {"person_id": keyed.person("VARCHAR"), "index_date": keyed.day}
        table = keyed.read_table(given, "index dates", engine, columns, list(columns), date_format=self._date_format)
        earliest, latest = engine.rows(f"SELECT min(index_date), max(index_date) FROM {table.relation}")[0]
        return earliest, latest


def _days_of(tables: Sequence[RemoteTable], column: str) -> Counter[date]:
    return sum((table.days(column) for table in tables), Counter[date]())


def _before(day: date, days: int) -> date:
    return date.fromordinal(max(2, day.toordinal() - days))
