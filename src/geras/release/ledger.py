"""Every count in an export, as the set of people that it counts, and how the counts add up."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from geras.release.suppression import Count, Sum, to_hide

ALL = object()  # In a key of `Ledger.cross`, any level.
Cells = Mapping[tuple[Any, ...], Count]


@dataclass(frozen=True)
class Guarded:
    """A value that is shown only if the counts that it `reveals` are, and none that it `needs` is small."""

    value: Any
    reveals: Sequence[Count]
    needs: Sequence[Count]


class Ledger:
    """The same people are the same count, in whichever table. People are whole numbers below `size`."""

    def __init__(self, floor: int, size: int) -> None:
        self.floor, self._size = floor, max(1, size)
        self._counts: dict[int, Count] = {}  # By a bit for each person, and another for each further row of theirs.
        self._sums: set[Sum] = set()
        self._worth: dict[Count, float] = {}
        self._hidden: set[Count] = set()

    def is_small(self, people: "pd.Series[int]") -> bool:
        return 0 < int(people.nunique()) < self.floor

    def count(self, people: ArrayLike) -> Count:
        rows = np.bincount(np.asarray(people, int), minlength=self._size)
        bits = np.packbits(rows > np.arange(rows.max())[:, None], bitorder="little")
        return self._of(int.from_bytes(bits.tobytes(), "little"))

    def _of(self, bits: int) -> Count:
        if bits not in self._counts:
            people, rest = 0, bits
            while rest:
                people, rest = people | rest & ((1 << self._size) - 1), rest >> self._size
            self._counts[bits] = Count(len(self._counts), bits.bit_count(), people.bit_count())
        return self._counts[bits]

    def adds_up(self, total: Count, parts: Iterable[Count]) -> None:
        self._sums.add((total, parts := tuple(parts)))
        assert total.rows == sum(part.rows for part in parts)

    def cross(self, people: "pd.Series[int]", *factors: Any) -> Cells:
        """The cells and margins of a table, by a level or `ALL` of each factor. Rows that lack one are not in it."""
        columns = [np.asarray(factor, object) for factor in factors]
        known = ~np.any([pd.isna(column) for column in columns], axis=0) if columns else np.ones(len(people), bool)
        masks = [_masks(column[known]) for column in columns]
        kept, cells = people.to_numpy(int)[known], {}
        for key in product(*([*levels, ALL] for levels in masks)):
            chosen = [levels[level] for levels, level in zip(masks, key, strict=True) if level is not ALL]
            cells[key] = self.count(kept[np.all(chosen, axis=0)] if chosen else kept)
        for key, place in product(cells, range(len(masks))):
            if key[place] is ALL:
                self.adds_up(cells[key], (cells[(*key[:place], level, *key[place + 1 :])] for level in masks[place]))
        return cells

    def reveal(self, values: Mapping[str, Any], *counts: Count, worth: float = 1) -> dict[str, Guarded]:
        """Values from which these counts follow. Where one more must be hidden, the least worth goes first."""
        for count in counts:
            self._worth[count] = max(worth, self._worth.get(count, 0))
        return {name: Guarded(value, counts, ()) for name, value in values.items()}

    @staticmethod
    def estimate(values: Mapping[str, Any], *counts: Count) -> dict[str, Guarded]:
        """Values that rest on these counts, and do not give them away."""
        return {name: Guarded(value, (), counts) for name, value in values.items()}

    def settle(self) -> None:
        """Decides what is hidden, once every table is entered."""
        self._enter_small_differences()
        self._hidden = to_hide(list(self._counts.values()), self._sums, self._worth, self.floor)

    def shows(self, value: Guarded) -> bool:
        is_small = (0 < count.people < self.floor for count in (*value.reveals, *value.needs))
        return not any(is_small) and self._hidden.isdisjoint(value.reveals)

    def _enter_small_differences(self) -> None:
        """Where the people of one count are all but a few of another's, the two give away those few."""
        large = sorted((c.rows, c.number, bits) for bits, c in self._counts.items() if c.people >= self.floor)
        reach = self.floor * (1 + max(self._counts, default=0).bit_length() // self._size)
        for place, (rows, _, inner) in enumerate(large):
            for _, _, outer in large[place + 1 : bisect_left(large, (rows + reach,))]:
                if inner & outer == inner and (rest := self._of(outer ^ inner)).people < self.floor:
                    self.adds_up(self._counts[outer], (self._counts[inner], rest))


def innermost(cells: Cells) -> list[Count]:
    return [count for key, count in cells.items() if ALL not in key]


def _masks(column: Any) -> dict[Any, Any]:
    """A factor of yes and no has both levels, though no one has one of them."""
    codes, levels = pd.factorize(column)
    masks = {level: codes == code for code, level in enumerate(levels)}
    is_flag = pd.api.types.infer_dtype(levels) == "boolean"
    return dict.fromkeys((False, True), codes < 0) | masks if is_flag else masks
