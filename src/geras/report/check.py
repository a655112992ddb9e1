"""What was recognised, read and set aside, and why. It names no person."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from geras.errors import counted
from geras.records import catalogue
from geras.records.sql import is_in
from geras.records.systems import has_shape
from geras.records.tables import FileRead, Problem, Records
from geras.records.windows import beside_events, gaps_in_words, last_day
from geras.report.text import aligned

_SHOWN = 10


@dataclass(frozen=True)
class SystemCount:
    system: str
    events: int
    codes: int
    people: int
    first: date | None
    last: date | None


@dataclass(frozen=True, repr=False)
class Check:
    """The account of a source. Print it, or read its fields."""

    layout: str
    read: list[FileRead]
    not_read: dict[str, str]
    unread_columns: dict[str, list[str]]
    people: dict[str, int]  # "in all", and those who lack or have something.
    rows: dict[str, int]  # Usable, by table.
    systems: list[SystemCount]
    settings: dict[str, int]
    last_day: date | None
    time: str
    unknown_codes: list[tuple[str, str, int]]  # System, code and events, the commonest first.
    problems: list[Problem]
    remarks: list[str]

    def __repr__(self) -> str:
        unknown = [(system, code, counted(events, "event")) for system, code, events in self.unknown_codes]
        systems = [(s.system, s.events, s.codes, s.people, s.first or "", s.last or "") for s in self.systems]
        sections: dict[str, Sequence[str]] = {
            f"Layout: {self.layout}": aligned((f.name, f.table, f.rows, "rows") for f in self.read),
            "Not read": _first_few(aligned(self.not_read.items()), 2 * _SHOWN),
            "Columns not read": _first_few(aligned((f, ", ".join(c)) for f, c in self.unread_columns.items()), _SHOWN),
            "People": aligned((number, who) for who, number in self.people.items()),
            "Usable rows": aligned((rows, table) for table, rows in self.rows.items()),
            "Dates": aligned([[self.time]] if self.time else []),
            "Code systems": aligned(
                [("system", "events", "codes", "people", "first", "last"), *systems] if systems else []
            ),
            "Settings": aligned((events, setting) for setting, events in self.settings.items()),
            f"Unknown codes: {len(unknown):,}": [
                f"  Not in {catalogue.EDITIONS}. They are kept, and count where a list matches.",
                *_first_few(aligned(unknown), _SHOWN),
            ]
            if unknown
            else ["  None."],
            "Rows set aside or changed": [
                line
                for p in self.problems
                for line in (f"  {counted(p.rows, 'row')} {p.outcome}: {p.reason}", f"    first at {p.first}")
            ]
            or ["  None."],
            "Remarks": aligned([remark] for remark in self.remarks),
        }
        return "\n\n".join("\n".join([title, *lines]) for title, lines in sections.items() if lines)


def _first_few(lines: list[str], most: int) -> list[str]:
    return lines if len(lines) <= most else [*lines[:most], f"  and {len(lines) - most:,} more"]


def check(records: Records) -> Check:
    engine, events = records.engine, records.relations.get("events")
    systems, settings, unknown = [], {}, []
    with engine.step("Counting"):
        if events:
            found = engine.rows(
                "SELECT system, count(*), count(DISTINCT code), count(DISTINCT person_id), min(date), max(date) "
                f"FROM {events} GROUP BY 1 ORDER BY 2 DESC, 1"
            )
            systems = [SystemCount(*row) for row in found]
            settings = dict(
                engine.rows(
                    f"SELECT coalesce(setting, 'not stated'), count(*) FROM {events} GROUP BY 1 ORDER BY 2 DESC, 1"
                )
            )
            unknown = _unknown_codes(records, events)
        people = _people(records)
        rows = {table: engine.count(relation) for table, relation in records.relations.items()}
    last = last_day(records.days) if records.days and not records.dates_shifted else None
    return Check(
        records.layout, records.read, records.not_read, records.unread_columns, people, rows, systems, settings, last,
        _time(records, last), unknown, records.problems, [*records.remarks, *gaps_in_words(records)],
    )  # fmt: skip


def _time(records: Records, last: date | None) -> str:
    if not records.dated:
        return "There are none, so all of a person's rows are one window."
    if not records.days:
        return ""
    if not last:
        return "They are shifted per person, so each person is scored at their last diagnosis."
    stray = sum(rows for day, rows in records.days.items() if day > last)
    later = f" {counted(stray, 'stray record')} later than that, up to {max(records.days)}." if stray else ""
    return f"From {min(records.days)} to {last}, which is the default index date.{later}"


def _people(records: Records) -> dict[str, int]:
    engine, relations = records.engine, records.relations
    named = " UNION ALL ".join(
        f"SELECT person_id FROM {relation}"
        for relation in (*beside_events(records), relations.get("events"), relations.get("notes"))
        if relation
    )
    everyone = engine.table(f"SELECT DISTINCT person_id FROM ({named}) WHERE person_id IS NOT NULL")
    counts = {"in all": engine.count(everyone)}
    for table, words in (
        ("events", "with no events"),
        ("people", "not in the people table"),
        ("coverage", "never covered"),
    ):
        if table in relations:
            counts[words] = engine.count(
                f"{everyone} ANTI JOIN (SELECT DISTINCT person_id FROM {relations[table]}) USING (person_id)"
            )
    if "people" in relations:
        for words, condition in (
            ("of unknown age", "birth_date IS NULL AND age IS NULL"),
            ("of unknown sex", "sex IS NULL"),
            ("of unknown race", "race IS NULL"),
            ("with a date of death", "death_date IS NOT NULL"),
        ):
            counts[words] = engine.count(f"{relations['people']} WHERE {condition}")
    return {words: number for words, number in counts.items() if number or words == "in all"}


def _unknown_codes(records: Records, events: str) -> list[tuple[str, str, int]]:
    found = records.engine.rows(
        f"SELECT system, code, count(*) FROM {events} WHERE {is_in('system', catalogue.SYSTEMS)} "
        "GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2"
    )
    # What does not look like any code could be a name that slipped a column.
    return [
        (system, code if any(has_shape(s, code) for s in catalogue.SYSTEMS) else "(not a code)", rows)
        for system, code, rows in found
        if not catalogue.is_known(system, code)
    ]
