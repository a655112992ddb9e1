"""A logistic model of the features that pass the dementia paper's rule of selection."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from geras.models.folds import fold_numbers
from geras.models.linear import LinearModel, Logistic
from geras.models.selection import ranked
from geras.models.solver import Columns, Solver
from geras.stats.discrimination import area
from geras.stats.estimates import Floats
from geras.stats.labelled import Labelled

COMMON, CORRELATED, ODDS = 0.01, 0.05, 2
MOST_FEATURES, MOST_WORDS = 1500, 300
_INNER_FOLDS = 3
# From ridge alone, which suits many weak signs, to mostly lasso, which suits a few strong ones.
_PENALTIES = [(0, ridge) for ridge in (1000, 300, 100, 30, 10)] + [(lasso, 1) for lasso in (16, 8, 4, 2)]


def associations(matrix: Any, is_case: NDArray[np.bool_], weights: Floats) -> dict[str, Floats]:
    """Each column's share of `cases` and of `controls`, its `correlation` with the label, and its `odds_ratio`."""
    in_cases, in_controls = ((weights * group) @ matrix / (weights @ group) for group in (is_case, ~is_case))
    prevalence = np.average(is_case, weights=weights)
    overall = prevalence * in_cases + (1 - prevalence) * in_controls
    with np.errstate(all="ignore"):
        correlation = (in_cases - in_controls) * np.sqrt(prevalence * (1 - prevalence) / (overall * (1 - overall)))
        odds_ratio = in_cases * (1 - in_controls) / (in_controls * (1 - in_cases))
    return {
        "cases": in_cases,
        "controls": in_controls,
        "correlation": np.nan_to_num(correlation),
        "odds_ratio": odds_ratio,
    }


def passes(found: dict[str, Floats]) -> NDArray[np.bool_]:
    is_telling = (
        (np.abs(found["correlation"]) > CORRELATED) | (found["odds_ratio"] > ODDS) | (found["odds_ratio"] < 1 / ODDS)
    )
    return np.asarray((np.maximum(found["cases"], found["controls"]) > COMMON) & is_telling)


class ScreenedUnpenalised(Logistic):
    """The paper's own model."""

    def _narrowed(self, X: Any, labelled: Labelled) -> Any:
        return np.flatnonzero(passes(associations(X, labelled.is_case, labelled.weights)))


class ScreenedLogistic(LinearModel):
    """Keeps each feature that over 1% of cases or of controls have, if its correlation with the label is beyond 0.05
    or its odds ratio beyond 2, and fits those with the penalty that inner folds choose. They repeat the selection.

    The first `always` columns stay, unpenalised. Of the columns from `words_from` on, only the 300 strongest do.
    """

    def __init__(self, always: int = 0, words_from: int | None = None, seed: int = 0) -> None:
        self.always, self.words_from, self.seed = always, words_from, seed

    def _kept(self, X: Any, labelled: Labelled, rows: NDArray[np.bool_]) -> NDArray[np.bool_]:
        found = associations(X, labelled.is_case, labelled.weights * rows)
        strength, kept = np.abs(found["correlation"]) * passes(found), np.arange(X.shape[1]) < self.always
        words_from = X.shape[1] if self.words_from is None else self.words_from
        for first, last, most in ((self.always, words_from, MOST_FEATURES), (words_from, X.shape[1], MOST_WORDS)):
            best = first + ranked(strength[first:last], most)
            kept[best] = strength[best] > 0
        return kept

    def _narrowed(self, X: Any, labelled: Labelled) -> Any:
        fold_of, X = fold_numbers(labelled, _INNER_FOLDS, self.seed), sparse.csr_array(X)
        self._trains = [fold_of != fold for fold in range(fold_of.max() + 1)] + [fold_of >= 0]
        kept = np.array([self._kept(X, labelled, rows) for rows in self._trains])
        self._allowed = kept[:, used := np.flatnonzero(kept.any(axis=0))]
        return used

    def _search(self, columns: Columns, labelled: Labelled) -> tuple[Floats, Floats]:
        is_penalised = np.arange(columns.count) > self.always
        scale = np.sqrt(len(labelled) / 1000)  # Chance alone makes gradients that grow so.

        def solved(
            train: NDArray[np.bool_], allowed: NDArray[np.bool_], penalties: Sequence[tuple[int, int]]
        ) -> list[Any]:
            solver, fits = Solver(columns, labelled.is_case, labelled.weights * train), []
            start = solver.coefficients
            for lasso, ridge in penalties:
                if lasso == _PENALTIES[-4][0]:  # A lasso path begins best from nothing.
                    solver.move_to(start)
                lassos = np.where(np.append(True, allowed), lasso * scale * is_penalised, np.inf)
                solver.solve(
                    lassos, np.where(is_penalised, ridge, 0.01), tolerance=1e-2 if len(penalties) > 1 else 1e-6
                )
                fits.append((solver.coefficients, solver.chances))
            return fits

        held, aucs = np.empty((len(_PENALTIES), len(labelled))), np.zeros(len(_PENALTIES))
        for train, allowed in zip(self._trains[:-1], self._allowed, strict=False):
            for place, (_, chances) in enumerate(solved(train, allowed, _PENALTIES)):
                held[place, ~train] = chances[~train]
                aucs[place] += area(labelled[~train], chances[~train])
        best = int(aucs.argmax())
        self.penalty_ = _PENALTIES[best]
        return solved(self._trains[-1], self._allowed[-1], [self.penalty_])[0][0], held[best]
