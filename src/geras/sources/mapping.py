"""How a source table's columns and values correspond to one of the four tables."""

from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any


@dataclass(frozen=True)
class Slot:
    """A column of codes. A wide table has several."""

    column: str
    version: str | None = None  # The column that flags ICD-9 or ICD-10.
    position: int | None = None


@dataclass(frozen=True)
class Mapping:
    columns: dict[str, str]  # Our column, and the source's.
    constants: dict[str, str] = field(default_factory=dict)  # Our column, and its value in every row.
    values: dict[str, dict[str, str]] = field(default_factory=dict)  # Our column, and the source's own codes.
    date_format: str | None = None
    leave_out: dict[str, str] = field(default_factory=dict)  # Why, and an SQL condition.

    # For events.
    codes: tuple[Slot, ...] = ()
    kind: str = "diagnosis"  # What a code of no stated system is, or what a version flag is a version of.
    change_over: date | None = None  # The first day of ICD-10, for rows with no flag.
    codes_optional: bool = False  # Rows without a code are normal here, and their people are named elsewhere.
    undated_reason: str | None = None  # Why the layout has rows without a date, where that is no fault.
    marks_last_day: bool = True

    # For people.
    recency: str | None = None  # SQL text by which the latest of a person's rows wins, instead of conflicting.
    carried: tuple[str, ...] = ()  # The user's own columns.


@dataclass(frozen=True)
class LookBack:
    """A job uses only so many `days` of a table, up to each index date."""

    table: str
    days: int
    as_of: Any = None  # A day, or a table of index dates. By default, the last day of data.


@dataclass(frozen=True)
class Needs:
    """The tables and columns that a job uses. Others are not read, so they cannot slow it or stop it."""

    tables: frozenset[str]
    columns: frozenset[str]
    drugs_and_tests: bool = False  # Where a layout keeps them in files of their own.
    own_columns: bool = False  # Those of the people that geras has no use for.
    look_back: LookBack | None = None

    def plus(self, *columns: str, notes: bool = False, drugs_and_tests: bool = False) -> "Needs":
        more = Needs.of_notes(set()) if notes else self
        tables, named = self.tables | more.tables, self.columns | more.columns | set(columns)
        return replace(self, tables=tables, columns=named, drugs_and_tests=self.drugs_and_tests or drugs_and_tests)

    @classmethod
    def of_scores(cls, optional: set[str]) -> "Needs":
        always = {"person_id", "date", "system", "version", "code", "death_date", "start", "end"}
        return cls(frozenset({"events", "people", "coverage"}), frozenset(always | optional))

    @classmethod
    def of_notes(cls, optional: set[str]) -> "Needs":
        return cls(frozenset({"notes"}), frozenset({"note_id", "text", *optional}))
