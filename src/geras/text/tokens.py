"""Words, numbers and signs, each with its place, its shape and a hash that ignores case and accents."""

import unicodedata
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from geras.text.kernels import kernel
from geras.text.tags import CAPITALS, LINE, NOTE, NUMBER, PARAGRAPH, SPACED, TITLED, WORD, WRAPPED

Bytes = NDArray[np.uint8]
Points = NDArray[np.uint32]
Hashes = NDArray[np.uint64]
Ints = NDArray[np.int64]

ANY_NUMBER = "\ue000"  # A private character, whose hash is that of no letters at all.
EMPTY, PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)  # Fowler, Noll and Vo's hash.
_SPACE, _NEWLINE, _SIGN, _DIGIT, _LOWER, _UPPER = range(6)
_PLAIN = {"|": "\u2502"}  # Patterns cannot hold a plain bar, which separates their choices.
_PLAIN |= dict.fromkeys("\u2018\u2019\u02bc\u00b4`", "'") | dict.fromkeys("\u2010\u2011\u2012\u2013\u2212", "-")
_HYPHEN, _POINT, _RETURN, _FEED = map(ord, "-.\r\n")
_FULL_LINE = 60


class Text:
    """Notes end to end. Note `n` has the characters from `edges[n]` to `edges[n + 1]`."""

    def __init__(self, texts: pa.Array) -> None:
        texts = texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts
        texts = texts.cast(pa.large_string())
        texts = texts.fill_null("") if texts.null_count else texts
        _, offsets, data = texts.buffers()
        first, last = np.frombuffer(offsets, np.int64)[[texts.offset, texts.offset + len(texts)]]
        self.string = str(memoryview(data or b"")[first:last], "utf-8")
        self.points = np.frombuffer(self.string.encode("utf-32-le"), np.uint32)
        self.edges = np.append(0, np.cumsum(pc.utf8_length(texts).to_numpy()))

    def note_at(self, places: Ints) -> Ints:
        return np.searchsorted(self.edges, places, "right") - 1

    def spans(self, starts: Ints, ends: Ints) -> pa.Array:
        return strings(self.points[places_in(starts, ends)], np.append(0, np.cumsum(ends - starts)))


class Tokens(NamedTuple):
    starts: Ints
    ends: Ints
    hashes: Hashes
    tags: Ints


def places_in(starts: Ints, ends: Ints) -> Ints:
    """Each whole number in each range."""
    sizes = ends - starts
    return np.repeat(ends - np.cumsum(sizes), sizes) + np.arange(sizes.sum())


def strings(points: Points, edges: Ints) -> pa.Array:
    data = str(points.data, "utf-32-le").encode()
    if len(data) > len(points):
        edges = np.append(np.flatnonzero(np.frombuffer(data, np.uint8) & 0xC0 != 0x80), len(data))[edges]
    return pa.LargeStringArray.from_buffers(len(edges) - 1, pa.py_buffer(edges), pa.py_buffer(data))


def tokenise(text: Text) -> Tokens:
    """A hyphen inside a word is read as a space."""
    beyond_ascii = [] if text.string.isascii() else np.unique(text.points[text.points > 127]).tolist()
    known = [*range(128), *beyond_ascii]
    kinds, plain = np.zeros(known[-1] + 1, np.uint8), np.zeros(known[-1] + 1, np.uint32)
    kinds[known], plain[known] = zip(*map(_character, known), strict=True)
    room = len(text.points)
    tokens = Tokens(
        np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room, np.uint64), np.empty(room, np.int64)
    )
    count = _split(text.points, text.edges, kinds, plain, *tokens)
    return Tokens(*(part[:count] for part in tokens))


@cache
def _character(point: int) -> tuple[int, int]:
    """Its kind, and up to four bytes of its plain form: "É" is "e", and a ligature is its letters."""
    character = _PLAIN.get(chr(point), chr(point))
    category = unicodedata.category(character)
    if character in "\n\r\v\f\x85\u2028\u2029":
        return _NEWLINE, 0
    if character in (ANY_NUMBER, "\xad"):
        return _SIGN if character == ANY_NUMBER else _LOWER, 0
    if category[0] == "Z" or category in ("Cc", "Cf"):
        return _SPACE, 0
    kind = _UPPER if category == "Lu" else _LOWER if category[0] in "LM" else _DIGIT if category == "Nd" else _SIGN
    letters = (part for part in unicodedata.normalize("NFKD", character.casefold()) if not unicodedata.combining(part))
    return kind, int.from_bytes("".join(letters).encode()[:4], "little")


@kernel
def _split(
    points: Points, edges: Ints, kinds: Bytes, plain: Points, starts: Ints, ends: Ints, hashes: Hashes, tags: Ints
) -> int:
    count = 0
    for note in range(len(edges) - 1):
        at, end = edges[note], edges[note + 1]
        line_start, before, in_capitals, is_prose = at, NOTE | PARAGRAPH | LINE | SPACED, False, False
        while at < end:
            start, kind, first = at, kinds[points[at]], plain[points[at]]
            at += 1
            following = kinds[points[at]] if at < end else _SPACE
            if kind == _NEWLINE and not (points[start] == _RETURN and at < end and points[at] == _FEED):
                before |= PARAGRAPH if before & LINE else LINE
            if kind <= _NEWLINE:
                before |= SPACED
                continue
            if first == _HYPHEN and not before and following >= _DIGIT and tags[count - 1] & (WORD | NUMBER):
                continue

            tag = 0
            if kind >= _LOWER:
                lower = kind == _LOWER
                while at < end and kinds[points[at]] >= _LOWER:
                    lower |= kinds[points[at]] == _LOWER
                    at += 1
                tag = WORD | (0 if kind == _LOWER else TITLED if lower else CAPITALS)
            elif kind == _DIGIT:
                tag = NUMBER
                while at < end and (
                    kinds[points[at]] == _DIGIT
                    or (points[at] == _POINT and at + 1 < end and kinds[points[at + 1]] == _DIGIT)
                ):
                    at += 1
            hashed = EMPTY
            for place in range(start, at):
                rest = np.int64(plain[points[place]])
                while rest:
                    hashed = (hashed ^ np.uint64(rest & 0xFF)) * PRIME
                    rest >>= 8

            if before & LINE:
                if not before & PARAGRAPH:
                    # Items of a list are alike in case, and short. Lines of prose are neither.
                    is_full = ends[count - 1] - line_start >= _FULL_LINE
                    if (kind == _LOWER and (is_prose or is_full)) or (is_full and in_capitals and tag & CAPITALS):
                        before |= WRAPPED
                line_start, in_capitals, is_prose = start, True, kind == _UPPER or (before & WRAPPED) != 0
            if tag & WORD and not tag & CAPITALS:
                in_capitals = False
            starts[count], ends[count], hashes[count], tags[count] = start, at, hashed, tag | before
            count, before = count + 1, 0
    return count
