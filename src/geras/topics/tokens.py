"""The papers' tokeniser: lower case, no digits or punctuation, and a hyphen only where it joins two words."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numba import njit
from numpy.typing import NDArray
from scipy import sparse

from geras.topics.arrays import Int32s, Int64s

A_WORD = re.compile(r"[^\W\d_]+(?:-[^\W\d_]+)*")  # To find in a text the words that the tokeniser gives.
_LAST_LETTER = 0x32400
_HYPHEN = ord("-")
_PLAIN = {"\u2010": "-", "\u2011": "-"} | {chr(n): unicodedata.normalize("NFKC", chr(n)) for n in range(0xFB00, 0xFB07)}
_TYPOGRAPHY = re.compile("|".join(_PLAIN))


@dataclass(frozen=True)
class Tokens:
    """The words of some notes, end to end. Note `n` has those from `starts[n]` to `starts[n + 1]`."""

    words: pa.Array
    starts: Int64s


def normal_text(text: str) -> str:
    """In lower case, with each accent joined to its letter, and typographers' hyphens and ligatures made plain."""
    return _TYPOGRAPHY.sub(lambda found: _PLAIN[found[0]], unicodedata.normalize("NFC", text.lower()))


def tokenise(texts: pa.Array) -> Tokens:
    texts = texts.cast(pa.large_string()).fill_null("")
    letters = np.zeros(1, np.bool_)
    if pc.any(accented := pc.invert(pc.string_is_ascii(texts))).as_py():
        normal = pa.array(map(normal_text, texts.filter(accented).to_pylist()), pa.large_string())
        texts, letters = pc.replace_with_mask(texts, accented, normal), _letters()
    _, offsets, data = texts.buffers()
    edges = np.frombuffer(offsets, np.int64)[texts.offset : texts.offset + len(texts) + 1].copy()
    text = np.frombuffer(data or b"", np.uint8)
    text.flags.writeable = False  # Or Numba would compile once for each.
    joined, word_edges, starts = _split(text, edges, letters)
    words = pa.LargeStringArray.from_buffers(len(word_edges) - 1, pa.py_buffer(word_edges), pa.py_buffer(joined))
    return Tokens(words, starts)


def kept(numbers: Int32s, starts: Int64s) -> tuple[Int32s, Int64s]:
    """Notes as word numbers, less the words whose number is negative."""
    places = np.flatnonzero(numbers >= 0)
    return numbers[places], np.searchsorted(places, starts)


def numbered(texts: pa.Array, vocabulary: pa.Array) -> tuple[Int32s, Int64s]:
    """Notes as places in a vocabulary, less the words that it lacks."""
    tokens = tokenise(texts)
    return kept(pc.index_in(tokens.words, vocabulary).fill_null(-1).to_numpy(), tokens.starts)


def word_counts(texts: pa.Array, vocabulary: pa.Array) -> Any:
    """Sparse, notes by words."""
    words, starts = numbered(texts, vocabulary)
    return sparse.csr_array((np.ones(len(words), np.float32), words, starts), (len(texts), len(vocabulary)))


@cache
def _letters() -> NDArray[np.bool_]:
    """Whether each character is a letter, or a mark that belongs to one."""
    return np.array([unicodedata.category(chr(point))[0] in "LM" for point in range(_LAST_LETTER)])


@njit(cache=True, nogil=True)
def _split(
    text: NDArray[np.uint8], edges: Int64s, letters: NDArray[np.bool_]
) -> tuple[NDArray[np.uint8], Int64s, Int64s]:
    size = edges[-1] - edges[0]
    joined = np.empty(size + 1, np.uint8)
    word_edges = np.zeros(size // 2 + len(edges) + 1, np.int64)
    starts = np.zeros(len(edges), np.int64)
    words = written = 0
    for note in range(len(edges) - 1):
        at, end, hyphen = edges[note], edges[note + 1], False
        while at < end:
            byte, width = text[at], 1
            if byte < 0x80:
                is_letter = ord("a") <= byte | 0x20 <= ord("z")
            else:
                width = 2 if byte < 0xE0 else 3 if byte < 0xF0 else 4
                point = byte & (0x7F >> width)
                for following in range(1, width):
                    point = point << 6 | text[at + following] & 0x3F
                is_letter = point < len(letters) and letters[point]
            if is_letter:
                if hyphen:
                    joined[written], hyphen = _HYPHEN, False
                    written += 1
                joined[written] = byte | 0x20 if width == 1 else byte
                for following in range(1, width):
                    joined[written + following] = text[at + following]
                written += width
            elif written > word_edges[words]:
                hyphen = byte == _HYPHEN and not hyphen
                if not hyphen:
                    words += 1
                    word_edges[words] = written
            at += width
        if written > word_edges[words]:
            words += 1
            word_edges[words] = written
        starts[note + 1] = words
    return joined[:written], word_edges[: words + 1], starts
