"""SHAP values: each feature's share of the distance between a row's score and the usual one."""

import numpy as np
from scipy import sparse

from geras.models.learners import Matrix, Model
from geras.stats.estimates import Floats

_REFERENCES = 16


def shap_values(
    model: Model, x: Matrix, background: Matrix, seed: int, references: int = _REFERENCES
) -> tuple[float, Floats]:
    """The usual score, and rows by features whose sums take it to each row's own.

    They are exact for the linear model, TreeSHAP's for trees, and for the rest an average over random orders.
    """
    if "trees" in model.arrays:
        import xgboost

        shares = (
            model.booster().predict(xgboost.DMatrix(sparse.csr_matrix(x), nthread=1), pred_contribs=True).astype(float)
        )
        usual, values = shares[0, -1], shares[:, :-1]
        # A forest's trees add up as probabilities, and its score is their log-odds.
        moved = values.sum(axis=1)
        stretch = np.divide(model.finish(usual + moved) - model.finish(usual), moved, np.ones(len(x)), where=moved != 0)
        return float(model.finish(usual)), values * stretch[:, None]
    scaled, others = model.scaled(x), model.scaled(background)
    if model.kind == "linear":
        centre = others.mean(axis=0, dtype=float)
        return float(model.finish(model.sums(centre))), (scaled - centre) * model.arrays["weights"]
    random = np.random.default_rng(seed)
    others = others[random.permutation(len(others))[:references]]
    starts, values = model.sums(others), np.zeros(x.shape)
    for other, start in zip(others, starts, strict=True):
        order, before = random.permutation(x.shape[1]), model.finish(start)
        for row, own in zip(scaled, values, strict=True):
            changed = order[row[order] != other[order]]
            added = _added(model, changed, other[changed, None], row[changed, None])
            for way in (slice(None), slice(None, None, -1)):
                own[changed[way]] += np.diff(model.finish(start + added[way].cumsum(axis=0)), prepend=before)
    return float(model.finish(starts).mean()), values / (2 * len(others))


def _added(model: Model, features: np.ndarray, old: Matrix, new: Matrix) -> Matrix:
    """What changing each feature adds to the model's sums."""
    if model.kind == "svm":
        return np.asarray((new - old) * (new + old - 2 * model.arrays["vectors"].T[features]))
    return np.asarray((new - old) * model.arrays["weights"][features])
