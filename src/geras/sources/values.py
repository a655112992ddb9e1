"""Source columns as typed values: identifiers, dates, coded words and numbers. Codes are in `codes`.

Each function returns SQL over `Cleaning.rows`, and notes on the cleaning any rows that it cannot read.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date

from geras.records.sql import any_of, first_that_holds, is_in, literal, quoted
from geras.sources import dates, spellings
from geras.sources.cleaning import Cleaning, Fault, Outcome
from geras.sources.files.table import SPACES, trimmed

_TIME_OF_DAY = r"[ T:_,]+\d\d?:\d\d.*$"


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


def read_identifier(cleaning: Cleaning, field: str = "person_id") -> str:
    column = cleaning.mapping.columns[field]
    value = name = quoted(column)
    remedy = "Export the identifiers as text."
    if cleaning.table.is_float(column):
        limit = {"FLOAT": 2**24, "DOUBLE": 2**53}.get(cleaning.table.types[column], 2**63 - 1)
        number = f"NOT isnan({name})" if limit < 2**60 else "TRUE"
        if cleaning.any_row(inexact := f"{number} AND ({name} <> floor({name}) OR abs({name}) >= {limit})"):
            cleaning.stop(inexact, column, "an identifier stored as a number that cannot hold it exactly", remedy)
        value = f"TRY_CAST({name} AS BIGINT)"
    elif not cleaning.table.is_whole(column):
        value = text = cleaning.table.text(column)
        # Trimming every row is slow, so first look for any that needs it.
        padded = any_of(f"prefix({text}, {s}) OR suffix({text}, {s})" for s in map(literal, SPACES))
        if cleaning.any_row(f"{text} = '' OR contains({text}, '+') OR {padded}"):
            value = f"nullif({trimmed(text)}, '')"
            if cleaning.any_row(rounded := rf"regexp_full_match({value}, '\d([.,]\d+)?[eE]\+\d\d')"):
                cleaning.stop(rounded, column, "an identifier that a spreadsheet has rounded", remedy)
    if cleaning.any_row(f"{value} IS NULL"):
        cleaning.faults.append(
            Fault(f"{value} IS NULL", column, f"no {field.removesuffix('_id')} identifier", "Fill in the identifier.")
        )
    return value


def read_days(cleaning: Cleaning, field: str, outcome: Outcome) -> Days:
    """A column of dates. `outcome` is what becomes of a row whose date cannot be read."""
    column = cleaning.mapping.columns[field]
    key = f"CAST({quoted(column)} AS DATE)"
    typed = cleaning.table.types[column].startswith(("DATE", "TIMESTAMP"))
    unit = cleaning.table.date_units.get(column)
    if typed:
        counts = cleaning.engine.rows(
            f"SELECT CAST(day AS VARCHAR), n FROM "
            f"(SELECT {key} AS day, count(*) AS n FROM {cleaning.table.relation} GROUP BY 1)"
        )
    else:
        counts = cleaning.distinct(column, key := _day_text(cleaning, column, unit))
    written = [value for value, _ in counts if value is not None]
    date_format = None if typed else cleaning.mapping.date_format
    meanings = dates.read_dates(written, date_format, unit, births=field == "birth_date")
    rows: Counter[date] = Counter()
    for value, number in counts:
        if isinstance(day := meanings.get(value), date):
            rows[day] += number
    has_blanks = any(meanings.get(value) is None for value, _ in counts)
    faults = sorted({m for m in meanings.values() if isinstance(m, dates.NotADate)}, key=repr)
    if typed and not faults:
        return Days(key, rows, f"{key} IS NULL" if has_blanks else "FALSE")

    day_sql, fault_sql = cleaning.look_up(
        {f"CAST({key} AS VARCHAR)" if typed else key: written},
        day=("DATE", [m.isoformat() if isinstance(m, date) else None for m in meanings.values()]),
        fault=("INTEGER", [faults.index(m) if isinstance(m, dates.NotADate) else None for m in meanings.values()]),
    )
    for place, fault in enumerate(faults):
        if fault.stops:
            cleaning.stop(f"{fault_sql} = {place}", column, fault.reason, fault.remedy)
        cleaning.faults.append(Fault(f"{fault_sql} = {place}", column, fault.reason, fault.remedy, outcome))
    blank = f"({day_sql} IS NULL AND {fault_sql} IS NULL)" if has_blanks else "FALSE"
    return Days(day_sql, rows, blank, f"{fault_sql} IS NOT NULL" if faults else "FALSE")


def read_required_days(cleaning: Cleaning, field: str) -> Days:
    days = read_days(cleaning, field, Outcome.SET_ASIDE)
    reason = cleaning.mapping.undated_reason
    remedy = "Fill in the date, or remove the row."
    cleaning.faults.append(
        Fault(days.blank, cleaning.mapping.columns[field], reason or "no date", remedy, limited=not reason)
    )
    return days


def _day_text(cleaning: Cleaning, column: str, unit: str | None) -> str:
    """The column as text without the time of day, so that its distinct values are few."""
    text = cleaning.table.text(column)
    if cleaning.any_row(has_time := f"contains({text}, ':')"):
        text = f"CASE WHEN {has_time} THEN regexp_replace({text}, {literal(_TIME_OF_DAY)}, '') ELSE {text} END"
    if not unit and cleaning.mapping.date_format not in dates.UNITS:
        return text
    number = f"TRY_CAST({quoted(column)} AS DOUBLE)"
    whole = f"CASE WHEN abs({number}) > 1e8 THEN floor({number} / 86400) * 86400 ELSE floor({number}) END"
    return f"coalesce(CAST(TRY_CAST({whole} AS BIGINT) AS VARCHAR), {text})"


def read_coded(cleaning: Cleaning, field: str, outcome: Outcome = Outcome.UNKNOWN) -> Coded:
    """A column of a few words or codes, such as the sex, in geras's own words."""
    if not (column := cleaning.mapping.columns.get(field)):
        constant = cleaning.mapping.constants.get(field)
        return Coded(literal(constant), {constant})
    text = cleaning.table.text(column)
    counts = _only_value(cleaning, column) or dict(cleaning.distinct(column, text))
    meanings = {w: spellings.meaning(field, w or "", cleaning.mapping.values.get(field, {})) for w in counts}
    if unread := sorted(written for written, meaning in meanings.items() if meaning is None):
        cleaning.faults.append(_unknown_values(field, column, is_in(text, unread), unread, counts, outcome))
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


