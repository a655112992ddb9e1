"""Odds ratios and rate ratios, on statsmodels' likelihoods. A fit that separates or does not converge raises.

statsmodels is imported by the first fit, since that takes longer than a small monthly list, which needs none.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import linalg, optimize

from geras.stats.estimates import Design, Fit, Floats, NotEstimableError, covariance_at_top, sandwich

LOG_DISPERSION = "log dispersion"
_OF_ZEROS = "zeros: "
_NEGLIGIBLE = 1e-3  # A gain in log-likelihood.


def logistic(
    outcome: ArrayLike,
    terms: pd.DataFrame,
    weights: ArrayLike | None = None,
    people: ArrayLike | None = None,
    offset: ArrayLike | None = None,
) -> Fit:
    """With weights, or with people who have several rows, the covariance is the robust one."""
    outcome = np.asarray(outcome, float)
    if not 0 < outcome.sum() < len(outcome):
        raise NotEstimableError("everyone has the outcome" if outcome.any() else "no events")
    design = Design.of(terms)
    with _quietly():
        model = _binomial(outcome, design.matrix, offset=offset, var_weights=weights)
        result = model.fit(tol=1e-10)
        information, scores = -model.hessian(result.params, 1, observed=False), model.score_obs(result.params, 1)
    covariance = covariance_at_top(information, scores.sum(axis=0), design.names)
    if (model.var_weights != 1).any() or (people is not None and pd.Index(people).has_duplicates):
        covariance = sandwich(covariance, scores, people)
    return _in_units(result.params, covariance, result.llf, design.names, design.to_units)


def _binomial(outcome: ArrayLike, terms: Floats, **options: Any) -> Any:
    from statsmodels.genmod.families import Binomial
    from statsmodels.genmod.generalized_linear_model import GLM

    return GLM(outcome, terms, Binomial(), **options)


def count_model(
    counts: ArrayLike,
    terms: pd.DataFrame,
    *,
    dispersed: bool,
    zero_terms: pd.DataFrame | None = None,
    time_at_risk: ArrayLike | None = None,
    robust: bool = False,
) -> Fit:
    """Poisson, or negative binomial if `dispersed`. With `zero_terms`, which may have no columns, zero-inflated."""
    from statsmodels.discrete.count_model import ZeroInflatedNegativeBinomialP, ZeroInflatedPoisson
    from statsmodels.discrete.discrete_model import NegativeBinomialP, Poisson

    counts = np.asarray(counts, float)
    if not counts.any():
        raise NotEstimableError("no events")
    design = Design.of(terms)
    time = np.ones(len(counts)) if time_at_risk is None else np.asarray(time_at_risk, float)
    names, to_units = design.names + [LOG_DISPERSION] * dispersed, linalg.block_diag(design.to_units, *[1] * dispersed)
    start = np.zeros(len(names))
    start[0] = np.log(counts.sum() / time.sum())
    model = (NegativeBinomialP if dispersed else Poisson)(counts, design.matrix, exposure=time)
    likelihood = _Likelihood(model, dispersed)
    top = likelihood.top(start)
    if zero_terms is not None:
        zeros, plain = Design.of(zero_terms), likelihood.value(top)
        kind = ZeroInflatedNegativeBinomialP if dispersed else ZeroInflatedPoisson
        likelihood = _Likelihood(kind(counts, design.matrix, zeros.matrix, exposure=time), dispersed)
        with _quietly():  # There can be several peaks. Like R's pscl, start from every zero being an excess one.
            of_zeros = _binomial(counts == 0, zeros.matrix).fit(maxiter=8).params
        top = likelihood.top(np.append(of_zeros, top))
        if likelihood.value(top) < plain + _NEGLIGIBLE:
            raise NotEstimableError("no excess zeros")
        names = [_OF_ZEROS + name for name in zeros.names] + names
        to_units = linalg.block_diag(zeros.to_units, to_units)
    if dispersed and top[-1] < -7:
        raise NotEstimableError("no overdispersion")
    covariance = covariance_at_top(likelihood.information(top), likelihood.gradient(top), names)
    if robust:
        covariance = sandwich(covariance, likelihood.scores(top))
    return _in_units(top, covariance, likelihood.value(top), names, to_units)


class _Likelihood:
    """A statsmodels count model, with the dispersion on a log scale so that it cannot turn negative."""

    def __init__(self, model: Any, dispersed: bool) -> None:
        self._model, self._dispersed = model, dispersed

    def _own(self, point: Floats) -> Floats:
        return np.append(point[:-1], np.exp(point[-1])) if self._dispersed else point

    def value(self, point: Floats) -> float:
        with _quietly():
            return float(np.nan_to_num(self._model.loglike(self._own(point)), nan=-np.inf))

    def scores(self, point: Floats) -> Floats:
        with _quietly():
            scores: Floats = self._model.score_obs(own := self._own(point))
            scores[:, -1] *= own[-1] if self._dispersed else 1
        return scores

    def gradient(self, point: Floats) -> Any:
        return self.scores(point).sum(axis=0)

    def information(self, point: Floats) -> Floats:
        from statsmodels.tools.numdiff import approx_fprime

        # statsmodels' own Hessian of the zero-inflated Poisson gives standard errors up to 8% below R's.
        slopes: Floats = approx_fprime(point, self.gradient, epsilon=1e-5, centered=True).reshape(len(point), -1)
        return -(slopes + slopes.T) / 2

    def top(self, start: Floats) -> Floats:
        rows = len(self._model.endog)
        with _quietly():
            found: Floats = optimize.minimize(
                lambda point: -self.value(point) / rows,
                start,
                jac=lambda point: -self.gradient(point) / rows,
                method="BFGS",
                options={"gtol": 1e-8, "maxiter": 500},
            ).x
        return found


def _in_units(point: Floats, covariance: Floats, likelihood: float, names: list[str], to_units: Floats) -> Fit:
    return Fit(pd.Series(to_units @ point, names), to_units @ covariance @ to_units.T, float(likelihood))


@contextmanager
def _quietly() -> Iterator[None]:
    """What the libraries would warn of is checked afterwards, and raised."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        yield
