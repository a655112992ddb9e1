"""The rules of time: windows, index dates, age and cover."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from statistics import median

from geras.errors import GerasError
from geras.records.engine import Engine
from geras.records.sql import all_of, any_of, days_from, is_in, literal
from geras.records.systems import DIAGNOSES
from geras.records.tables import Records

ALLOWED_GAP_DAYS = 31
MAX_WINDOW_DAYS = 36_525
NO_BEGINNING, NO_END = date(1800, 1, 1), date(9000, 1, 1)
ROWS_TO_BE_SURE = 1000  # Fewer events say little about where an extract begins and ends.
OLDEST = 120  # An age beyond this comes from a placeholder birth date.
_NEIGHBOURS = 30  # The days with records beside a gap, which show how far apart such days usually are.


@dataclass(frozen=True)
class Window:
    """A whole number of days that ends on the index date and includes it, or `lag` days before it."""

    days: int
    lag: int = 0


@dataclass(frozen=True)
class IndexDates:
    """Whom to score and as of when: everyone on one `day`, or the rows of a `table`.

    The table has `person_id` and `index_date`. Queries call it `i`.
    """

    description: str
    day: date | None = None
    table: str | None = None
    dated: bool = True  # Without dates, all of a person's rows are in every window.
    scores_the_dead: bool = False
    one_each: bool = True  # Whether no one has several index dates.

    @property
    def index_date(self) -> str:
        return "i.index_date" if self.table else f"CAST({literal(self.day)} AS DATE)"

    def join_to(self, alias: str) -> str:
        return f"JOIN {self.table} i ON i.person_id = {alias}.person_id" if self.table else ""

    @property
    def key_names(self) -> str:
        """What tells one result row from another."""
        return "person_id, index_date" if self.table else "person_id"

    def keys(self, alias: str) -> str:
        return f"{alias}.person_id" + (", i.index_date" if self.table else "")

    def same_row(self, left: str, right: str) -> str:
        same_day = f" AND {left}.index_date IS NOT DISTINCT FROM {right}.index_date" if self.table else ""
        return f"{left}.person_id = {right}.person_id{same_day}"

    def holds(self, window: Window, day: str) -> str:
        if not self.dated:
            return "TRUE"
        last = f"{self.index_date} - {literal(window.lag)}"
        return f"{day} BETWEEN {last} - {window.days - 1} AND {last}"

    def only(self, table: str) -> "IndexDates":
        """The same rules for some of the same people and dates."""
        return replace(self, day=None, table=table)


def default_index_dates(records: Records) -> IndexDates:
    if not records.dated:
        return IndexDates("with each person's rows as one window, since the data have no dates", dated=False)
    if records.dates_shifted:
        return at_last_diagnosis(records)
    if not records.days:
        raise GerasError(
            "The events have no rows with a code, so there is no last day. Export them again, or give --as-of."
        )
    day = last_day(records.days)
    return IndexDates(f"as of {day}, the last day of data", day)


def at_last_diagnosis(records: Records) -> IndexDates:
    """Each person's own day. Many die on the day of their last discharge, and they keep their score."""
    rows = [
        f"SELECT person_id, CASE WHEN {is_in('system', DIAGNOSES)} THEN date END AS day "
        f"FROM {records.relations['events']}",
        *(f"SELECT person_id, NULL FROM {relation}" for relation in beside_events(records)),
    ]
    with records.engine.step("Finding each person's last diagnosis"):
        table = records.engine.table_by_person(
            f"({' UNION ALL '.join(rows)})",
            lambda some: f"SELECT person_id, max(day) AS index_date FROM {some} GROUP BY person_id",
        )
    return IndexDates("as of each person's last diagnosis", table=table, scores_the_dead=True)


def beside_events(records: Records) -> list[str]:
    """The other relations that can name a person. Whoever is named anywhere keeps a row."""
    named = [records.relations.get("people"), records.relations.get("coverage"), records.set_aside]
    return [relation for relation in named if relation]


def last_day(days: Mapping[date, int]) -> date:
    """The last day of data, given the rows on each day, passing over stray late dates."""
    past = {day: rows for day, rows in days.items() if day <= date.today()}
    kept = past if 2 * sum(past.values()) >= sum(days.values()) else days
    return date.fromordinal(_end_of({day.toordinal(): rows for day, rows in kept.items()}))


def are_shifted(days: Mapping[date, int]) -> bool:
    """Most records lie in the future only where each person's dates were moved, as MIMIC's are."""
    today = date.today()
    return 2 * sum(rows for day, rows in days.items() if day > today) > sum(days.values())


def first_day(days: Mapping[date, int]) -> date:
    return date.fromordinal(-_end_of({-day.toordinal(): rows for day, rows in days.items()}))


def _end_of(days: Mapping[int, int]) -> int:
    total, ordered = sum(days.values()), sorted(days)
    last, later_rows = ordered[-1], 0
    for place in range(len(ordered) - 1, 0, -1):
        later_rows += days[ordered[place]]
        if later_rows > max(total / 100, 1 if total >= 20 else 0):
            break
        before = ordered[max(0, place - _NEIGHBOURS) : place]
        if ordered[place] - before[-1] > max(14, 10 * _usual_gap(before)):
            last = before[-1]
    return max((day for day in _in_use(days) if day <= last), default=last)


