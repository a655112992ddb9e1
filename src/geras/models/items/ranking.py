"""Items ranked by mean absolute SHAP value, and the MCC as they are added one at a time."""

from collections.abc import Iterable

import numpy as np

from geras.models.items.learners import fitted
from geras.models.items.patterns import Patterns, Whole, distinct
from geras.models.items.trees import Predictor
from geras.stats.agreement import matthews
from geras.stats.estimates import Floats

VOTERS = ("tree", "boosting", "logistic")
ROWS = 1000


class Walks:
    """SHAP values by sampling, for any model: walks from other people's answers to a row's own, an item at a time.

    Only an item on which the two differ is a step, each walk is also taken backwards, and a pattern met twice is
    scored once. All learners share the walks, so chance does not set them apart.
    """

    def __init__(self, data: Patterns, rows: int, references: int, seed: int) -> None:
        random = np.random.default_rng(seed)

        def drawn(count: int) -> Whole:
            """Evenly spaced among the people."""
            places = (np.arange(count) + random.random()) / count * data.people.sum()
            return np.asarray(np.searchsorted(data.people.cumsum(), places))

        self.rows = data.x[drawn(rows)]
        own, other = np.repeat(self.rows, references, axis=0), data.x[random.permutation(drawn(rows * references))]
        differs = own != other
        turn = np.where(differs, random.random(own.shape), 2).argsort(axis=1).argsort(axis=1).astype(np.int16)
        stops = differs.sum(axis=1) + 1
        starts, walk = stops.cumsum() - stops, np.repeat(np.arange(len(own)), stops)
        taken = turn[walk] < (np.arange(len(walk)) - starts[walk])[:, None]
        own, other = own[walk], other[walk]
        self._met, self._places = distinct(np.vstack([np.where(taken, own, other), np.where(taken, other, own)]))
        self._before = starts[:, None] + turn * differs
        self._after = self._before + differs

    def shap_values(self, predict: Predictor) -> Floats:
        forwards, backwards = predict(self._met)[self._places].reshape(2, -1)
        gained = (forwards - backwards) / 2
        steps = gained[self._after] - gained[self._before]
        return np.asarray(steps.reshape(len(self.rows), -1, steps.shape[1]).mean(axis=1))


def importances(data: Patterns, learners: Iterable[str], references: int, seed: int) -> Floats:
    """Learners by items: the mean absolute SHAP value, made negative where more points speak against a case."""
    walks = Walks(data, ROWS, references, seed)
    centred = walks.rows - walks.rows.mean(axis=0)
    values = (walks.shap_values(fitted(learner, data, seed)) for learner in learners)
    return np.array([np.abs(shap).mean(axis=0) * np.where((shap * centred).sum(axis=0) < 0, -1, 1) for shap in values])


def ranked(importance: Floats) -> Whole:
    return np.argsort(-np.abs(importance), axis=-1, kind="stable")


def agreed(importance: Floats, size: int) -> Whole:
    """The items that the most learners put first, with ties settled by their mean rank."""
    ranks = ranked(importance).argsort(axis=1)
    return np.sort(np.lexsort((ranks.sum(axis=0), -(ranks < size).sum(axis=0)))[:size])


def held_out_mcc(learner: str, train: Patterns, test: Patterns, items: Whole, seed: int) -> float:
    test = test.on(items)
    flagged = fitted(learner, train.on(items), seed)(test.x) > 0.5
    return float(matthews(test.cases @ flagged, test.people @ flagged, test.cases.sum(), test.people.sum()))
