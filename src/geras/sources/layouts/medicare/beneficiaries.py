"""Medicare's yearly beneficiary files: who people are, and when they had Parts A and B without managed care."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath

from geras.errors import GerasError
from geras.records.sql import all_of, literal, quoted
from geras.sources.assembly import Assembly
from geras.sources.cleaning import Cleaning, Outcome
from geras.sources.files.file import File
from geras.sources.files.table import Table
from geras.sources.layouts.medicare.columns import ENTITLED, MANAGED, by_month, is_expected, names_in
from geras.sources.mapping import Mapping
from geras.sources.values import read_days

_VALUES = {
    "sex": {"0": "", "1": "male", "2": "female"},
    "race": {"0": "", "1": "white", "2": "black", "3": "other", "4": "asian", "5": "hispanic", "6": "native_american"},
}
_COUNTS = ("months_a", "months_b", "months_managed")


def read_beneficiaries(files: Sequence[File], assembly: Assembly) -> None:
    by_year: dict[int | None, list[File]] = defaultdict(list)
    for file in files:
        has_column = "year" in names_in(file.headers)
        if not has_column and not _year_in(file.name):
            raise GerasError(f"{file.name}: nothing says which year this is. Put the one year in the file's name.")
        by_year[None if has_column else _year_in(file.name)].append(file)
    for year, parts in by_year.items():
        for table in assembly.reader.tables(parts, is_expected):
            _read_table(table, literal(year) if year else _year_column(table, assembly), assembly)


def _read_table(table: Table, year: str, assembly: Assembly) -> None:
    names = names_in(table.types)
    columns = {f: name for f, name in names.items() if f in ("person_id", "birth_date", "death_date", "sex", "race")}
    people = Mapping(columns, values=_VALUES, recency=f"CAST({year} AS VARCHAR)", date_format=assembly.date_format)
    assembly.add("people", table, people)
    if len(by_month(table.types, ENTITLED)) == len(by_month(table.types, MANAGED)) == 12:
        spans = _spans_from_months(table, names["person_id"], year)
    elif names.keys() >= set(_COUNTS):
        spans = _spans_from_counts(Cleaning(assembly.reader, table, people), names, year)
    else:
        raise GerasError(
            f"{table.name} does not say who had Parts A and B without managed care.\nKeep the twelve monthly "
            "entitlement and HMO columns, or else the counts of months of Part A, Part B and HMO."
        )
    cover = Mapping({"person_id": names["person_id"], "start": "start", "end": "end"})
    assembly.add("coverage", table.over(spans).stored(), cover)


def _spans_from_months(table: Table, person: str, year: str) -> str:
    entitled, managed = by_month(table.types, ENTITLED), by_month(table.types, MANAGED)
    # 3 and C are Parts A and B. 4 is fee-for-service in a demonstration, and anything else but 0 is a plan.
    flags = (
        f"CASE WHEN upper({table.filled(entitled[month])}) IN ('3', 'C') "
        f"AND coalesce({table.filled(managed[month])}, '0') IN ('0', '4') THEN '1' ELSE '0' END"
        for month in range(1, 13)
    )
    rows = f"SELECT {quoted(person)}, _at, {year} AS year, concat({', '.join(flags)}) AS months FROM {table.relation}"
    firsts = "list_filter(range(1, 13), lambda month: substr('0' || months, month, 2) = '01')"
    return f"""
        SELECT {quoted(person)}, _at, make_date(year, first, 1) AS start,
            last_day(make_date(year, first + strpos(substr(months, first) || '0', '0') - 2, 1)) AS "end"
        FROM (SELECT *, unnest({firsts}) AS first FROM ({rows}))"""


def _spans_from_counts(cleaning: Cleaning, names: dict[str, str], year: str) -> str:
    """Counts do not say which months they are, so a part year is cover only when a death explains it."""
    a, b, managed = (f"TRY_CAST({cleaning.table.filled(names[count])} AS DOUBLE)" for count in _COUNTS)
    death = read_days(cleaning, "death_date", Outcome.UNKNOWN).sql if "death_date" in names else "CAST(NULL AS DATE)"
    end = f"CASE WHEN year({death}) = {year} THEN {death} ELSE make_date({year}, 12, 31) END"
    person = names["person_id"]
    return cleaning.select(
        {person: quoted(person), "_at": "_at", "start": f"make_date({year}, 1, 1)", "end": end},
        all_of([f"{a} >= month({end})", f"{b} >= month({end})", f"{managed} = 0"]),
    )


def _year_in(file_name: str) -> int | None:
    years = set(re.findall(r"(?<!\d)(?:19|20)\d\d(?!\d)", PurePosixPath(file_name).name))
    return int(years.pop()) if len(years) == 1 else None


def _year_column(table: Table, assembly: Assembly) -> str:
    names = names_in(table.types)
    year = f"TRY_CAST(TRY_CAST({quoted(names['year'])} AS DOUBLE) AS INTEGER)"
    for file, stated, at in assembly.reader.by_file(
        table.where(f"{table.filled(names['person_id'])} IS NOT NULL"), year
    ):
        if stated is None or not 1966 <= stated <= 2200:
            raise GerasError(f"{assembly.reader.locate(at, names['year'])}: not a year.\nWrite it with four digits.")
        if _year_in(file.name) not in (None, stated):
            column = file.headers[names["year"]]
            assembly.records.remarks.append(
                f"{file.name} has rows whose {column} is {stated}. Cover follows that column, not the name."
            )
    return year
