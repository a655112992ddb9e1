"""Logistic models as scikit-learn classifiers: plain, stepwise, and the adaptive lasso."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from geras.errors import GerasError, not_one_of
from geras.models.folds import fold_numbers
from geras.models.solver import Columns, Solver
from geras.stats.discrimination import area, youden
from geras.stats.estimates import Floats, NotEstimableError
from geras.stats.labelled import Labelled

_SEPARATING = 12  # Log-odds that no real effect reaches.
_AIC = 2  # The chi-square that a term must bring to pay for itself.
_PILOT_RIDGE = 4  # A normal prior with a standard deviation of 0.5 in log-odds.
_STEADYING = 1e-4  # A ridge too slight to matter, which keeps an unpenalised column finite.
_NEAR_ENOUGH = 0.01  # In log-likelihood, for a fit that only serves to compare penalties.
_PATH_RATIO, _PATH_LENGTH = 0.8, 60
_PATIENCE_STEPS, _PATIENCE_TERMS = 5, 25


class LinearModel(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """After `fit`: `coef_` and `intercept_` in the features' own units, and Youden's `threshold_`."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """`groups` says which rows are one person's."""
        X, y = validate_data(self, X, y, accept_sparse=True, dtype=float)
        self.classes_, is_case = np.unique(y, return_inverse=True)
        if len(self.classes_) != 2:
            raise GerasError(f"The labels must have two classes, and have {len(self.classes_)}.")
        labelled, self.coef_ = Labelled.of(is_case, groups, sample_weight), np.zeros(X.shape[1])
        columns = Columns(X[:, used := self._narrowed(X, labelled)])
        coefficients, chances = self._search(columns, labelled)
        self.intercept_, self.coef_[used] = columns.in_units(coefficients)
        self.threshold_ = youden(labelled, chances)
        return self

    def _narrowed(self, X: Any, labelled: Labelled) -> Any:
        """The columns that the search may use."""
        return slice(None)

    def _search(self, columns: Columns, labelled: Labelled) -> tuple[Floats, Floats]:
        """The coefficients, and the chances from which to choose a threshold."""
        raise NotImplementedError

    def decision_function(self, X: Any) -> Any:
        check_is_fitted(self)
        return validate_data(self, X, accept_sparse=True, dtype=float, reset=False) @ self.coef_ + self.intercept_

    def predict_proba(self, X: Any) -> Any:
        chances = expit(self.decision_function(X))
        return np.column_stack([1 - chances, chances])

    def predict(self, X: Any) -> Any:
        is_case = self.decision_function(X) > 0
        return self.classes_[is_case.astype(int)]


class Logistic(LinearModel):
    """Unpenalised. A feature that separates the classes has no finite coefficient, and is left out."""

    def _search(self, columns: Columns, labelled: Labelled) -> tuple[Floats, Floats]:
        solver = Solver(columns, labelled.is_case, labelled.weights)
        _fit_unpenalised(solver, _in_both_classes(columns, labelled))
        return solver.coefficients, solver.chances


class Stepwise(LinearModel):
    """Selection by AIC: `forward` by score tests from no features, or `backward` by Wald tests from all."""

    def __init__(self, direction: str = "forward") -> None:
        self.direction = direction

    def _search(self, columns: Columns, labelled: Labelled) -> tuple[Floats, Floats]:
        if self.direction not in ("forward", "backward"):
            raise GerasError(not_one_of("a direction", self.direction, ("forward", "backward")))
        solver, usable = Solver(columns, labelled.is_case, labelled.weights), _in_both_classes(columns, labelled)
        (_forward if self.direction == "forward" else _backward)(solver, usable)
        return solver.coefficients, solver.chances


def _in_both_classes(columns: Columns, labelled: Labelled) -> NDArray[np.bool_]:
    held = abs(columns.by_column)
    in_cases, in_others = (held @ (labelled.weights * group) for group in (labelled.is_case, ~labelled.is_case))
    return np.asarray(np.minimum(in_cases, in_others) > 0)


