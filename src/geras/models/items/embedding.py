"""t-SNE and UMAP in two dimensions, for the 1,500 or so points that a plot can show.

At that size exact neighbours and exact forces take seconds, and need little compiling.
"""

from collections.abc import Callable

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from geras.models.items.patterns import Whole
from geras.stats.estimates import Floats

Singles = NDArray[np.float32]
PERPLEXITY, NEIGHBOURS = 30, 15
_A, _B = 1.577, 0.895  # UMAP's curve for a least distance of 0.1.
_EPOCHS, _PUSHES = 500, 5
_kernel = njit(cache=True, nogil=True, no_cfunc_wrapper=True, fastmath=True, error_model="numpy")


def _nearest(x: Floats, count: int) -> tuple[Whole, Floats]:
    """Each point's neighbours, and their squared distances."""
    squared = cdist(x, x, "sqeuclidean")
    np.fill_diagonal(squared, np.inf)
    # Answers tie often, and ties settled by order would make hubs of the first rows.
    jittered = squared + 1e-9 * np.random.default_rng(0).random(squared.shape)
    near = np.argpartition(jittered, count - 1, axis=1)[:, :count]
    return near, np.take_along_axis(squared, near, axis=1)


def _decayed(distances: Floats, size: Callable[[Floats], Floats], target: float) -> Floats:
    """Weights that fall from 1 at the nearest point, at the rate for which each row's `size` meets the target."""
    beyond = distances - distances.min(axis=1, keepdims=True)
    low, high = np.full(len(beyond), -12.0), np.full(len(beyond), 12.0)
    for _ in range(20):
        weights = np.exp(-np.minimum(beyond * np.exp(middle := (low + high) / 2)[:, None], 50))
        is_wide = size(weights) > target
        low, high = np.where(is_wide, middle, low), np.where(is_wide, high, middle)
    return np.asarray(weights)


def _square(near: Whole, weights: Floats) -> Floats:
    np.put_along_axis(square := np.zeros((len(near), len(near))), near, weights, axis=1)
    return square


def _entropy(weights: Floats) -> Floats:
    shares = weights / weights.sum(axis=1, keepdims=True)
    return np.asarray(-(shares * np.log(shares)).sum(axis=1))


@_kernel
def _tsne_forces(across: Singles, up: Singles, affinity: Singles, pulls: Singles, pushes: Singles) -> float:
    one, total = np.float32(1), 0.0
    for i in range(len(across)):
        pull_x = pull_y = push_x = push_y = near = np.float32(0)
        for j in range(len(across)):
            dx, dy = across[i] - across[j], up[i] - up[j]
            q = one / (one + dx * dx + dy * dy)
            near += q
            pull_x, pull_y = pull_x + affinity[i, j] * q * dx, pull_y + affinity[i, j] * q * dy
            push_x, push_y = push_x + q * q * dx, push_y + q * q * dy
        pulls[0, i], pulls[1, i], pushes[0, i], pushes[1, i] = pull_x, pull_y, push_x, push_y
        total += near - 1
    return total


def tsne(x: Floats, start: Floats) -> Floats:
    """Van der Maaten and Hinton's (2008), from `start`: 250 exaggerated steps, and 500 more."""
    perplexity = min(PERPLEXITY, (len(x) - 1) / 3)
    near, squared = _nearest(x, round(3 * perplexity))
    weights = _decayed(squared, _entropy, np.log(perplexity))
    affinity = _square(near, weights / weights.sum(axis=1, keepdims=True))
    affinity = ((affinity + affinity.T) / (2 * len(x))).astype(np.float32)
    places = np.ascontiguousarray(1e-4 * start.T / start[:, 0].std(), np.float32)
    pulls, pushes = np.empty_like(places), np.empty_like(places)
    for steps, exaggeration, momentum in ((250, 12, 0.5), (500, 1, 0.8)):
        moves, gains = np.zeros_like(places), np.ones_like(places)
        for _ in range(steps):
            total = _tsne_forces(places[0], places[1], affinity, pulls, pushes)
            gradient = 4 * (exaggeration * pulls - pushes / max(total, 1e-12))
            gains = np.maximum(np.where(moves * gradient < 0, gains + 0.2, gains * 0.8), 0.01)
            moves = momentum * moves - max(len(x) / 48, 50) * gains * gradient
            places += moves
    return places.T.astype(float)


@_kernel
def _umap_epoch(places: Floats, heads: Whole, tails: Whole, strangers: Whole, rate: float) -> None:
    for edge in range(len(heads)):
        i = heads[edge]
        for turn in range(_PUSHES + 1):
            j = strangers[edge, turn - 1] if turn else tails[edge]
            dx, dy = places[i, 0] - places[j, 0], places[i, 1] - places[j, 1]
            squared = dx * dx + dy * dy
            if squared > 0:
                far = _A * np.float32(squared) ** np.float32(_B)
                force = 2 * _B / (1 + far) * (1 / (0.001 + squared) if turn else -far / squared)
                across, up = rate * min(4.0, max(-4.0, force * dx)), rate * min(4.0, max(-4.0, force * dy))
                places[i, 0] += across
                places[i, 1] += up
                if not turn:
                    places[j, 0] -= across
                    places[j, 1] -= up


def umap(x: Floats, start: Floats, seed: int) -> Floats:
    """McInnes, Healy and Melville's (2018), from `start`."""
    count, random = min(NEIGHBOURS, len(x)), np.random.default_rng(seed)
    near, squared = _nearest(x, count - 1)  # A point counts as its own first neighbour.
    graph = _square(near, _decayed(np.sqrt(squared), lambda weights: weights.sum(axis=1), np.log2(count)))
    graph = graph + graph.T - graph * graph.T
    heads, tails = np.nonzero(graph >= 1 / _EPOCHS)
    strengths = graph[heads, tails]
    places = np.ascontiguousarray(10 * start / np.ptp(start) + random.normal(0, 1e-4, start.shape))
    for epoch in range(_EPOCHS):
        due = np.floor((epoch + 1) * strengths) > np.floor(epoch * strengths)
        strangers = random.integers(len(x), size=(due.sum(), _PUSHES))
        _umap_epoch(places, heads[due], tails[due], strangers, 1 - epoch / _EPOCHS)
    return places
