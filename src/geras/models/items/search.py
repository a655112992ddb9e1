"""The subset of items whose look-up table has the best MCC, for many training sets at once."""

from itertools import combinations
from math import comb

import numpy as np
from numpy.typing import NDArray

from geras.models.items.look_up import Layout, best_mcc
from geras.models.items.patterns import Patterns, Points, Whole
from geras.parallel import in_parallel
from geras.stats.estimates import Floats

MOST_SUBSETS, BEAM = 60_000, 30
_CELLS_AT_ONCE = 400_000


def is_exhaustive(items: int, size: int) -> bool:
    return comb(items, size) <= MOST_SUBSETS


def best_subsets(
    x: Points, is_case: NDArray[np.bool_], fold_of: Whole, trainings: NDArray[np.bool_], layout: Layout, threads: int
) -> Whole:
    """`trainings` says which folds each training set has. Each fold is tallied once, and the tallies are added."""
    if not is_exhaustive(x.shape[1], layout.size):
        samples = (Patterns.of(x[folds[fold_of]], is_case[folds[fold_of]]) for folds in trainings)
        return np.array(list(in_parallel(lambda data: _beam(data, layout), samples, threads)))
    data = Patterns.of(np.column_stack([x, fold_of]).astype(np.uint8), is_case)
    rows, cases, weights = data.by_class()
    subsets = np.array(list(combinations(range(x.shape[1]), layout.size)))
    quality = _qualities(
        rows[:, :-1], 2 * rows[:, -1].astype(int) + cases, weights, trainings, subsets, layout, threads
    )
    return np.asarray(subsets[quality.argmax(axis=1)])


def _beam(data: Patterns, layout: Layout) -> Whole:
    """Grow the best subsets by an item at a time."""
    x, cases, weights = data.by_class()
    kept: list[list[int]] = [[]]
    for _ in range(layout.size):
        subsets = np.unique([sorted([*some, n]) for some in kept for n in range(x.shape[1]) if n not in some], axis=0)
        (quality,) = _qualities(x, cases.astype(int), weights, np.ones((1, 1), bool), subsets, layout, 1)
        kept = subsets[np.argsort(-quality, kind="stable")[:BEAM]].tolist()
    return np.array(kept[0])


def _qualities(
    x: Points, group: Whole, weights: Floats, trainings: NDArray[np.bool_], subsets: Whole, layout: Layout, threads: int
) -> Floats:
    """Training sets by subsets. A row's `group` is twice its fold, and one more for a case."""
    by_item, cells, groups = np.ascontiguousarray(x.T), len(layout.rows), 2 * trainings.shape[1]
    strides = layout.strides[-subsets.shape[1] :].astype(np.uint8)

    def of_some(some: Whole) -> Floats:
        cell = sum(by_item[items] * stride for items, stride in zip(some.T, strides, strict=True))
        tallies = np.array([np.bincount(own, weights, groups * cells) for own in cell + group * cells])
        others, cases = np.tensordot(trainings * 1.0, tallies.reshape(len(some), -1, 2, cells), (1, 1)).transpose(
            2, 0, 1, 3
        )
        return best_mcc(others + cases, cases)

    step = max(1, _CELLS_AT_ONCE // max(len(x), len(trainings) * cells))
    return np.hstack(list(in_parallel(of_some, (subsets[n : n + step] for n in range(0, len(subsets), step)), threads)))
