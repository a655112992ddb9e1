"""How far two measures of the same people agree."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from geras.stats.estimates import Estimate, NotEstimableError, wald


def cohen_kappa(table: ArrayLike) -> float | None:
    """Agreement beyond chance, from a square table of counts. None where chance alone would agree always."""
    counts = np.asarray(table, dtype=float)
    total = counts.sum()
    by_chance = counts.sum(axis=0) @ counts.sum(axis=1)
    return None if by_chance == total**2 else float((total * counts.trace() - by_chance) / (total**2 - by_chance))


def kappa_with_interval(table: ArrayLike) -> Estimate:
    """The interval is the large-sample one of Fleiss, Cohen and Everitt."""
    from statsmodels.stats.inter_rater import cohens_kappa

    if (kappa := cohen_kappa(table)) is None:
        raise NotEstimableError("every answer is the same")
    with np.errstate(all="ignore"):
        return wald(kappa, cohens_kappa(np.asarray(table, dtype=float)).var_kappa).within(-1, 1)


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
