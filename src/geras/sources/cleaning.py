"""Turns the columns of a source table into typed values, and accounts for every row that will not turn.

Text is read in Python, one distinct value at a time, and the answers are joined back. A column that is
already clean costs one look at its distinct values and is then used as it lies.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from enum import Enum
from typing import Any, NoReturn

from geras.errors import GerasError, counted
from geras.records.sql import all_of, any_of, first_that_holds, is_in, literal, quoted, select_list
from geras.records.tables import Problem
from geras.sources import dates, spellings
from geras.sources.files.reader import Reader
from geras.sources.files.table import SPACES, Table, trimmed
from geras.sources.mapping import Mapping

MAX_DISTINCT = 2_000_000
MAX_UNUSABLE = 0.01
FOLDED_CODE = "folded_code"
_TIME_OF_DAY = r"[ T:_,]+\d\d?:\d\d.*$"


class Outcome(Enum):
    SKIPPED = "skipped"  # The row is not a record.
    EMPTY = "left out"  # The row has nothing to count, but names a person.
    SET_ASIDE = "set aside"
    UNKNOWN = "kept, with the value unknown"


@dataclass(frozen=True)
class Fault:
    condition: str
    column: str | None
    reason: str
    remedy: str = ""
    outcome: Outcome = Outcome.SET_ASIDE
    limited: bool = True  # Whether it counts towards the share of rows at which a run stops.

    @property
    def is_a_loss(self) -> bool:
        return self.outcome in (Outcome.SET_ASIDE, Outcome.UNKNOWN)


@dataclass(frozen=True)
class Days:
    sql: str
    rows: Counter[date]
    blank: str  # The condition for a row with no date.
    unreadable: str = "FALSE"


@dataclass(frozen=True)
class Coded:
    sql: str
    met: set[str | None]  # None for unknown.


class Cleaning:
    def __init__(self, reader: Reader, table: Table, mapping: Mapping, slots: Sequence[str] = ()) -> None:
        """`slots` names the columns that were folded into `FOLDED_CODE`, by their `_slot`."""
        self.reader, self.engine, self.table, self.mapping = reader, reader.engine, table, mapping
        self.faults: list[Fault] = []
        self._slots = slots
        self._joins: list[str] = []

    @property
    def rows(self) -> str:
        """The table with every look-up so far."""
        return " ".join([self.table.relation, *self._joins])

    def distinct(self, column: str, *keys: str, rows: str | None = None) -> list[tuple[Any, ...]]:
        """Each combination of the keys with its number of rows."""
        found = self.engine.rows(
            f"SELECT {', '.join(keys)}, count(*) FROM {rows or self.table.relation} "
            f"GROUP BY {', '.join(str(place + 1) for place in range(len(keys)))} LIMIT {MAX_DISTINCT + 1}"
        )
        if len(found) > MAX_DISTINCT:
            self.stop_for_column(column, f"over {MAX_DISTINCT:,} different values", "Is this the right column?")
        return found

    def look_up(self, keys: dict[str, list[str]], **answers: tuple[str, Sequence[str | int | None]]) -> list[str]:
        """Join answers to the rows by the keys, given as expressions with their values. Returns their SQL."""
        name = self.engine.new_name("_lookup")
        columns = {f"{name}_{place}": ("VARCHAR", values) for place, values in enumerate(keys.values())}
        table = self.engine.put(columns | {f"{name}_{answer}": values for answer, values in answers.items()})
        matches = " AND ".join(f"{key} = {name}_{place}" for place, key in enumerate(keys))
        self._joins.append(f"LEFT JOIN {table} ON {matches}")
        return [f"{name}_{answer}" for answer in answers]

    def stop(self, condition: str, column: str | None, problem: str, remedy: str) -> NoReturn:
        raise GerasError(f"{self._first(condition, column)}: {problem}.\n{remedy}")

    def stop_for_column(self, column: str, problem: str, remedy: str) -> NoReturn:
        at = self.engine.value(f"SELECT min({self.table.place(column)}) FROM {self.table.relation}")
        raise GerasError(f"{self.reader.locate(at, column, with_row=False)}: {problem}.\n{remedy}")

    def any_row(self, condition: str) -> bool:
        return bool(self.engine.rows(f"SELECT 1 FROM {self.rows} WHERE {condition} LIMIT 1"))

    def person(self) -> str:
        column = self.mapping.columns["person_id"]
        value = name = quoted(column)
        remedy = "Export the identifiers as text."
        if self.table.is_float(column):
            limit = {"FLOAT": 2**24, "DOUBLE": 2**53}.get(self.table.types[column], 2**63 - 1)
            number = f"NOT isnan({name})" if limit < 2**60 else "TRUE"
            if self.any_row(inexact := f"{number} AND ({name} <> floor({name}) OR abs({name}) >= {limit})"):
                self.stop(inexact, column, "an identifier stored as a number that cannot hold it exactly", remedy)
            value = f"TRY_CAST({name} AS BIGINT)"
        elif not self.table.is_whole(column):
            value = text = self.table.text(column)
            padded = any_of(f"prefix({text}, {s}) OR suffix({text}, {s})" for s in map(literal, SPACES))
            if self.any_row(f"{text} = '' OR contains({text}, '+') OR {padded}"):
                value = f"nullif({trimmed(text)}, '')"
                if self.any_row(rounded := rf"regexp_full_match({value}, '\d([.,]\d+)?[eE]\+\d\d')"):
                    self.stop(rounded, column, "an identifier that a spreadsheet has rounded", remedy)
        if self.any_row(f"{value} IS NULL"):
            self.faults.append(Fault(f"{value} IS NULL", column, "no person", "Fill in the identifier."))
        return value

    def days(self, field: str, outcome: Outcome) -> Days:
        """A column of dates. `outcome` is what becomes of a row whose date cannot be read."""
        column = self.mapping.columns[field]
        key = f"CAST({quoted(column)} AS DATE)"
        typed = self.table.types[column].startswith(("DATE", "TIMESTAMP"))
        unit = self.table.date_units.get(column)
        if typed:
            counts = self.engine.rows(
                f"SELECT CAST(day AS VARCHAR), n FROM "
                f"(SELECT {key} AS day, count(*) AS n FROM {self.table.relation} GROUP BY 1)"
            )
        else:
            counts = self.distinct(column, key := self._day_text(column, unit))
        written = [value for value, _ in counts if value is not None]
        date_format = None if typed else self.mapping.date_format
        meanings = dates.read_dates(written, date_format, unit, births=field == "birth_date")
        rows: Counter[date] = Counter()
        for value, number in counts:
            if isinstance(day := meanings.get(value), date):
                rows[day] += number
        has_blanks = any(meanings.get(value) is None for value, _ in counts)
        faults = sorted({m for m in meanings.values() if isinstance(m, dates.NotADate)}, key=repr)
        if typed and not faults:
            return Days(key, rows, f"{key} IS NULL" if has_blanks else "FALSE")

        day_sql, fault_sql = self.look_up(
            {f"CAST({key} AS VARCHAR)" if typed else key: written},
            day=("DATE", [m.isoformat() if isinstance(m, date) else None for m in meanings.values()]),
            fault=(
                "INTEGER",
                [faults.index(m) if isinstance(m, dates.NotADate) else None for m in meanings.values()],
            ),
        )
        for place, fault in enumerate(faults):
            if fault.stops:
                self.stop(f"{fault_sql} = {place}", column, fault.reason, fault.remedy)
            self.faults.append(Fault(f"{fault_sql} = {place}", column, fault.reason, fault.remedy, outcome))
        blank = f"({day_sql} IS NULL AND {fault_sql} IS NULL)" if has_blanks else "FALSE"
        return Days(day_sql, rows, blank, f"{fault_sql} IS NOT NULL" if faults else "FALSE")

    def required_days(self, field: str) -> Days:
        days = self.days(field, Outcome.SET_ASIDE)
        reason = self.mapping.undated_reason
        remedy = "Fill in the date, or remove the row."
        self.faults.append(
            Fault(days.blank, self.mapping.columns[field], reason or "no date", remedy, limited=not reason)
        )
        return days

    def _day_text(self, column: str, unit: str | None) -> str:
        """The column as text without the time of day, so that its distinct values are few."""
        text = self.table.text(column)
        if self.any_row(has_time := f"contains({text}, ':')"):
            text = f"CASE WHEN {has_time} THEN regexp_replace({text}, {literal(_TIME_OF_DAY)}, '') ELSE {text} END"
        if not unit and self.mapping.date_format not in dates.UNITS:
            return text
        number = f"TRY_CAST({quoted(column)} AS DOUBLE)"
        whole = f"CASE WHEN abs({number}) > 1e8 THEN floor({number} / 86400) * 86400 ELSE floor({number}) END"
        return f"coalesce(CAST(TRY_CAST({whole} AS BIGINT) AS VARCHAR), {text})"

    def coded(self, field: str, outcome: Outcome = Outcome.UNKNOWN) -> Coded:
        """A column of a few words or codes, such as the sex, in geras's own words."""
        if not (column := self.mapping.columns.get(field)):
            constant = self.mapping.constants.get(field)
            return Coded(literal(constant), {constant})
        text = self.table.text(column)
        counts = self._only_value(column) or dict(self.distinct(column, text))
        meanings = {w: spellings.meaning(field, w or "", self.mapping.values.get(field, {})) for w in counts}
        if unread := sorted(written for written, meaning in meanings.items() if meaning is None):
            self.faults.append(_unknown_values(field, column, is_in(text, unread), unread, counts, outcome))
        met = {meaning or None for meaning in meanings.values()}
        if len(met) == 1:
            return Coded(literal(*met), met)
        if all(written == (meaning or None) for written, meaning in meanings.items()):
            return Coded(text, met)
        cases = (
            (
                any_of(
                    f"{text} = {literal(w)}" if w is not None else f"{text} IS NULL" for w in counts if meanings[w] == m
                ),
                literal(m),
            )
            for m in sorted(filter(None, met))
        )
        return Coded(first_that_holds(cases), met)

    def _only_value(self, column: str) -> dict[str, int] | None:
        """The one value of a constant column, with its rows. Parquet can tell this without being read."""
        if not self.table.types[column] == "VARCHAR":
            return None
        name = quoted(column)
        first, last, filled, rows = self.engine.rows(
            f"SELECT min({name}), max({name}), count({name}), count(*) FROM {self.table.relation}"
        )[0]
        return {first: rows} if first == last and filled == rows > 0 else None

    def number(self, field: str, within: tuple[int, int] | None = None) -> str:
        """A column of numbers. Results such as "<5" are common, so only one with bounds can stop a run."""
        column = self.mapping.columns[field]
        value, text = f"CAST({quoted(column)} AS DOUBLE)", self.table.filled(column)
        if not (self.table.is_float(column) or self.table.is_whole(column)):
            value = f"TRY_CAST({self._with_decimal_point(column, text)} AS DOUBLE)"
        usable = f"{value} BETWEEN {within[0]} AND {within[1]}" if within else f"isfinite({value})"
        if self.any_row(unread := f"NOT coalesce({usable}, FALSE) AND {text} IS NOT NULL"):
            reason = "not a number" + (f" from {within[0]} to {within[1]}" if within else "")
            self.faults.append(Fault(unread, column, reason, "Correct it.", Outcome.UNKNOWN, bool(within)))
        return f"CASE WHEN {usable} THEN {value} END"

    def _with_decimal_point(self, column: str, text: str) -> str:
        text = rf"regexp_replace({text}, '(\d)[\pZ]+(\d{{3}})', '\1\2', 'g')"
        if not self.any_row(has_comma := rf"regexp_full_match({text}, '-?[\d.]*\d,\d[\d.,]*')"):
            return text
        point, comma = (
            not self.any_row(
                rf"regexp_full_match({text}, '-?[\d.,]+') AND NOT regexp_full_match({text}, "
                rf"'-?([1-9]\d{{0,2}}([{thousands}]\d{{3}})+|\d*)([{decimal}]\d*)?')"
            )
            for thousands, decimal in (",.", ".,")
        )
        if point == comma:
            problem = "a number whose comma could mark either decimals or thousands"
            self.stop(has_comma, column, problem, "Export the column with a decimal point and no commas.")
        return f"replace({text}, ',', '')" if point else f"replace(replace({text}, '.', ''), ',', '.')"

    def account(self, tolerated: float = MAX_UNUSABLE) -> tuple[str, list[Problem]]:
        """Count the faults, and stop if there are too many. Returns the SQL of a row's outcome, if any."""
        faults = [fault for fault in self.faults if fault.condition != "FALSE"]
        if not faults:
            return "NULL", []
        faults = sorted([*self._not_records(), *faults], key=lambda fault: list(Outcome).index(fault.outcome))
        dropping = [fault for fault in faults if fault.outcome is not Outcome.UNKNOWN]
        first = first_that_holds(((f.condition, str(place)) for place, f in enumerate(dropping)), "-1")
        # A dropped row counts once, under its first fault. A kept row counts under each.
        conditions = [f"{first} = {place}" for place in range(len(dropping))]
        conditions += [all_of([f"{first} = -1", fault.condition]) for fault in faults[len(dropping) :]]
        tallies = ["count(*)", *(f"count(*) FILTER (WHERE {condition})" for condition in conditions)]
        total, *counts = self.engine.rows(f"SELECT {', '.join(tallies)} FROM {self.rows}")[0]
        found = [(f, n, condition) for f, n, condition in zip(faults, counts, conditions, strict=True) if n]
        problems = [
            Problem(f.reason, f.outcome.value, n, self._first(rows, f.column), f.is_a_loss) for f, n, rows in found
        ]
        grave = [(f, problem) for (f, _, _), problem in zip(found, problems, strict=True) if f.limited and f.is_a_loss]
        total -= sum(n for f, n, _ in found if f.outcome is Outcome.SKIPPED)
        if sum(problem.rows for _, problem in grave) > tolerated * total:
            raise too_many([(problem, fault.remedy) for fault, problem in grave], total if tolerated else None)
        outcomes = ((f.condition, literal(f.outcome.name)) for f, _, _ in found if f.outcome is not Outcome.UNKNOWN)
        return first_that_holds(outcomes), problems

    def _not_records(self) -> list[Fault]:
        """What spreadsheets and joined files leave among the rows. Looked for only where something is amiss."""
        cells = [self.table.filled(column) for column in self.table.types]
        person = self.mapping.columns.get("person_id") or self.mapping.columns["note_id"]
        label = f"regexp_replace(lower({self.table.text(person)}), '[^a-z0-9]', '', 'g')"
        faulty = any_of(fault.condition for fault in self.faults)
        return [
            Fault(f"{faulty} AND {condition}", None, reason, outcome=Outcome.SKIPPED)
            for reason, condition in (
                ("an empty row", f"coalesce({', '.join(cells)}) IS NULL"),
                ("a row of totals", is_in(label, ["total", "totals", "grandtotal"])),
                ("a repeated header", f"{label} = {literal(person.replace('_', ''))}"),
            )
        ]

    def select(self, columns: dict[str, str], where: str = "TRUE") -> str:
        return f"SELECT {select_list(columns)} FROM {self.rows}" + ("" if where == "TRUE" else f" WHERE {where}")

    def _first(self, condition: str, column: str | None) -> str:
        slot = "_slot" if len(self._slots) > 1 else "0"
        at, slot_number = self.engine.value(
            f"SELECT min([{self.table.place(column or '')}, {slot}]) FROM {self.rows} WHERE {condition}"
        )
        return self.reader.locate(at, self._slots[slot_number] if column == FOLDED_CODE else column)


def too_many(problems: Sequence[tuple[Problem, str]], total: int | None) -> GerasError:
    """The error for a table with more unusable rows than the limit. It lists every kind of fault at once."""
    lines = [f"{p.first}: {p.reason} ({counted(p.rows, 'row')}).\n{remedy}" for p, remedy in problems]
    if total:
        lines.append(
            f"geras stops when more than {MAX_UNUSABLE:.0%} of rows are unusable. Here there are {total:,} in all."
        )
    return GerasError("\n".join(lines))


def _unknown_values(
    field: str, column: str, condition: str, values: list[str], counts: dict[str, int], outcome: Outcome
) -> Fault:
    # A value is quoted only if it is too short or too common to be a name that slipped a column.
    safe = [v for v in values if len(counts) <= 30 and len(v) <= 40 and (len(v) <= 2 or counts[v] > 10)]
    such_as = f" ({', '.join(map(repr, safe[:5]))})" if safe else ""
    remedy = (
        f"Use {', '.join(spellings.CHOICES[field])}; or say what your values mean under values.{field} "
        "in a source.toml."
    )
    return Fault(condition, column, f"a {field} that geras does not know{such_as}", remedy, outcome)
