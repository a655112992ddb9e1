"""The greedy alignment of runs (Shao et al., AMIA Annu Symp Proc 2016)."""

import heapq
from collections.abc import Sequence
from typing import Any

import numpy as np

from geras.topics.arrays import Doubles

Triple = tuple[float, float, int, int, int]  # Its size, the sum of its three distances, and its topics.


def cosine_distances(first: Any, second: Any) -> Doubles:
    """Between the columns of two sparse matrices of counts. An empty topic is as far as can be from any."""
    lengths = [np.sqrt(np.maximum(counts.multiply(counts).sum(axis=0), 1)) for counts in (first, second)]
    distances: Doubles = 1 - (first.T @ second).toarray() / np.outer(*lengths)
    return distances.round(12).clip(0, 1)


def align(counts: Sequence[Any], below: float) -> list[tuple[float, tuple[int, ...]]]:
    """The stable topics, smallest first: each one's size, and its topic in each of up to three runs."""
    # With fewer than three runs the last stands in for those missing, which leaves every size as it should be.
    a, b, c = (counts[min(run, len(counts) - 1)] for run in range(3))
    triples = smallest_triples(cosine_distances(a, b), cosine_distances(a, c), cosine_distances(b, c), below)
    return [(size, tuple(topics[: len(counts)])) for size, _, *topics in triples]


def smallest_triples(ab: Doubles, ac: Doubles, bc: Doubles, below: float) -> list[Triple]:
    """Take the smallest triple, remove its topics, and repeat, for as long as sizes are below the bound.

    Triples often share their longest side, and then the one with the smaller sum of sides goes first.
    """
    free_b, free_c = np.ones(ab.shape[1], bool), np.ones(ac.shape[1], bool)

    def best_of(a: int) -> Triple | None:
        to_b, to_c = np.where(free_b, ab[a], np.inf), np.where(free_c, ac[a], np.inf)
        # The best triple through the nearest b bounds the search, nearly always to a handful of topics.
        nearest = to_b.argmin()
        bound = min(below, max(to_b[nearest], np.maximum(to_c, bc[nearest]).min()))
        bs, cs = np.flatnonzero(to_b <= bound), np.flatnonzero(to_c <= bound)
        between = bc[np.ix_(bs, cs)]
        sizes = np.maximum(np.maximum.outer(to_b[bs], to_c[cs]), between)
        if not sizes.size or sizes.min() >= below:
            return None
        sums = np.where(sizes == sizes.min(), np.add.outer(to_b[bs], to_c[cs]) + between, np.inf)
        b, c = np.unravel_index(sums.argmin(), sums.shape)
        return float(sizes[b, c]), float(sums[b, c]), a, int(bs[b]), int(cs[c])

    # A topic's best triple only grows as others are taken, so it need be found again only when it comes up.
    waiting = sorted(filter(None, map(best_of, range(len(ab)))))
    taken = []
    while waiting:
        _, _, a, b, c = triple = heapq.heappop(waiting)
        if free_b[b] and free_c[c]:
            free_b[b] = free_c[c] = False
            taken.append(triple)
        elif next_best := best_of(a):
            heapq.heappush(waiting, next_best)
    return taken
