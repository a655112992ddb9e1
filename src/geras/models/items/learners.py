"""The six learners of the Kihon paper, with scikit-learn's default settings. A score above a half is a case."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

from geras.models.items import trees
from geras.models.items.patterns import Patterns, Points
from geras.models.items.trees import Predictor
from geras.models.solver import Columns, Solver
from geras.stats.estimates import Floats

SVM_PATTERNS = 6000  # Its time grows with their square.
_ROWS_AT_ONCE = 256


def _logistic(data: Patterns, seed: int) -> Predictor:
    solver = Solver(columns := Columns(data.x), data.cases / data.people, data.people)
    solver.solve(np.zeros(columns.count), 1.0)
    intercept, weights = columns.in_units(solver.coefficients)
    return lambda x: expit(intercept + x @ weights)


def _svm(data: Patterns, seed: int) -> Predictor:
    from sklearn.svm import SVC

    x, is_case, weights = data.by_class()
    if len(x) > SVM_PATTERNS:  # People are drawn at random, so a rare class may be left with no one.
        drawn = np.random.default_rng(seed).multivariate_hypergeometric(weights.astype(int), SVM_PATTERNS)
        return fitted(
            "svm", Patterns.of(x[drawn > 0], (drawn * is_case)[drawn > 0], drawn[drawn > 0].astype(float)), seed
        )
    mean = np.average(x.mean(axis=1), weights=weights)
    gamma = float(1 / np.average(np.square(x - mean).sum(axis=1), weights=weights))
    fit = SVC(gamma=gamma).fit(x, is_case, weights)
    vectors, pulls = fit.support_vectors_.astype(np.float32), fit.dual_coef_[0].astype(np.float32)

    def margins(rows: Points) -> Floats:
        near = rows @ (2 * gamma * vectors.T)
        near -= gamma * np.square(vectors).sum(axis=1)
        near -= gamma * np.square(rows, dtype=np.float32).sum(axis=1)[:, None]
        return np.asarray(np.exp(near, out=near) @ pulls + fit.intercept_[0], float)

    return lambda x: 0.5 + np.concatenate([margins(x[n : n + _ROWS_AT_ONCE]) for n in range(0, len(x), _ROWS_AT_ONCE)])


def _naive_bayes(data: Patterns, seed: int) -> Predictor:
    def moments(weights: Floats) -> tuple[Floats, Floats]:
        mean = weights @ data.x / weights.sum()
        return mean, weights @ np.square(data.x - mean) / weights.sum()

    floor = 1e-9 * moments(data.people)[1].max()
    classes = [(weights.sum(), *moments(weights)) for weights in (data.people - data.cases, data.cases)]

    def predict(x: Points) -> Floats:
        other, case = (
            np.log(size) - (np.log(spread + floor).sum() + np.square(x - mean) @ (1 / (spread + floor))) / 2
            for size, mean, spread in classes
        )
        return np.asarray(expit(case - other))

    return predict


LEARNERS: dict[str, tuple[str, Callable[[Patterns, int], Predictor]]] = {
    "forest": ("Random forest", trees.forest),
    "boosting": ("Gradient boosting", trees.boosting),
    "svm": ("SVM", _svm),
    "logistic": ("Logistic regression", _logistic),
    "tree": ("Decision tree", trees.tree),
    "bayes": ("Naive Bayes", _naive_bayes),
}


def fitted(learner: str, data: Patterns, seed: int) -> Predictor:
    """With one pattern or one class there is nothing to learn but the share of cases."""
    share = data.cases.sum() / data.people.sum()
    if len(data.x) == 1 or share in (0, 1):
        return lambda x: np.full(len(x), share)
    return LEARNERS[learner][1](data, seed)
