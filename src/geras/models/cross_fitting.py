"""Predictions for rows that a model did not train on. Each fold is a step, so a stopped run loses one at most."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from geras import progress
from geras.features.matrix import Features
from geras.models.folds import Split
from geras.parallel import in_parallel
from geras.stats.estimates import Floats, NotEstimableError
from geras.stats.labelled import Labelled
from geras.store.steps import Steps, fingerprint

_LEARNED = ("coef_", "intercept_", "threshold_", "held_out_", "penalty_")


@dataclass(frozen=True)
class CrossFitted:
    chances: Floats  # Not a number for a row that no split predicts.
    flagged: NDArray[np.bool_]  # Whether the chance reaches the threshold that its training rows chose.
    folds: Sequence[Mapping[str, Any]]  # What each fit learned.


@dataclass(frozen=True)
class Fitter:
    labelled: Labelled
    steps: Steps
    threads: int

    def cross_fit(self, title: str, model: Any, features: Features, splits: Sequence[Split]) -> CrossFitted:
        """Raises `NotEstimableError` if any fold does."""
        matrix, labelled = features.matrix, self.labelled
        settings = (type(model).__name__, sorted(model.get_params().items()))
        shared = fingerprint(settings, matrix, labelled.is_case, labelled.people, labelled.weights)

        def fold(split: Split) -> Mapping[str, Any]:
            return self.steps.arrays("fit", fingerprint(shared, *split), lambda: _fit(model, matrix, labelled, split))

        folds: list[Mapping[str, Any]] = []
        chances, flagged = np.full(len(labelled), np.nan), np.zeros(len(labelled), bool)
        with progress.step(f"Fitting: {title}", lambda: len(folds) / len(splits)):
            for (_, test), found in zip(splits, in_parallel(fold, splits, self.threads), strict=True):
                if "problem" in found:
                    raise NotEstimableError(str(found["problem"]))
                chances[test], flagged[test] = found["chances"], found["chances"] >= found.get("threshold_", np.inf)
                folds.append(found)
        return CrossFitted(chances, flagged, folds)

    def predictor(self, model: Any, features: Features) -> Callable[[str, Sequence[Split]], Floats]:
        return lambda title, splits: self.cross_fit(title, model, features, splits).chances

    def fit(self, title: str, model: Any, features: Features) -> Mapping[str, Any]:
        """What a model learns from all the rows."""
        everyone = np.ones(len(self.labelled), bool)
        return self.cross_fit(title, model, features, [(everyone, everyone)]).folds[0]


def _fit(model: Any, matrix: Any, labelled: Labelled, split: Split) -> dict[str, Any]:
    train, test = split
    rows, model = labelled[train], clone(model)
    if rows.is_case.all() or not rows.is_case.any():
        return {"problem": np.array("only one class to train on")}
    given = {"groups": rows.people} if has_fit_parameter(model, "groups") else {}
    if (rows.weights != 1).any():
        given["sample_weight"] = rows.weights
    try:
        model.fit(matrix[train], rows.is_case, **given)
    except NotEstimableError as problem:
        return {"problem": np.array(str(problem))}
    learned = {name: np.asarray(getattr(model, name)) for name in _LEARNED if hasattr(model, name)}
    learned |= {f"path_{name}": values for name, values in getattr(model, "path_", {}).items()}
    return learned | {"chances": model.predict_proba(matrix[test])[:, 1]}
