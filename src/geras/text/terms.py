"""Chooses among the matches of terms and cues, and reads what is said of each term."""

import numpy as np

from geras.text.kernels import inner, kernel
from geras.text.layout import cue_end, cue_start
from geras.text.tags import (
    ABSENT,
    AND,
    ASPECT,
    BEGINS,
    CAPITALS,
    CAUSE,
    COLON,
    COMMA,
    ENDS,
    FIELD,
    IMPAIRED_AFTER,
    IMPAIRED_BEFORE,
    INFORMS,
    INTACT,
    LIGHT,
    LINE,
    MID_TERM,
    NOT,
    OR,
    REASSURES,
    SENTENCE,
    SURNAME,
    TERM,
    TITLE,
    TITLED,
    TURN,
    USES,
    WITHOUT,
    WORD,
)
from geras.text.tokens import Ints

UNQUALIFIED = 1 << 8  # Beside the marks: an aspect of which neither good nor ill is said.
_SEPARATOR = COMMA | AND | OR
_FURTHEST = 16


@kernel
def choose_terms(lengths: Ints, numbers: Ints, term_tags: Ints, tags: Ints) -> None:
    """Keeps in `lengths` the leftmost longest terms."""
    free = 0
    for at in range(len(tags)):
        if at < free or (lengths[at] and term_tags[numbers[at]] & CAPITALS & ~tags[at]):
            lengths[at] = 0
        elif lengths[at]:
            free = at + lengths[at]
            for place in range(at, free):
                tags[place] |= term_tags[numbers[at]] & ~CAPITALS | (MID_TERM if place > at else 0)


@kernel
def choose_cues(lengths: Ints, numbers: Ints, cue_tags: Ints, cue_opens: Ints, tags: Ints, opens: Ints) -> None:
    """Tags the leftmost longest cues. One that is only a part of a term, as in "no appetite", opens no scope."""
    free = 0
    for at in range(len(tags)):
        if at < free or not lengths[at]:
            continue
        end = at + lengths[at]
        if tags[at] & MID_TERM or (end < len(tags) and tags[end] & MID_TERM):
            tags[at] |= cue_tags[numbers[at]] & (NOT | INFORMS | USES) | BEGINS
            continue
        for place in range(at, end):
            tags[place] |= cue_tags[numbers[at]]
        tags[at] |= BEGINS
        tags[end - 1] |= ENDS
        opens[end - 1], free = cue_opens[numbers[at]], end


@kernel
def drop_names(tags: Ints, lengths: Ints) -> None:
    in_name = 0
    for at in range(1, len(tags)):
        tag, before = tags[at], tags[at - 1]
        if tag & LINE:
            in_name = 0
            continue
        if before & TITLE and before & ENDS:
            in_name = 3 if tag & (TITLED | CAPITALS | SURNAME) else 0
        elif in_name and (tag & TITLED or (tag & SURNAME and before & tag & CAPITALS)):
            in_name -= 1
        else:
            in_name = 0
        # A capitalised word that means nothing here is taken for a given name.
        is_surname = tag & SURNAME and tag & TITLED and before & (TITLED | BEGINS | ENDS | TERM) == TITLED
        if lengths[at] == 1 and (in_name or is_surname):
            lengths[at] = 0
            tags[at] &= ~(TERM | ASPECT | REASSURES)


@kernel
def read_terms(tags: Ints, marks: Ints, firsts: Ints, lasts: Ints, said: Ints) -> None:
    """Gives each term its marks. An aspect, such as "appetite", takes in the word that says how it is."""
    for term in range(len(firsts)):
        first, last = firsts[term], lasts[term]
        said[term] = marks[first] | marks[last]
        word, low, high = first, first, last
        if tags[first] & ASPECT:
            before = _qualifier(tags, first, last, np.int64(-1))  # Literals would have it compiled twice.
            after = _qualifier(tags, last, first, np.int64(1))
            # The nearer rules, except that "unable to bathe independently" is ruled by its first word.
            is_before = before >= 0 and (after < 0 or first - before <= after - last or tags[before] & NOT != 0)
            if (word := before if is_before else after) < 0:
                said[term] |= UNQUALIFIED
                continue
            low, high = cue_start(tags, word), cue_end(tags, word)
            said[term] = marks[word] | (said[term] & ~ABSENT)
        if tags[word] & REASSURES or (tags[first] & ASPECT and tags[word] & INTACT):
            at, after = first if low == last + 1 else low, max(high, last) + 1
            while at and not tags[at] & (SENTENCE | NOT) and tags[at - 1] & (LIGHT | NOT):
                at -= 1
            answered_no = marks[word] & ABSENT and after < len(tags) and tags[after] & (FIELD | COMMA | LINE) == FIELD
            said[term] = said[term] & ~ABSENT | (0 if tags[at] & NOT or answered_no else ABSENT)
            low = cue_start(tags, at) if tags[at] & NOT else low
        if low < first and (term == 0 or lasts[term - 1] < low):
            firsts[term] = low
        if high > last and (term + 1 == len(firsts) or firsts[term + 1] > high):
            lasts[term] = high


@inner
def _qualifier(tags: Ints, near: int, far: int, step: int) -> int:
    """The nearest token in one direction that qualifies an aspect, past light words and a list of other aspects."""
    wanted = INTACT | (IMPAIRED_AFTER if step > 0 else IMPAIRED_BEFORE)
    # "Poor appetite, walks daily" is no list, because its second aspect begins something else.
    beyond = tags[far + 1] if step < 0 and far + 1 < len(tags) else 0
    may_be_listed = not beyond & (WORD | COLON) or beyond & (_SEPARATOR | CAUSE | TURN | SENTENCE)
    at, awaits_aspect, in_list = near, False, False
    for _ in range(_FURTHEST):
        at += step
        if at < 0 or at == len(tags) or tags[at + (step < 0)] & SENTENCE:
            break
        tag = tags[at]
        if tag & wanted and not awaits_aspect:
            if step < 0:
                belongs_to_last = at and tags[at - 1] & (ASPECT | COLON) and tags[at + 1] & (TITLED | COMMA)
                return -1 if belongs_to_last else at
            end = cue_end(tags, at)
            following = tags[end + 1] if end + 1 < len(tags) else 0
            # In "walking with decreased pain" it describes the next word.
            describes_next = following & (WORD | TITLED | SENTENCE) == WORD and (
                following & TERM or not following & BEGINS
            )
            return -1 if describes_next or (in_list and tags[at - 1] & ASPECT) else at
        if tag & ASPECT:
            awaits_aspect = False
        elif tag & _SEPARATOR and not (tag & FIELD and at == near + 1) and may_be_listed:
            awaits_aspect = in_list = True
        elif not tag & (LIGHT | NOT | WITHOUT | FIELD) or (step < 0 and tag & COMMA):
            break
    return -1
