"""Distinct patterns of answers, with the number of people who gave each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geras.stats.estimates import Floats

Points = NDArray[np.uint8]  # People or patterns by items, each counted from its least.
Whole = NDArray[np.int64]


def distinct(x: Points) -> tuple[Points, Whole]:
    """The patterns, and each row's place among them."""
    base = int(x.max(initial=1)) + 1
    if base ** x.shape[1] < 2**63:
        keys = x @ base ** np.arange(x.shape[1], dtype=np.int64)
    else:
        keys = np.ascontiguousarray(x).view(f"V{x.shape[1]}")[:, 0]
    _, first, places = np.unique(keys, return_index=True, return_inverse=True)
    return np.ascontiguousarray(x[first]), places


@dataclass(frozen=True)
class Patterns:
    x: Points
    people: Floats
    cases: Floats

    @classmethod
    def of(cls, x: Points, cases: NDArray[Any], people: Floats | None = None) -> "Patterns":
        x, places = distinct(x)
        return cls(x, np.bincount(places, people).astype(float), np.bincount(places, cases).astype(float))

    def on(self, items: Sequence[int] | Whole) -> "Patterns":
        return Patterns.of(self.x[:, items], self.cases, self.people)

    def by_class(self) -> tuple[Points, NDArray[np.bool_], Floats]:
        """Rows, labels and weights. A pattern that both classes gave has two rows."""
        weights = np.concatenate([self.people - self.cases, self.cases])
        kept = np.flatnonzero(weights)
        return self.x[kept % len(self.x)], kept >= len(self.x), weights[kept]
