"""Which rows are held out together."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from geras.stats.estimates import NotEstimableError
from geras.stats.labelled import Labelled

Split = tuple[NDArray[np.bool_], NDArray[np.bool_]]  # The rows to train on, and the rows to predict.


def fold_numbers(labelled: Labelled, folds: int, seed: int) -> NDArray[np.int64]:
    """A person's rows share a fold, and the cases are dealt evenly. There are fewer folds if a class is small."""
    _, person = np.unique(labelled.people, return_inverse=True)
    share = np.bincount(person, labelled.is_case) / np.bincount(person)
    if (folds := min(folds, int((share > 0).sum()), int((share < 1).sum()))) < 2:
        raise NotEstimableError("only one person in a class")
    return dealt(labelled.is_case, person, folds, seed)


def dealt(strata: NDArray[Any], people: NDArray[Any], folds: int, seed: int) -> NDArray[np.int64]:
    """Each row's fold, when people are dealt out in the order of their mean stratum."""
    _, person = np.unique(people, return_inverse=True)
    share = np.bincount(person, strata) / np.bincount(person)
    order = np.lexsort((np.random.default_rng(seed).random(len(share)), share))
    of_people = np.empty(len(share), np.int64)
    of_people[order] = np.arange(len(share)) % folds
    return of_people[person]


def leaving_out(groups: NDArray[Any]) -> list[Split]:
    return [(groups != group, groups == group) for group in np.unique(groups)]


def forward_in_time(is_later: NDArray[np.bool_], people: NDArray[Any], fold_of: NDArray[np.int64]) -> list[Split]:
    """Train on the earlier rows and predict the later. Whoever is in both is predicted by a model that lacks them."""
    if not np.isin(people[is_later], people[~is_later]).any():
        return [(~is_later, is_later)]
    return [(train & ~is_later, test & is_later) for train, test in leaving_out(fold_of) if (test & is_later).any()]
