"""What a short form's answers mean: a table with a probability for each pattern, or for each total."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geras.models.items.learners import fitted
from geras.models.items.patterns import Patterns, Points, Whole
from geras.stats.agreement import matthews
from geras.stats.estimates import Floats

MOST_PATTERNS = 64  # What fits on a page. A form with more is read by its total.
PRIOR_PEOPLE = 5


@dataclass(frozen=True)
class Layout:
    """The rows of the table, for `size` items of `levels` answers each."""

    size: int
    levels: int

    @property
    def by_total(self) -> bool:
        return bool(self.levels**self.size > MOST_PATTERNS)

    @cached_property
    def strides(self) -> Whole:
        return (1 if self.by_total else self.levels) ** np.arange(self.size, dtype=np.int64)[::-1]

    @cached_property
    def rows(self) -> Points:
        if self.by_total:
            return np.arange(self.size * (self.levels - 1) + 1, dtype=np.uint8)[:, None]
        return np.array(list(product(range(self.levels), repeat=self.size)), np.uint8)

    def tally(self, x: Points, is_case: NDArray[np.bool_]) -> Patterns:
        people, cases = (np.bincount(x @ self.strides, w, len(self.rows)).astype(float) for w in (None, is_case))
        return Patterns(self.rows, people, cases)


@dataclass(frozen=True)
class LookUp:
    items: Whole
    layout: Layout
    chances: Floats
    threshold: float

    @classmethod
    def of(cls, x: Points, is_case: NDArray[np.bool_], items: Whole, levels: int) -> "LookUp":
        """A row's share of cases, drawn towards a logistic regression where few gave it. The cut has the best MCC."""
        tally = (layout := Layout(len(items), levels)).tally(x[:, items], is_case)
        expected = fitted("logistic", _seen(tally), 0)(layout.rows)
        chances = ((tally.cases + PRIOR_PEOPLE * expected) / (tally.people + PRIOR_PEOPLE)).round(6)
        return cls(items, layout, chances, best_cut(chances, tally))

    @classmethod
    def by_forest(cls, x: Points, is_case: NDArray[np.bool_], items: Whole, levels: int, seed: int) -> "LookUp":
        """The paper's."""
        tally = (layout := Layout(len(items), levels)).tally(x[:, items], is_case)
        return cls(items, layout, fitted("forest", _seen(tally), seed)(layout.rows).round(6), 0.5)

    def predict(self, x: Points) -> tuple[Floats, NDArray[np.bool_]]:
        chances = self.chances[x[:, self.items] @ self.layout.strides]
        return chances, chances > self.threshold


def _seen(tally: Patterns) -> Patterns:
    seen = tally.people > 0
    return Patterns(tally.x[seen], tally.people[seen], tally.cases[seen])


def best_cut(chances: Floats, data: Patterns) -> float:
    """The threshold with the best MCC, midway between two patterns' chances."""
    seen = np.unique(chances[data.people > 0])
    cuts = (seen[1:] + seen[:-1]) / 2 if len(seen) > 1 else np.ones(1)
    flagged = chances > cuts[:, None]
    return float(
        cuts[matthews(flagged @ data.cases, flagged @ data.people, data.cases.sum(), data.people.sum()).argmax()]
    )


def best_mcc(people: NDArray[Any], cases: NDArray[Any]) -> Floats:
    """Of flagging a table's rows from the highest share of cases down. The rows are the last axis."""
    order = np.argsort(-cases / np.maximum(people, 1), axis=-1)
    flagged, found = (np.take_along_axis(counts, order, -1).cumsum(axis=-1) for counts in (people, cases))
    return np.asarray(matthews(found, flagged, found[..., -1:], flagged[..., -1:]).max(axis=-1))