def gaps_in(days: Mapping[date, int]) -> list[tuple[date, date]]:
    """The first and last day of each empty stretch that chance cannot explain, as when a year's file is missing."""
    used, gaps = _in_use({day.toordinal(): rows for day, rows in days.items()}), []
    for place in range(1, len(used)):
        if (length := used[place] - used[place - 1] - 1) > ALLOWED_GAP_DAYS:
            before, after = used[max(0, place - _NEIGHBOURS) : place], used[place : place + _NEIGHBOURS]
            if len(before) == len(after) == _NEIGHBOURS and length > 20 * max(map(_usual_gap, (before, after))):
                gaps.append((date.fromordinal(before[-1] + 1), date.fromordinal(after[0] - 1)))
    return gaps


def _usual_gap(days: list[int]) -> float:
    return (days[-1] - days[0]) / max(1, len(days) - 1)


def _in_use(days: Mapping[int, int]) -> list[int]:
    """In order. Large data have so many mistyped dates that they leave no gap, but their days are nearly empty."""
    busy_day = median(sorted(days.values())[-max(1, len(days) // 10) :])
    return sorted(day for day, rows in days.items() if rows >= busy_day / 200)


@dataclass(frozen=True)
class Span:
    """The dates that an extract reaches. Cover often runs on beyond them, where claims would not be seen."""

    first: date
    last: date
    is_sure: bool = True
    gaps: Sequence[tuple[date, date]] = ()

    def misses(self, window: Window, index_date: str) -> str:
        start = f"{index_date} - {window.days - 1}"
        in_a_gap = (f"({start} >= {literal(first)} AND {index_date} <= {literal(last)})" for first, last in self.gaps)
        return any_of([f"{index_date} < {literal(self.first)}", f"{start} > {literal(self.last)}", *in_a_gap])

    def has_gap_inside(self, window: Window, index_date: str) -> str:
        allowed = timedelta(ALLOWED_GAP_DAYS)
        return any_of(
            f"({index_date} >= {literal(first + allowed)} AND {index_date} - {window.days - 1} <= "
            f"{literal(last - allowed)})"
            for first, last in self.gaps
        )

    def begins_inside(self, window: Window, index_date: str) -> str:
        return f"{index_date} - {window.days - 1} < {literal(self.first)} - {ALLOWED_GAP_DAYS}"

    def ends_inside(self, index_date: str) -> str:
        return f"{index_date} > {literal(self.last)} + {ALLOWED_GAP_DAYS}"


def span_of(records: Records) -> Span | None:
    is_sure = records.days.total() >= ROWS_TO_BE_SURE and not records.dates_shifted
    gaps = gaps_in(records.days) if is_sure else ()
    if records.reach:
        return Span(*records.reach, gaps=gaps)
    if not records.days or records.dates_shifted:
        return None
    return Span(first_day(records.days), last_day(records.days), is_sure, gaps)


def gaps_in_words(records: Records, since: date = date.min) -> list[str]:
    span = span_of(records)
    gaps = [gap for gap in span.gaps if max(span.first, since) < gap[1] and gap[0] < span.last] if span else []
    return [f"The events have a gap from {first} to {last}. Is a file missing?" for first, last in gaps]


def ages(people: str, day: str) -> dict[str, str]:
    """The SQL of `age` in completed years and of `exact_age`, given the alias of a people table.

    Someone born on 29 February gains a year on 1 March.
    """

    def digits(value: str) -> str:
        return f"(year({value}) * 10000 + month({value}) * 100 + day({value}))"

    birth, stated = f"{people}.birth_date", f"{people}.age"
    alive = f"{birth} <= {day} AND {birth} > {day} - {round((OLDEST + 1) * 365.25)}"
    return {
        "age": f"CASE WHEN {alive} THEN floor(({digits(day)} - {digits(birth)}) / 10000.0) ELSE floor({stated}) END",
        "exact_age": f"CASE WHEN {alive} THEN {days_from(birth, day)} / 365.25 ELSE {stated} END",
    }


def unbroken_cover(engine: Engine, coverage: str) -> str:
    """Spans of cover, merged across the gaps that are allowed."""
    return engine.table(
        f'SELECT person_id, start AS cover_start, "end" AS cover_end FROM ({merged(coverage, ALLOWED_GAP_DAYS)})'
    )


def merged(spans: str, gap_days: int) -> str:
    """The query of each person's spans from `start` to `end`, joined where no more than these days lie between."""
    order = 'PARTITION BY person_id ORDER BY start, "end" ROWS BETWEEN UNBOUNDED PRECEDING AND'
    return f"""
        WITH marked AS (
            SELECT person_id, start, "end",
                CASE WHEN start <= max("end") OVER ({order} 1 PRECEDING) + {gap_days + 1}
                    THEN 0 ELSE 1 END AS is_first
            FROM {spans}),
        numbered AS (
            SELECT person_id, start, "end",
                sum(is_first) OVER (PARTITION BY person_id ORDER BY start) AS span
            FROM marked)
        SELECT person_id, min(start) AS start, max("end") AS "end" FROM numbered GROUP BY person_id, span"""


def is_current_cover(index_date: str) -> str:
    """Picks the one unbroken span, if any, that can cover a window ending on the index date."""
    return f"cover_start <= {index_date} AND cover_end >= {index_date} - {ALLOWED_GAP_DAYS}"


def is_covered(window: Window, index_date: str) -> str:
    """Whether the current span leaves no more than the allowed gap at the window's start."""
    first = f"{index_date} - {window.days - 1}"
    return all_of(["cover_start IS NOT NULL", f"cover_start <= {first} + {ALLOWED_GAP_DAYS}", f"cover_end >= {first}"])
