"""Tables whose cells wait on the ledger, and figures that are drawn from those tables alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import pandas as pd

from geras.release.ledger import Guarded, Ledger
from geras.report.exportable import Rows
from geras.report.findings import Figure, Table

HIDDEN = "hidden"
TOTAL, MAIN, DETAIL = 1000.0, 10.0, 1.0  # What it is worth to show a count.
T = TypeVar("T")


@dataclass(frozen=True)
class Draft(Rows):
    figures: Callable[[pd.DataFrame], Sequence[Figure]] = lambda frame: ()

    def parts(self, ledger: Ledger) -> list[str | Table | Figure]:
        """Only what is shown, to no more decimals than it is shown with."""
        styles = dict.fromkeys(filter(None, [self.group]), "")
        for column, _, style in (how.partition(":") for how in self.shown.values()):
            bounds = [f"{column}_{end}" for end in ("low", "high") if any(f"{column}_{end}" in r for r in self.rows)]
            styles |= dict.fromkeys([column, *bounds], style)
        cells = [[_settled(row.get(column), style, ledger) for column, style in styles.items()] for row in self.rows]
        frame = pd.DataFrame(cells, columns=list(styles), dtype=object)
        numbers = frame.assign(**{c: pd.to_numeric(frame[c], errors="coerce") for c, style in styles.items() if style})
        if (frame == HIDDEN).any(axis=None) and numbers.select_dtypes("number").isna().all(axis=None):
            return [f"{self.title}: withheld, since every figure rests on too few people."]
        table = Table(self.name, self.title, frame, self.shown, self.note, self.group, self.folded)
        return [*self.figures(numbers), table]


def _settled(cell: Any, style: str, ledger: Ledger) -> Any:
    if isinstance(cell, Guarded):
        if not ledger.shows(cell):
            return HIDDEN
        cell = cell.value
    if not style or isinstance(cell, str) or pd.isna(cell):
        return None if pd.isna(cell) else cell
    return round(cell) if style == "count" else round(float(cell), 3 if style in ("percent", "p") else int(style))


def kept_apart(candidates: Sequence[T], fits: Callable[[list[T]], bool]) -> list[T]:
    """Each of the edges, from the first, that still fits beside those already taken."""
    taken: list[T] = []
    for edge in dict.fromkeys(candidates):
        if fits(more := sorted([*taken, edge])):  # type: ignore[type-var]
            taken = more
    return taken


def has_no_small_cell(ledger: Ledger, people: "pd.Series[int]", *factors: Any) -> bool:
    sizes = people.groupby([pd.Series(factor, people.index) for factor in factors]).nunique()
    return bool((sizes >= ledger.floor).all())
