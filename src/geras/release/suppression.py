"""Which counts to hide, so that no small one can be worked out from the rest.

For each small count an integer program finds other numbers that satisfy every sum and differ only in hidden counts.
Since those would have given the very same tables, a reader cannot tell which is true (Cox, JASA 1980;75:377-85).
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

_FREE = 1e-4  # The cost of changing a count that is not shown.


@dataclass(frozen=True)
class Count:
    number: int
    rows: int
    people: int


Sum = tuple[Count, tuple[Count, ...]]  # A total, and its parts.


def to_hide(counts: Sequence[Count], sums: Collection[Sum], worth: Mapping[Count, float], floor: int) -> set[Count]:
    """`worth` has the counts that would be shown. Zeros always are."""
    people = np.array([count.people for count in counts])
    is_small = (people > 0) & (people < floor)
    costs = np.array([worth.get(count, 0) * (1 + math.log1p(count.rows) / 10) for count in counts]) * ~is_small
    others = _Others(len(counts), sums, np.maximum(costs, _FREE))
    is_hidden, is_lifted, is_moved = is_small.copy(), ~is_small, ~is_small
    rises = np.where(people > 0, np.inf, 0)
    for small in np.flatnonzero(is_small).tolist():
        # First, numbers by which it is not small at all.
        if not is_lifted[small]:
            change = others.cheapest(np.minimum(0, 1 - people), rises, small, floor - people[small], is_hidden)
            assert change is not None  # Any of its people, had they been several, would do.
            is_hidden |= change != 0
            is_lifted |= people + change >= floor
        # Then, for a reader who has guessed which counts are small, numbers by which it is small and different.
        lowest = np.minimum(0, np.where(is_small, 1, floor) - people)
        for step in (-1, 1) if not is_moved[small] else ():
            change = others.cheapest(lowest, np.where(is_small, floor - 1 - people, rises), small, step, is_hidden)
            if change is not None:
                is_hidden |= change != 0
                is_moved |= change != 0
                break
    return {count for count in counts if is_hidden[count.number]}


class _Others:
    def __init__(self, counts: int, sums: Collection[Sum], costs: np.ndarray) -> None:
        ordered = sorted([total.number, *(part.number for part in parts)] for total, parts in sums)
        terms = [
            (row, number, 1 if place else -1) for row, some in enumerate(ordered) for place, number in enumerate(some)
        ]
        row, column, sign = np.array(terms, int).reshape(-1, 3).T
        balances = sparse.csr_array((sign, (row, column)), (max(1, len(ordered)), counts))
        self._balanced, self._costs = LinearConstraint(sparse.hstack([balances, -balances]), 0, 0), costs

    def cheapest(
        self, lowest: np.ndarray, highest: np.ndarray, count: int, by: int, is_hidden: np.ndarray
    ) -> np.ndarray | None:
        """A change to every count, within these bounds, that moves one of them `by` so much."""
        if not lowest[count] <= by <= highest[count]:
            return None
        # Each change is a rise less a fall.
        least, most = np.zeros((2, len(lowest))), np.array([highest, -lowest], float)
        least[:, count] = most[:, count] = max(by, 0), max(-by, 0)
        costs = np.tile(np.where(is_hidden, _FREE, self._costs), 2)
        found = milp(costs, integrality=1, bounds=Bounds(least.ravel(), most.ravel()), constraints=self._balanced)
        return None if found.x is None else np.subtract(*found.x.round().astype(int).reshape(2, -1))
