"""A source table on its way to being clean, with an account of every row that cannot be used.

Text is read in Python, one distinct value at a time, and the answers are joined back. A column that is
already clean costs one look at its distinct values and is then used as it lies.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, NoReturn

from geras.errors import GerasError, counted
from geras.records.sql import all_of, any_of, first_that_holds, is_in, literal, select_list
from geras.records.tables import Problem
from geras.sources.files.reader import Reader
from geras.sources.files.table import Table
from geras.sources.mapping import Mapping

MAX_DISTINCT = 2_000_000
MAX_UNUSABLE = 0.01
FOLDED_CODE = "folded_code"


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

    def look_up(self, keys: dict[str, list[Any]], **answers: tuple[str, Sequence[str | int | None]]) -> list[str]:
        """Join answers to the rows by the keys, given as expressions with their values. Returns their SQL."""
        name = self.engine.new_name("_lookup")
        columns = {
            f"{name}_{place}": ("BIGINT" if values and isinstance(values[0], int) else "VARCHAR", values)
            for place, values in enumerate(keys.values())
        }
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
        return self.engine.any(f"{self.rows} WHERE {condition}")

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
        person = next(filter(None, map(self.mapping.columns.get, ("person_id", "note_id", *self.mapping.columns))))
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
        lines.append(f"geras stops when more than {MAX_UNUSABLE:.0%} of rows are unusable. Here {total:,} were read.")
    return GerasError("\n".join(lines))
