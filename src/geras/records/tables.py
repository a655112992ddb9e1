"""The four tables that every source becomes, with an account of how they were read."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Self

from geras.errors import GerasError, not_one_of
from geras.records.engine import Engine

if TYPE_CHECKING:
    import pandas as pd

SETTINGS = ("inpatient", "outpatient", "nursing", "home", "hospice", "equipment")
SEXES = ("female", "male")
RACES = ("white", "black", "asian", "native_american", "pacific_islander", "hispanic", "other")

# Each table's columns after `person_id`, which like a note's `note_id` is text or a whole number as given.
COLUMNS = {
    "people": {
        "birth_date": "DATE",
        "age": "DOUBLE",  # In years, for data with no dates.
        "sex": "VARCHAR",
        "race": "VARCHAR",
        "ethnicity": "VARCHAR",
        "death_date": "DATE",
        "site": "VARCHAR",
    },
    "events": {
        "date": "DATE",
        "system": "VARCHAR",
        "code": "VARCHAR",
        "setting": "VARCHAR",
        "stay_id": "VARCHAR",
        "admitted": "DATE",
        "position": "INTEGER",
        "specialty": "VARCHAR",
        "value": "DOUBLE",
        "unit": "VARCHAR",
        "low": "DOUBLE",
        "high": "DOUBLE",
        "group": "VARCHAR",
    },
    "notes": {"date": "DATE", "type": "VARCHAR", "text": "VARCHAR"},
    "coverage": {"start": "DATE", "end": "DATE"},
}
SET_ASIDE_COLUMNS = {"date": "DATE", "system": "VARCHAR", "code": "VARCHAR", "setting": "VARCHAR"}
# In `Records.set_aside`, the system and code of a row that could have held any diagnosis.
UNREADABLE = "?"
REAL_YEARS = range(1901, 3000)  # Databases write their first or last day where there is none.


@dataclass(frozen=True)
class FileRead:
    name: str
    table: str
    rows: int


@dataclass(frozen=True)
class Problem:
    """Rows of one file that share a fault."""

    reason: str
    outcome: str
    rows: int
    first: str  # The file, row and column of the first.
    is_a_loss: bool = False  # Whether something that was recorded could not be used.


@dataclass(repr=False)
class Records:
    """A source, read and checked. `geras.load` makes one, and every other call accepts it.

    `relations` names each table that the source has, in the engine. `set_aside` names the rows that could
    not be used, with `person_id` and whichever of `SET_ASIDE_COLUMNS` could be read.
    """

    engine: Engine
    locate: Callable[[int], str]  # The file and row of a note's `_at`.
    layout: str = ""
    relations: dict[str, str] = field(default_factory=dict)
    set_aside: str | None = None
    id_type: str = "VARCHAR"
    codes: dict[str, set[str]] = field(default_factory=dict)  # By system.
    settings: set[str | None] = field(default_factory=set)  # Of diagnoses and procedures; None where unstated.
    days: Counter[date] = field(default_factory=Counter)  # Events per day.
    dated: bool = True
    dates_shifted: bool = False  # Per person, so that no one day suits everyone.
    cover_means: str = ""
    cover_is_inferred: bool = False  # From each person's own visits, so that it begins with their first.
    reach: tuple[date, date] | None = None  # The first and last day of complete records, where a study fixes them.
    paths: list[Path] = field(default_factory=list)
    unneeded: set[Path] = field(default_factory=set)  # Those of the paths whose rows this job did not read.
    is_all_in_paths: bool = True  # Not so for a database, or for files whose names are not to be recorded.
    copies: list[Path] = field(default_factory=list)  # Converted from slow formats.
    read: list[FileRead] = field(default_factory=list)
    not_read: dict[str, str] = field(default_factory=dict)  # File, and why.
    unread_columns: dict[str, list[str]] = field(default_factory=dict)  # By file.
    problems: list[Problem] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    def has_rows(self, table: str) -> bool:
        return table in self.relations and self.engine.any(self.relations[table])

    def to_pandas(self, table: str) -> "pd.DataFrame":
        """`people`, `events`, `notes` or `coverage`, as geras understood it."""
        if table not in self.relations:
            raise GerasError(not_one_of("a table of these records", table, self.relations))
        return self.engine.pandas(f"SELECT {self.engine.columns(self.relations[table])} FROM {self.relations[table]}")

    def close(self) -> None:
        """Remove the working copies now, rather than when Python exits."""
        self.engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<geras.Records, {self.layout} layout: {', '.join(self.relations)}>"
