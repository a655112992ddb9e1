"""Choosing a form's items by SHAP or by search, with inner folds to say which."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin

from geras import progress
from geras.errors import GerasError
from geras.instruments.questionnaire import MAX_POINTS
from geras.models.cross_fitting import CrossFitted
from geras.models.folds import dealt
from geras.models.items import ranking
from geras.models.items.look_up import Layout, LookUp
from geras.models.items.patterns import Patterns, Points, Whole
from geras.models.items.search import best_subsets
from geras.parallel import in_parallel
from geras.stats.agreement import mcc_difference
from geras.stats.estimates import Floats, Z
from geras.stats.labelled import Labelled
from geras.store.steps import Steps, fingerprint

MOST_ITEMS = 12
LeftOut = tuple[int, ...]  # The folds that a training set lacks.
REFERENCES = {0: 16, 1: 4, 2: 2}  # For each row explained, by the number of folds left out.


@dataclass(frozen=True)
class Sample:
    """`bands` count from 0, and the highest is what a form looks for."""

    x: Points
    bands: Whole
    fold_of: Whole
    levels: int

    @cached_property
    def is_case(self) -> NDArray[np.bool_]:
        return np.asarray(self.bands == self.bands.max())

    @cached_property
    def is_extreme(self) -> NDArray[np.bool_]:
        return np.asarray(self.is_case | (self.bands == 0))

    @cached_property
    def folds(self) -> range:
        return range(self.fold_of.max() + 1)

    @cached_property
    def key(self) -> str:
        return fingerprint(self.x, self.bands, self.fold_of, self.levels)

    def without(self, left_out: LeftOut) -> NDArray[np.bool_]:
        return ~np.isin(self.fold_of, left_out)

    def look_up(self, items: Whole, left_out: LeftOut) -> LookUp:
        train = self.without(left_out)
        return LookUp.of(self.x[train], self.is_case[train], items, self.levels)

    def cross_fit(self, form: Callable[[LeftOut], LookUp], outer: LeftOut = ()) -> CrossFitted:
        """Each fold, predicted by a form that lacks it and the `outer` ones."""
        chances, flagged, folds = np.full(len(self.x), np.nan), np.zeros(len(self.x), bool), []
        for fold in (fold for fold in self.folds if fold not in outer):
            test, table = self.fold_of == fold, form(tuple(sorted((*outer, fold))))
            chances[test], flagged[test] = table.predict(self.x[test])
            folds.append({"items_": table.items, "threshold_": table.threshold})
        return CrossFitted(chances, flagged, folds)


class Choice:
    """An outer fold's inner folds are the other outer ones, so each training set that lacks two serves twice."""

    def __init__(
        self, sample: Sample, size: int, seed: int, threads: int, steps: Steps | None = None, nested: bool = True
    ) -> None:
        self.sample, self._size, self._seed, self._steps = sample, size, seed, steps
        sets = [left_out for count in range(2 + nested) for left_out in combinations(sample.folds, count)]
        trainings = np.array([[fold not in left_out for fold in sample.folds] for left_out in sets])
        layout, by_shap = Layout(size, sample.levels), list[Whole]()
        with progress.step("Searching the subsets of items"):
            by_search = self._kept(
                "search",
                nested,
                lambda: best_subsets(sample.x, sample.is_case, sample.fold_of, trainings, layout, threads),
            )
        with progress.step("Ranking the items in each fold", lambda: len(by_shap) / len(sets)):
            by_shap.extend(in_parallel(self._by_shap, sets, threads))
        self._forms = {
            (method, left_out): sample.look_up(items, left_out)
            for method, chosen in (("shap", by_shap), ("search", by_search))
            for left_out, items in zip(sets, chosen, strict=True)
        }

    def _kept(self, name: str, which: object, compute: Callable[[], Any]) -> Any:
        if not self._steps:
            return compute()
        key = fingerprint(self.sample.key, self._size, self._seed, which)
        return self._steps.arrays(name, key, lambda: {"items": compute()})["items"]

    def _by_shap(self, left_out: LeftOut) -> Whole:
        rows = self.sample.without(left_out) & self.sample.is_extreme
        data = Patterns.of(self.sample.x[rows], self.sample.is_case[rows])

        def vote() -> Whole:
            found = ranking.importances(data, ranking.VOTERS, REFERENCES[len(left_out)], self._seed)
            return ranking.agreed(found, self._size)

        return np.asarray(self._kept("vote", left_out, vote))

    def by(self, method: str) -> Callable[[LeftOut], LookUp]:
        return lambda left_out: self._forms[method, left_out]

    def method(self, left_out: LeftOut = ()) -> str:
        """The search, unless SHAP beats it by a standard error in the folds that remain.

        Taking whichever is ahead follows noise: a fold that suits one method is missing just when it would count.
        """
        rows = self.sample.without(left_out)
        shap, search = (self.sample.cross_fit(self.by(way), left_out).flagged[rows] for way in ("shap", "search"))
        lead = mcc_difference(Labelled.of(self.sample.is_case[rows]), shap, search)
        return "shap" if lead.value > (lead.high - lead.value) / Z else "search"

    def form(self, left_out: LeftOut = ()) -> LookUp:
        return self._forms[self.method(left_out), left_out]


class ShortFormClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Chooses a few of a scale's items, and a table by which they tell the highest band from the rest.

    `X` holds whole points from 0, and `y` bands in rising order, or a yes-or-no label.

    >>> X = np.random.default_rng(0).integers(2, size=(200, 6))
    >>> ShortFormClassifier(items=2, folds=3).fit(X, X[:, 1] & X[:, 4]).items_.tolist()
    [1, 4]
    """

    def __init__(self, items: int = 4, folds: int = 10, seed: int = 0) -> None:
        self.items, self.folds, self.seed = items, folds, seed

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        x, (classes, bands) = _points(X, MAX_POINTS), np.unique(np.asarray(y), return_inverse=True)
        if classes.dtype.kind not in "biuf" or len(classes) < 2 or np.bincount(bands).min() < self.folds:
            raise GerasError("y must be two or more bands, as numbers in rising order, each with a row for every fold.")
        if not 1 <= self.items <= min(x.shape[1], MOST_ITEMS):
            raise GerasError(f"items must be from 1 to {min(x.shape[1], MOST_ITEMS)}.")
        people = np.arange(len(x)) if groups is None else np.asarray(groups)
        sample = Sample(x, bands, dealt(bands, people, self.folds, self.seed), max(int(x.max()), 1) + 1)
        choice = Choice(sample, self.items, self.seed, 1, nested=False)
        self.method_, self.look_up_, self.classes_ = choice.method(), choice.form(), np.array([False, True])
        self.items_ = self.look_up_.items
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        chances, _ = self.look_up_.predict(_points(X, self.look_up_.layout.levels - 1))
        return np.column_stack([1 - chances, chances])

    def predict(self, X: ArrayLike) -> NDArray[np.bool_]:
        return self.predict_proba(X)[:, 1] > self.look_up_.threshold


def _points(given: ArrayLike, most: int) -> Points:
    x = np.asarray(given, float)
    if x.ndim != 2 or not np.isin(x, range(most + 1)).all():
        raise GerasError(f"X must be a table of whole points from 0 to {most}, with none missing.")
    return x.astype(np.uint8)