def _fit_unpenalised(solver: Solver, chosen: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Fit the chosen columns, less those that run off together to infinity. Returns those that stayed."""
    start, kept = solver.coefficients, chosen.copy()
    while not solver.solve(np.where(kept, 0, np.inf), tolerance=1e-8, bound=_SEPARATING):
        kept[1 + np.abs(solver.coefficients[1:]).argmax()] = False
        if (chosen & ~kept).sum() > chosen.sum() / 10:
            raise NotEstimableError("separates")
        solver.move_to(start * kept)
        solver.hessian()
    return kept


def _forward(solver: Solver, usable: NDArray[np.bool_]) -> None:
    chosen, usable = np.arange(len(usable)) == 0, usable.copy()
    while (others := np.flatnonzero(usable & ~chosen)).size:
        hessian = solver.hessian()
        shared = hessian[chosen][:, others]
        explained = np.linalg.solve(hessian[chosen][:, chosen], shared)
        spread = hessian.diagonal()[others] - (shared * explained).sum(axis=0)
        statistics = np.where(spread > 1e-6, solver.gradient[others] ** 2 / np.maximum(spread, 1e-6), 0)
        if statistics.max() <= _AIC:
            return
        best, start = others[statistics.argmax()], solver.coefficients
        chosen[best] = True
        if not solver.solve(np.where(chosen, 0, np.inf), tolerance=1e-8, bound=_SEPARATING):
            chosen[best] = usable[best] = False
            solver.move_to(start)


def _backward(solver: Solver, chosen: NDArray[np.bool_]) -> None:
    """Between refits, a few terms go by the normal approximation of Lawless and Singhal (Biometrics, 1978)."""
    while True:
        chosen = _fit_unpenalised(solver, chosen)
        places = np.flatnonzero(chosen)
        covariance = np.linalg.inv(solver.hessian()[places][:, places] + 1e-7 * np.eye(len(places)))
        coefficients, left = solver.coefficients[places], np.arange(len(places)) > 0
        for _ in range(max(1, len(places) // 20)):
            statistics = np.where(left, coefficients**2 / np.where(left, covariance.diagonal(), 1), np.inf)
            if statistics[worst := statistics.argmin()] > _AIC:
                break
            pull = covariance[worst] / covariance[worst, worst]
            coefficients, covariance = (
                coefficients - pull * coefficients[worst],
                covariance - np.outer(pull, covariance[worst]),
            )
            left[worst] = chosen[places[worst]] = False
        if chosen.sum() == len(places):
            return


class AdaptiveLasso(LinearModel):
    """Zou's adaptive lasso, with the penalty that gives the best cross-validated AUC.

    Each feature is penalised in inverse proportion to its coefficient in a ridge fit. `unpenalised` lists the
    columns that always stay. With `refit_weights` the ridge fit is made anew in each fold, so that the held-out
    rows have no say in it. `path_` has each `penalty` tried, its mean `auc` and its number of `terms`, and
    `held_out_` the folds' predictions at the chosen `penalty_`.

    >>> import numpy as np
    >>> random = np.random.default_rng(0)
    >>> X = random.random((3000, 30)) < 0.2
    >>> y = random.random(3000) < 0.1 + 0.3 * X[:, 4]
    >>> int(AdaptiveLasso().fit(X, y).coef_.argmax())
    4
    """

    def __init__(
        self, folds: int = 10, unpenalised: Sequence[int] = (), refit_weights: bool = True, seed: int = 0
    ) -> None:
        self.folds, self.unpenalised, self.refit_weights, self.seed = folds, unpenalised, refit_weights, seed

    def _search(self, columns: Columns, labelled: Labelled) -> tuple[Floats, Floats]:
        fold_of = fold_numbers(labelled, self.folds, self.seed)
        held_out = [fold_of == fold for fold in range(fold_of.max() + 1)]
        whole, *folds = (
            Solver(columns, labelled.is_case, labelled.weights * ~rows)
            for rows in (np.zeros(len(labelled), bool), *held_out)
        )
        weights = self._weights(whole)
        for fold in folds:
            fold.start_from(whole)
        of_folds = [self._weights(fold) if self.refit_weights else weights for fold in folds]
        tests = [labelled[rows] for rows in held_out]

        whole.solve(np.where(weights == 0, 0, np.inf), _STEADYING)
        highest = max(1e-9, 1.5 * float(np.max(np.abs(whole.gradient) / np.where(weights == 0, np.inf, weights))))
        for fold in folds:
            fold.move_to(whole.coefficients)
        penalties, aucs, terms = highest * _PATH_RATIO ** np.arange(_PATH_LENGTH), list[float](), list[int]()
        for place, penalty in enumerate(penalties):
            chances = np.empty(len(labelled))
            for solver, own, rows in zip(folds, of_folds, held_out, strict=True):
                solver.solve(penalty * own, _STEADYING, _NEAR_ENOUGH)
                chances[rows] = solver.chances[rows]
            whole.solve(penalty * weights, _STEADYING, _NEAR_ENOUGH)
            areas = [area(test, chances[rows]) for test, rows in zip(tests, held_out, strict=True)]
            aucs.append(round(sum(areas) / len(areas), 5))
            terms.append(int(np.count_nonzero(whole.coefficients[1:])))
            if (best := int(np.argmax(aucs))) == place:
                chosen, self.held_out_ = whole.coefficients, chances
            elif place - best >= _PATIENCE_STEPS and terms[-1] >= min(terms[best] + _PATIENCE_TERMS, columns.count - 1):
                break
        whole.move_to(chosen)
        whole.solve(penalties[best] * weights, _STEADYING, tolerance=1e-9)
        terms[best] = int(np.count_nonzero(whole.coefficients[1:]))
        self.penalty_, self.weights_ = float(penalties[best]), weights[1:] * columns.widths
        self.path_ = {"penalty": penalties[: len(aucs)], "auc": np.array(aucs), "terms": np.array(terms)}
        return whole.coefficients, self.held_out_

    def _weights(self, solver: Solver) -> Floats:
        """Each column's penalty, from a ridge fit."""
        solver.solve(np.zeros(solver.columns.count), _PILOT_RIDGE, tolerance=1e-3)
        weights = 1 / np.maximum(np.abs(solver.coefficients), 1e-9)
        weights[[0, *(place + 1 for place in self.unpenalised)]] = 0
        return weights
