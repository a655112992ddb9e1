"""The corpus laid out for sampling: cut into cells of notes by words, and in order of word within each.

The cells on one diagonal share no note and no word, so they can be sampled at once. The grid depends on the
corpus alone, which is why the result does not depend on the number of threads.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from geras.topics.arrays import Int32s, Int64s
from geras.topics.corpus import Corpus
from geras.topics.lanes import WIDTH

LOOK_AHEAD = 6  # Tokens. `lists` runs on this far, so that the sampler can prefetch without a test.


class Grid(NamedTuple):
    """A stretch is the tokens of one word in one cell. Cell `side * row + column` has the stretches from
    `cell_starts[cell]` to the next cell's.
    """

    side: int
    cell_starts: Int64s
    stretch_words: Int32s
    stretch_starts: Int64s  # In tokens.
    lists: NDArray[np.uint32]  # For each token, where its note's list of topics begins, in lanes of WIDTH.
    note_lists: Int64s  # Where each note's list begins, in entries.
    note_lengths: Int64s
    row_starts: Int64s  # In notes.
    word_lists: Int64s  # Where each word's list of topics begins.


def side_for(tokens: int) -> int:
    """A small corpus is one cell, where the sampler is exact. A large one has rows that fit the cache."""
    return 1 if tokens < 50_000 else 16 if tokens < 20_000_000 else 32


def list_starts(corpus: Corpus, topics: int) -> tuple[Int64s, Int64s]:
    """Each note and each word has room for every topic that it could hold, and for an empty entry after them."""
    of_notes = (np.minimum(np.diff(corpus.starts)[corpus.order], topics) // WIDTH + 1) * WIDTH
    of_words = np.minimum(corpus.frequencies, topics) + 1
    return np.append(0, np.cumsum(of_notes)), np.append(0, np.cumsum(of_words))


def lay_out(corpus: Corpus, topics: int, side: int) -> Grid:
    lengths = np.diff(corpus.starts)[corpus.order]
    middles = np.cumsum(lengths) - lengths / 2
    row_starts = np.searchsorted(middles, np.linspace(0, len(corpus.words), side + 1))
    columns = _balanced(corpus.frequencies, side)
    by_column = np.argsort(columns, kind="stable").astype(np.int32)
    note_lists, word_lists = list_starts(corpus, topics)

    lists = np.zeros(len(corpus.words) + LOOK_AHEAD, np.uint32)
    words, sizes, cell_sizes, filled = [], [], [], 0
    for row in range(side):
        notes = slice(row_starts[row], row_starts[row + 1])
        counts = _sort_row(
            corpus.words, corpus.starts, corpus.order[notes], note_lists[notes], by_column, lists[filled:]
        )
        words.append(by_column[counts[by_column] > 0])
        sizes.append(counts[words[-1]])
        cell_sizes.append(np.bincount(columns[words[-1]], minlength=side))
        filled += counts.sum()
    cell_starts, stretch_starts = (np.append(0, np.cumsum(np.concatenate(parts))) for parts in (cell_sizes, sizes))
    return Grid(
        side, cell_starts, np.concatenate(words), stretch_starts, lists, note_lists, lengths, row_starts, word_lists
    )


@njit(cache=True)
def _balanced(frequencies: Int64s, side: int) -> Int64s:
    """Each word's column. The words come commonest first, and each goes to the column with the fewest tokens."""
    columns, loads = np.empty_like(frequencies), np.zeros(side, np.int64)
    for word in range(len(frequencies)):
        columns[word] = loads.argmin()
        loads[columns[word]] += frequencies[word]
    return columns


@njit(cache=True)
def _sort_row(
    words: Int32s, starts: Int64s, notes: Int64s, note_lists: Int64s, by_column: Int32s, lists: NDArray[np.uint32]
) -> Int64s:
    """A counting sort of one row's tokens into `lists`. Returns how many there are of each word."""
    counts = np.zeros(len(by_column), np.int64)
    for note in notes:
        for at in range(starts[note], starts[note + 1]):
            counts[words[at]] += 1
    next_place, filled = np.empty_like(counts), 0
    for word in by_column:
        next_place[word] = filled
        filled += counts[word]
    for place, note in enumerate(notes):
        for at in range(starts[note], starts[note + 1]):
            lists[next_place[words[at]]] = note_lists[place] // WIDTH
            next_place[words[at]] += 1
    return counts
