"""Marks each token with what its sentence and section say of it: absent, possible, someone else's, and so on."""

import numpy as np

from geras.text.kernels import inner, kernel
from geras.text.layout import cue_start, ends_answer, label_end
from geras.text.rules import (
    ANSWERING,
    BACKWARD,
    BOXED,
    FORWARD,
    GIVES,
    KIND,
    LAST,
    LEADING,
    MINUS,
    REACH,
    STOPS,
)
from geras.text.tags import (
    ABSENT,
    ADJECTIVE,
    AFFIRMED,
    AGENT,
    AND,
    ANSWER,
    ASPECT,
    BEARS,
    BEGINS,
    BOX,
    BULLET,
    CAUSE,
    COLON,
    COMMA,
    COMPANION,
    ENDS,
    FEMALE,
    FIELD,
    HEADING,
    HISTORICAL,
    HYPOTHETICAL,
    IMPAIRED_AFTER,
    IMPAIRED_BEFORE,
    INFORMS,
    INTACT,
    LIGHT,
    LINE,
    MALE,
    MID_TERM,
    NOT,
    NOTE,
    NUMBER,
    OPENER,
    OR,
    OTHER,
    PARAGRAPH,
    PATIENT,
    PLUS,
    POSSESSIVE,
    POSSIBLE,
    PRONOUN,
    RELATIVE,
    SENTENCE,
    SPACED,
    STOP,
    TERM,
    TITLED,
    TURN,
    USES,
    VERB,
    WHO,
    WITHOUT,
    WORD,
)
from geras.text.tokens import Ints

_SEPARATOR = COMMA | AND
_BEFORE_LINK = LIGHT | RELATIVE | WHO | NOT | POSSESSIVE | AND | ADJECTIVE | IMPAIRED_BEFORE | TITLED
_FURTHEST, _FRAGMENT = 40, 4  # In tokens.


@kernel
def mark_context(tags: Ints, opens: Ints, scopes: Ints, edges: Ints, marks: Ints) -> None:
    """Sentence `n` has the tokens from `edges[n]` to `edges[n + 1]`."""
    section = form = stranger = np.int64(0)  # A literal would have its callees compiled twice.
    for sentence in range(len(edges) - 1):
        first, end = edges[sentence], edges[sentence + 1]
        _cues(tags, opens, scopes, first, end, marks)
        stranger = _relatives(tags, first, end, 0 if tags[first] & PARAGRAPH else stranger, marks)

        tag, label = tags[first], label_end(tags, first)
        label = end - 1 if tags[end - 1] & COLON else label if label < end else -1
        who = np.int64(0)  # The first sign of whom the sentence is about.
        for at in range(first, end):
            who = who or tags[at] & (RELATIVE | PATIENT | INFORMS | USES)
        is_fragment = end - first <= _FRAGMENT and not form & RELATIVE
        may_follow = is_fragment or tag & PRONOUN != 0 or marks[end - 1] & (ABSENT | HISTORICAL) != 0
        if _ends_section(section, form, tag, who, label >= 0, may_follow):
            section = 0
        for at in range(first, end):
            marks[at] |= section
        form = form & ~HEADING | (who & RELATIVE) | (tag & BULLET)

        if label >= 0 and not section and not tag & RELATIVE and not tags[label - 1] & TERM:
            section, form = marks[label] & ~AFFIRMED, HEADING | LINE
            if label < end - 1:
                section, form = section & (HISTORICAL | OTHER), who & RELATIVE
                for at in range(label + 1, end):
                    if tags[at] & COLON and not tags[at - 1] & RELATIVE:
                        break
                    marks[at] |= section


@inner
def _ends_section(section: int, form: int, tag: int, who: int, is_labelled: bool, may_follow: bool) -> bool:
    """Whether a sentence that starts with `tag` is outside the section so far.

    `form` has LINE if the heading stood alone, HEADING until a sentence has followed it, and BULLET or RELATIVE once
    the section has held one.
    """
    if tag & NOTE:
        return True
    if section & OTHER and who & RELATIVE and not tag & HEADING:
        return tag & PARAGRAPH != 0 and not tag & (RELATIVE | BULLET) and not form & HEADING
    if is_labelled and not tag & BULLET:
        return True
    if form & HEADING:
        return False
    if who and section & (OTHER | ABSENT):
        return True
    if tag & LINE:
        return not tag & BULLET and (tag & PARAGRAPH != 0 or form & (BULLET | LINE) != LINE)
    return section & (ABSENT | POSSIBLE | HYPOTHETICAL) != 0 or not (form & LINE or may_follow)


