"""Choosing among approaches, learners and their settings, without the rows on which the choice will be judged.

The inner folds are the other outer folds. A fit without folds 1 and 2 then serves both when 1 is held out and when 2
is, so five folds need 16 fits of each candidate in place of 31.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from geras import progress
from geras.models.folds import Split
from geras.models.learners import LEARNERS, Matrix, Model
from geras.models.solver import Columns, Solver
from geras.parallel import in_parallel
from geras.stats.discrimination import area, youden
from geras.stats.estimates import Floats, NotEstimableError
from geras.stats.labelled import Labelled
from geras.store.steps import Steps, fingerprint

Rows = NDArray[np.bool_]
_LIFT = 0.01  # The share of the room above the threshold in which those lifted keep their order.
_LEAST_SLOPE = 0.01


@dataclass(frozen=True)
class Reading:
    """How a model's scores become probabilities, and from which of those someone is flagged."""

    slope: float = 1.0
    intercept: float = 0.0
    threshold: float = 0.5
    lift_above: float | None = None  # For augmented prediction: the mean probability of those who are not cases.

    def chances(self, scores: Floats, has_term: Rows) -> Floats:
        chances: Floats = expit(self.slope * scores + self.intercept)
        if self.lift_above is None or self.lift_above >= self.threshold:
            return chances
        place = (chances - self.lift_above) / (self.threshold - self.lift_above)
        lifted = self.threshold + _LIFT * (1 - self.threshold) * place
        return np.where(has_term & (place > 0) & (place < 1), lifted, chances)


@dataclass(frozen=True)
class Verdict:
    approach: str
    learner: str
    setting: int
    inner_auc: float
    reading: Reading
    train: Rows
    chances: Floats  # For every row, from the fit to `train`.


@dataclass(frozen=True)
class Contest:
    """`features` gives an approach's matrix and its column names, choosing them on the rows given.

    An approach in `lifts` takes another's fits, and lifts those who have a term. `key` changes when the features do.
    """

    labelled: Labelled
    approaches: Sequence[str]
    features: Callable[[str, Rows], tuple[Matrix, list[str]]]
    lifts: Mapping[str, str]
    has_term: Rows
    learners: Sequence[str]
    published: bool
    seed: int
    key: str
    steps: Steps
    threads: int
    _scores: dict[tuple[str, bytes], Mapping[str, Any]] = field(default_factory=dict)

    def fit(self, trains: Sequence[Rows]) -> None:
        """Every learner in every approach, on each of these sets of rows."""
        fitted = dict.fromkeys(self.lifts.get(approach, approach) for approach in self.approaches)
        wanted = {(approach, train.tobytes()): train for train in trains for approach in fitted}
        tasks, done = [(key, train) for key, train in wanted.items() if key not in self._scores], 0
        with progress.step("Fitting the learners", lambda: done / max(1, len(tasks))):
            results = in_parallel(lambda task: self._step(task[0][0], task[1]), tasks, self.threads)
            for (key, _), found in zip(tasks, results, strict=True):
                self._scores[key], done = found, done + 1

    def _step(self, approach: str, train: Rows) -> Mapping[str, Any]:
        is_case = self.labelled.is_case
        if min(is_case[train].sum(), (~is_case[train]).sum()) < 2:
            raise NotEstimableError("too few of one class to train on")

        def compute() -> dict[str, Any]:
            x, _ = self.features(approach, train)
            fits = {
                name: LEARNERS[name].fit(x[train], is_case[train], self.published, self.seed) for name in self.learners
            }
            scores = {name: np.array([model.scores(x) for model in models]) for name, models in fits.items()}
            return scores | {"features": x.shape[1]}

        key = fingerprint(self.key, approach, is_case, train, list(self.learners), self.published, self.seed)
        return self.steps.arrays("learners", key, compute)

    def _of(self, approach: str, train: Rows) -> Mapping[str, Any]:
        return self._scores[self.lifts.get(approach, approach), train.tobytes()]

    def feature_count(self, approach: str, train: Rows) -> int:
        return int(self._of(approach, train)["features"])

    def ranked(self, approach: str, learner: str, train: Rows, inner: Sequence[Split], most: int = 1) -> list[Verdict]:
        """A learner's best settings, by their mean AUC on the inner splits."""
        tests = [test for _, test in inner]
        held = np.full_like(self._of(approach, train)[learner], np.nan)
        for inner_train, test in inner:
            held[:, test] = self._of(approach, inner_train)[learner][:, test]

        def mean_auc(scores: Floats) -> float:
            return float(np.mean([area(self.labelled[test], scores[test]) for test in tests]))

        verdicts, seen = [], np.any(tests, axis=0)
        for setting in np.argsort([-mean_auc(scores) for scores in held], kind="stable")[:most].tolist():
            reading = self._reading(approach, learner, held[setting, seen], seen)
            inner_auc = mean_auc(reading.chances(held[setting], self.has_term))
            chances = reading.chances(self._of(approach, train)[learner][setting], self.has_term)
            verdicts.append(Verdict(approach, learner, setting, inner_auc, reading, train, chances))
        return verdicts

    def verdicts(self, train: Rows, inner: Sequence[Split]) -> list[Verdict]:
        """One for each approach and learner."""
        inner = [(rows, test) for rows, test in inner if 0 < self.labelled.is_case[test].sum() < test.sum()]
        if not inner:
            raise NotEstimableError("too few of one class to train on")
        self.fit([train, *(rows for rows, _ in inner)])
        return [self.ranked(a, learner, train, inner)[0] for a in self.approaches for learner in self.learners]

    def _reading(self, approach: str, learner: str, scores: Floats, rows: Rows) -> Reading:
        """Platt's scaling, which never reverses the order. The paper leaves all but the SVM unscaled."""
        labelled, reading = self.labelled[rows], Reading()
        if learner == "svm" or not self.published:
            solver = Solver(columns := Columns(scores[:, None]), labelled.is_case)
            level = solver.coefficients[0]
            solver.solve(np.zeros(2), ridge=0.1)
            intercept, (slope,) = columns.in_units(solver.coefficients)
            is_flat = slope < _LEAST_SLOPE
            reading = (
                Reading(_LEAST_SLOPE, float(level - _LEAST_SLOPE * scores.mean()))
                if is_flat
                else Reading(float(slope), intercept)
            )
        chances = reading.chances(scores, self.has_term[rows])
        lift_above = float(chances[~labelled.is_case].mean()) if approach in self.lifts else None
        threshold = float(np.clip(youden(labelled, chances), 1e-6, 1 - 1e-6))
        return replace(reading, threshold=threshold, lift_above=lift_above)

    def model(self, verdict: Verdict) -> tuple[Model, Matrix, list[str]]:
        """The fit behind a verdict, made again, with its features."""
        x, names = self.features(self.lifts.get(verdict.approach, verdict.approach), verdict.train)
        fits = LEARNERS[verdict.learner].fit(
            x[verdict.train], self.labelled.is_case[verdict.train], self.published, self.seed
        )
        return next(islice(fits, verdict.setting, None)), x, names


def winner(verdicts: Sequence[Verdict]) -> Verdict:
    return max(verdicts, key=lambda verdict: verdict.inner_auc)


def within(train: Rows, fold_of: NDArray[np.int64]) -> list[Split]:
    return [(train & (fold_of != fold), train & (fold_of == fold)) for fold in np.unique(fold_of[train])]
