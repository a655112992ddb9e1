"""From claims to the things that happened: first diagnoses, hospital stays, fractures and nursing-home entries.

Each function gives a query of `person_id` and `date`.
"""

from collections.abc import Sequence
from pathlib import Path

from geras.instruments.definition import code_lists
from geras.instruments.patterns import CodeIndex, CodeLists
from geras.instruments.signals import join_codes
from geras.records.sql import is_in, literal
from geras.records.systems import ANY_DIAGNOSES
from geras.records.tables import Records
from geras.records.windows import merged
from geras.settings import Section, read_toml

FRACTURE_CLEAR_DAYS = 365
NURSING_CLEAR_DAYS = 90
_CONDITIONS = Path(__file__).with_name("conditions.toml")


def heart_failure() -> CodeLists:
    return code_lists(_section("heart_failure"))


def _section(name: str) -> Section:
    return Section(read_toml(_CONDITIONS), _CONDITIONS.name).section(name)


def events_with(records: Records, lists: Sequence[CodeLists]) -> str:
    """The events with one of these codes, and the number of its `list`."""
    index, events = CodeIndex(records.codes), records.relations["events"]
    found = sorted((place, number) for number, codes in enumerate(lists) for place in index.matching(codes))
    if not found:
        return f"SELECT *, 0 AS list FROM {events} WHERE FALSE"
    places, numbers = map(list, zip(*found, strict=True))
    return f"SELECT e.*, m.list FROM {events} e {join_codes(records.engine, index, places, {'list': numbers})}"


def first_diagnoses(records: Records, codes: CodeLists) -> str:
    return f"SELECT person_id, min(date) AS date FROM ({events_with(records, [codes])}) GROUP BY person_id"


def admissions(records: Records, having: CodeLists | None = None) -> str:
    """The first day of each hospital stay, or of each with one of these codes.

    Claims that overlap, or that begin the day after another ends, are one stay: a transfer, or a bill in parts.
    """
    claims = f"""(
        SELECT person_id, least(min(date), coalesce(min(admitted), min(date))) AS start, max(date) AS "end"
        FROM {records.relations["events"]} WHERE setting = 'inpatient' AND {is_in("system", ANY_DIAGNOSES)}
        GROUP BY person_id, admitted, CASE WHEN admitted IS NULL THEN stay_id END,
            CASE WHEN admitted IS NULL AND stay_id IS NULL THEN date END)"""
    stays = f"SELECT person_id, start AS date FROM ({merged(claims, 0)}) s"
    if having is None:
        return stays
    during = 'e.person_id = s.person_id AND e.date BETWEEN s.start AND s."end"'
    return f"{stays} SEMI JOIN ({events_with(records, [having])} WHERE setting = 'inpatient') e ON {during}"


def fractures(records: Records) -> str:
    """A claim is a new fracture if that part of the body had none in the year before. Several on a day are one."""
    sites = _section("fracture")
    claims = events_with(records, [code_lists(sites.section(name)) for name in sites.content])
    return _after_a_gap(f"SELECT DISTINCT person_id, list, date FROM ({claims})", FRACTURE_CLEAR_DAYS)


def nursing_claims(records: Records) -> str:
    """Both ends of each claim from a nursing facility."""
    claims = f"{records.relations['events']} WHERE setting = 'nursing'"
    return f"SELECT person_id, date FROM {claims} UNION SELECT person_id, coalesce(admitted, date) FROM {claims}"


def in_care(records: Records, setting: str) -> str:
    """The days of care in a hospice or a nursing home, by a claim's setting or by its codes."""
    coded = events_with(records, [code_lists(_section("care").section(setting))])
    stated = f"SELECT person_id, date FROM {records.relations['events']} WHERE setting = {literal(setting)}"
    return f"{stated} UNION ALL SELECT person_id, date FROM ({coded})"


def _after_a_gap(claims: str, days: int) -> str:
    before = "lag(date) OVER (PARTITION BY person_id, list ORDER BY date)"
    return (
        f"SELECT DISTINCT person_id, date FROM (SELECT *, {before} AS earlier FROM ({claims})) "
        f"WHERE earlier IS NULL OR date > earlier + {days}"
    )
