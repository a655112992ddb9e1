"""Everything that any score needs to know about each person on each index date, gathered in one query.

An instrument asks its questions here and gets back SQL over the columns of `Facts.query()`.
"""

from collections.abc import Collection, Iterable
from datetime import date
from functools import cached_property, partial

from geras.instruments.confirmation import confirmed_codes
from geras.instruments.definition import Confirmation
from geras.instruments.patterns import CodeIndex, CodeLists, Codes
from geras.instruments.signals import Scope, Signals
from geras.records.sql import among, select_list
from geras.records.systems import CARE_CODES
from geras.records.tables import SETTINGS, UNREADABLE, Records
from geras.records.windows import IndexDates, Span, Window, ages, is_current_cover, span_of, unbroken_cover


class Facts:
    """Besides the answers, the columns are `person_id`, `index_date`, `age` (completed years), `exact_age`,
    `sex`, `race`, `death_date`, `is_known`, and where there is a coverage table, `cover_start` and `cover_end`.
    """

    def __init__(self, records: Records, index_dates: IndexDates) -> None:
        self.records, self.index_dates = records, index_dates
        self.span = span_of(records)
        self.events = Signals(CodeIndex(records.codes), records.settings, "word")
        self._aside = Signals(CodeIndex(self._codes_set_aside()), {*SETTINGS, None}, "aside")
        self._confirmations: dict[tuple[Codes, Scope, int, int], tuple[str, Confirmation]] = {}

    def _codes_set_aside(self) -> dict[str, list[str]]:
        if not self.records.set_aside:
            return {}
        found = f"SELECT DISTINCT system, code FROM {self.records.set_aside} WHERE code IS NOT NULL"
        return dict(self.records.engine.rows(f"SELECT system, list(code) FROM ({found}) GROUP BY system"))

    def lack(self, column: str, values: Collection[str | None], window: Window) -> str:
        """Whether the data have no event of these systems or settings, or only before the window or only after it."""
        held: Collection[str | None] = self.records.codes.keys() if column == "system" else self.records.settings
        if not any(value in values for value in held):
            return "TRUE"
        if all(value in values for value in held) or not (self.span and self.span.is_sure):
            return "FALSE"
        days = [day for value in values for day in self._ends.get((column, value), ())]
        return Span(min(days), max(days)).misses(window, "index_date") if days else "FALSE"

    @cached_property
    def _ends(self) -> dict[tuple[str, str | None], list[date]]:
        """Days that include the first and last of each system, and of each setting's diagnoses and procedures."""
        ends: dict[tuple[str, str | None], list[date]] = {}
        query = f"SELECT system, setting, min(date), max(date) FROM {self.records.relations['events']} GROUP BY 1, 2"
        for system, setting, *days in self.records.engine.rows(query):
            for key in [("system", system), *[("setting", setting)] * (system in CARE_CODES)]:
                ends.setdefault(key, []).extend(filter(None, days))
        return ends

    def has_set_aside(self, lists: Iterable[CodeLists], window: Window, settings: Iterable[str] | None) -> str:
        """Whether a row that could not be used might have been one of these codes in the window."""
        codes = self._aside.index.of_systems([UNREADABLE]).union(*map(self._aside.index.matching, lists))
        return self._aside.any(codes, self._aside.scope(window, None if settings is None else [*settings, None]))

    def confirmed(self, codes: Codes, scope: Scope, rule: Confirmation) -> tuple[str, str]:
        """Whether one of the codes is confirmed; and whether that is so only if a stay of unknown length was long."""
        if not codes or not scope.settings:
            return "FALSE", "FALSE"
        key = (codes, scope, rule.recurs_after_days, rule.stay_days)
        name, _ = self._confirmations.setdefault(key, (f"rule{len(self._confirmations)}", rule))
        has_long_stay_codes = bool(codes & self.events.index.matching(rule.long_stay_codes))
        return f"{name} > 0", f"{name} = 1" if has_long_stay_codes else "FALSE"

    def query(self) -> str:
        records, dates, engine = self.records, self.index_dates, self.records.engine
        source = records.relations["events"]
        with engine.step("Matching the events"):
            events = engine.table_by_person(source, lambda rows: self.events.query(engine, rows, dates)) + " e"
        roster = self._roster()
        if dates.table:
            rows = f"{dates.table} i LEFT JOIN {events} ON {dates.same_row('i', 'e')}"
            rows += f" LEFT JOIN {roster} p ON p.person_id = i.person_id"
            person, is_known = "i.person_id", "e.person_id IS NOT NULL OR p.person_id IS NOT NULL"
        elif records.relations.keys() & {"people", "coverage"} or records.set_aside:
            rows = f"{events} FULL JOIN {roster} p ON p.person_id = e.person_id"
            person, is_known = "coalesce(e.person_id, p.person_id)", "TRUE"
        else:
            rows, person, is_known = f"{events} LEFT JOIN {roster} p ON FALSE", "e.person_id", "TRUE"

        def same_row(alias: str) -> str:
            return dates.same_row("i", alias) if dates.table else f"{alias}.person_id = {person}"

        day = dates.index_date
        columns = {
            "person_id": person,
            "index_date": day,
            "is_known": is_known,
            **ages("p", day),
            **{column: f"p.{column}" for column in ("sex", "race", "death_date")},
            **{word: f"coalesce(e.{word}, 0)" for word in self.events.columns},
        }
        if self._aside.columns and records.set_aside:
            # A row without a date could lie anywhere.
            aside = self._aside.query(engine, records.set_aside, dates, day=f"coalesce(e.date, {day})")
            rows += f" LEFT JOIN ({aside}) a ON {same_row('a')}"
            columns |= {word: f"coalesce(a.{word}, 0)" for word in self._aside.columns}
        for (codes, scope, _, _), (name, rule) in self._confirmations.items():
            with engine.step("Confirming diagnoses"):
                table = engine.table_by_person(source, partial(self._sureness, codes, scope, rule))
            rows += f" LEFT JOIN {table} ON {same_row(table)}"
            columns[name] = f"coalesce({table}.sureness, 0)"
        if self.has_cover:
            cover = unbroken_cover(engine, records.relations["coverage"])
            rows += f" LEFT JOIN {cover} c ON c.person_id = {person} AND {is_current_cover(day)}"
            columns |= {"cover_start": "c.cover_start", "cover_end": "c.cover_end"}
        return f"SELECT {select_list(columns)} FROM {rows}"

    def _sureness(self, codes: Codes, scope: Scope, rule: Confirmation, events: str) -> str:
        """2 for someone with a confirmed code, or 1 if that rests on a stay of unknown length."""
        by_code = confirmed_codes(self.records.engine, events, self.events, self.index_dates, codes, scope, rule)
        keys = self.index_dates.key_names
        sureness = "max(CASE WHEN stay_unknown THEN 1 ELSE 2 END) AS sureness"
        return f"SELECT {keys}, {sureness} FROM ({by_code}) WHERE confirmed GROUP BY {keys}"

    @property
    def has_cover(self) -> bool:
        return "coverage" in self.records.relations and self.index_dates.dated

    def _roster(self) -> str:
        """Everyone named outside the events, once, with what the people table says of them."""
        records = self.records
        nobody = {"birth_date": "DATE", "age": "DOUBLE", "sex": "VARCHAR", "race": "VARCHAR", "death_date": "DATE"}
        blanks = select_list({column: f"CAST(NULL AS {kind})" for column, kind in nobody.items()})
        people = records.relations.get("people")
        parts = [f"SELECT person_id, {', '.join(nobody)} FROM {people}"] if people else []
        if others := [relation for relation in (records.relations.get("coverage"), records.set_aside) if relation]:
            named = " UNION ALL ".join(f"SELECT person_id FROM {relation}" for relation in others)
            unlisted = f" WHERE NOT {among(people)}" if people else ""
            parts.append(f"SELECT person_id, {blanks} FROM ({named}){unlisted} GROUP BY person_id")
        empty = f"SELECT CAST(NULL AS {records.id_type}) AS person_id, {blanks} WHERE FALSE"
        return f"({' UNION ALL '.join(parts) or empty})"
