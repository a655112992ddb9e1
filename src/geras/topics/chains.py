"""The sampler's state: each token's topic, and the counts that follow from those.

Notes and words keep their counts as lists. An entry is `count << TOPIC_BITS | topic`, and a list ends at its
first empty entry.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit, prange

from geras.topics import lanes
from geras.topics.arrays import Doubles, Int32s, Int64s, UInt16s
from geras.topics.grid import LOOK_AHEAD, Grid
from geras.topics.lanes import WIDTH
from geras.topics.randomness import mixed

TOPIC_BITS = 12  # It leaves a note's count 19 bits, which the limit on a note's length keeps it within.
ONE = 1 << TOPIC_BITS
TOPIC = ONE - 1


class Chains(NamedTuple):
    """Each run is a row."""

    topics: UInt16s  # Of each token, in the grid's order.
    of_notes: Int32s
    of_words: Int64s
    totals: Int64s  # Tokens in each topic.


def random_chains(grid: Grid, topics: int, runs: int, seed: int) -> Chains:
    """Every token in a topic drawn evenly, as MALLET begins. The counts are left to `recount`."""
    entries = runs * int(grid.note_lists[-1])
    room = np.zeros(entries + WIDTH, np.int32)
    start = -room.ctypes.data % (4 * WIDTH) // 4  # So that a step through a note's list is one line of the cache.
    chains = Chains(
        np.empty((runs, grid.stretch_starts[-1]), np.uint16),
        room[start : start + entries].reshape(runs, -1),
        np.zeros((runs, grid.word_lists[-1]), np.int64),
        np.zeros((runs, topics), np.int64),
    )
    _draw_evenly(chains.topics, topics, seed)
    return chains


@njit(cache=True, nogil=True)
def _draw_evenly(topics: UInt16s, size: int, seed: int) -> None:
    for run in range(len(topics)):
        key = mixed(mixed(1, seed), run)
        for token in range(topics.shape[1]):
            topics[run, token] = (mixed(key, token) >> np.uint64(32)) * np.uint64(size) >> np.uint64(32)


@njit(cache=True)
def merge_totals(totals: Int64s, copies: Int64s) -> None:
    """Add the changes made to each run's copies."""
    side = len(copies) // len(totals)
    for run in range(len(totals)):
        before = totals[run].copy()
        for task in range(run * side, (run + 1) * side):
            for topic in range(len(before)):
                totals[run, topic] += copies[task, topic] - before[topic]


@njit(cache=True, parallel=True, nogil=True)
def recount(grid: Grid, chains: Chains) -> None:
    """Make the lists and totals afresh from the tokens' topics."""
    side, runs = grid.side, len(chains.totals)
    totals = np.zeros((runs * side, chains.totals.shape[1]), np.int64)
    for task in prange(runs * side):
        run, part = task // side, task % side
        _recount_row(grid, part, chains.topics[run], chains.of_notes[run], totals[task])
        _recount_column(grid, part, chains.topics[run], chains.of_words[run], totals.shape[1])
    chains.totals.fill(0)
    merge_totals(chains.totals, totals)


@njit(cache=True)
def _recount_row(grid: Grid, row: int, topics: UInt16s, of_notes: Int32s, totals: Int64s) -> None:
    of_notes[grid.note_lists[grid.row_starts[row]] : grid.note_lists[grid.row_starts[row + 1]]] = 0
    first, last = grid.cell_starts[row * grid.side], grid.cell_starts[(row + 1) * grid.side]
    for token in range(grid.stretch_starts[first], grid.stretch_starts[last]):
        lanes.prefetch(of_notes, np.int64(grid.lists[token + LOOK_AHEAD]) * WIDTH)
        topic, at = np.int32(topics[token]), np.int64(grid.lists[token]) * WIDTH
        while True:
            entries = lanes.load_ints(of_notes, at)
            lane = min(lanes.first_equal(lanes.masked(entries, TOPIC), topic), lanes.first_equal(entries, 0))
            if lane < WIDTH:
                break
            at += WIDTH
        of_notes[at + lane] = (of_notes[at + lane] | topic) + ONE
        totals[topic] += 1


@njit(cache=True)
def _recount_column(grid: Grid, column: int, topics: UInt16s, of_words: Int64s, size: int) -> None:
    """The column's cells all have their words in rising order, so they are walked together, a word at a time."""
    side, no_word = grid.side, len(grid.word_lists)
    counts = np.zeros(size, np.int64)
    stretches = grid.cell_starts[column : side * side : side].copy()
    ends = grid.cell_starts[column + 1 : side * side + 1 : side]
    while True:
        word = no_word
        for row in range(side):
            if stretches[row] < ends[row]:
                word = min(word, grid.stretch_words[stretches[row]])
        if word == no_word:
            return
        at = grid.word_lists[word]
        for row in range(side):
            stretch = stretches[row]
            if stretch < ends[row] and grid.stretch_words[stretch] == word:
                stretches[row] += 1
                for token in range(grid.stretch_starts[stretch], grid.stretch_starts[stretch + 1]):
                    of_words[at] = topics[token]
                    at += counts[topics[token]] == 0
                    counts[topics[token]] += 1
        of_words[at] = 0
        for place in range(grid.word_lists[word], at):
            topic = of_words[place]
            of_words[place] |= counts[topic] << TOPIC_BITS
            counts[topic] = 0


@njit(cache=True, nogil=True)
def log_likelihoods(grid: Grid, chains: Chains, alpha: float, beta: float) -> Doubles:
    """For each run, the log of p(words, topics) per token, which is what MALLET reports."""
    alpha_sum, beta_sum = alpha * chains.totals.shape[1], beta * (len(grid.word_lists) - 1)
    of_lengths = 0.0
    for length in grid.note_lengths:
        of_lengths += math.lgamma(alpha_sum) - math.lgamma(alpha_sum + length)
    found = np.full(len(chains.totals), of_lengths)
    for run in range(len(found)):
        found[run] += _log_rising(chains.of_notes[run], grid.note_lists, alpha)
        found[run] += _log_rising(chains.of_words[run], grid.word_lists, beta)
        for total in chains.totals[run]:
            found[run] += math.lgamma(beta_sum) - math.lgamma(beta_sum + total)
    return found / chains.topics.shape[1]


@njit(cache=True)
def _log_rising(entries: Int32s | Int64s, starts: Int64s, prior: float) -> float:
    total, base = 0.0, math.lgamma(prior)
    for start in starts[:-1]:
        at = start
        while entries[at]:
            total += math.lgamma(prior + (entries[at] >> TOPIC_BITS)) - base
            at += 1
    return total
