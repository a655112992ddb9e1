"""A sparse matrix that knows its rows and columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse


@dataclass(frozen=True)
class Features:
    matrix: Any  # Compressed by row.
    rows: pd.Index  # A cohort's `row` numbers.
    names: list[str]

    def __post_init__(self) -> None:
        """One form for the same values, so that they have one fingerprint, and take no more room than they need."""
        self.matrix.sort_indices()
        if self.matrix.nnz < 2**31:
            for part in ("indices", "indptr"):
                setattr(self.matrix, part, getattr(self.matrix, part).astype(np.int32, copy=False))

    @classmethod
    def of(cls, terms: pd.DataFrame) -> "Features":
        return cls(sparse.csr_array(terms.to_numpy(float)), terms.index, list(terms.columns))

    @classmethod
    def present(cls, rows: pd.Index, names: Sequence[str], row: NDArray[Any], column: NDArray[Any]) -> "Features":
        """1 wherever a cohort's `row` is paired with a `column`, however often. Other rows are passed over."""
        places = rows.get_indexer(row)
        pairs = (places[places >= 0].astype(np.int32), column[places >= 0].astype(np.int32))
        counts = sparse.csr_array((np.ones(len(pairs[0]), np.float32), pairs), shape=(len(rows), len(names)))
        return cls(counts.sign(), rows, list(names))

    def beside(self, other: "Features") -> "Features":
        assert self.rows.equals(other.rows)
        return Features(sparse.hstack([self.matrix, other.matrix], "csr"), self.rows, self.names + other.names)

    def either(self, other: "Features") -> "Features":
        return Features(self.matrix.maximum(other.matrix), self.rows, self.names)

    def only(self, names: Sequence[str]) -> "Features":
        """A name that is not here has a column of zeros."""
        places = pd.Index(self.names).get_indexer(names)
        found = np.flatnonzero(places >= 0)
        picks = sparse.csr_array(
            (np.ones(len(found), np.float32), (places[found].astype(np.int32), found.astype(np.int32))),
            (len(self.names), len(names)),
        )
        return Features(self.matrix @ picks, self.rows, list(names))

    def holders(self) -> "pd.Series[int]":
        """How many rows have each feature."""
        return pd.Series(np.bincount(self.matrix.indices, minlength=len(self.names)), self.names)

    def held(self) -> "pd.Series[int]":
        """How many features each row has."""
        return pd.Series(np.diff(self.matrix.indptr), self.rows)

    def informative(self, least: int) -> "Features":
        """Those that this many rows have and this many lack, without any that repeats an earlier one."""
        columns, first = self.matrix.tocsc(), dict[bytes, str]()
        for place, name in enumerate(self.names):
            holders = columns.indices[columns.indptr[place] : columns.indptr[place + 1]]
            if least <= len(holders) <= len(self.rows) - least:
                first.setdefault(np.sort(holders).tobytes(), name)
        return self.only(list(first.values()))
