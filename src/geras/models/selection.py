"""Choosing features by ANOVA F, down to the elbow of its curve."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from geras.errors import GerasError
from geras.stats.estimates import Floats

MOST_KEPT = 1000


def anova_f(matrix: Any, is_case: ArrayLike, rows: ArrayLike | None = None) -> Floats:
    """Each column's F between cases and others, among `rows` if given. It is 0 for a column that does not vary."""
    matrix, is_case = sparse.csc_array(matrix), np.asarray(is_case, bool)
    among = np.ones(len(is_case)) if rows is None else np.asarray(rows, float)
    count, cases = among.sum(), among @ is_case
    total, of_cases = among @ matrix, (among * is_case) @ matrix
    squares = total if (matrix.data == 1).all() else among @ matrix.astype(float).power(2)
    between = (of_cases - total * cases / count) ** 2 * count / (cases * (count - cases))
    # A column that equals the label has no spread within the classes. It comes first, with a finite F.
    within = np.maximum(squares - total**2 / count - between, 1e-9 * between)
    found: Floats = np.divide(between * (count - 2), within, np.zeros(len(total)), where=between > 1e-12)
    return found


def elbow(descending: Floats) -> int:
    """The place of the elbow, by the dynamic first derivative threshold of Antunes, Gomes and Aguiar (2018).

    It is where the slope is nearest to the threshold that parts steep slopes from flat. The search is repeated without
    the first half of the steep part for as long as that moves it on.
    """
    if len(descending) < 3:
        return max(0, len(descending) - 1)
    slopes, place, earlier = np.gradient(descending, edge_order=2), 0, -1
    while earlier < place and len(rest := slopes[(skipped := (place + 1) // 2) :]) > 2:
        earlier, place = place, skipped + 1 + int(np.abs(rest[1:-1] - _parting(rest)).argmin())
    return place


def _parting(values: Floats) -> float:
    """The ISODATA threshold: midway between the means of the values on either side of it."""
    threshold, earlier = values.mean(), np.inf
    while abs(threshold - earlier) >= 1e-6 and 0 < (below := values <= threshold).sum() < len(values):
        earlier, threshold = threshold, (values[below].mean() + values[~below].mean()) / 2
    return float(threshold)


def best_by_f(scores: Floats) -> NDArray[np.intp]:
    """The columns down to the elbow, the best first. Equal ones keep their order."""
    descending = np.sort(scores[scores > 0])[::-1]
    if not len(descending):
        return np.zeros(0, np.intp)
    kept = min(MOST_KEPT, elbow(descending) + 1)
    return ranked(scores, kept)


def ranked(scores: Floats, most: int) -> NDArray[np.intp]:
    """The places of the highest scores, without sorting them all."""
    least = np.partition(scores, -most)[-most] if most < len(scores) else -np.inf
    high = np.flatnonzero(scores >= least)
    return high[np.argsort(-scores[high], kind="stable")[:most]]


class ElbowSelector(SelectorMixin, BaseEstimator):  # type: ignore[misc]
    """Keeps the features with the highest ANOVA F, down to the elbow of its curve. `scores_` has each one's F.

    >>> import numpy as np
    >>> X = np.random.default_rng(0).random((500, 200)) < 0.3
    >>> bool(ElbowSelector().fit(X, X[:, 7] | X[:, 9]).get_support()[[7, 9]].all())
    True
    """

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, accept_sparse=True, dtype=float)
        if len(classes := np.unique(y)) != 2:
            raise GerasError(f"The labels must have two classes, and have {len(classes)}.")
        self.scores_ = anova_f(X, y == classes[1])
        return self

    def _get_support_mask(self) -> NDArray[np.bool_]:
        check_is_fitted(self)
        return np.isin(np.arange(len(self.scores_)), best_by_f(self.scores_))
