"""Which runs of one to three words each row's sentences hold. A run is a number until someone asks for its name."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse

from geras.errors import GerasError
from geras.parallel import in_parallel
from geras.topics.tokens import tokenise

LONGEST = 3
_BITS = 21


@dataclass(frozen=True)
class Ngrams:
    matrix: Any  # Rows by n-grams, compressed by column.
    keys: NDArray[np.int64]  # The words' numbers from 1, the first word in the highest bits.
    vocabulary: Sequence[str]  # In alphabetical order, so that nothing depends on the order of the notes.

    def names(self, columns: Any) -> list[str]:
        numbers = self.keys[columns, None] >> _BITS * np.arange(LONGEST)[::-1] & (1 << _BITS) - 1
        return [" ".join(self.vocabulary[number - 1] for number in words if number) for words in numbers.tolist()]

    def of(self, names: Sequence[str]) -> Any:
        """Dense columns for these n-grams, of zeros for one that no row has."""
        numbers = {word: number for number, word in enumerate(self.vocabulary, 1)}
        keys = [
            sum(numbers[word] << _BITS * (LONGEST - 1 - at) for at, word in enumerate(words))
            if all(word in numbers for word in words)
            else 0
            for words in map(str.split, names)
        ]
        columns = pd.Index(self.keys).get_indexer(keys)
        found = np.zeros((self.matrix.shape[0], len(names)), np.float32)
        found[:, columns >= 0] = self.matrix[:, columns[columns >= 0]].toarray()
        return found


def ngrams_of(batches: Iterable[tuple[NDArray[Any], pa.Array]], rows: int, least: int, threads: int) -> Ngrams:
    """Each batch has sentences, and the row of each. An n-gram is kept if `least` rows have it."""

    def encoded(batch: tuple[NDArray[Any], pa.Array]) -> tuple[pa.Array, NDArray[np.int32], NDArray[np.int64]]:
        tokens = tokenise(batch[1])
        return (
            tokens.words.dictionary_encode(),
            np.repeat(batch[0].astype(np.int32), np.diff(tokens.starts)),
            tokens.starts,
        )

    # A zero follows each sentence, so that no n-gram runs on into the next.
    numbers: dict[str, int] = {}
    words, owners = [np.zeros(LONGEST, np.int32)], [np.zeros(LONGEST, np.int32)]
    for found, of_rows, starts in in_parallel(encoded, batches, threads):
        known = np.array([numbers.setdefault(w, len(numbers) + 1) for w in found.dictionary.to_pylist()], np.int32)
        words.append(np.insert(known[found.indices.to_numpy()], starts[1:], 0))
        owners.append(np.insert(of_rows, starts[1:], 0))
    if len(numbers) >= 1 << _BITS:
        raise GerasError(f"The notes have {len(numbers):,} different words, and the limit is {(1 << _BITS) - 1:,}.")
    vocabulary = sorted(numbers)
    alphabetical = np.zeros(len(numbers) + 1, np.int32)
    alphabetical[[numbers[word] for word in vocabulary]] = np.arange(1, len(numbers) + 1)
    text, owner = alphabetical[np.concatenate(words)], np.concatenate(owners)
    del words, owners

    # An n-gram can be common only if the two shorter ones within it are.
    parts, all_keys, may_begin = [], [], text > 0
    for length in range(1, LONGEST + 1):
        places = np.flatnonzero(may_begin)
        keys = np.zeros(len(places), np.int64)
        for at in range(length):
            keys |= text[places + at].astype(np.int64) << _BITS * (LONGEST - 1 - at)
        order = np.argsort(keys)
        places, keys = places[order], keys[order]
        firsts = np.flatnonzero(np.diff(keys, prepend=0))
        starts = np.append(firsts, len(keys))
        held = sparse.csc_array((np.ones(len(keys), bool), owner[places], starts.copy()), (rows, len(firsts)))
        held.sum_duplicates()
        is_common = np.diff(held.indptr) >= least
        parts.append(held[:, is_common])
        all_keys.append(keys[firsts[is_common]])
        may_begin[places] = np.repeat(is_common, np.diff(starts))
        may_begin[:-1] &= may_begin[1:]
    return Ngrams(sparse.hstack(parts, "csc").astype(np.float32), np.concatenate(all_keys), vocabulary)
