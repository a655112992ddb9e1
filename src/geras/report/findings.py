"""What a study hands to its report: words, tables of plain numbers, and figures yet to be drawn."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

if TYPE_CHECKING:
    from geras.report.exportable import Exportable

Row = Mapping[Any, Any]
Headline = tuple[str, str, str]  # A figure, its interval, and what it is.
NOTHING = "\u2013"


@dataclass(frozen=True)
class Table:
    """`frame` is what is saved. `shown` gives each heading of the page a function of the row, or a column.

    A column is written `name`, or `name:style` with a style of `cell`.
    """

    name: str
    title: str
    frame: pd.DataFrame
    shown: Mapping[str, str | Callable[[Row], str]]
    note: str = ""
    group: str = ""  # A column whose values head runs of rows.
    folded: bool = False

    def is_text(self, heading: str) -> bool:
        return isinstance(how := self.shown[heading], str) and ":" not in how

    def rows(self) -> Iterator[tuple[str, list[str]]]:
        """Each row's group, and its cells."""
        for row in self.frame.to_dict("records"):
            cells = [how(row) if callable(how) else cell(row, *how.split(":")) for how in self.shown.values()]
            yield row.get(self.group, ""), cells


@dataclass(frozen=True)
class Figure:
    name: str
    title: str
    draw: Callable[[Any], None]  # Is given an empty Matplotlib figure.
    note: str = ""
    inches: tuple[float, float] = (4.6, 4.0)


@dataclass(frozen=True)
class Section:
    title: str
    parts: Sequence[str | Table | Figure]


@dataclass(frozen=True)
class Report:
    title: str
    finding: Sequence[str]  # In plain words, the main one first.
    headlines: Sequence[Headline]
    cautions: Sequence[str]
    sections: Sequence[Section]
    methods: Sequence[str]

    def parts(self, kind: type[Any]) -> list[Any]:
        return [part for section in self.sections for part in section.parts if isinstance(part, kind)]


@dataclass(frozen=True)
class Findings(Report):
    exportable: "Exportable"
    results: Mapping[str, Any]
    scores: pd.DataFrame
    excluded: pd.DataFrame
    save: Callable[[Path], object] = field(default=lambda folder: None)  # Writes the model, and any pages of its own.


def cell(row: Row, column: str, style: str = "") -> str:
    """A value with its interval if it has one, or else the problem that took its place.

    The styles are `count`, `percent`, `p`, a number of decimals, and that number after a plus for a signed value.
    """
    if pd.isna(value := row.get(column, math.nan)):
        problem = row.get(f"{column}_problem")
        return problem if isinstance(problem, str) else NOTHING
    if not style or isinstance(value, str):
        return str(value)
    bounds = f" ({interval(row, column, style)})" if pd.notna(row.get(f"{column}_low")) else ""
    return styled(value, style) + bounds


def interval(row: Row, column: str, style: str) -> str:
    return " to ".join(styled(row[f"{column}_{end}"], style) for end in ("low", "high"))


def headline(row: Row, column: str, style: str, meaning: str) -> list[Headline]:
    """One for an estimate, or none where there is no number."""
    value = row[column]
    return (
        []
        if isinstance(value, str) or pd.isna(value)
        else [(styled(value, style), interval(row, column, style), meaning)]
    )


def styled(value: float, style: str) -> str:
    if style == "count":
        return f"{round(value):,}"
    if style == "percent":
        return f"{value:.1%}"
    if style == "p":
        return "<0.001" if value < 0.001 else f"{value:.3f}"
    sign = "+" * style.startswith("+")
    return (f"{value:{sign}z,.{int(style)}f}" if math.isfinite(value) else "\u221e").replace("-", "\u2212")


def as_plain(value: Any) -> Any:
    """What JSON can hold of a value that it does not know."""
    return None if value is pd.NA else value.item() if hasattr(value, "item") else str(value)


def in_a_list(items: Sequence[str], last: str = "and") -> str:
    return f"{', '.join(items[:-1])} {last} {items[-1]}" if len(items) > 1 else "".join(items)


def period(days: int) -> str:
    years = round(days / 365.25)
    if years and abs(days - years * 365.25) <= 1.5:
        return "one year" if years == 1 else f"{years} years"
    return f"{days:,} days"


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]