@inner
def _cues(tags: Ints, opens: Ints, scopes: Ints, first: int, end: int, marks: Ints) -> None:
    held, denied = 0, False
    for at in range(first, end):
        held |= tags[at]
    for at in range(first, end):
        tag = tags[at]
        denied = (denied and not tag & (_SEPARATOR | TURN | COLON)) or (tag & NOT != 0 and not marks[at] & ABSENT)
        # "Cannot walk without a walker" denies nothing.
        if not opens[at] or (tag & WITHOUT and denied):
            continue
        start, following = cue_start(tags, at), tags[at + 1] if at + 1 < end else 0
        answers = (
            tag & ANSWER != 0 and start > first and tags[start - 1] & (FIELD | TERM) != 0 and ends_answer(tags, at)
        )
        for scope in range(len(scopes)):
            gives, kind, reach, stops = (
                scopes[scope, GIVES],
                scopes[scope, KIND],
                scopes[scope, REACH],
                scopes[scope, STOPS],
            )
            if (
                not opens[at] >> scope & 1
                or (kind == ANSWERING) != answers
                or (kind == LAST and following and not following & STOP)
                or (kind == LEADING and not tag & SPACED and tags[at - 1] & (WORD | NUMBER))
                or (kind == MINUS and (tag & (SPACED | LINE) != SPACED or following & SPACED or not held & PLUS))
            ):
                continue
            low, high = start, at + 1
            boxes_follow = tags[end - 1] & BOX and not tags[first] & BOX
            if kind in (BACKWARD, LAST, ANSWERING) or (kind == BOXED and boxes_follow):
                while answers and low > first and tags[low - 1] & FIELD:
                    low -= 1
                lowest = max(first, low - reach)
                while low > lowest and not tags[low - 1] & stops:
                    low -= 1
            else:
                high = _scope_end(tags, at + 1, min(end, at + 1 + reach), stops, kind not in (FORWARD, BOXED))
            for place in range(low, high):
                marks[place] = marks[place] | gives if gives else marks[place] & ~ABSENT


@inner
def _scope_end(tags: Ints, first: int, end: int, stops: int, one_clause: bool) -> int:
    """A scope runs through a list, and ends where a new statement begins."""
    separator, separators, has_object = -1, 0, False
    is_strict = stops & CAUSE  # A denial or a doubt ends sooner than a history or a condition does.
    for at in range(first, end):
        tag, before = tags[at], tags[at - 1]
        if tag & stops and not (tag & CAUSE and separators > 1 and _items_ahead(tags, at + 1, end, stops)):
            return at
        if tag & COLON and has_object and at + 1 < len(tags) and not tags[at + 1] & SENTENCE:
            return separator if separator >= 0 else at
        opens_clause = at > first and tag & BEGINS and tag & (OPENER | USES | INFORMS | PRONOUN | PATIENT)
        if opens_clause and before & _SEPARATOR:
            return at
        if separator >= 0 and (tag & VERB or (tag & (IMPAIRED_AFTER | INTACT) and before & ASPECT)):
            return separator
        # "No falls with the walker" ends after its term, and "no pain with walking, falls or fever" does not.
        after_term = is_strict and opens_clause and before & TERM and not tag & (VERB | MID_TERM)
        if after_term and not (tag & COMPANION and (separators or _items_ahead(tags, at + 1, end, stops) > 1)):
            return at
        describes = is_strict and separators == 1 and before & _SEPARATOR and tag & ADJECTIVE
        if (describes or (one_clause and tag & _SEPARATOR)) and not _items_ahead(tags, at + 1, end, stops):
            return at
        if tag & OR:
            separator = -1
        elif tag & _SEPARATOR and has_object:
            separator, separators = at, separators + (not before & _SEPARATOR)
        has_object |= tag & WORD != 0 and (tag & TERM != 0 or not tag & LIGHT)
    return end


@inner
def _items_ahead(tags: Ints, first: int, end: int, stops: int) -> int:
    """How many more items a list has, if an "or" closes it before any new statement; otherwise 0."""
    items = 1
    for at in range(first, end):
        if tags[at] & OR:
            return items
        if tags[at] & (VERB | stops) or (tags[at] & (OPENER | USES) and tags[at - 1] & _SEPARATOR):
            break
        items += tags[at] & COMMA != 0
    return 0


@inner
def _relatives(tags: Ints, first: int, end: int, stranger: int, marks: Ints) -> int:
    """A relative is the subject only of what they are said to have, and not of what they report or attend.

    `stranger` is the sex of a pronoun that cannot be the patient, as "she" after "his wife". Returns the next one.
    """
    next_stranger = 0
    for at in range(first, end):
        tag = tags[at]
        if not (tag & RELATIVE and tag & ENDS) and not (at == first and tag & PRONOUN and tag & stranger):
            continue
        start = cue_start(tags, at)
        if start > first and tags[start - 1] & POSSESSIVE and tags[start - 1] & ~tag & (MALE | FEMALE):
            next_stranger = tag & (MALE | FEMALE)
        lead, low, high = start, max(first, at - _FURTHEST), min(end, at + _FURTHEST)
        while lead > low and tags[lead - 1] & TERM:
            lead -= 1
        if first < lead < start and tags[lead - 1] & POSSESSIVE:  # "her frail husband"
            for place in range(lead, start):
                marks[place] |= OTHER
        while lead > low and tags[lead - 1] & (POSSESSIVE | RELATIVE | AND | PATIENT):
            lead -= 1
        role = tags[lead - 1] & (COMPANION | AGENT) if lead > first else 0

        link, passed = at + 1, 0
        while link < high and not tags[link] & (TERM | BEARS | INFORMS | PATIENT | PRONOUN | USES):
            if tags[link] & WORD and not tags[link] & _BEFORE_LINK:
                break
            passed |= tags[link]
            link += 1
        if link == high or not tags[link] & (TERM | BEARS | USES) or tags[link] & INFORMS:
            continue
        # A companion's findings need "who", "with" or "'s": "Lives with son and uses a walker" has none.
        attached = link == at + 1 and tags[link] & COMPANION and role == COMPANION
        if role and not (passed & WHO or attached or tags[at + 1] & POSSESSIVE):
            continue
        breaks = COMMA | AND if attached else COMMA if role else 0
        for place in range(at + 1, high):
            if place > link and (
                tags[place] & (TURN | INFORMS | PATIENT | PRONOUN)
                or (tags[place] & (OPENER | USES | VERB) and tags[place - 1] & breaks)
            ):
                break
            marks[place] |= OTHER
    return next_stranger
