"""Chooses among the matches of terms and cues, and reads what is said of each term."""

from numba import njit

from geras.text.tags import (
    ABSENT,
    AFFIRMED,
    AND,
    ANSWER,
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
    INTACT,
    LIGHT,
    LINE,
    NOT,
    OR,
    SENTENCE,
    SURNAME,
    TERM,
    TITLE,
    TITLED,
    TURN,
    WITHOUT,
    WORD,
)
from geras.text.tokens import Ints

UNQUALIFIED = 1 << 8  # Beside the marks: an aspect of which neither good nor ill is said.
_SEPARATOR = COMMA | AND | OR
_FURTHEST = 16


@njit(cache=True, nogil=True)
def choose_terms(lengths: Ints, numbers: Ints, term_tags: Ints, tags: Ints, inside_term: Ints) -> None:
    """Keeps in `lengths` the leftmost longest terms."""
    free = 0
    for at in range(len(tags)):
        if at < free or (lengths[at] and term_tags[numbers[at]] & CAPITALS & ~tags[at]):
            lengths[at] = 0
        elif lengths[at]:
            free = at + lengths[at]
            for place in range(at, free):
                tags[place] |= term_tags[numbers[at]] & (TERM | ASPECT)
                inside_term[place] = place > at


@njit(cache=True, nogil=True)
def choose_cues(
    lengths: Ints, numbers: Ints, cue_tags: Ints, cue_opens: Ints, inside_term: Ints, tags: Ints, opens: Ints
) -> None:
    """Tags the leftmost longest cues. One that is only a part of a term, as in "no appetite", is no cue."""
    free = 0
    for at in range(len(tags)):
        if at < free or not lengths[at]:
            continue
        end = at + lengths[at]
        is_part = inside_term[at] or (end < len(tags) and inside_term[end])
        for place in range(at + 1, end):
            is_part = is_part and inside_term[place]
        if is_part:
            tags[at] |= cue_tags[numbers[at]] & NOT
            continue
        for place in range(at, end):
            tags[place] |= cue_tags[numbers[at]]
        tags[at] |= BEGINS
        tags[end - 1] |= ENDS
        opens[end - 1], free = cue_opens[numbers[at]], end


@njit(cache=True, nogil=True)
def drop_names(tags: Ints, lengths: Ints) -> None:
    in_name = 0
    for at in range(1, len(tags)):
        tag, before = tags[at], tags[at - 1]
        if before & TITLE and before & ENDS and not tag & LINE:
            in_name = 3 if tag & (TITLED | CAPITALS | SURNAME) else 0
        elif in_name and (tag & (TITLED | LINE) == TITLED or (tag & SURNAME and before & tag & CAPITALS)):
            in_name -= 1
        else:
            in_name = 0
        # A capitalised word that means nothing here is taken for a given name.
        is_surname = (
            tag & (SURNAME | TITLED | LINE) == SURNAME | TITLED | 0 and before & (TITLED | ENDS | TERM) == TITLED
        )
        if lengths[at] == 1 and (in_name or is_surname):
            lengths[at] = 0
            tags[at] &= ~(TERM | ASPECT)


@njit(cache=True, nogil=True)
def read_terms(tags: Ints, marks: Ints, firsts: Ints, lasts: Ints, said: Ints) -> None:
    """Gives each term its marks. An aspect, such as "appetite", takes in the word that says how it is."""
    for term in range(len(firsts)):
        first, last = firsts[term], lasts[term]
        said[term] = marks[first] | marks[last]
        if not tags[first] & ASPECT:
            continue
        before, after = _qualifier(tags, first, last, -1), _qualifier(tags, last, first, 1)
        if before < 0 and after < 0:
            said[term] |= UNQUALIFIED
            continue
        word = before if after < 0 or (before >= 0 and first - before <= after - last) else after
        # "Unable to bathe independently" is ruled by its first word.
        word = before if before >= 0 and tags[before] & NOT else word
        low = high = word
        while low and not tags[low] & (BEGINS | SENTENCE):
            low -= 1
        while high + 1 < len(tags) and not tags[high] & ENDS:
            high += 1
        said[term] = marks[word] | (said[term] & ~(ABSENT | AFFIRMED))
        if tags[word] & INTACT:
            at = min(low, first) if word > last and low == last + 1 else low
            while at and not tags[at] & (SENTENCE | NOT) and tags[at - 1] & (LIGHT | NOT):
                at -= 1
            is_denied = tags[at] & NOT or (
                marks[word] & ABSENT and tags[min(high + 1, len(tags) - 1)] & (FIELD | ANSWER)
            )
            said[term] = said[term] & ~(ABSENT | AFFIRMED) | (0 if is_denied else ABSENT)
            low = at if tags[at] & NOT else low
        if word < first and (term == 0 or lasts[term - 1] < low):
            firsts[term] = low
        elif word > last and (term + 1 == len(firsts) or firsts[term + 1] > high):
            lasts[term] = high


@njit(cache=True, nogil=True)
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
            end = at
            while end + 1 < len(tags) and not tags[end] & ENDS:
                end += 1
            following = tags[end + 1] if end + 1 < len(tags) else 0
            # In "walking with decreased pain" it describes the next word.
            describes_next = following & (WORD | TITLED | SENTENCE) == WORD and (
                following & TERM or (not following & ENDS and not following & BEGINS)
            )
            return -1 if describes_next or (in_list and tags[at - 1] & ASPECT) else at
        if tag & ASPECT:
            awaits_aspect = False
        elif tag & _SEPARATOR and not (tag & FIELD and at == near + 1) and may_be_listed:
            awaits_aspect = in_list = True
        elif not tag & (LIGHT | NOT | WITHOUT | FIELD) or (step < 0 and tag & COMMA):
            break
    return -1
