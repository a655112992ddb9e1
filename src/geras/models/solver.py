"""Logistic regression on a sparse matrix, with any mix of lasso and ridge penalties.

One solver serves the lasso path, the stepwise searches and the plain models. It takes Newton steps on the
coefficients that are not zero, and keeps its Hessian for as long as the steps make good progress, so each
penalty along a path costs a few passes over the data.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.linalg import lapack
from scipy.special import expit, logit

from geras.stats.estimates import Floats, NotEstimableError

_MOST_STEPS = 300
_DENSE_FROM = 0.06  # The share of entries from which a dense product is the quicker.


class Columns:
    """A column of ones, then the features. Those that are not 0 or 1 are centred, and two standard deviations wide."""

    def __init__(self, features: Any) -> None:
        features = sparse.csc_array(features, dtype=float)
        rows, count = features.shape
        self.centres, self.widths = np.zeros(count), np.ones(count)
        owner = np.repeat(np.arange(count), np.diff(features.indptr))
        measured = np.unique(owner[(features.data != 0) & (features.data != 1)])
        values = features[:, measured].toarray()
        self.centres[measured] = values.mean(axis=0)
        self.widths[measured] = np.where(np.ptp(values, axis=0) > 0, 2 * values.std(axis=0), 1)
        scaled = sparse.csc_array((values - self.centres[measured]) / self.widths[measured])
        sources = np.arange(count)
        sources[measured] = count + np.arange(len(measured))
        whole = sparse.hstack([sparse.csc_array(np.ones((rows, 1))), features, scaled], "csc")
        self.by_column = whole[:, np.append(0, sources + 1)].T
        self.by_row = self.by_column.T.tocsr()
        self.count = count + 1

    def in_units(self, coefficients: Floats) -> tuple[float, Floats]:
        """The intercept and coefficients for the features as they were given."""
        slopes = coefficients[1:] / self.widths
        return float(coefficients[0] - slopes @ self.centres), slopes


class Solver:
    """Rows of weight zero are left out of the fit, and still predicted: that is how a fold is held out."""

    def __init__(self, columns: Columns, outcome: ArrayLike, weights: ArrayLike | None = None) -> None:
        self.columns, self.outcome = columns, np.asarray(outcome, float)
        self.weights = np.ones(len(self.outcome)) if weights is None else np.asarray(weights, float)
        if not 0 < (share := np.average(self.outcome, weights=self.weights)) < 1:
            raise NotEstimableError("only one class")
        self._of_cases = columns.by_column @ (self.weights * self.outcome)
        self._hessian: Floats | None = None
        self.move_to(np.append(logit(share), np.zeros(columns.count - 1)))

    def move_to(self, coefficients: Floats) -> None:
        self.coefficients = coefficients
        self.log_odds = self.columns.by_row @ coefficients
        self.chances = expit(self.log_odds)
        self.gradient = self._of_cases - self.columns.by_column @ (self.weights * self.chances)
        softplus = np.maximum(self.log_odds, 0) - np.log(np.maximum(self.chances, 1 - self.chances))
        self._loss = self.weights @ softplus - self._of_cases @ coefficients

    def start_from(self, other: "Solver") -> None:
        """Take the coefficients and Hessian of a solver of nearly the same rows."""
        self.move_to(other.coefficients)
        if other._hessian is not None:
            self._hessian = other._hessian * self.weights.sum() / other.weights.sum()

    def hessian(self) -> Floats:
        by_row = self.columns.by_row
        spread = np.repeat(np.sqrt(self.weights * self.chances * (1 - self.chances)), np.diff(by_row.indptr))
        weighted = sparse.csr_array((by_row.data * spread, by_row.indices, by_row.indptr), by_row.shape)
        if by_row.nnz < _DENSE_FROM * np.prod(by_row.shape):
            hessian = np.asarray((weighted.T.tocsr() @ weighted).toarray())
        else:
            blocks = (weighted[first : first + 4096].toarray() for first in range(0, by_row.shape[0], 4096))
            hessian = np.asarray(sum(block.T @ block for block in blocks))
        self._hessian = hessian
        return hessian

    def solve(self, lasso: Floats, ridge: float | Floats = 0.0, tolerance: float = 1e-6, bound: float = np.inf) -> bool:
        """Minimise the negative log-likelihood plus penalties. An infinite `lasso` keeps a column out.

        The `tolerance` is on the gain that another step would bring. Returns False if a coefficient passes the `bound`.
        """
        allowed = np.isfinite(lasso)
        if self.coefficients[~allowed].any():
            self.move_to(self.coefficients * allowed)
        lasso, ridges = np.where(allowed, lasso, 0), ridge * (np.arange(len(lasso)) > 0)

        def objective() -> float:
            return float(self._loss + lasso @ np.abs(self.coefficients) + ridges @ self.coefficients**2 / 2)

        last_gain, age = np.inf, 1
        for _ in range(_MOST_STEPS):
            start, before = self.coefficients, objective()
            slope = self.gradient - ridges * start
            signs = np.where(start != 0, np.sign(start), np.sign(slope)) * (lasso > 0)
            slope -= lasso * signs
            step = self._step(slope, signs, allowed & ((start != 0) | (slope * signs > 0) | (lasso == 0)), ridges)
            if (gain := slope @ step) < tolerance:
                return True
            # Try the whole step, with any coefficient that would change sign stopped at zero; then less of it.
            crossing = (start + step) * signs < 0
            first_crossing = np.min(-start[crossing] / step[crossing], initial=1) * (1 + 1e-12)
            shorter = (length for length in (0.5, 0.25, 0.1) if length > first_crossing)
            for length in (1, *shorter, *(min(0.5, first_crossing) / 2**n for n in range(30))):
                moved = start + length * step
                self.move_to(np.where(moved * signs < 0, 0, moved))
                if objective() < before + 1e-12 * abs(before):
                    break
            if np.abs(self.coefficients).max() > bound:
                return False
            if age and (length < 1 or gain > last_gain / 8):
                self._hessian, age, gain = None, -1, np.inf
            last_gain, age = gain, age + 1
        raise NotEstimableError("did not converge")

    def _step(self, slope: Floats, signs: Floats, moving: NDArray[np.bool_], ridges: Any) -> Floats:
        """Newton's step, without any newcomer that it would push the wrong way."""
        hessian = self.hessian() if self._hessian is None else self._hessian
        while True:
            places, step = np.flatnonzero(moving), np.zeros(len(slope))
            part = hessian.take(places, 0).take(places, 1)
            part.flat[:: len(places) + 1] += ridges[places] + 1e-7  # Columns may depend on one another.
            step[places] = lapack.dposv(part, slope[places], overwrite_a=True)[1]
            if not (wrong := (self.coefficients == 0) & (step * signs < 0)).any():
                return step
            moving = moving & ~wrong
