"""Finds the longest of any number of phrases at each token, in a time that does not grow with their number."""

import numpy as np
import pyarrow as pa

from geras.text.kernels import inner, kernel
from geras.text.tags import LINE, MID_TERM, NUMBER, SPACED, TERM, TITLED, WORD, WRAPPED
from geras.text.tokens import EMPTY, Hashes, Ints, Text, Tokens, tokenise

_MIX = np.uint64(0x9E3779B97F4A7C15)


class Phrases:
    """A hash table of every beginning of every phrase. Keys of 64 bits make a false match too rare to meet."""

    def __init__(self, phrases: pa.Array, loosely: bool = False) -> None:
        """`loosely` lets numbers and signs stand between a phrase's words, as they may in an n-gram."""
        self._loosely, self._stops = loosely, tokenise(Text(pa.array([". ! ?"]))).hashes
        text = Text(phrases)
        tokens = tokenise(text)
        slots = 1 << (2 * len(tokens.starts) + 1).bit_length()
        self._keys, self._numbers = np.zeros(slots, np.uint64), np.full(slots, -1, np.int64)
        self.first_alike = np.arange(len(phrases))  # Matches carry the number of the first phrase that reads the same.
        _insert(tokens.hashes, np.searchsorted(tokens.starts, text.edges), self._keys, self._numbers, self.first_alike)

    def longest(self, tokens: Tokens) -> tuple[Ints, Ints]:
        """For each token, the length of the longest phrase that starts there, or 0, and the phrase's number.

        A phrase may not run into the middle of a term that has been tagged.
        """
        lengths, numbers = np.zeros((2, len(tokens.tags)), np.int64)
        _match(tokens.hashes, tokens.tags, self._keys, self._numbers, self._loosely, self._stops, lengths, numbers)
        return lengths, numbers


@inner
def _step(key: np.uint64, token: np.uint64, keys: Hashes) -> tuple[np.uint64, int]:
    """The key of a phrase one token longer, and the slot that holds it or would."""
    key = (key ^ token) * _MIX
    key ^= key >> np.uint64(32)
    slot = np.int64(key >> np.uint64(1)) & (len(keys) - 1)
    while keys[slot] and keys[slot] != key:
        slot = (slot + 1) & (len(keys) - 1)
    return key, slot


@inner
def _ends_sentence(hashes: Hashes, tags: Ints, at: int, stops: Hashes) -> bool:
    return hashes[at] in stops and (at + 1 == len(tags) or tags[at + 1] & (SPACED | TITLED) != 0)


@kernel
def _insert(hashes: Hashes, edges: Ints, keys: Hashes, numbers: Ints, first_alike: Ints) -> None:
    for phrase in range(len(edges) - 1):
        key, slot = _MIX, -1
        for token in range(edges[phrase], edges[phrase + 1]):
            key, slot = _step(key, hashes[token], keys)
            keys[slot] = key
        if slot >= 0:
            if numbers[slot] < 0:
                numbers[slot] = phrase
            first_alike[phrase] = numbers[slot]


@kernel
def _match(
    hashes: Hashes, tags: Ints, keys: Hashes, numbers: Ints, loosely: bool, stops: Hashes, lengths: Ints, found: Ints
) -> None:
    for first in range(len(tags)):
        for any_number in range(2):  # Numbers as they are written, then as the wildcard.
            key, seen, has_skipped = _MIX, 0, False
            for at in range(first, len(tags)):
                if at > first and tags[at] & (LINE | WRAPPED) == LINE:
                    break
                seen |= tags[at]
                longer, slot = _step(key, EMPTY if any_number and tags[at] & NUMBER else hashes[at], keys)
                if not keys[slot] or (has_skipped and not tags[at] & WORD):
                    if not loosely or at == first or tags[at] & WORD or _ends_sentence(hashes, tags, at, stops):
                        break
                    has_skipped = True
                    continue
                key, has_skipped = longer, False
                cuts_term = at + 1 < len(tags) and tags[at + 1] & MID_TERM and not tags[first] & TERM
                if numbers[slot] >= 0 and at - first >= lengths[first] and not cuts_term:
                    lengths[first], found[first] = at - first + 1, numbers[slot]
            if not seen & NUMBER:
                break
