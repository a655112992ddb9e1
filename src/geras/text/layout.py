"""Where sentences and labels begin and end."""

from geras.text.kernels import inner, kernel
from geras.text.tags import (
    ANSWER,
    BEGINS,
    BULLET,
    CAPITALS,
    CAUSE,
    COLON,
    ENDS,
    FIELD,
    HEADING,
    JOINER,
    LINE,
    MID_TERM,
    NUMBER,
    PARAGRAPH,
    QUERY,
    SENTENCE,
    SHORTENED,
    SPACED,
    STOP,
    TAIL,
    TITLED,
    TURN,
    WORD,
    WRAPPED,
)
from geras.text.tokens import Ints

_LABEL_TOKENS = 7


@inner
def cue_start(tags: Ints, at: int) -> int:
    while at and not tags[at] & (BEGINS | SENTENCE):
        at -= 1
    return at


@inner
def cue_end(tags: Ints, at: int) -> int:
    while at + 1 < len(tags) and not tags[at] & ENDS:
        at += 1
    return at


@inner
def label_end(tags: Ints, first: int) -> int:
    """The last token of the label that starts here, which is a colon or ends a heading alone on its line; or -1."""
    if tags[first] & HEADING:
        at = cue_end(tags, first)
        if at + 1 == len(tags) or tags[at + 1] & (LINE | WRAPPED) == LINE:
            return at if tags[first] & LINE else -1
        if tags[at + 1] & FIELD:
            return at + 1
    for at in range(first + 1, min(first + _LABEL_TOKENS, len(tags))):
        if tags[at] & (LINE | STOP):
            break
        if tags[at] & COLON:
            return at
    return -1


@inner
def ends_answer(tags: Ints, at: int) -> bool:
    """Whether the cue that ends here stands alone, as in "Falls: none reported", and denies no word after it."""
    at += 1
    while at < len(tags) and tags[at] & (TAIL | LINE) == TAIL:
        at += 1
    if at == len(tags) or tags[at] & (LINE | CAUSE | TURN) or not tags[at] & (WORD | NUMBER):
        return True
    return tags[at] & (TITLED | CAPITALS) != 0 and label_end(tags, at) >= 0


@kernel
def mark_sentences(tags: Ints) -> None:
    """A sentence is also an item of a list, a heading or a line of a form."""
    for at in range(len(tags)):
        if tags[at] & NUMBER and tags[at] & LINE and at + 1 < len(tags) and tags[at + 1] & (STOP | FIELD):
            tags[at] |= 0 if tags[at + 1] & (COLON | SPACED) else BULLET
        tag, before = tags[at], tags[at - 1]
        if tag & PARAGRAPH:
            begins = True
        elif (
            tag & MID_TERM
            or (before & (COLON | QUERY) and tag & ANSWER and ends_answer(tags, cue_end(tags, at)))
            or (before & COLON and tag & (NUMBER | BULLET) == NUMBER)
        ):
            begins = False
        elif tag & LINE:
            is_answered = before & ANSWER and tags[at - 2] & FIELD and not tags[at - 1] & LINE
            goes_on = (tag & WRAPPED or before & JOINER) and not (is_answered or before & (STOP | QUERY | COLON))
            begins = not goes_on or tag & BULLET or label_end(tags, at) >= 0
        elif before & STOP or (before & (QUERY | SPACED) == QUERY and tags[at - 2] & (WORD | NUMBER)):
            numbers_item = tags[at - 2] & (BULLET | NUMBER) == BULLET | NUMBER
            begins = tag & (SPACED | TITLED | CAPITALS) and not numbers_item
        elif before & SHORTENED and before & ENDS:
            begins = tag & TITLED
        else:
            is_heading = tag & (HEADING | BEGINS) == HEADING | BEGINS and tag & (TITLED | CAPITALS)
            begins = is_heading and not before & (SENTENCE | BULLET) and 0 <= label_end(tags, at) <= at + 4
        if begins:
            tags[at] |= SENTENCE