def _only_value(cleaning: Cleaning, column: str) -> dict[str, int] | None:
    """The one value of a constant column, with its rows. Parquet can tell this without being read."""
    if cleaning.table.types[column] != "VARCHAR":
        return None
    name = quoted(column)
    first, last, filled, rows = cleaning.engine.rows(
        f"SELECT min({name}), max({name}), count({name}), count(*) FROM {cleaning.table.relation}"
    )[0]
    return {first: rows} if first == last and filled == rows > 0 else None


def read_number(
    cleaning: Cleaning,
    field: str,
    within: tuple[float, float] | None = None,
    words: Mapping[str, float | None] | None = None,
) -> str:
    """A column of numbers, and perhaps of `words` that stand for some.

    Results such as "<5" are common, so only one with bounds can stop a run.
    """
    column = cleaning.mapping.columns[field]
    value, text = f"CAST({quoted(column)} AS DOUBLE)", cleaning.table.filled(column)
    if not (cleaning.table.is_float(column) or cleaning.table.is_whole(column)):
        value = f"TRY_CAST({_with_decimal_point(cleaning, column, text)} AS DOUBLE)"
    usable = f"{value} BETWEEN {within[0]} AND {within[1]}" if within else f"isfinite({value})"
    if words:
        value = first_that_holds(((f"lower({text}) = {literal(w)}", literal(n)) for w, n in words.items()), value)
        usable = any_of([usable, is_in(f"lower({text})", words)])
    if cleaning.any_row(unread := f"NOT coalesce({usable}, FALSE) AND {text} IS NOT NULL"):
        reason = "not a number" + (f" from {within[0]} to {within[1]}" if within else "")
        cleaning.faults.append(Fault(unread, column, reason, "Correct it.", Outcome.UNKNOWN, bool(within)))
    return f"CASE WHEN {usable} THEN {value} END"


def _with_decimal_point(cleaning: Cleaning, column: str, text: str) -> str:
    text = rf"regexp_replace({text}, '(\d)[\pZ]+(\d{{3}})', '\1\2', 'g')"
    if not cleaning.any_row(has_comma := rf"regexp_full_match({text}, '-?[\d.]*\d,\d[\d.,]*')"):
        return f"replace({text}, '.', '')" if _points_mark_thousands(cleaning, text) else text
    point, comma = (
        not cleaning.any_row(
            rf"regexp_full_match({text}, '-?[\d.,]+') AND NOT regexp_full_match({text}, "
            rf"'-?([1-9]\d{{0,2}}([{thousands}]\d{{3}})+|\d*)([{decimal}]\d*)?')"
        )
        for thousands, decimal in (",.", ".,")
    )
    if point == comma:
        problem = "a number whose comma could mark either decimals or thousands"
        cleaning.stop(has_comma, column, problem, "Export the column with a decimal point and no commas.")
    return f"replace({text}, ',', '')" if point else f"replace(replace({text}, '.', ''), ',', '.')"


def _points_mark_thousands(cleaning: Cleaning, text: str) -> bool:
    """Whether 1.432 is a whole number: every point here parts three digits, and another column has decimal commas."""
    grouped, table = rf"regexp_full_match({text}, '-?[1-9]\d{{0,2}}(\.\d{{3}})+')", cleaning.table
    if cleaning.any_row(f"contains({text}, '.') AND NOT {grouped}") or not cleaning.any_row(grouped):
        return False
    others = (table.filled(name) for name, kind in table.types.items() if kind == "VARCHAR")
    return cleaning.any_row(any_of(rf"regexp_full_match({other}, '-?[\d.]*\d,(\d\d?|\d{{4,}})')" for other in others))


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
