"""The tree ensembles that a linear index is compared with. Each uses one thread, since folds run side by side."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin

from geras.models.folds import fold_numbers
from geras.stats.labelled import Labelled

_MOST_TREES, _PATIENCE = 1000, 30
_ROWS_FOR_A_TREE = 10_000


def random_forest(rows: int, seed: int) -> Any:
    """Each tree sees half of the rows, up to a limit that keeps the time in proportion to them."""
    from sklearn.ensemble import RandomForestClassifier

    return RandomForestClassifier(
        300, min_samples_leaf=5, max_samples=min(rows // 2, _ROWS_FOR_A_TREE), random_state=seed
    )


class BoostedTrees(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Gradient boosting at one depth. A fifth of the people say how many trees, and then all are trained on."""

    def __init__(self, depth: int = 1, seed: int = 0) -> None:
        self.depth, self.seed = depth, seed

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        import xgboost

        settings = {"objective": "binary:logistic", "max_depth": self.depth, "eta": 0.2 / self.depth, "nthread": 1}
        settings |= {"max_bin": 32, "seed": self.seed}
        held = fold_numbers(Labelled.of(y, groups), 5, self.seed) == 0
        train, test, whole = (xgboost.DMatrix(X[rows], y[rows], nthread=1) for rows in (~held, held, held | ~held))
        trial = xgboost.train(
            settings, train, _MOST_TREES, evals=[(test, "held")], early_stopping_rounds=_PATIENCE, verbose_eval=False
        )
        self.booster_ = xgboost.train(settings, whole, trial.best_iteration + 1)
        return self

    def predict_proba(self, X: Any) -> Any:
        chances = self.booster_.inplace_predict(sparse.csr_matrix(X)).astype(float)
        return np.column_stack([1 - chances, chances])
