"""The six learners of the sarcopenia paper. Each fits a range of settings, and its models are plain arrays."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import logit

from geras.models.solver import Columns, Solver
from geras.stats.estimates import Floats

Matrix = NDArray[np.float32]
Labels = NDArray[np.bool_]
_SVM_ROWS = 5000  # Its time grows with their square.
_ROWS_AT_ONCE = 2000


@dataclass(frozen=True)
class Model:
    kind: str  # linear, svm, mlp, trees or forest.
    setting: str
    arrays: Mapping[str, Any]

    def scaled(self, x: Matrix) -> Matrix:
        return _scaled(x, self.arrays["scale"])

    def booster(self) -> Any:
        import xgboost

        return xgboost.Booster({"nthread": 1}, model_file=bytearray(self.arrays["trees"]))[: int(self.arrays["rounds"])]

    def scores(self, x: Matrix) -> Floats:
        """Log-odds, or for the SVM its distance from the boundary."""
        if "trees" in self.arrays:
            margins = self.booster().inplace_predict(sparse.csr_matrix(x), predict_type="margin")
            return np.asarray(self.finish(margins.astype(float)))
        parts = (self.scaled(x[first : first + _ROWS_AT_ONCE]) for first in range(0, len(x), _ROWS_AT_ONCE))
        return np.concatenate([self.finish(self.sums(part)) for part in parts]).astype(float)

    def sums(self, scaled: Matrix) -> Any:
        """What each unit or support vector receives, to which every feature adds its own part."""
        if self.kind == "svm":
            return _distances(scaled, self.arrays["vectors"])
        return scaled @ self.arrays["weights"]

    def finish(self, sums: Any) -> Any:
        arrays = self.arrays
        if self.kind == "svm":
            return np.exp(-arrays["gamma"] * sums) @ arrays["output"] + arrays["intercept"]
        if self.kind == "mlp":
            return np.maximum(sums + arrays["biases"], 0) @ arrays["output"] + arrays["intercept"]
        return logit(np.clip(sums, 0.002, 0.998)) if self.kind == "forest" else sums + arrays.get("intercept", 0)


def _scale_of(x: Matrix) -> Matrix:
    """Indicators stay as they are. A measurement loses its wildest values, and becomes two standard deviations wide."""
    scale = np.tile(np.array([[-np.inf], [np.inf], [0], [1]], np.float32), x.shape[1])
    if (measured := ((x != 0) & (np.abs(x) != 1)).any(axis=0)).any():
        low, high = np.quantile(x[:, measured], [0.005, 0.995], axis=0)
        kept = np.clip(x[:, measured], low, high)
        scale[:, measured] = low, high, kept.mean(axis=0), np.where(high > low, 2 * kept.std(axis=0), 1)
    return scale


def _scaled(x: Matrix, scale: Matrix) -> Matrix:
    low, high, centre, width = scale
    scaled: Matrix = (np.clip(x, low, high) - centre) / width
    return scaled


def _distances(first: Matrix, second: Matrix) -> Any:
    return np.square(first).sum(axis=1)[:, None] + np.square(second).sum(axis=1) - 2 * first @ second.T


def _logistic(x: Matrix, y: Labels, wide: bool, seed: int) -> Iterator[Model]:
    scale = _scale_of(x)
    solver = Solver(columns := Columns(_scaled(x, scale)), y)
    for ridge in np.geomspace(300, 0.3, 12) if wide else (200, 50, 12, 3, 0.75):
        solver.solve(np.zeros(columns.count), ridge, tolerance=1e-3)
        intercept, weights = columns.in_units(solver.coefficients)
        yield Model(
            "linear", f"ridge penalty {ridge:.3g}", {"scale": scale, "weights": weights, "intercept": intercept}
        )


def _svm(x: Matrix, y: Labels, wide: bool, seed: int) -> Iterator[Model]:
    from sklearn.svm import SVC

    if len(y) > _SVM_ROWS:  # Rows are drawn so that the classes are as even as they can be.
        chance = np.random.default_rng(seed).random(len(y)) * np.bincount(y)[y.astype(int)]
        drawn = np.sort(np.argsort(chance)[:_SVM_ROWS])
        x, y = x[drawn], y[drawn]
    scaled = _scaled(x, scale := _scale_of(x))
    distances = _distances(scaled, scaled)
    for width in (0.1, 0.3, 1) if wide else (0.3,):
        gamma = np.float32(width / max(distances.mean(), 1e-6))
        kernel = np.exp(-gamma * distances, dtype=float)
        for cost in (0.1, 0.3, 1, 3) if wide else (0.3, 2):
            fit = SVC(C=cost, kernel="precomputed", class_weight="balanced").fit(kernel, y)
            arrays = {"vectors": scaled[fit.support_], "output": fit.dual_coef_[0], "intercept": fit.intercept_[0]}
            yield Model("svm", f"cost {cost}, kernel width {width}", arrays | {"scale": scale, "gamma": gamma})


def _mlp(x: Matrix, y: Labels, wide: bool, seed: int) -> Iterator[Model]:
    from sklearn.neural_network import MLPClassifier

    scaled, batch = _scaled(x, scale := _scale_of(x)), min(len(y), max(128, len(y) // 20))
    epochs = (5, 10, 20, 40) if wide else (6, 12, 25)
    for penalty in (0.03, 0.3, 1) if wide else (0.3,):
        random = np.random.RandomState(seed)
        network = MLPClassifier((32,), alpha=penalty, batch_size=batch, learning_rate_init=0.005, random_state=random)
        for epoch in range(1, epochs[-1] + 1):
            network.partial_fit(scaled, y, classes=[False, True])
            if epoch in epochs:
                (weights, output), (biases, intercept) = network.coefs_, network.intercepts_
                arrays = {"weights": weights, "biases": biases, "output": output[:, 0], "intercept": intercept[0]}
                copies = {name: np.array(values) for name, values in arrays.items()}
                yield Model("mlp", f"{epoch} epochs, penalty {penalty}", copies | {"scale": scale})


def _trained(x: Matrix, y: Labels, rounds: int, seed: int, **settings: Any) -> NDArray[np.uint8]:
    import xgboost

    table = xgboost.DMatrix(sparse.csr_matrix(x), y, nthread=1)
    booster = xgboost.train(settings | {"nthread": 1, "max_bin": 32, "seed": seed}, table, rounds)
    return np.frombuffer(booster.save_raw("ubj"), np.uint8)


def _forest(x: Matrix, y: Labels, wide: bool, seed: int) -> Iterator[Model]:
    for leaf, share in product((3, 5, 10, 20), (0.05, 0.1, 0.3)) if wide else [(5, 0.1)]:
        growth = {"num_parallel_tree": 100, "eta": 1, "lambda": 0, "subsample": 0.63, "max_depth": 8}
        tried = min(1, max(share, 2 / x.shape[1]))
        trees = _trained(x, y, 1, seed, **growth, min_child_weight=leaf, colsample_bynode=tried)
        yield Model("forest", f"leaves of {leaf}, {share:.0%} of features a split", {"trees": trees, "rounds": 1})


def _boosting(
    settings: Mapping[str, float], depth: int, x: Matrix, y: Labels, wide: bool, seed: int
) -> Iterator[Model]:
    stages = (15, 30, 60, 120)
    for deep in (1, 2, 4) if wide else (depth,):
        trees = _trained(x, y, stages[-1], seed, objective="binary:logistic", eta=0.1, max_depth=deep, **settings)
        yield from (Model("trees", f"{n} trees of depth {deep}", {"trees": trees, "rounds": n}) for n in stages)


@dataclass(frozen=True)
class Learner:
    title: str
    fit: Callable[[Matrix, Labels, bool, int], Iterator[Model]]  # With twelve settings if `wide`; and a seed.


LEARNERS = {
    "logistic": Learner("Logistic regression", _logistic),
    "svm": Learner("SVM", _svm),
    "mlp": Learner("MLP", _mlp),
    "forest": Learner("Random forest", _forest),
    # Friedman's, with no penalty; and Chen and Guestrin's, with penalised leaves and a sample of rows and columns.
    "boosting": Learner("Gradient boosting", partial(_boosting, {"lambda": 0}, 2)),
    "xgboost": Learner("XGBoost", partial(_boosting, {"lambda": 10, "subsample": 0.7, "colsample_bytree": 0.5}, 3)),
}
