"""Where sentences and labels begin and end."""

from numba import njit

from geras.text.tags import (
    ANSWER,
    BEGINS,
    BULLET,
    CAPITALS,
    COLON,
    ENDS,
    FIELD,
    HEADING,
    JOINER,
    LINE,
    NUMBER,
    PARAGRAPH,
    SENTENCE,
    SPACED,
    STOP,
    TERM,
    TITLED,
    WORD,
    WRAPPED,
)
from geras.text.tokens import Ints

_LABEL_TOKENS = 7


@njit(cache=True, nogil=True)
def label_end(tags: Ints, first: int) -> int:
    """The last token of the label that starts here, which is a colon or ends a heading alone on its line; or -1."""
    if tags[first] & HEADING:
        at = first
        while not tags[at] & ENDS and at + 1 < len(tags):
            at += 1
        if tags[first] & LINE and (at + 1 == len(tags) or tags[at + 1] & (LINE | WRAPPED) == LINE):
            return at
        if at + 1 < len(tags) and tags[at + 1] & FIELD:
            return at + 1
    for at in range(first + 1, min(first + _LABEL_TOKENS, len(tags))):
        if tags[at] & (LINE | STOP):
            break
        if tags[at] & COLON:
            return at
    return -1


@njit(cache=True, nogil=True)
def mark_sentences(tags: Ints, inside_term: Ints) -> None:
    """A sentence is also an item of a list, a heading or a line of a form."""
    for at in range(len(tags)):
        tag, before = tags[at], tags[at - 1]
        if tag & PARAGRAPH:
            begins = True
        elif inside_term[at] or (before & FIELD and tag & ANSWER and (before & COLON or not tag & LINE)):
            begins = tag & LINE and not inside_term[at] and at + 1 < len(tags) and tags[at + 1] & (WORD | LINE) == WORD
        elif tag & LINE:
            goes_on = tag & WRAPPED or (before & JOINER and not (before & ANSWER and tags[at - 2] & (FIELD | TERM)))
            begins = not goes_on or before & (STOP | COLON) or tag & BULLET or label_end(tags, at) >= 0
        elif before & STOP:
            numbers_item = tags[at - 2] & (NUMBER | LINE) == NUMBER | LINE
            begins = tag & (SPACED | TITLED | CAPITALS) and not numbers_item
        else:
            is_heading = tag & (HEADING | BEGINS) == HEADING | BEGINS and tag & (TITLED | CAPITALS)
            begins = is_heading and not before & (SENTENCE | BULLET) and 0 <= label_end(tags, at) <= at + 4
        if begins:
            tags[at] |= SENTENCE
