"""How well a score finds a condition, from a review of a few charts that were drawn in strata of that score."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geras.stats.discrimination import area
from geras.stats.estimates import Estimate, Floats, NotEstimableError
from geras.stats.labelled import Labelled

DRAWS = 4000
BINS = np.linspace(0, 1, 11)
_PRIOR = 1 / 3  # Kerman's neutral prior (2011), whose median is nearly the share seen.
_PEOPLE_IN_A_FINE_BIN = 100


@dataclass(frozen=True)
class Reviewed:
    """`sizes` has the people in each stratum, from the lowest scores up. The rest describe the charts reviewed."""

    sizes: NDArray[np.int64]
    stratum: NDArray[np.int64]
    has_it: NDArray[np.bool_]
    score: Floats
    seed: int = 0
    prior: float = _PRIOR

    def __post_init__(self) -> None:
        if ((self._charts == 0) & (self.sizes > 0)).any():
            raise NotEstimableError("a stratum has no chart reviewed")

    @cached_property
    def _charts(self) -> NDArray[np.int64]:
        return np.bincount(self.stratum, minlength=len(self.sizes))

    @property
    def labelled(self) -> Labelled:
        """Each chart stands for the people of its stratum."""
        return Labelled.of(self.has_it, weights=self.sizes[self.stratum] / self._charts[self.stratum])

    @cached_property
    def _cases(self) -> Floats:
        """The people who have it in each stratum: first the estimate, and then draws.

        A bootstrap would give no variance to a stratum whose charts were all negative. Beta draws do.
        """
        random, found = np.random.default_rng(self.seed), np.bincount(self.stratum, self.has_it, len(self.sizes))
        rates = random.beta(found + self.prior, self._charts - found + self.prior, (DRAWS, len(self.sizes)))
        drawn = found + random.binomial(self.sizes - self._charts, rates)
        return np.vstack([found * self.sizes / np.maximum(self._charts, 1), drawn])

    def number(self) -> Estimate:
        return _summary(self._cases.sum(axis=1))

    def prevalence(self) -> Estimate:
        return _summary(self._cases.sum(axis=1), self.sizes.sum())

    def sensitivity(self, flagged_from: int) -> Estimate:
        """Of flagging this stratum and those above."""
        return _summary(self._cases[:, flagged_from:].sum(axis=1), self._cases.sum(axis=1))

    def specificity(self, flagged_from: int) -> Estimate:
        others = self.sizes - self._cases
        return _summary(others[:, :flagged_from].sum(axis=1), others.sum(axis=1))

    def ppv(self, flagged_from: int) -> Estimate:
        return _summary(self._cases[:, flagged_from:].sum(axis=1), self.sizes[flagged_from:].sum())

    def auc(self) -> Estimate:
        """Pairs from different strata are in the strata's order. Within one, the charts' own order is drawn too."""
        random, ordered = np.random.default_rng(self.seed + 1), np.full(self._cases.shape, 0.5)
        for stratum in range(len(self.sizes)):
            own = self.stratum == stratum
            fewer = min(self.has_it[own].sum(), (~self.has_it[own]).sum())
            seen = area(Labelled.of(self.has_it[own]), self.score[own]) if fewer else 0.5
            ordered[:, stratum] = np.append(seen, random.beta(2 + 2 * fewer * seen, 2 + 2 * fewer * (1 - seen), DRAWS))
        cases, others = self._cases, self.sizes - self._cases
        beaten = np.cumsum(others, axis=1) - others * (1 - ordered)
        return _summary((cases * beaten).sum(axis=1), cases.sum(axis=1) * others.sum(axis=1))


def _summary(part: Floats, whole: Floats | float = 1) -> Estimate:
    values = np.divide(part, whole, np.full(len(part), np.nan), where=np.asarray(whole) > 0)
    if np.isnan(values[0]):
        raise NotEstimableError("only one answer was given")
    low, high = np.nanquantile(values[1:], [0.025, 0.975])
    return Estimate(float(values[0]), float(min(low, values[0])), float(max(high, values[0])))


def bin_of(scores: Floats) -> NDArray[np.int64]:
    """The paper's ten bins of width 0.1."""
    return np.searchsorted(BINS[1:-1], scores, "right")


@dataclass(frozen=True)
class PapersLine:
    """The estimate of Shao et al. (2019): a line through the bins' rates, and then through the origin."""

    bins: pd.DataFrame  # `midpoint` and `rate`.

    @classmethod
    def of(cls, scores: Floats, has_it: NDArray[np.bool_], weights: Floats) -> "PapersLine":
        place = bin_of(scores)
        seen = np.unique(place)
        if len(seen) < 3:
            raise NotEstimableError("the charts lie in fewer than three bins")
        rates = np.bincount(place, weights * has_it)[seen] / np.bincount(place, weights)[seen]
        return cls(pd.DataFrame({"midpoint": (BINS[seen] + BINS[seen + 1]) / 2, "rate": rates}))

    def regression(self) -> dict[str, float]:
        from scipy import stats

        fit = stats.linregress(self.bins.midpoint, self.bins.rate)
        t = abs(fit.intercept) / fit.intercept_stderr if fit.intercept_stderr > 0 else np.nan
        line = {"intercept": fit.intercept, "intercept_p": 2 * stats.t.sf(t, len(self.bins) - 2)}
        return line | {"slope": fit.slope, "slope_p": fit.pvalue, "origin_slope": self.slope}

    @property
    def slope(self) -> float:
        return float(self.bins.rate @ self.bins.midpoint / (self.bins.midpoint @ self.bins.midpoint))

    def roc(self, everyone: Sequence[float] | Floats) -> pd.DataFrame:
        """`sensitivity`, `specificity` and the `cases` above each `threshold` between bins of about 100 people."""
        groups = np.array_split(
            np.sort(everyone), min(len(everyone), max(10, round(len(everyone) / _PEOPLE_IN_A_FINE_BIN)))
        )
        edges, sizes = np.array([0, *(group[-1] for group in groups[:-1]), 1]), np.array(list(map(len, groups)))
        cases = np.minimum(sizes, np.round(self.slope * (edges[1:] + edges[:-1]) / 2 * sizes))
        if not 0 < cases.sum() < sizes.sum():
            raise NotEstimableError("only one answer was given")
        above, cleared = np.append(np.cumsum(cases[::-1])[::-1], 0), np.append(0, np.cumsum(sizes - cases))
        return pd.DataFrame(
            {"threshold": edges, "sensitivity": above / above[0], "specificity": cleared / cleared[-1], "cases": above}
        )


def area_under(curve: pd.DataFrame) -> float:
    return float(np.trapezoid(curve.sensitivity, curve.specificity))
