"""Times to an event: hazard ratios, curves, and weights for those who leave early."""

from contextlib import suppress

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import optimize
from statsmodels.duration.survfunc import SurvfuncRight, survdiff

from geras.stats.estimates import Design, Fit, Floats, NotEstimableError, Z, covariance_at_top

LEAVERS_PER_TERM = 10
MAX_WEIGHT = 20


def cox(days: ArrayLike, happened: ArrayLike, terms: pd.DataFrame, ties: str = "efron") -> Fit:
    """Proportional hazards, with Efron's or Breslow's handling of ties.

    statsmodels' PHReg loops over the times in Python, and its Newton steps diverge on R's flchain example.
    """
    happened = np.asarray(happened, bool)
    if not happened.any():
        raise NotEstimableError("no events")
    design = Design.of(terms)
    x, names, to_units = design.matrix[:, 1:], design.names[1:], design.to_units[1:, 1:]
    if not names:
        return Fit(pd.Series([], dtype=float), np.zeros((0, 0)), np.nan)
    times, time_of = np.unique(np.asarray(days), return_inverse=True)
    at = np.sort(time_of[happened])  # Each event's time, and the share of its ties that has gone before it.
    gone = (np.arange(len(at)) - np.searchsorted(at, at)) / np.bincount(at)[at] * (ties == "efron")

    def at_risk(values: Floats) -> Floats:
        ending, tied = (np.bincount(time_of, v, len(times)) for v in (values, values * happened))
        sums: Floats = np.cumsum(ending[::-1])[::-1][at] - gone * tied[at]
        return sums

    def derivatives(point: Floats) -> tuple[float, Floats, Floats]:
        linear = x @ point
        risk = np.exp(linear := linear - linear.max()) + 1e-300
        total = at_risk(risk)
        means = np.column_stack([at_risk(risk * column) / total for column in x.T])
        hazard, spared = (np.bincount(at, share / total, len(times)) for share in (1, gone))
        expected = risk * (np.cumsum(hazard)[time_of] - happened * spared[time_of])
        information = (x.T * expected) @ x - means.T @ means
        return np.log(total).sum() - linear[happened].sum(), x.T @ (expected - happened), information

    found = optimize.minimize(
        lambda point: derivatives(point)[:2],
        np.zeros(len(names)),
        jac=True,
        hess=lambda point: derivatives(point)[2],
        method="trust-exact",
        options={"gtol": 1e-7, "maxiter": 100},
    )
    loss, gradient, information = derivatives(found.x)
    covariance = covariance_at_top(information, gradient, names)
    return Fit(pd.Series(to_units @ found.x, names), to_units @ covariance @ to_units.T, -loss)


def kaplan_meier(days: ArrayLike, happened: ArrayLike) -> pd.DataFrame:
    """From day 0 and at each event: `at_risk`, `survival`, Greenwood's `error`, and the log-log `low` and `high`."""
    days = np.asarray(days)
    with np.errstate(all="ignore"):
        found = SurvfuncRight(days, np.asarray(happened, int))
        survival, error = np.append(1, found.surv_prob), np.append(0, found.surv_prob_se)
        width = np.exp(Z * error / (survival * -np.log(survival)))
    curve = {"day": np.append(0, found.surv_times), "at_risk": np.append(len(days), found.n_risk).astype(int)}
    return pd.DataFrame(
        curve | {"survival": survival, "error": error, "low": survival**width, "high": survival ** (1 / width)}
    )


def cumulative_incidence(days: ArrayLike, happened: ArrayLike, died_first: ArrayLike) -> pd.DataFrame:
    """Aalen and Johansen's `risk` by each `day`, in which those who die first never have the event."""
    days, happened = np.asarray(days), np.asarray(happened, bool)
    free = kaplan_meier(days, happened | np.asarray(died_first, bool))
    events = pd.Series(days[happened]).value_counts().reindex(free.day, fill_value=0).to_numpy()
    rises = (free.survival.shift() * events / free.at_risk).fillna(0)
    return pd.DataFrame({"day": free.day, "at_risk": free.at_risk, "risk": rises.cumsum()})


def log_rank(days: ArrayLike, happened: ArrayLike, groups: ArrayLike) -> tuple[float, float]:
    """The chi-square and its p-value."""
    try:
        with np.errstate(all="ignore"):
            statistic, p = survdiff(np.asarray(days), np.asarray(happened, int), np.asarray(groups))
    except (np.linalg.LinAlgError, ValueError):
        raise NotEstimableError("too few events") from None
    return float(statistic), float(p)


def weights_for_leaving(days: ArrayLike, left: ArrayLike, terms: pd.DataFrame) -> Floats:
    """One over each person's chance of staying until their outcome was known, and zero for those who `left`.

    The chance comes from a Cox model of leaving, or is the same for all where too few left to fit one.
    """
    days, left = np.asarray(days), np.asarray(left, bool)
    risk = np.ones(len(days))
    # Someone whose outcome came on the day that another left was no longer there to leave.
    times, time_of = np.unique(days - 0.5 * ~left, return_inverse=True)
    if left.sum() >= LEAVERS_PER_TERM * max(1, terms.shape[1]):
        with suppress(NotEstimableError):
            coefficients = cox(time_of, left, terms, "breslow").coefficients
            linear = terms[coefficients.index].to_numpy(float) @ coefficients.to_numpy()
            risk = np.exp(linear - linear.mean())
    hazard = np.bincount(time_of, left, len(times)) / np.cumsum(np.bincount(time_of, risk)[::-1])[::-1]
    staying = np.cumprod(np.maximum(1 - hazard, 0))[time_of] ** risk
    if left.all() or staying[left].min(initial=1) == 0 or np.quantile(staying[~left], 0.01) < 1 / MAX_WEIGHT:
        raise NotEstimableError("too few were followed to the end")
    weights: Floats = np.where(left, 0, 1 / np.maximum(staying, 1 / MAX_WEIGHT))
    return weights
