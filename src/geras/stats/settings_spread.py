"""The sarcopenia paper's intervals and tests. They describe a model's settings, and not the sampling of people."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from geras.stats.estimates import Estimate, Z

_DRAWS = 2000


def spread(values: ArrayLike, seed: int) -> Estimate:
    """The mean and 1.96 standard deviations if two tests find the values normal, or else a bootstrap of the mean."""
    values = np.asarray(values, float)
    mean, deviation = float(values.mean()), float(values.std(ddof=1))
    if deviation < 1e-12:
        return Estimate(mean, mean, mean)
    if min(stats.shapiro(values).pvalue, stats.kstest((values - mean) / deviation, "norm").pvalue) > 0.05:
        return Estimate(mean, mean - Z * deviation, mean + Z * deviation).within(0, 1)
    low, high = np.quantile(
        np.random.default_rng(seed).choice(values, (_DRAWS, len(values))).mean(axis=1), [0.025, 0.975]
    )
    return Estimate(mean, float(low), float(high))


def differs(first: ArrayLike, second: ArrayLike) -> float:
    """Mann and Whitney's two-sided p-value."""
    return float(stats.mannwhitneyu(first, second).pvalue)


def means_differ(first: ArrayLike, second: ArrayLike) -> float:
    """Student's two-sided p-value, which needs the values of at least one side to vary."""
    sides = [np.asarray(values, float) for values in (first, second)]
    if max(values.std() for values in sides) < 1e-12:
        return np.nan
    summaries = (figure for values in sides for figure in (values.mean(), values.std(ddof=1), len(values)))
    return float(stats.ttest_ind_from_stats(*summaries).pvalue)
