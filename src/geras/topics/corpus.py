"""Notes as arrays of word numbers, after the stop list and pruning."""

import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from numba import njit
from numpy.typing import NDArray

from geras.errors import GerasError, counted
from geras.parallel import in_parallel
from geras.topics.arrays import Int32s, Int64s
from geras.topics.randomness import mixed
from geras.topics.tokens import kept, tokenise

_STOP_WORDS = Path(__file__).with_name("stop_words.txt")


@dataclass(frozen=True)
class Corpus:
    """Note `n` has the words from `starts[n]` to `starts[n + 1]`.

    The vocabulary is sorted by frequency, and `order` lists the notes that have words by a hash of those words.
    So nothing that follows depends on the order in which the notes came.
    """

    vocabulary: list[str]
    frequencies: Int64s
    words: Int32s
    starts: Int64s
    order: Int64s
    fingerprint: int


def stop_list(given: str | os.PathLike[str] | Iterable[str] | None) -> frozenset[str]:
    """geras's own list, "none", the words of a file in which # begins a comment, or the words given."""
    if isinstance(given, str) and given.lower() == "none":
        return frozenset()
    if given is None or isinstance(given, str | os.PathLike):
        path = Path(given or _STOP_WORDS)
        try:
            given = [line.partition("#")[0] for line in path.read_text(encoding="utf-8-sig").splitlines()]
        except UnicodeDecodeError:
            raise GerasError(f"{path.name}: the text is not UTF-8. Save the file as UTF-8.") from None
    return frozenset(tokenise(pa.array(list(given), pa.string())).words.to_pylist())


def build_corpus(batches: Iterable[pa.Array], stop_words: Collection[str], min_count: int, threads: int) -> Corpus:
    def encoded(texts: pa.Array) -> tuple[pa.Array, Int64s]:
        tokens = tokenise(texts)
        return tokens.words.dictionary_encode(), tokens.starts

    numbers: dict[str, int] = {}
    parts, counts = [], np.zeros(0, np.int64)
    for words, starts in in_parallel(encoded, batches, threads):
        known = [-1 if w in stop_words else numbers.setdefault(w, len(numbers)) for w in words.dictionary.to_pylist()]
        parts.append(kept(np.array(known, np.int32)[words.indices.to_numpy()], starts))
        counts = np.pad(counts, (0, len(numbers) - len(counts))) + np.bincount(parts[-1][0], minlength=len(numbers))

    common = sorted((-count, word) for word, count in zip(numbers, counts.tolist(), strict=True) if count >= min_count)
    if not common:
        notes = counted(sum(len(starts) - 1 for _, starts in parts), "note")
        raise GerasError(
            f"The vocabulary is empty: in {notes}, no word outside the stop list occurs {counted(min_count, 'time')}.\n"
            "Check that the text column holds the notes, or lower --min-count."
        )
    renumbered = np.full(len(numbers), -1, np.int32)
    renumbered[[numbers[word] for _, word in common]] = np.arange(len(common))
    frequencies = -np.array([count for count, _ in common])
    all_words, all_starts, filled = np.empty(frequencies.sum(), np.int32), [np.zeros(1, np.int64)], 0
    while parts:  # Each part is let go as it is copied.
        words, starts = parts.pop()
        words, starts = kept(renumbered[words], starts)
        all_words[filled : filled + len(words)] = words
        all_starts.append(starts[1:] + filled)
        filled += len(words)
    starts = np.concatenate(all_starts)
    hashes = _hashes(all_words, starts)
    order = np.argsort(hashes, kind="stable")
    return Corpus(
        [word for _, word in common],
        frequencies,
        all_words,
        starts,
        order[np.diff(starts)[order] > 0],
        int(hashes.sum()),
    )


@njit(cache=True)
def _hashes(words: Int32s, starts: Int64s) -> NDArray[np.uint64]:
    hashes = np.zeros(len(starts) - 1, np.uint64)
    for note in range(len(hashes)):
        for at in range(starts[note], starts[note + 1]):
            hashes[note] += mixed(0, words[at])
    return hashes
