"""A decision tree, a random forest and gradient boosting, with scikit-learn's default settings.

A study fits thousands of them, and on answers with a few levels a split needs only a tally.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from geras.models.items.patterns import Patterns, Points
from geras.stats.estimates import Floats
from geras.text.kernels import kernel

Predictor = Callable[[Points], Floats]
Places = NDArray[np.uint32]
Tree = tuple[Places, Floats]  # Its nodes, and their values.
_TREES, _RATE, _DEPTH, _NO_LIMIT = 100, 0.1, 3, 10**6
_ITEM, _CUT, _LEFT, _FIRST, _END, _LEVEL = range(6)  # A node's columns. A leaf has no left child.


@kernel
def _grow(
    x: Points,
    rows: Places,
    weights: Floats,
    sums: Floats,
    curvature: Floats,
    deepest: int,
    tried: int,
    state: int,
    nodes: Places,
    values: Floats,
    tallies: Floats,
    order: Places,
) -> int:
    """Split so as to remove the most variance of `sums / weights`, which for a yes or no is Gini's rule."""
    items, levels = tallies.shape[0], tallies.shape[1]
    nodes[0, _FIRST], nodes[0, _END], nodes[0, _LEVEL] = 0, len(rows), 0
    node, count = -1, 1
    while node + 1 < count:
        node += 1
        first, end = nodes[node, _FIRST], nodes[node, _END]
        weight = total = curve = 0.0
        for at in range(first, end):
            weight, total, curve = weight + weights[rows[at]], total + sums[rows[at]], curve + curvature[rows[at]]
        values[node], nodes[node, _LEFT] = total / curve if curve > 1e-150 else 0.0, 0
        if (
            end - first < 2
            or nodes[node, _LEVEL] == deepest
            or (deepest == _NO_LIMIT and total * (weight - total) == 0)
        ):
            continue
        best, item, cut, begin = -1.0, 0, 0, 0
        while best < 0 and begin < items:  # More items are drawn only if none of these varies.
            stop = min(begin + tried, items)
            for place in range(begin, stop):
                state = state * 6364136223846793005 + 1442695040888963407
                other = place + (((state >> 33) & 0x7FFFFFFF) * (items - place) >> 31)
                order[place], order[other] = order[other], order[place]
                for level in range(levels):
                    tallies[place, level, 0] = tallies[place, level, 1] = 0.0
            for at in range(first, end):
                row = rows[at]
                row_weight, row_sum = weights[row], sums[row]
                for place in range(np.uint64(begin), np.uint64(stop)):
                    answer = x[row, order[place]]
                    tallies[place, answer, 0] += row_weight
                    tallies[place, answer, 1] += row_sum
            for place in range(begin, stop):
                below = its_sum = 0.0
                for level in range(levels - 1):
                    below, its_sum = below + tallies[place, level, 0], its_sum + tallies[place, level, 1]
                    if 0 < below < weight:
                        gain = its_sum * its_sum / below + (total - its_sum) * (total - its_sum) / (weight - below)
                        if gain > best:
                            best, item, cut = gain, np.int64(order[place]), level
            begin = stop
        if best < 0:
            continue
        middle = first
        for at in range(first, end):
            row = rows[at]
            rows[at], rows[middle] = rows[middle], row
            middle += x[row, item] <= cut
        nodes[node, _ITEM], nodes[node, _CUT], nodes[node, _LEFT] = item, cut, count
        nodes[count, _FIRST], nodes[count, _END] = first, middle
        nodes[count + 1, _FIRST], nodes[count + 1, _END] = middle, end
        nodes[count, _LEVEL] = nodes[count + 1, _LEVEL] = nodes[node, _LEVEL] + 1
        count += 2
    return count


@kernel
def _add_leaves(x: Points, nodes: Places, values: Floats, totals: Floats) -> None:
    for row in range(len(x)):
        node = np.uint64(0)
        while nodes[node, _LEFT]:
            node = np.uint64(nodes[node, _LEFT] + (x[row, nodes[node, _ITEM]] > nodes[node, _CUT]))
        totals[row] += values[node]


def _grower(x: Points, deepest: int, tried: int, seed: int) -> Callable[[Floats, Floats, Floats], Tree]:
    random = np.random.default_rng(seed)
    nodes, values = np.zeros((2 * len(x), 6), np.uint32), np.empty(2 * len(x))
    tallies, order = np.empty((x.shape[1], int(x.max()) + 1, 2)), np.arange(x.shape[1], dtype=np.uint32)

    def grow(weights: Floats, sums: Floats, curvature: Floats) -> Tree:
        rows, state = weights.nonzero()[0].astype(np.uint32), int(random.integers(2**62))
        count = _grow(x, rows, weights, sums, curvature, deepest, tried, state, nodes, values, tallies, order)
        return nodes[:count, :_FIRST].copy(), values[:count].copy()

    return grow


def _summed(trees: Sequence[Tree], x: Points) -> Floats:
    x, totals = np.ascontiguousarray(x), np.zeros(len(x))
    for nodes, values in trees:
        _add_leaves(x, nodes, values, totals)
    return totals


def tree(data: Patterns, seed: int) -> Predictor:
    grown = _grower(data.x, _NO_LIMIT, data.x.shape[1], seed)(data.people, data.cases, data.people)
    return lambda x: _summed([grown], x)


def forest(data: Patterns, seed: int) -> Predictor:
    """Each tree has its own bootstrap sample of the people, not of the patterns."""
    grow, random = _grower(data.x, _NO_LIMIT, int(data.x.shape[1] ** 0.5), seed), np.random.default_rng(seed + 1)
    counts = np.concatenate([data.people - data.cases, data.cases]).astype(int)
    owners, trees = np.repeat(np.arange(len(counts)), counts), []
    for _ in range(_TREES):
        drawn = np.bincount(owners[random.integers(len(owners), size=len(owners))], minlength=len(counts))
        others, cases = drawn.astype(float).reshape(2, -1)
        trees.append(grow(people := others + cases, cases, people))
    return lambda x: _summed(trees, x) / _TREES


def boosting(data: Patterns, seed: int) -> Predictor:
    grow, start = _grower(data.x, _DEPTH, data.x.shape[1], seed), logit(data.cases.sum() / data.people.sum())
    totals, trees = np.zeros(len(data.x)), []
    for _ in range(_TREES):
        expected = data.people * (chances := expit(start + _RATE * totals))
        trees.append(grow(data.people, data.cases - expected, expected * (1 - chances)))
        _add_leaves(data.x, *trees[-1], totals)
    return lambda x: expit(start + _RATE * _summed(trees, x))
