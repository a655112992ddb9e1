"""How far two measures of the same people agree."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from geras.stats.estimates import Estimate, Floats, NotEstimableError
from geras.stats.labelled import Labelled

_DRAWS, _PRIOR_ITEMS = 4000, 4 / 3


def cohen_kappa(table: ArrayLike) -> float | None:
    """Agreement beyond chance, from a square table of counts. None where chance alone would agree always."""
    with np.errstate(all="ignore"):
        kappa = float(_kappas(np.asarray(table, dtype=float)))
    return kappa if np.isfinite(kappa) else None


def _kappas(tables: Floats) -> Floats:
    total, by_chance = tables.sum(axis=(-2, -1)), (tables.sum(axis=-2) * tables.sum(axis=-1)).sum(axis=-1)
    return np.asarray((total * tables.trace(axis1=-2, axis2=-1) - by_chance) / (total**2 - by_chance))


def kappa_with_interval(table: ArrayLike) -> Estimate:
    """From Dirichlet draws of the table. The large-sample interval is far too narrow for a pilot of 20 charts."""
    if (kappa := cohen_kappa(counts := np.asarray(table, dtype=float))) is None:
        raise NotEstimableError("every answer is the same")
    draws = np.random.default_rng(0).dirichlet(counts.ravel() + _PRIOR_ITEMS / counts.size, _DRAWS)
    low, high = np.quantile(_kappas(draws.reshape(-1, *counts.shape)), [0.025, 0.975])
    return Estimate(kappa, min(float(low), kappa), max(float(high), kappa))


def matthews(found: ArrayLike, flagged: ArrayLike, cases: ArrayLike, people: ArrayLike) -> Floats:
    """The MCC from counts, where `found` are the flagged cases. It is 0 if everyone or no one is flagged."""
    found, flagged, cases, people = (np.asarray(count, float) for count in (found, flagged, cases, people))
    spread = np.sqrt(flagged * (people - flagged) * cases * (people - cases))
    return np.asarray((found * people - flagged * cases) / np.maximum(spread, 1e-300))


def mcc(labelled: Labelled, flagged: ArrayLike) -> Estimate:
    """The interval is the delta method's, by person."""
    found = labelled.mean(_mcc_influence(labelled, flagged))
    return Estimate(found.value, found.low, found.high).within(-1, 1)


def mcc_difference(labelled: Labelled, first: ArrayLike, second: ArrayLike) -> Estimate:
    return labelled.mean(_mcc_influence(labelled, first) - _mcc_influence(labelled, second))


def _mcc_influence(labelled: Labelled, flagged: ArrayLike) -> Floats:
    """A value for each row, whose mean is the correlation and whose variance is its variance."""
    sides = np.array([labelled.is_case, flagged], float)
    sides -= np.average(sides, axis=1, weights=labelled.weights)[:, None]
    if not (spreads := np.sqrt(np.average(sides**2, axis=1, weights=labelled.weights))).all():
        return np.zeros(len(labelled))
    one, other = sides / spreads[:, None]
    value = np.average(one * other, weights=labelled.weights)
    return np.asarray(value + one * other - value * (one**2 + other**2) / 2)


def spearman(first: ArrayLike, second: ArrayLike, weights: ArrayLike) -> float | None:
    """Rank correlation of pairs that each stand for `weights` people. None where a measure does not vary."""
    people = pd.Series(weights, dtype=float)
    ranks = []
    for values in map(pd.Series, (first, second)):
        tied = people.groupby(values).sum()
        if len(tied) < 2:
            return None
        ranks.append(values.map(tied.cumsum() - tied / 2))
    covariance = np.cov(ranks, aweights=people, ddof=0)
    return float(covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1]))
