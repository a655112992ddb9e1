"""An estimate with its 95% interval, a fitted model, and the honest lack of either."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Z = NormalDist().inv_cdf(0.975)
INTERCEPT = "intercept"


class NotEstimableError(ArithmeticError):
    """The data cannot give this number. The message takes its place in a table."""


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float
    p: float = np.nan

    def named(self, name: str) -> dict[str, float]:
        """As columns of a table."""
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}

    def within(self, low: float, high: float) -> "Estimate":
        return Estimate(self.value, max(low, self.low), min(high, self.high), self.p)


def attempt(name: str, estimate: Callable[..., Estimate], *arguments: Any) -> dict[str, Any]:
    """The columns of a table for an estimate, or for the problem that took its place."""
    try:
        found = estimate(*arguments)
    except NotEstimableError as problem:
        return Estimate(np.nan, np.nan, np.nan).named(name) | {f"{name}_problem": str(problem)}
    return found.named(name) | ({} if np.isnan(found.p) else {f"{name}_p": found.p})


def standardised_difference(one: "pd.Series[Any]", other: "pd.Series[Any]") -> float:
    one, other = one.astype(float), other.astype(float)
    pooled = np.sqrt((one.var() + other.var()) / 2)
    return float((one.mean() - other.mean()) / pooled) if pooled else np.nan


def difference_p(one: "pd.Series[Any]", other: "pd.Series[Any]") -> float:
    """Two independent groups: chi-squared with Yates's correction for yes or no, and Mann-Whitney for numbers."""
    from scipy import stats

    one, other = one.dropna(), other.dropna()
    if one.empty or other.empty or pd.concat([one, other]).nunique() < 2:
        return np.nan
    if one.dtype == bool:
        return float(stats.chi2_contingency([[side.sum(), (~side).sum()] for side in (one, other)]).pvalue)
    return float(stats.mannwhitneyu(one.astype(float), other.astype(float)).pvalue)


def wald(value: float, variance: float) -> Estimate:
    """The normal interval, and the two-sided test against zero."""
    error = float(np.sqrt(max(variance, 0)))
    p = math.erfc(abs(value) / error / math.sqrt(2)) if error else np.nan
    return Estimate(float(value), float(value - Z * error), float(value + Z * error), float(p))


@dataclass(frozen=True)
class Fit:
    coefficients: "pd.Series[float]"
    covariance: Floats
    log_likelihood: float

    def coefficient(self, term: str) -> Estimate:
        if term not in self.coefficients:
            raise NotEstimableError(f"{term} is the same for everyone")
        place = self.coefficients.index.get_loc(term)
        return wald(self.coefficients[term], self.covariance[place, place])

    def ratio(self, term: str) -> Estimate:
        """The odds, hazard or rate ratio for one unit of a term."""
        found = self.coefficient(term)
        value, low, high = np.exp([found.value, found.low, found.high]).tolist()
        return Estimate(value, low, high, found.p)


@dataclass(frozen=True)
class Design:
    """The terms that vary, centred and scaled for the optimiser's sake, after a column of ones."""

    matrix: Floats
    names: list[str]
    to_units: Floats  # Takes coefficients of the matrix to those of the terms as given.

    @classmethod
    def of(cls, terms: pd.DataFrame) -> "Design":
        terms = terms.loc[:, terms.nunique() > 1].astype(float)
        centres, widths = terms.mean().to_numpy(), (terms.max() - terms.min()).to_numpy()
        matrix = np.column_stack([np.ones(len(terms)), (terms.to_numpy() - centres) / widths])
        names = [INTERCEPT, *terms.columns]
        if len(terms) <= len(names):
            raise NotEstimableError("too few people")
        for place in np.flatnonzero(np.abs(np.diagonal(np.linalg.qr(matrix, mode="r"))) < 1e-7):
            raise NotEstimableError(f"{names[place]} follows from the other terms")
        to_units = np.diag([1, *(1 / widths)])
        to_units[0, 1:] = -centres / widths
        return cls(matrix, names, to_units)


def covariance_at_top(information: Floats, gradient: Floats, names: list[str]) -> Floats:
    """The model's own covariance where an optimiser stopped, if that is the top of the likelihood."""
    if not (np.isfinite(information).all() and np.isfinite(gradient).all()):
        raise NotEstimableError("did not converge")
    values, vectors = np.linalg.eigh(information)
    covariance: Floats = (vectors / np.maximum(values, 1e-12)) @ vectors.T
    step, variances = covariance @ gradient, covariance.diagonal()
    if gradient @ step > 1e-3:
        raise NotEstimableError("did not converge")
    # On the way to infinity there is nothing more to gain, and yet Newton's next step is as long as ever.
    if np.abs(step).max() > 0.05 or variances.max() > 1e6:
        raise NotEstimableError(f"separates on {names[int(variances.argmax())]}")
    return covariance


def sandwich(covariance: Floats, scores: Floats, people: ArrayLike | None = None) -> Floats:
    """The covariance from each row's score, which holds under weights, overdispersion and repeated people."""
    if people is not None:
        scores = by_person(scores, people)
    return covariance @ (scores.T @ scores) @ covariance


def by_person(values: NDArray[Any], people: ArrayLike) -> Floats:
    sums: Floats = pd.DataFrame(values).groupby(np.asarray(people), sort=False).sum().to_numpy(float)
    return sums if values.ndim == 2 else sums[:, 0]
